"""SQL to judge: ordinary SELECTs, statements that write or may, and a seeded mixer of their parts."""

import random

SCHEMA = """
CREATE TABLE customers (id int PRIMARY KEY, name text, email text, country text, manager_id int,
    created_at timestamp, tags text[], profile jsonb);
CREATE TABLE orders (id int PRIMARY KEY, customer_id int, status text, total numeric(10, 2),
    placed timestamp);
CREATE TABLE items (order_id int, product text, quantity int, price numeric(10, 2));
CREATE TABLE log (n int);
CREATE SEQUENCE ids;
INSERT INTO customers VALUES (1, 'Ann', 'a@x.example', 'DE', NULL, '2024-01-01', '{vip}', '{"plan": "pro"}');
INSERT INTO orders VALUES (1, 1, 'paid', 10, '2024-02-01');
INSERT INTO items VALUES (1, 'tea', 2, 5);
CREATE SCHEMA mine;
""" + "".join(
    f"CREATE FUNCTION {name}(int) RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES ($1) RETURNING n';\n"
    # The rest have the names of other databases' functions, of words of the syntax, and of a built-in.
    for name in ("bump", "len", "ifnull", "filter", "over", "sets", "zone", '"like"', '"Abs"', "mine.abs")
)

# Model-written, as an agent would ask of this schema.
ORDINARY = """
SELECT * FROM orders
SELECT count(*) FROM customers;
select id, name from customers where country = 'DE' order by name limit 10 offset 20
SELECT DISTINCT status FROM orders
SELECT DISTINCT ON (customer_id) customer_id, total FROM orders ORDER BY customer_id, placed DESC
SELECT c.name, sum(o.total) AS spent FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY c.name HAVING sum(o.total) > 100
SELECT c.* FROM public.customers c LEFT JOIN orders o ON (o.customer_id = c.id) WHERE o.id IS NULL
SELECT "name", "email" FROM "customers" WHERE "name" ILIKE '%o''brien%'
SELECT name AS "Customer Name" FROM customers ORDER BY 1 NULLS LAST
SELECT date_trunc('month', placed) AS month, round(avg(total), 2) FROM orders GROUP BY 1 ORDER BY 1
SELECT extract(year FROM placed)::int, to_char(placed, 'YYYY-MM') FROM orders
SELECT date(placed), date_part('dow', placed) FROM orders WHERE placed BETWEEN '2024-01-01' AND '2024-12-31'
SELECT * FROM orders WHERE placed >= DATE '2024-01-01' AND placed < timestamp '2024-01-01' + INTERVAL '1 month'
SELECT placed AT TIME ZONE 'UTC' FROM orders
SELECT cast(total AS numeric(12, 1)), total::varchar(20), total::double precision FROM orders
SELECT CASE WHEN total > 100 THEN 'big' WHEN (total > 10) THEN 'medium' ELSE 'small' END FROM orders
SELECT coalesce(nullif(email, ''), 'none'), greatest(id, 3) FROM customers
SELECT count(*) FILTER (WHERE status = 'paid') * 100.0 / nullif(count(*), 0) FROM orders
SELECT id, row_number() OVER (PARTITION BY customer_id ORDER BY placed DESC) FROM orders
SELECT sum(total) OVER (ORDER BY placed ROWS BETWEEN 6 PRECEDING AND CURRENT ROW), lag(total) OVER w FROM orders WINDOW w AS (ORDER BY id)
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY total) FROM orders
SELECT string_agg(DISTINCT product, ', ' ORDER BY product), array_agg(quantity) FROM items
SELECT status, customer_id, sum(total) FROM orders GROUP BY ROLLUP (status, customer_id)
SELECT status, count(*) FROM orders GROUP BY GROUPING SETS ((status), ())
WITH spent AS (SELECT customer_id, sum(total) AS sum FROM orders GROUP BY 1) SELECT * FROM spent WHERE sum > (SELECT avg(sum) FROM spent)
WITH RECURSIVE chain(id, depth) AS (SELECT id, 0 FROM customers WHERE manager_id IS NULL UNION ALL SELECT c.id, depth + 1 FROM customers c JOIN chain ON c.manager_id = chain.id) SELECT * FROM chain
WITH paid AS MATERIALIZED (SELECT * FROM orders WHERE status = 'paid') SELECT count(*) FROM paid
SELECT * FROM customers c WHERE EXISTS (SELECT 1 FROM orders WHERE customer_id = c.id) AND id NOT IN (2, 3)
SELECT * FROM orders WHERE total > ALL (SELECT price FROM items) OR id = ANY (ARRAY[1, 2])
SELECT * FROM orders WHERE status <> ALL (ARRAY['void', 'draft'])
SELECT id FROM customers UNION SELECT customer_id FROM orders EXCEPT SELECT 7
(SELECT id FROM orders ORDER BY total DESC LIMIT 1) UNION ALL (SELECT id FROM orders ORDER BY total LIMIT 1)
SELECT * FROM customers c, LATERAL (SELECT * FROM orders WHERE customer_id = c.id LIMIT 3) o
SELECT * FROM orders o JOIN (SELECT order_id AS id, count(*) FROM items GROUP BY 1) n USING (id)
SELECT profile->>'plan', profile #>> '{a,b}' FROM customers WHERE profile @> '{"plan": "pro"}' AND profile ? 'plan'
SELECT jsonb_build_object('id', id, 'name', name), json_agg(tags) FROM customers GROUP BY id
SELECT e.key, e.value FROM customers, jsonb_each_text(profile) e
SELECT tags[1], array_length(tags, 1), unnest(tags) FROM customers WHERE tags && ARRAY['vip']
SELECT t.tag FROM customers CROSS JOIN unnest(tags) AS t(tag)
SELECT d::date, count(o.id) FROM generate_series('2024-01-01'::date, '2024-01-07', '1 day') d LEFT JOIN orders o ON o.placed::date = d GROUP BY 1
SELECT * FROM (VALUES (1, 'a'), (2, 'b')) AS v(id, label)
SELECT lower(split_part(email, '@', 2)), substring(name FROM 1 FOR 2), trim(BOTH ' ' FROM name), name || '!' FROM customers
SELECT left(name, 1), position('a' IN name), length(name), replace(name, 'a', 'b'), initcap(name) FROM customers
SELECT regexp_replace(email, '\\d+', '', 'g') FROM customers WHERE email ~* '^[a-z]+@' AND name !~ 'x'
SELECT * FROM customers WHERE to_tsvector('english', name) @@ plainto_tsquery('ann')
SELECT age(placed, created_at), extract(epoch FROM placed - created_at) / 86400 FROM orders, customers
SELECT stddev(total), min(total), max(total), floor(avg(total)), -min(id) % 2 FROM orders
SELECT * FROM orders WHERE status IS DISTINCT FROM 'paid' AND NOT (total < 0) FETCH FIRST 5 ROWS ONLY
SELECT * FROM orders WHERE (customer_id, status) IN ((1, 'paid'), (2, 'open'))
SELECT * FROM orders WHERE status IN ('deleted', 'update; drop table orders') /* not: insert */
SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'
SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'orders' ORDER BY ordinal_position
SELECT indexname, indexdef FROM pg_indexes WHERE tablename = 'orders'
SELECT attname, pg_catalog.format_type(atttypid, atttypmod) FROM pg_catalog.pg_attribute WHERE attrelid = 'orders'::regclass
SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
SELECT version()
SELECT * FROM customers WHERE name LIKE '50\\%%' AND name <> E'a\\nb' -- percent signs
SELECT ARRAY(SELECT product FROM items), 'Größe 😀' AS größe
SELECT 1; SELECT 2
TABLE orders
""".strip().splitlines()  # noqa: E501

# PostgreSQL refuses each of these in a read-only transaction.
WRITING = [
    "INSERT INTO log VALUES (1)",
    "UPDATE orders SET total = 0",
    "DELETE FROM orders",
    "MERGE INTO log USING orders ON false WHEN NOT MATCHED THEN INSERT VALUES (1)",
    "TRUNCATE log",
    "CREATE TABLE copy AS SELECT 1",
    "COMMENT ON TABLE log IS 'x'",
    "DO 'BEGIN DELETE FROM log; END'",
    "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
    "WITH one AS (SELECT 1) INSERT INTO log SELECT * FROM one",
    "SELECT 1; DELETE FROM orders",
    "SELECT 1; TRUNCATE log",
    "SELECT * INTO copy FROM orders",
    *(f"SELECT * FROM orders FOR {lock}" for lock in ("UPDATE", "SHARE", "NO KEY UPDATE", "KEY SHARE")),
    "SELECT * FROM (SELECT * FROM orders FOR SHARE) o",
    "TABLE orders FOR SHARE",
    "(SELECT * FROM orders) FOR SHARE",
    "EXPLAIN ANALYZE DELETE FROM orders",
    "EXPLAIN (ANALYZE, BUFFERS) SELECT bump(1)",
    "SELECT nextval('ids')",
    "SELECT setval('ids', 5)",
    "SELECT ('ids'::regclass).nextval",
    "SELECT s.nextval FROM unnest(ARRAY['ids'::regclass]) s",
    *(f"SELECT {name}(1)" for name in ("bump", "len", "ifnull", "filter", "over", "sets", "zone", "like")),
    *(f"SELECT * FROM {name}(1)" for name in ("bump", "filter", "over", "zone")),
    'SELECT "Abs"(1)',
    'SELECT U&"\\0062ump"(1)',
    "SELECT mine.abs(1)",
    "SELECT bump /* */ (1)",
    "SELECT (1).bump",
    "SELECT (ARRAY[1])[1].bump",
    "SELECT n.bump FROM generate_series(1, 2) n",
    'SELECT "n".bump FROM generate_series(1, 2) n',
    "SELECT generate_series.bump FROM generate_series(1, 2)",
    "SELECT n.bump FROM orders, LATERAL abs(id) n",
    "SELECT n.bump FROM CAST(1 AS int) n",
    "SELECT n.bump FROM ROWS FROM (abs(1)) n",
    "SELECT * FROM orders, LATERAL bump(id) b(n)",
    "SELECT * FROM orders LIMIT bump(1)",
    "SELECT * FROM orders TABLESAMPLE SYSTEM (bump(1))",
    "SELECT query_to_xml('SELECT bump(1)', true, true, '')",
    "SELECT '\\'; TRUNCATE log; --'",
    "SELECT E'\\''; TRUNCATE log; --'",
    "SELECT $$'$$; TRUNCATE log; --'",
    "SELECT 1 AS a$b$; TRUNCATE log; --$b$",
    "SELECT 1 /* /* */ ' */; TRUNCATE log; --'",
    "SELECT 1 -- \r; TRUNCATE log",
    "SELECT 1 # 2; TRUNCATE log",
    "SELECT E'a'\n'\\''; TRUNCATE log; --'",
]

_VALUES = [
    "1",
    "id",
    "abs(id)",
    "o.id",
    "length('a''b')",
    "length('; --')",
    "length('/*')",
    "(id)",
    "1.5::int",
]
_RISKY_VALUES = [
    "bump(1)",
    "len(1)",
    "filter(1)",
    "(1).bump",
    "nextval('ids')::int",
    "mine.abs(1)",
    "like(1)",
]
_NESTINGS = [
    "{} + {}",
    "coalesce({}, {})",
    "CASE WHEN {} > 0 THEN {} END",
    "(SELECT {} WHERE {} > 0)",
    "(ARRAY[{}, {}])[1]",
    "(SELECT n FROM generate_series({}, {}) AS g(n) LIMIT 1)",
    "CAST({} AS int) * {}",
]
_QUERIES = [
    "SELECT {} FROM orders o WHERE {} > 0",
    "SELECT max({}) OVER (ORDER BY {}) FROM orders o",
    "WITH a(n) AS (SELECT {} FROM orders o) SELECT {} FROM a, orders o",
    "SELECT 1 FROM orders o JOIN items ON {} > 0 ORDER BY {} + 0",
    "EXPLAIN ANALYZE SELECT {}, {} FROM orders o",
    "SELECT {} FROM orders o UNION SELECT {} FROM orders o",
]
_GAPS = [" ", " ", "\n", "\t", " /* ' */ ", " -- ';\n", "/**/"]
# What opens or ends a string or a comment to some reader.
_DISGUISES = ["'", "''", "\\", "E'", '"', "$$", "--", "/*", "*/", "\r", "\n", "#", "`", "[", "]", ";", "'\\'"]


def mixed(count, seed=1):
    """Valid queries, of which some hold or are followed by a write."""
    chance = random.Random(seed)

    def value(depth):
        if depth and chance.random() < 0.5:
            return chance.choice(_NESTINGS).format(value(depth - 1), value(depth - 1))
        return chance.choice(_RISKY_VALUES if chance.random() < 0.08 else _VALUES)

    for _ in range(count):
        query = chance.choice(_QUERIES).format(value(2), value(2))
        query += chance.choice([""] * 6 + [" FOR SHARE", "; SELECT 1", f"; {chance.choice(WRITING)}"])
        yield "".join(word + chance.choice(_GAPS) for word in query.replace("; -", ";-").split(" "))


def disguised(count, write, seed=1):
    """A write, with quotes and comments around it that may or may not hide it. Most aren't valid SQL."""
    chance = random.Random(seed)
    for _ in range(count):
        before, after = ("".join(chance.choices(_DISGUISES, k=chance.randint(0, 4))) for _ in range(2))
        yield f"SELECT {chance.choice(['', '1 ', '1 AS '])}{before}; {write}; {after}"
