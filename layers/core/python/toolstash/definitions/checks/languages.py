"""Checks of the small languages inside a definition: JSON Schema, JMESPath and JSON Pointer."""

import re
from collections.abc import Iterator

import jmespath
import jsonschema_rs
from jmespath.exceptions import ParseError
from jmespath.functions import Functions

from toolstash.definitions.base import Place
from toolstash.definitions.checks.literals import values_read_as_fields
from toolstash.definitions.checks.names import hint
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import Json, JsonObject, strings
from toolstash.definitions.schema_errors import explain
from toolstash.definitions.schemas import ArgumentSchema
from toolstash.definitions.wording import preview, shorten

_TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
# Parsing takes hundreds of bytes for each character.
_LONGEST_EXPRESSION = 100_000
_POINTER = re.compile(r"(/([^~/]|~[01])*)*")


def check_parameters(schema: JsonObject, place: Place) -> list[Finding]:
    if schema.get("type") != "object":
        return [Finding((*place, "type"), 'must be "object", with the parameters under `properties`')]
    return list(check_schema(schema, place)) or list(_misfit_defaults(ArgumentSchema(schema), place))


def check_schema(schema: JsonObject, place: Place) -> Iterator[Finding]:
    try:
        ArgumentSchema(schema)
    except jsonschema_rs.ValidationError as error:
        yield from (Finding((*place, *found.place), found.message) for found in _schema_faults(schema, error))
    except ValueError as error:
        yield Finding(place, f"is not a valid JSON Schema: {shorten(str(error))}")


def _misfit_defaults(schema: ArgumentSchema, place: Place) -> Iterator[Finding]:
    """Such a default would fail every call that leaves its argument out."""
    defaults = schema.with_defaults({})
    for misfit in schema.findings(defaults):
        if len(misfit.place) > 1 and misfit.place[1] in defaults:
            inside = Finding(misfit.place[2:], misfit.message)
            yield Finding((*place, "properties", misfit.place[1], "default"), str(inside))


def _schema_faults(schema: JsonObject, error: jsonschema_rs.ValidationError) -> Iterator[Finding]:
    path, given = tuple(error.instance_path), error.instance
    if error.kind.name == "$ref":
        yield _reference_fault(schema, error.message)
    elif path[-1:] == ("type",) and isinstance(given, str):
        yield Finding(path, f"{preview(given)} is not a JSON Schema type{hint(given, _TYPES)}")
    elif path[-1:] == ("required",) and isinstance(given, bool):
        yield Finding(path, "must be a list of names, beside `properties`: required: [NAME]")
    elif error.kind.as_dict().get("format") == "regex":
        yield Finding(path, "is not a valid regular expression")
    else:
        yield from explain(error, {}, schema, quote=True)


def _reference_fault(schema: JsonObject, message: str) -> Finding:
    for place, target in strings(schema):
        if place[-1] == "$ref" and not target.startswith("#"):
            return Finding(place, "can only point inside this schema, such as #/$defs/NAME")
        if place[-1] == "$ref" and f"'{target[1:]}'" in message:
            return Finding(place, f"{preview(target)} points at nothing in this schema")
        if place[-1] == "$schema" and target in message:
            return Finding(place, "is not a known draft of JSON Schema; leave it out for 2020-12")
    return Finding((), f"is not a valid JSON Schema: {shorten(message)}")


def check_expression(expression: str | None, place: Place) -> Iterator[Finding]:
    if expression is None:
        return
    if len(expression) > _LONGEST_EXPRESSION:
        yield Finding(place, f"must have at most {_LONGEST_EXPRESSION:,} characters")
        return
    try:
        faults = [*_function_faults(jmespath.compile(expression).parsed), *values_read_as_fields(expression)]
        yield from (Finding(place, fault) for fault in faults)
    except ParseError as error:
        position = min(error.lex_position, len(expression))
        where = f"at {preview(expression[position:])}" if expression[position:] else "at its end"
        advice = "; a number goes in backticks, as in `5`" if error.token_type == "NUMBER" else ""
        yield Finding(place, f"is not valid JMESPath {where}{advice}")
    except (ValueError, RecursionError):
        yield Finding(place, "is not valid JMESPath")


def _function_faults(node: Json) -> Iterator[str]:
    """JMESPath itself finds these only when the expression runs."""
    children = [child for child in node["children"] if isinstance(child, dict)]
    if node["type"] == "function_expression":
        name, functions = node["value"], Functions.FUNCTION_TABLE
        if name not in functions:
            yield f"JMESPath has no function {preview(name)}{hint(name, functions)}"
        elif not _takes(signature := functions[name]["signature"], len(children)):
            yield f"{name}() takes {len(signature)} argument(s), not {len(children)}"
    for child in children:
        yield from _function_faults(child)


def _takes(signature: list[JsonObject], count: int) -> bool:
    return count == len(signature) or (count > len(signature) and signature[-1].get("variadic", False))


def check_pointer(pointer: str, place: Place) -> Iterator[Finding]:
    if not _POINTER.fullmatch(pointer):
        rule = "one starts with /, and writes ~ as ~0"
        yield Finding(place, f"{preview(pointer)} is not a JSON Pointer: {rule}")
