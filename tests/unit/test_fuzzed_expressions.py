"""Made-up JMESPath and spoilt statements: each gives a value or a kind, or is refused with a reason."""

from decimal import Decimal

import pytest

from tests.support.mutations import damaged, expression, mutated, odd_text, outcomes
from toolstash.definitions.checks.languages import check_expression
from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import JsonError, encode, parse_strictly
from toolstash.definitions.models import Prefetch
from toolstash.definitions.read_rules import ReadRule
from toolstash.definitions.reading import Reading
from toolstash.rules.call_kinds import kind_of_call
from toolstash.rules.expressions import ExpressionError
from toolstash.rules.large_results.parts import part_of
from toolstash.rules.large_results.previews import preview_of
from toolstash.rules.prefetch import arguments_to_fetch

VALUE = {"id": Decimal("0.12345678901234567890123"), "tags": [{"id": 1}, {"id": "a"}, {"id": None}, [2.5]]}


def test_a_models_selection():
    def read(select):
        assert len(encode(part_of(VALUE, Reading(select=select), 500).result).encode()) <= 2_000

    assert len(outcomes(1_500, expression, read, Invalid)) == 2


def test_a_rule_that_passes_its_check():
    def use(text):
        if findings := list(check_expression(text, ())):
            raise Invalid(findings)
        assert kind_of_call(ReadRule(when=text), VALUE, ()) in ("read", "write")
        encode(arguments_to_fetch(Prefetch(tool="a", arguments=text), VALUE, VALUE)).encode()

    assert len(outcomes(1_500, expression, use, (Invalid, ExpressionError))) == 2


def test_json_that_came_as_text():
    def make(random):
        text = damaged(random, encode(mutated(random, [VALUE] * 20)).encode(errors="backslashreplace"))
        asked = {"select": random.choice([None, "@"]), "find": random.choice([None, odd_text(random)])}
        return text.decode(errors="replace"), asked

    def use(given):
        text, asked = given
        assert len(encode(preview_of(text, len(text), 500).value).encode()) <= 2_000
        encode(part_of(text, Reading(**parse_strictly(encode(asked), 1)), 500).result).encode()

    assert outcomes(200, make, use, (Invalid, JsonError))["used"]


def test_a_text_with_a_number_that_no_float_holds_stays_text():
    assert preview_of("[1e999" + ", 1" * 500 + "]", 1_500, 500).value.startswith("[1e999, 1")


SQL = "WITH a AS (SELECT count(*), 'b' FROM \"c\" d /* e */ WHERE f > 1.5) SELECT date(g) FROM a -- h"


@pytest.mark.parametrize(
    ("rule", "read", "write"),
    [
        *(
            (ReadRule(sql="q", dialect=each), SQL, "DELETE FROM a")
            for each in ("postgres", "mysql", "sqlite")
        ),
        (ReadRule(graphql="q"), 'query A($b: Int = 1) { c(d: "e", f: [$b]) { ...G } }', "mutation { a }"),
    ],
)
def test_a_spoilt_statement_is_judged_and_a_write_before_it_is_seen(rule, read, write):
    def judge(text):
        kinds.add(kind_of_call(rule, {"q": text}, ()))
        assert kind_of_call(rule, {"q": f"{write}{';' if rule.sql else ''}\n{text}"}, ()) == "write"

    kinds = set()
    outcomes(100, lambda random: damaged(random, read.encode()).decode(errors="replace"), judge, ())
    assert kinds >= {"read", "write"}
