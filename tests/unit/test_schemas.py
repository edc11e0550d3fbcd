import copy
import subprocess
import sys

import jsonschema_rs
import pytest

from toolstash.definitions.schemas import MOST_FINDINGS, ArgumentSchema


def schema_of(**properties):
    return {"type": "object", "properties": properties}


def said(schema, arguments, **options):
    return [str(finding) for finding in ArgumentSchema(schema).findings(arguments, **options)]


PAGE = schema_of(size={"default": 20})


@pytest.mark.parametrize(
    ("schema", "given", "filled"),
    [
        (PAGE, {}, {"size": 20}),
        (PAGE, {"size": None}, {"size": None}),
        (PAGE, {"size": 0, "other": []}, {"size": 0, "other": []}),
        (schema_of(a={"default": None}, b={"default": False}), {}, {"a": None, "b": False}),
        (schema_of(page=PAGE), {}, {}),
        (schema_of(page=PAGE), {"page": {}}, {"page": {}}),
        (schema_of(page={**PAGE, "default": {}}), {}, {"page": {}}),
        (schema_of(pages={"items": PAGE}), {"pages": [{}, 1]}, {"pages": [{}, 1]}),
        ({"allOf": [PAGE, schema_of(sort={"default": "new"})]}, {}, {"size": 20, "sort": "new"}),
        ({"$defs": {"a b": PAGE}, "$ref": "#/$defs/a%20b"}, {}, {"size": 20}),
        ({"$defs": {"n": {"default": 1}}, **schema_of(n={"$ref": "#/$defs/n", "default": 2})}, {}, {"n": 2}),
        (schema_of(default={"type": "string"}, anything=True), {}, {}),
    ],
)
def test_defaults_fill_what_is_absent_and_leave_the_arguments_untouched(schema, given, filled):
    before = copy.deepcopy(given)
    assert ArgumentSchema(schema).with_defaults(given) == filled
    assert given == before


INTEGER, NUMBER = {"type": "integer"}, {"type": "number"}


@pytest.mark.parametrize(
    ("schema", "given", "sent"),
    [
        (INTEGER, 2.0, 2),
        (INTEGER, "2.0", 2),
        (INTEGER, 1e23, 10**23),
        ({"type": ["integer", "string"]}, 2.0, 2),
        ({"anyOf": [INTEGER, {"enum": ["all"]}, {"type": "null"}]}, 2.0, 2),
        ({"allOf": [NUMBER, INTEGER]}, 2.0, 2),
        ({"items": schema_of(n=INTEGER, x=NUMBER)}, [{"x": 2.0, "n": 2.0}], [{"x": 2.0, "n": 2}]),
        ({"additionalProperties": INTEGER}, {"n": 2.0}, {"n": 2}),
        (NUMBER, 2.0, 2.0),
        (NUMBER, "2.0", 2.0),
        (NUMBER, 2, 2),
        ({"anyOf": [INTEGER, NUMBER]}, 2.0, 2.0),
        ({"description": "integer"}, [2.0, -0.0], [2.0, -0.0]),
    ],
)
def test_a_whole_float_becomes_an_integer_only_where_the_schema_says_integer(schema, given, sent):
    assert repr(ArgumentSchema(schema_of(x=schema)).prepared({"x": given})) == repr({"x": sent})


def test_calls_do_not_share_a_default():
    schema = ArgumentSchema(schema_of(tags={"default": []}))
    schema.with_defaults({})["tags"].append("changed")
    assert schema.with_defaults({}) == {"tags": []}


def test_a_recursive_schema_gives_its_defaults_once():
    tree = ArgumentSchema({"allOf": [{"$ref": "#"}], **schema_of(n={"default": 1}, child={"$ref": "#"})})
    assert tree.with_defaults({"child": {"child": {}}}) == {"child": {"child": {}}, "n": 1}
    endless = ArgumentSchema(schema_of(child={"$ref": "#", "default": {}}))
    assert endless.with_defaults({}) == {"child": {}}


@pytest.mark.parametrize(
    ("rule", "value", "message"),
    [
        ({"type": "string"}, 42, "arguments.x: must be a string (got 42)"),
        ({"type": ["null", "integer"]}, [], "arguments.x: must be an integer or null (got an array)"),
        ({"enum": ["a", 1]}, "b", 'arguments.x: must be one of "a", 1 (got "b")'),
        ({"maximum": 2**70}, 2**70 + 1, f"arguments.x: must be at most {2**70} (got {2**70 + 1})"),
        ({"const": 2**53}, 2**53 + 1, f"arguments.x: must be {2**53} (got {2**53 + 1})"),
        ({"pattern": "^a{2}$"}, "b", 'arguments.x: must match the pattern "^a{2}$" (got "b")'),
        ({"items": {"required": ["id"]}}, [{"id": 1}, {}], "arguments.x[1].id: is required"),
        ({"additionalProperties": {"type": "null"}}, {"7": True}, "arguments.x.7: must be null (got true)"),
        ({"additionalProperties": False}, {"y": 1}, "arguments.x.y: is not expected"),
        (
            {**PAGE, "additionalProperties": False},
            {"sise": 1},
            'arguments.x.sise: is not expected (did you mean "size"?); the names here are size',
        ),
        (
            {"anyOf": [{"type": "string"}, {"type": "null"}]},
            1,
            "arguments.x: must be a string or null (got 1)",
        ),
        ({"anyOf": [{"minimum": 5}, {"type": "null"}]}, 1, "arguments.x: must be at least 5 (got 1)"),
        ({"anyOf": [{"minimum": 5}, {"const": 2}]}, 1, "arguments.x: fits none of the allowed forms (got 1)"),
        ({"oneOf": [{}, {"minimum": 0}]}, 1, "arguments.x: must fit only one of the allowed forms (got 1)"),
        (
            {"oneOf": [{}, {}, {"type": "null"}]},
            1,
            "arguments.x: must fit only one of the allowed forms (got 1)",
        ),
        ({"not": {}}, {}, 'arguments.x: does not fit the schema\'s "not"'),
        (
            {"prefixItems": [{}], "unevaluatedItems": False},
            [1, 2],
            'arguments.x: does not fit the schema\'s "unevaluatedItems"',
        ),
    ],
)
def test_a_misfit_is_named_with_its_place(rule, value, message):
    assert said(schema_of(x=rule), {"x": value}) == [message]


def test_fitting_arguments_have_no_findings():
    assert (
        said(schema_of(n={"type": "integer"}, price={"multipleOf": 0.01}), {"n": 10**40, "price": 19.99})
        == []
    )


def test_the_default_draft_is_2020_12_and_another_can_be_named():
    assert said(schema_of(x={"prefixItems": [{"type": "string"}]}), {"x": [1]})
    older = {"$schema": "http://json-schema.org/draft-07/schema#", **schema_of(x={"items": [INTEGER]})}
    assert repr(ArgumentSchema(older).prepared({"x": [1.0, 1.0]})) == "{'x': [1, 1.0]}"


@pytest.mark.parametrize("value", [[1] * 50, [1] * 400_000, "x" * 1_000_000, {"k" * 1_000_000: 1}], ids=type)
def test_findings_are_few_and_short_whatever_the_size(value):
    rule = {"items": {"type": "string"}, "maxLength": 3, "additionalProperties": False}
    messages = said(schema_of(x=rule), {"x": value})
    assert 1 <= len(messages) <= MOST_FINDINGS
    assert max(map(len, messages)) < 200


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "integer"},
        {"enum": ["a"]},
        {"pattern": "^a"},
        {"maxLength": 1},
        {"not": {}},
        False,
        {"anyOf": [{"maxLength": 1}, {"type": "null"}]},
        {"oneOf": [{"maxLength": 1}, {"const": 1}]},
    ],
)
def test_values_can_be_kept_out_of_the_messages(rule):
    assert "hunter2" in said(schema_of(x=rule), {"x": "hunter2"})[0]
    [message] = said(schema_of(x=rule), {"x": "hunter2"}, quote_values=False)
    assert "hunter2" not in message


@pytest.mark.parametrize(("pattern", "length"), [(r"^(a*)*\1b$", 200), (r"(?=.*\d)x", 100_000)])
def test_a_pattern_that_would_backtrack_too_long_refuses_the_value(pattern, length):
    [message] = said(schema_of(x={"pattern": pattern}), {"x": "a" * length + "!"})
    assert message.startswith("arguments.x: takes too long to match")


@pytest.mark.parametrize("padding", ["", "x" * 100_000], ids=["small", "large"])
def test_a_pattern_may_look_ahead(padding):
    schema = schema_of(email={"pattern": r"^(?!\.)(?!.*\.\.)[\w.]+@([a-z]+\.)+[a-z]{2,}$"}, text={})
    assert said(schema, {"email": "user.1@shop.example", "text": padding}) == []
    assert said(schema, {"email": "user..1@shop.example", "text": padding})


def test_a_reference_is_never_fetched(upstream, tmp_path):
    (tmp_path / "other.json").write_text("{}")
    for target in (f"{upstream.url}/other.json", (tmp_path / "other.json").as_uri()):
        with pytest.raises(jsonschema_rs.ValidationError):
            ArgumentSchema({"$ref": target})
    assert upstream.requests == []


def test_the_hot_path_imports_nothing_that_only_checks_need():
    script = "import sys, toolstash.definitions.schemas; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {"jmespath", "difflib", "ruamel"}.isdisjoint(loaded.split())
