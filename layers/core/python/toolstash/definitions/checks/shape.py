"""Whether a document has the fields and types of an agent file, said in the file's terms."""

import math
from collections.abc import Iterator
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from toolstash.definitions import limits
from toolstash.definitions.base import NAME_PATTERN, Place, Scalar
from toolstash.definitions.checks.languages import check_parameters
from toolstash.definitions.checks.names import hint
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, depth
from toolstash.definitions.models import AgentDefinition
from toolstash.definitions.wording import closest, either, kind_of, preview, shorten

_STAND_IN = {"code": {"source": ""}}
_LARGEST_INTEGER = 10**1000
_NAME_RULE = "a name has 1 to 64 letters, digits, _ or -, and starts with a letter or _"
_TYPES = {
    "string_type": "a string",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "an object",
    "model_type": "an object",
}


def read_definition(document: Json) -> tuple[AgentDefinition, list[Finding]]:
    """The definition with a stand-in for each misshapen tool, so that the rest can still be checked."""
    if not isinstance(document, dict):
        raise Invalid(
            [Finding((), f"a definition is an object with `agent` and `tools`, not {kind_of(document)}")]
        )
    if depth(document) > limits.ARGUMENT_DEPTH:
        raise Invalid([Finding((), f"the definition is nested over {limits.ARGUMENT_DEPTH} levels deep")])
    if findings := list(_beyond_json(document, ())):
        raise Invalid(findings)
    findings = [*_against_models(document), *_broken_parameters(document)]
    if not all(len(finding.place) > 2 and finding.place[0] == "tools" for finding in findings):
        raise Invalid(findings)
    stand_ins = {finding.place[1]: _STAND_IN for finding in findings}
    mended = {**document, "tools": document["tools"] | stand_ins} if stand_ins else document
    return AgentDefinition.model_validate(mended), findings


def _beyond_json(value: Json, place: Place) -> Iterator[Finding]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from list(_beyond_json(key, place)) or _beyond_json(member, (*place, key))
    elif isinstance(value, str) and value.encode(errors="replace").decode() != value:
        yield Finding(place, "holds half of a surrogate pair, which is not a character")
    elif isinstance(value, float) and not math.isfinite(value):
        yield Finding(place, f"{value} is not a JSON number")
    elif isinstance(value, int) and abs(value) > _LARGEST_INTEGER:
        yield Finding(place, "is too large a number")


def _broken_parameters(document: Json) -> Iterator[Finding]:
    tools = document.get("tools")
    for name, tool in tools.items() if isinstance(tools, dict) else ():
        if isinstance(tool, dict) and isinstance(schema := tool.get("parameters"), dict) and schema:
            yield from check_parameters(schema, ("tools", name, "parameters"))


def _against_models(document: Json) -> list[Finding]:
    try:
        AgentDefinition.model_validate(document)
    except ValidationError as invalid:
        errors = invalid.errors(include_url=False)
        meant = {_field_meant(error["loc"]) for error in errors if error["type"] == "extra_forbidden"}
        errors = [error for error in errors if error["type"] != "missing" or error["loc"] not in meant]
        return list(dict.fromkeys(map(_finding, errors)))
    return []


def _finding(error: ErrorDetails) -> Finding:
    place = error["loc"]
    if place[-1] == "[key]" and error["type"] == "string_pattern_mismatch":
        return Finding(place[:-1], f"is not a valid name: {_NAME_RULE}")
    if _type_at(place[:-1]) == Scalar:
        return Finding(place[:-1], _wrong_type("a string, a number, true or false", error["input"]))
    return Finding(place, _message(error))


def _message(error: ErrorDetails) -> str:
    place, given, bounds = error["loc"], error["input"], error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden" if place == ("include",):
            return "is only for agent files; send the whole definition, as `toolstash apply` does"
        case "extra_forbidden" if len(place) == 1 and closest(str(place[0]), ["include"]):
            return 'is not a known field; did you mean "include"?'
        case "extra_forbidden":
            return f"is not a known field{hint(str(place[-1]), _fields(_type_at(place[:-1])))}"
        case "missing":
            return "is required"
        case "literal_error":
            choices = get_args(_type_at(place))
            if isinstance(given, str) and (match := closest(given, choices)):
                return f"can't be {preview(given)}; did you mean {preview(match)}?"
            return f"must be {either(choices)} (got {preview(given)})"
        case "greater_than_equal":
            advice = "; to turn reuse off, leave `reuse` out" if place[-2:] == ("reuse", "ttl") else ""
            return f"must be at least {bounds['ge']:,.0f} (got {preview(given)}){advice}"
        case "less_than_equal":
            return f"must be at most {bounds['le']:,.0f} (got {preview(given)})"
        case "too_long":
            return f"may have at most {bounds['max_length']} entries (got {bounds['actual_length']})"
        case "string_pattern_mismatch" if bounds["pattern"] == NAME_PATTERN:
            return f"{preview(given)} is not a valid name: {_NAME_RULE}"
        case "string_pattern_mismatch" if place[-1] == "id":
            return "must be a UUID in lower case; leave it out to have one made"
        case "string_pattern_mismatch" | "string_too_short" | "too_short":
            return "can't be empty"
        case other:
            return _wrong_type(_TYPES[other], given) if other in _TYPES else shorten(error["msg"].lower())


def _wrong_type(wanted: str, given: Json) -> str:
    # In YAML, an unquoted {name} is an object with one empty member.
    looks_unquoted = isinstance(given, dict) and list(given.values()) == [None]
    needs_quotes = "string" in wanted and (looks_unquoted or isinstance(given, int | float))
    got = "nothing" if given is None else preview(given)
    return f"must be {wanted} (got {got}){'; put it in quotes' if needs_quotes else ''}"


def _field_meant(place: Place) -> Place:
    return (*place[:-1], closest(str(place[-1]), _fields(_type_at(place[:-1]))) or "")


def _fields(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _type_at(place: Place) -> Any:
    annotation: Any = AgentDefinition
    for step in place:
        is_collection = get_origin(annotation) in (dict, list)
        annotation = get_args(annotation)[-1] if is_collection else _fields(annotation)[str(step)]
        # Of `X | None`, and of `X | Literal[...]`, only X has an inside.
        if get_origin(annotation) in (Union, UnionType) and annotation != Scalar:
            annotation = get_args(annotation)[0]
    return annotation
