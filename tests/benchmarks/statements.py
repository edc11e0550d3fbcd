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


def judging_cpu(_):
    """Each text is judged anew, as one is that the instance hasn't seen."""
    selects = [f"({each.partition(' --')[0]})" for each in ORDINARY if ";" not in each]
    unions = [_at_least_2_kb(selects[start:] + selects, " UNION ") for start in range(len(selects))]
    fields = (f'a{n}: orders(first: {n}, status: "paid") {{ id total items {{ name }} }}' for n in range(99))
    document = f"{{ {_at_least_2_kb(fields, ' ')} }}"
    assert {sql.kind_of(each, "postgres") for each in unions} - {"write"} == {graphql.kind_of(document)}
    on_sql = statistics.median(_cpu_ms(sql.kind_of, each, "postgres") for each in unions)
    yield compared("Judging 2 KB of SQL, CPU", [on_sql], "{:.1f} ms", 5)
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
