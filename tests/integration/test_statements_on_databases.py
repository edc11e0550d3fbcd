"""What is judged a read must be one to a real database, and to a real GraphQL server."""

import sqlite3
from contextlib import closing, suppress

import pytest
import strawberry
from flask import Flask
from pg8000.exceptions import DatabaseError
from strawberry.flask.views import GraphQLView

from tests.support.postgres import running_postgres
from tests.support.statements import ORDINARY, SCHEMA, WRITING, disguised, mixed
from tests.support.tools import served
from tests.support.upstream import Reply
from toolstash.rules.statements.sql import kind_of
from toolstash.rules.statements.sql_dialects import SYNTAX, grammar_of

REFUSED_AS_A_WRITE = "25006"


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as connection:
        connection.run(SCHEMA)
        yield connection


def failure_when_read_only(postgres, sql, backslash_escapes=False):
    """The SQLSTATE, or None. Without parameters, the text goes to the server as it is."""
    postgres.run(f"BEGIN READ ONLY; SET LOCAL standard_conforming_strings = {not backslash_escapes}")
    try:
        postgres.run(sql)
    except DatabaseError as error:
        return error.args[0]["C"]
    finally:
        postgres.run("ROLLBACK")
    return None


def taken_for_reads(statements, dialect):
    return [sql for sql in statements if kind_of(sql, dialect) != "write"]


def test_ordinary_selects_are_reads(postgres):
    assert [sql for sql in ORDINARY if failure_when_read_only(postgres, sql)] == []
    assert [sql for sql in ORDINARY if kind_of(sql, "postgres") != "read"] == []


def test_what_postgres_refuses_as_a_write_is_one(postgres):
    assert [sql for sql in WRITING if failure_when_read_only(postgres, sql) != REFUSED_AS_A_WRITE] == []
    assert taken_for_reads(WRITING, "postgres") == taken_for_reads(WRITING, None) == []


def test_each_generated_read_succeeds_in_a_read_only_transaction(postgres):
    failures = {sql: failure_when_read_only(postgres, sql) for sql in mixed(1500)}
    reads = taken_for_reads(failures, "postgres")

    assert [sql for sql in reads if failures[sql]] == []
    assert list(failures.values()).count(REFUSED_AS_A_WRITE) > 300
    assert len(reads) > 0.95 * list(failures.values()).count(None) > 500


@pytest.mark.parametrize("backslash_escapes", [False, True])
def test_no_quoting_hides_a_write_from_us_that_postgres_sees(postgres, backslash_escapes):
    reads = taken_for_reads(set(disguised(30_000, "TRUNCATE log")), "postgres")
    failures = {sql: failure_when_read_only(postgres, sql, backslash_escapes) for sql in reads}

    assert [sql for sql in reads if failures[sql] == REFUSED_AS_A_WRITE] == []
    assert list(failures.values()).count(None) > 100


def test_no_word_of_the_syntax_passes_for_a_users_function(postgres):
    for word in SYNTAX:
        body = "RETURNS int LANGUAGE sql AS 'SELECT bump(1)'"
        postgres.run(f'CREATE OR REPLACE FUNCTION "{word}"(int) {body}')
    places = ["{}", "1 + {}", "abs({})", "* FROM {}", "* FROM log, {} a", "* FROM log, LATERAL {} a"]
    places += ["DISTINCT ON (1) {}", "1 WHERE {} = 1", "1 GROUP BY {}", "1 ORDER BY {}", "1 LIMIT {}"]
    statements = ("SELECT " + place.format(f"{word}(1)") for word in SYNTAX for place in places)
    writes = [sql for sql in statements if failure_when_read_only(postgres, sql) == REFUSED_AS_A_WRITE]

    assert taken_for_reads(writes, "postgres") == []
    assert len(writes) > 100


def test_postgres_calls_none_of_the_pure_functions_volatile(postgres):
    rows = postgres.run("SELECT proname, provolatile FROM pg_proc WHERE pronamespace = 11")
    pure = grammar_of("postgres").pure

    assert pure & {name for name, volatility in rows if volatility == "v"} == set()
    # These are syntax, and no function of a user's can take their place.
    syntax = {"cast", "coalesce", "greatest", "grouping", "least", "nullif", "trim"}
    assert pure - {name for name, _ in rows} == syntax


def test_no_quoting_hides_a_write_from_us_that_sqlite_sees():
    reads = taken_for_reads(set(disguised(30_000, "DELETE FROM log")), "sqlite")
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("CREATE TABLE log (n); INSERT INTO log VALUES (1)")
        for sql in reads:
            with suppress(sqlite3.Error):
                database.executescript(sql)
            assert database.total_changes == 1, sql
    assert len(reads) > 100


def test_a_graphql_servers_queries_hit_and_its_mutations_never_do(stack, upstream):
    likes = []

    @strawberry.type
    class Query:
        @strawberry.field
        def likes(self) -> int:
            return len(likes)

    @strawberry.type
    class Mutation:
        @strawberry.mutation
        def like(self) -> bool:
            likes.append(1)
            return True

    app = Flask(__name__)
    app.add_url_rule("/", view_func=GraphQLView.as_view("api", schema=strawberry.Schema(Query, Mutation)))
    upstream.on("/", lambda seen: Reply(app.test_client().post("/", json=seen.json).data))
    tool = {
        "parameters": {"type": "object", "properties": {"query": {"type": "string"}, "operationName": {}}},
        "http": {"method": "POST", "url": upstream.url},
        "read_only": {"graphql": "query"},
        "reuse": {},
    }
    stack.apply(tools={"api": tool})
    queries = [
        "{ likes }",
        "query mutation { likes } # mutation { like }",
        "{...F} fragment F on Query {likes}",
    ]
    mutations = [
        {"query": "mutation { like }"},
        {"query": "\ufeff, # query\r mutation query { like }"},
        {"query": "fragment F on Mutation { like } mutation { ...F }"},
        {"query": "query A { likes } mutation B { like }", "operationName": "B"},
    ]
    for done, mutation in enumerate(mutations):
        for query in queries:
            first, again = (stack.call("api", {"query": query}) for _ in range(2))
            assert (first["result"], served(again)) == ({"data": {"likes": 2 * done}}, "hit")
        assert [served(stack.call("api", mutation)) for _ in range(2)] == ["write", "write"]
    assert len(likes) == 2 * len(mutations)
