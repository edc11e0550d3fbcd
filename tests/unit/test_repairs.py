"""Repairing arguments, `nullable`, and names that a schema doesn't list."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolstash.definitions.jsontext import JsonError, parse_scalar, parse_strictly
from toolstash.definitions.schemas import ArgumentSchema

INTEGER, NULL = {"type": "integer"}, {"type": "null"}
PAGE = {"type": "object", "properties": {"size": INTEGER}}
ABSENT = object()


def schema_of(rule, **more):
    return ArgumentSchema({"type": "object", "properties": {"x": rule}, "$defs": {"page": PAGE}, **more})


@pytest.mark.parametrize(
    ("rule", "sent", "meant"),
    [
        ({"type": "number"}, "-1.5e1", -15),
        ({"enum": [1, 2]}, "2", 2),
        ({"const": False}, "false", False),
        ({"type": ["integer", "null"]}, "", ABSENT),
        ({"anyOf": [INTEGER, NULL]}, "5", 5),
        ({"oneOf": [INTEGER, {"type": "array", "items": INTEGER}]}, '["5"]', [5]),
        ({"$ref": "#/$defs/page"}, '{"size": "5"}', {"size": 5}),
        ({"$ref": "#/$defs/page", "nullable": True}, {"size": None}, {}),
        ({"type": "array", "items": PAGE}, [{"size": ""}], [{}]),
        ({"enum": ["a"]}, None, ABSENT),
    ],
)
def test_a_slip_is_repaired_at_any_depth(rule, sent, meant):
    schema = schema_of(rule)
    prepared = schema.prepared({"x": sent})
    assert (prepared.get("x", ABSENT), schema.findings(prepared)) == (meant, [])


@pytest.mark.parametrize(
    ("rule", "sent"),
    [
        *((INTEGER, text) for text in (" 5", "05", "5 apples", "+5", "true", "null", '"5"', "NaN", "1e999")),
        ({"type": "boolean"}, "True"),
        ({"type": "boolean"}, 1),
        ({"type": "string"}, 5),
        ({"enum": ["a"]}, ""),
        ({"type": "array"}, "a"),
        ({"type": "array"}, "[" * 64 + "]" * 64),
        ({"type": "array", "items": INTEGER}, [None]),
        ({"type": "object"}, '{"a": 1, "a": 2}'),
        (PAGE | {"required": ["size"]}, {"size": None}),
    ],
)
def test_nothing_is_guessed(rule, sent):
    schema = schema_of(rule)
    assert schema.prepared({"x": sent}) == {"x": sent}
    assert schema.findings({"x": sent})


@pytest.mark.parametrize(
    "rule",
    [INTEGER, {"type": "string", "enum": ["a"]}, {"const": 1}, {"allOf": [{"$ref": "#/$defs/page"}]}],
)
def test_nullable_allows_null_and_nothing_more(rule):
    schema = schema_of(rule | {"nullable": True}, required=["x"])
    assert (schema.prepared({"x": None}), schema.findings({"x": None})) == ({"x": None}, [])
    assert schema.findings({"x": []})
    assert schema_of(rule | {"nullable": False}).findings({"x": None})


def test_a_parameter_or_a_default_may_be_called_nullable():
    schema = ArgumentSchema({"properties": {"nullable": {"default": {"type": "string", "nullable": True}}}})
    assert schema.prepared({}) == {"nullable": {"type": "string", "nullable": True}}


@pytest.mark.parametrize(
    ("more", "is_known"),
    [
        ({}, False),
        ({"anyOf": [{"required": ["x"]}, {}]}, False),
        ({"required": ["size"]}, True),
        ({"allOf": [{"$ref": "#/$defs/page"}]}, True),
        ({"if": {"required": ["x"]}, "then": PAGE}, True),
        ({"additionalProperties": True}, True),
        ({"patternProperties": {"^s": {}}}, True),
        ({"properties": {}}, True),
    ],
)
def test_a_name_is_known_wherever_the_root_lists_or_allows_it(more, is_known):
    assert (schema_of({}, **more).findings({"size": 1}) == []) == is_known


def objects(members):
    return st.dictionaries(st.sampled_from("abc"), members, min_size=1).flatmap(
        lambda chosen: st.sets(st.sampled_from(sorted(chosen))).map(
            lambda required: (
                {"type": "object", "properties": {name: rule for name, (rule, _) in chosen.items()}}
                | {"required": sorted(required)},
                {name: value for name, (_, value) in chosen.items()},
            )
        )
    )


def typed(name, values):
    return values.map(lambda value: ({"type": name}, value))


TEXTS = st.sampled_from(["", "5", "true", "null", "[1]", "{}", "a"])
# Each is a schema and a value that fits it.
FITTING = st.recursive(
    typed("string", TEXTS)
    | typed("integer", st.integers())
    | typed("number", st.sampled_from([0.5, -2.25, 3]))
    | typed("boolean", st.booleans())
    | typed(["integer", "string"], TEXTS)
    | st.one_of(TEXTS, st.none()).map(lambda value: ({}, value)),
    lambda inner: (
        objects(inner)
        | inner.map(lambda pair: ({"type": "array", "items": pair[0]}, [pair[1]]))
        | inner.map(lambda pair: ({"allOf": [pair[0]]}, pair[1]))
        | inner.map(lambda pair: ({"anyOf": [pair[0], NULL]}, pair[1]))
        | inner.map(lambda pair: ({"anyOf": [pair[0], NULL]}, None))
        | inner.map(lambda pair: (pair[0] | {"nullable": True}, None))
        | st.tuples(inner, inner).map(lambda two: ({"anyOf": [two[0][0], two[1][0]]}, two[1][1]))
    ),
    max_leaves=6,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(objects(FITTING), st.sampled_from("abc"), st.sampled_from([json.dumps, lambda _: None, lambda _: ""]))
def test_what_fits_is_never_changed_and_what_is_repaired_fits(pair, name, slip):
    rule, fitting = pair
    schema = ArgumentSchema(rule | {"properties": rule["properties"] | {"n": INTEGER}})
    assert schema.findings(fitting) == []
    # A slip in `n` sets the repair going over all the rest.
    assert json.dumps(schema.prepared(fitting | {"n": "1"})) == json.dumps(fitting | {"n": 1})

    name = name if name in fitting else min(fitting)
    sent = fitting | {name: slip(fitting[name])}
    before = copy.deepcopy(sent)
    prepared = schema.prepared(sent)
    assert sent == before
    if prepared != sent:
        assert schema.findings(sent)
        assert schema.findings(prepared) == []
        assert prepared in (fitting, {other: fitting[other] for other in fitting if other != name})


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.text("-+.eE0129 _\u0661", max_size=8) | st.sampled_from(["true", "false", "True", "NaN", "9" * 5_000])
)
def test_a_quoted_scalar_is_read_as_it_would_be_unquoted(text):
    def reading(parse):
        try:
            return repr(parse(text.strip()))
        except JsonError:
            return None

    assert reading(parse_scalar) == reading(lambda text: parse_strictly(text, 1))
