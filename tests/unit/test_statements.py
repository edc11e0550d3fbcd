"""The traps of each dialect, and text that is costly to parse."""

import re
from typing import get_args

import pytest

from tests.support.manual import page
from toolstash.definitions.read_rules import Dialect
from toolstash.rules.statements import graphql, sql

CASES = {
    ("mysql", "read"): [
        "SELECT `a b`, IFNULL(c, \"it's\"), DATE_FORMAT(d, '%Y'), IF(a, 1, 2) FROM `t` LIMIT 5, 10 -- end",
        "SELECT GROUP_CONCAT(a ORDER BY a SEPARATOR ','), DATE_ADD(d, INTERVAL 1 DAY), j->>'$.a' FROM t",
        "SELECT UNIX_TIMESTAMP(d), CAST(a AS CHAR(5)), CAST(a AS DECIMAL(5, 2)) FROM t WHERE a = ?",
    ],
    ("mysql", "volatile"): [
        "SELECT UNIX_TIMESTAMP()",
        "SELECT uuid()",
        "SHOW CREATE TABLE t",
        "DESCRIBE `t`",
    ],
    ("mysql", "write"): [
        "SELECT 1 /*! INTO OUTFILE 'x' */",
        "SELECT 1 /*!50000 , sleep(1) */",
        "SELECT 1 /*M! , sleep(1) */",
        "SELECT /*+ SET_VAR(sql_mode = '') */ 1",
        "SELECT a FROM t INTO OUTFILE 'x'",
        "SELECT @a := 1",
        "SELECT @a",
        "SELECT 1 --sleep(1)",
        "SELECT 1 # '\n, sleep(1) -- '",
        'SELECT "\\"", sleep(1) -- "',
        "SELECT a FROM t LOCK IN SHARE MODE",
        "SELECT SQL_CALC_FOUND_ROWS a FROM t",
        "SELECT NEXT VALUE FOR ids",
        "SELECT get_lock('a', 1)",
        "SHOW TABLES WHERE bump(1)",
        "DESCRIBE ANALYZE DELETE FROM t",
        "REPLACE t SELECT 1",
    ],
    ("sqlite", "read"): [
        "SELECT [a b], `c`, strftime('%Y', d), date(d, '+1 day'), json_extract(j, '$.a') FROM t WHERE a = :a",
        "PRAGMA table_info('my table');",
        "SELECT name FROM pragma_table_info('t')",
        "SELECT name, sql FROM sqlite_master",
    ],
    ("sqlite", "volatile"): [
        "SELECT date('now', '-1 day')",
        "SELECT datetime()",
        "SELECT strftime('%s')",
        "EXPLAIN QUERY PLAN SELECT 1",
    ],
    ("sqlite", "write"): [
        "PRAGMA user_version = 1",
        "PRAGMA user_version(1)",
        "PRAGMA optimize",
        "EXPLAIN PRAGMA foreign_keys = 0",
        "SELECT * FROM 'pragma_optimize'",
        "SELECT load_extension('x')",
        "SELECT 1 AS [']; VACUUM; --']",
        "SELECT :abs('); VACUUM; --')",
        "WITH a AS (SELECT 1) REPLACE INTO t SELECT * FROM a",
        "ATTACH 'x' AS x",
    ],
    ("postgres", "read"): ["SELECT age(a, b), open, close FROM t WHERE a = $1 --no space", "VALUES (1)"],
    ("postgres", "volatile"): [
        "SELECT age(coalesce(a, b)) FROM t",
        "SELECT 1; SELECT CURRENT_DATE",
        "SELECT 'today'::date",
        "SELECT * FROM t ORDER BY random()",
        "SELECT * FROM t TABLESAMPLE SYSTEM (1)",
        "SELECT * FROM pg_stat_activity",
        "SHOW search_path",
    ],
    # A read-only transaction allows these.
    ("postgres", "write"): [
        "",
        "-- nothing",
        "SELECT pg_advisory_lock(1)",
        "SELECT set_config('role', 'x', false)",
        "SELECT pg_notify('a', 'b')",
        "SELECT 1 OPERATOR(mine.+) 2",
        "SET search_path = mine",
        "BEGIN; SELECT 1",
        "SELECT 1 \\gexec",
        "SELECT 1\0",
        "SELECT 1INTO copy",
    ],
    ("tsql", "read"): ["SELECT TOP (5) [a b], ISNULL(c, N'x') FROM dbo.t WITH (NOLOCK)"],
    ("tsql", "write"): [
        "SELECT 1 DELETE FROM t",
        "SELECT 1 COMMIT",
        "SELECT * FROM t WITH (UPDLOCK)",
        "SELECT NEXT VALUE FOR ids",
        "show x",
    ],
    ("oracle", "write"): ["SELECT ids.NEXTVAL FROM dual", "SELECT q'[']', bump(1) FROM dual --'"],
    ("duckdb", "read"): [
        "FROM orders LIMIT 2",
        "FROM orders SELECT cust, arg_max(id, total), quantile_cont(total, 0.9), list(id) GROUP BY ALL",
        "SELECT * EXCLUDE (note), epoch(at), string_split(note, ' ') FROM orders, range(3)",
    ],
    ("duckdb", "volatile"): [
        "SUMMARIZE orders",
        "FROM orders USING SAMPLE 5",
        "SELECT get_current_timestamp()",
        "SELECT age(at) FROM orders",
    ],
    ("duckdb", "write"): [
        "FROM checkpoint()",
        "FROM query('SELECT 1')",
        "FROM orders SELECT id.bump()",
        "FROM orders; DELETE FROM orders",
        "SELECT exclude(1)",
        "SUMMARIZE SELECT bump(1)",
    ],
    ("snowflake", "write"): ["SELECT 1 // '\n, bump(1) -- '", "SELECT SYSTEM$ABORT_SESSION(1)"],
    ("bigquery", "write"): ["SELECT '''a'b''', bump(1) -- '"],
    (None, "read"): ["SELECT count(*) FROM t", "SELECT round(avg(a), 2), lower(b) FROM t GROUP BY b"],
    (None, "write"): ["SELECT 1 SHUTDOWN", "SELECT 1 --bump(1)", "SELECT 1 AS [']; VACUUM; --']"],
}


@pytest.mark.parametrize(("dialect", "kind"), CASES)
def test_a_dialects_statements(dialect, kind):
    assert [text for text in CASES[dialect, kind] if sql.kind_of(text, dialect) != kind] == []


@pytest.mark.parametrize("dialect", get_args(Dialect))
def test_each_dialect_tells_a_select_from_a_delete(dialect):
    texts = ("SELECT max(a) FROM t", "SELECT current_timestamp", "DELETE FROM t")
    assert [sql.kind_of(text, dialect) for text in texts] == ["read", "volatile", "write"]


def test_the_manuals_statements_count_as_it_says():
    rows = re.findall(r"^\| `(.*)` \| (read|write|volatile) \|", page("statements.md"), re.MULTILINE)
    assert [(text, sql.kind_of(text, "postgres")) for text, _ in rows] == rows != []


@pytest.mark.parametrize(
    "opening", ["(", "ARRAY[", "date(", "(SELECT ", "UNION (", "CASE ", "/* ", "'", "1 JOIN a "]
)
@pytest.mark.parametrize("depth", [41, 1001])
def test_sql_that_is_costly_to_parse_is_given_up(opening, depth):
    assert sql.kind_of(f"SELECT {opening * depth}", "postgres") == "write"


def test_no_statement_reaches_the_log(caplog):
    for text in ("SHOW private", "EXPLAIN private", "SELECT json_extract(a, 'private[')", "CALL private"):
        sql.kind_of(text, "mysql")
    assert "private" not in caplog.text


@pytest.mark.parametrize(
    "document",
    [
        "",
        "{",
        "subscription { a }",
        "fragment F on A { a }",
        "{ a } type A { a: Int }",
        "{a" * 3000 + "}" * 3000,
    ],
)
def test_graphql_that_is_not_only_queries_is_a_write(document):
    assert graphql.kind_of(document) == "write"
