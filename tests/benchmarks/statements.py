"""What it costs to tell whether a statement only reads."""

import statistics
import subprocess
import sys
import time

from tests.benchmarks.rows import compared
from tests.support.statements import ORDINARY
from toolstash.rules.call_kinds import LONGEST_STATEMENT
from toolstash.rules.statements import graphql, sql

_CHARACTERS = 2048
_FIRST_USE = """
import time, functions.gateway.handler
began = time.process_time()
from toolstash.rules.statements import {module}
{module}.kind_of({arguments})
print(1000 * (time.process_time() - began))
"""
_COSTLY = ["1+", "1,", "a.b,", "ARRAY[", "ARRAY[" * 12 + "1" + "]" * 12 + ",", "date(", "1 LIMIT (SELECT "]

# As a model lays out a report: 2 KB with far fewer tokens than the unions have.
_REPORT = """\
-- Revenue by region and month for last year, with each region's share and its change on the month before.
WITH paid_orders AS (
    SELECT orders.id AS order_id,
           orders.customer_id,
           date_trunc('month', orders.placed_at) AS order_month,
           sum(order_items.quantity * order_items.unit_price) AS order_total
    FROM orders
    JOIN order_items ON order_items.order_id = orders.id
    WHERE orders.status IN ('paid', 'shipped', 'delivered')
      AND orders.placed_at >= '2025-01-01'
      AND orders.placed_at < '2026-01-01'
    GROUP BY orders.id, orders.customer_id, orders.placed_at
),
monthly_revenue AS (
    SELECT regions.name AS region_name,
           paid_orders.order_month,
           count(DISTINCT paid_orders.customer_id) AS active_customers,
           count(*) AS order_count,
           sum(paid_orders.order_total) AS revenue,
           sum(coalesce(refunds.amount, 0)) AS refunded
    FROM paid_orders
    JOIN customers ON customers.id = paid_orders.customer_id
    JOIN regions ON regions.id = customers.region_id
    LEFT JOIN refunds ON refunds.order_id = paid_orders.order_id
    WHERE customers.is_test_account = false
    GROUP BY regions.name, paid_orders.order_month
)
SELECT region_name,
       to_char(order_month, 'YYYY-MM') AS month_label,
       active_customers,
       order_count,
       round(revenue - refunded, 2) AS net_revenue,
       round(refunded / nullif(active_customers, 0), 2) AS refunded_per_customer,
       round(revenue / nullif(order_count, 0), 2) AS average_order_value,
       round(100.0 * revenue / sum(revenue) OVER (PARTITION BY order_month), 1) AS share_of_month,
       revenue - lag(revenue) OVER (PARTITION BY region_name ORDER BY order_month) AS monthly_change,
       CASE
           WHEN refunded > 0.10 * revenue THEN 'needs attention'
           WHEN refunded > 0.05 * revenue THEN 'worth watching'
           ELSE 'healthy'
       END AS refund_status
FROM monthly_revenue
WHERE order_count >= 10
ORDER BY order_month DESC, net_revenue DESC
LIMIT 200
"""


def judging_cpu(_):
    """Each text is judged anew, as one is that the instance hasn't seen."""
    selects = [f"({each.partition(' --')[0]})" for each in ORDINARY if ";" not in each]
    unions = [_at_least_2_kb(selects[start:] + selects, " UNION ") for start in range(len(selects))]
    fields = (f'a{n}: orders(first: {n}, status: "paid") {{ id total items {{ name }} }}' for n in range(99))
    document = f"{{ {_at_least_2_kb(fields, ' ')} }}"
    assert {sql.kind_of(each, "postgres") for each in unions} - {"write"} == {graphql.kind_of(document)}
    on_sql = statistics.median(_cpu_ms(sql.kind_of, each, "postgres") for each in unions)
    yield compared("Judging 2 KB of SQL, CPU", [on_sql], "{:.1f} ms", 5)
    assert sql.kind_of(_REPORT, "postgres") == "read"
    yield compared("  2 KB laid out as a report", [_cpu_ms(sql.kind_of, _REPORT, "postgres")], "{:.1f} ms")
    yield compared("Judging 2 KB of GraphQL, CPU", [_cpu_ms(graphql.kind_of, document)], "{:.1f} ms", 5)
    longest = (f"SELECT {part * (LONGEST_STATEMENT // len(part) - 4)} 1" for part in _COSTLY)
    worst = max(_cpu_ms(sql.kind_of, each, "postgres") for each in longest)
    yield compared("  the costliest SQL that was tried", [worst], "{:.0f} ms")
    for module, arguments in (("sql", "'SELECT 1', 'postgres'"), ("graphql", "'{ a }'")):
        program = [sys.executable, "-c", _FIRST_USE.format(module=module, arguments=arguments)]
        loading = min(float(subprocess.check_output(program)) for _ in range(3))
        yield compared(f"  loading the parser for `{module}`, once an instance", [loading], "{:.0f} ms")


def _at_least_2_kb(parts, joint):
    text = ""
    for part in parts:
        text += joint + part if text else part
        if len(text) >= _CHARACTERS:
            break
    return text


def _cpu_ms(judge, *arguments):
    def once():
        began = time.process_time()
        judge(*arguments)
        return 1000 * (time.process_time() - began)

    return min(once() for _ in range(3))
