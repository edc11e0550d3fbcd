"""A tool's JSON Schema at work: filling in defaults, and saying why arguments don't fit."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from urllib.parse import unquote

import jsonschema_rs
from jsonpointer import resolve_pointer

from toolstash.definitions import limits
from toolstash.definitions.agent import Place
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import Json, JsonObject, encode, parse_strictly
from toolstash.definitions.wording import either, kind_of, listed, preview, shorten

MOST_FINDINGS = 10
# The validator gathers all errors before it gives one, so past this size we ask only for the first.
_CHARACTERS_SEARCHED_WHOLE = 20_000
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
_TYPES = {"null": "null", "integer": "an integer", "object": "an object", "array": "an array"}
_DEMANDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have a length of at least {}",
    "maxLength": "must have a length of at most {}",
    "minItems": "must have a length of at least {}",
    "maxItems": "must have a length of at most {}",
    "minProperties": "must have {} or more members",
    "maxProperties": "must have {} or fewer members",
    "const": "must be {}",
    "pattern": "must match the pattern {}",
    "format": "must be in the format {}",
    "uniqueItems": "must not repeat an item",
    "falseSchema": "is not allowed",
}


class ArgumentSchema:
    def __init__(self, schema: JsonObject) -> None:
        """Raises jsonschema_rs.ValidationError for a schema that `checks` would refuse."""
        self._root = schema
        self._validator = jsonschema_rs.validator_for(schema, offline=True, pattern_options=_PATTERNS)
        self._has_defaults = '"default":' in encode(schema)
        self._applying: dict[int, list[JsonObject]] = {}

    def with_defaults(self, arguments: JsonObject) -> JsonObject:
        if not self._has_defaults:
            return arguments
        filled: JsonObject = self._fill(arguments, self._all_of(self._root), frozenset())
        return filled

    def findings(self, arguments: Json, quote_values: bool = True) -> list[Finding]:
        if self._validator.is_valid(arguments):
            return []
        found = (
            Finding(("arguments", *_shortened(finding.place)), finding.message)
            for error in self._errors(arguments)
            for finding in explain(error, self._root, arguments, quote_values)
        )
        return list(dict.fromkeys(islice(found, MOST_FINDINGS)))

    def _errors(self, arguments: Json) -> Iterator[jsonschema_rs.ValidationError]:
        if len(encode(arguments)) <= _CHARACTERS_SEARCHED_WHOLE:
            yield from self._validator.iter_errors(arguments)
            return
        try:
            self._validator.validate(arguments)
        except jsonschema_rs.ValidationError as first:
            yield first

    def _fill(self, value: Json, schemas: list[JsonObject], defaulting: frozenset[int]) -> Json:
        """`defaulting` holds the schemas whose defaults we are inside, where recursion must end."""
        if not schemas or not isinstance(value, dict | list):
            return value
        if isinstance(value, list):
            return [self._fill(item, self._of_item(schemas, i), defaulting) for i, item in enumerate(value)]
        filled = {
            name: self._fill(member, self._of_member(schemas, name), defaulting)
            if isinstance(member, dict | list)
            else member
            for name, member in value.items()
        }
        for name in (name for schema in schemas for name in schema.get("properties", ())):
            if name not in filled:
                filled.update(self._default(name, self._of_member(schemas, name), defaulting))
        return filled

    def _default(self, name: str, schemas: list[JsonObject], defaulting: frozenset[int]) -> JsonObject:
        for schema in schemas:
            if "default" in schema:
                value = _as_if_sent(schema["default"])
                if isinstance(value, dict | list) and defaulting.isdisjoint(map(id, schemas)):
                    value = self._fill(value, schemas, defaulting.union(map(id, schemas)))
                return {name: value}
        return {}

    def _of_member(self, schemas: list[JsonObject], name: str) -> list[JsonObject]:
        members = (schema.get("properties", {}).get(name) or _of_others(schema, name) for schema in schemas)
        return self._all_of_each(members)

    def _of_item(self, schemas: list[JsonObject], index: int) -> list[JsonObject]:
        return self._all_of_each(_of_position(schema, index) for schema in schemas)

    def _all_of_each(self, schemas: Iterator[Json]) -> list[JsonObject]:
        return list({id(each): each for schema in schemas for each in self._all_of(schema)}.values())

    def _all_of(self, schema: Json) -> list[JsonObject]:
        """The schema, and those that apply wherever it does."""
        if not isinstance(schema, dict):
            return []
        if id(schema) not in self._applying:
            found = [schema]
            for each in found:
                for other in (self._target(each), *each.get("allOf", ()), _unless_null(each)):
                    if isinstance(other, dict) and not any(other is seen for seen in found):
                        found.append(other)
            self._applying[id(schema)] = found
        return self._applying[id(schema)]

    def _target(self, schema: JsonObject) -> Json:
        reference = schema.get("$ref", "")
        if reference == "#" or reference.startswith("#/"):
            return resolve_pointer(self._root, unquote(reference[1:]), None)
        return None


def explain(
    error: jsonschema_rs.ValidationError, schema: Json, value: Json, quote: bool
) -> Iterator[Finding]:
    """One of the validator's errors in plain words, placed inside `value`."""
    place, member = _follow(value, error.instance_path)
    keyword, details = error.kind.name, error.kind.as_dict()
    if keyword == "required":
        yield Finding((*place, details["property"]), "is required")
    elif keyword in ("additionalProperties", "unevaluatedProperties") or _forbids_members(error, member):
        known = _follow(schema, [*error.schema_path[:-1], "properties"])[1]
        hint = f"; the names here are {listed(known)}" if isinstance(known, dict) and known else ""
        for name in details.get("unexpected") or member:
            yield Finding((*place, name), f"is not expected{hint}")
    elif len(branches := _branches_of_this_type(error)) == 1:
        for inner in branches[0]:
            yield from explain(inner, schema, value, quote)
    else:
        given = preview(member) if quote else kind_of(member)
        says_what_came = keyword in ("type", "anyOf", "oneOf") or (quote and given != kind_of(member))
        yield Finding(place, f"{_demand(error)} (got {given})" if says_what_came else _demand(error))


def _demand(error: jsonschema_rs.ValidationError) -> str:
    keyword, details = error.kind.name, error.kind.as_dict()
    branches = details.get("context", ())
    if keyword == "type":
        return f"must be {_types(details['types'])}"
    if keyword == "enum":
        return f"must be one of {listed([preview(option) for option in details['options']])}"
    if branches and not _branches_of_this_type(error):
        types = (name for branch in branches for name in _types_wanted(error, branch))
        return f"must be {_types(list(dict.fromkeys(types)))}"
    if branches:
        return "fits none of the allowed forms" if all(branches) else "must fit only one of the allowed forms"
    if keyword in _DEMANDS:
        return _DEMANDS[keyword].format(*map(preview, details.values()))
    return f"does not fit the schema's {shorten(str(error.schema_path[-1]))}"


def _types(names: list[str]) -> str:
    return either([_TYPES.get(name, f"a {name}") for name in sorted(names, key=lambda name: name == "null")])


def _types_wanted(
    union: jsonschema_rs.ValidationError, branch: list[jsonschema_rs.ValidationError]
) -> list[str]:
    own = (error for error in branch if error.instance_path == union.instance_path)
    return [name for error in own for name in error.kind.as_dict().get("types", ())]


def _branches_of_this_type(error: jsonschema_rs.ValidationError) -> list[list[jsonschema_rs.ValidationError]]:
    """The errors of each alternative of an anyOf or oneOf that the caller may have meant."""
    return [branch for branch in error.kind.as_dict().get("context", ()) if not _types_wanted(error, branch)]


def _forbids_members(error: jsonschema_rs.ValidationError, value: Json) -> bool:
    """`additionalProperties: false` with no `properties` beside it is reported as a false schema."""
    is_false = error.kind.name == "falseSchema" and error.schema_path[-1:] == ["additionalProperties"]
    return is_false and isinstance(value, dict) and bool(value)


def _follow(value: Json, path: list[str | int]) -> tuple[Place, Json]:
    """As far along the path as the value goes. The validator gives a key such as "7" as a number."""
    place: Place = ()
    with suppress(LookupError, TypeError):
        for step in path:
            key = str(step) if isinstance(value, dict) else step
            value = value[key]
            place = (*place, key)
    return place, value


def _shortened(place: Place) -> Place:
    return tuple(shorten(step) if isinstance(step, str) else step for step in place)


def _as_if_sent(default: Json) -> Json:
    if isinstance(default, dict | list | float):
        return parse_strictly(encode(default), limits.ARGUMENT_DEPTH)
    return default


def _of_others(schema: JsonObject, name: str) -> Json:
    is_other = name not in schema.get("properties", ()) and "patternProperties" not in schema
    return schema.get("additionalProperties") if is_other else None


def _of_position(schema: JsonObject, index: int) -> Json:
    items = schema.get("items")
    # Before draft 2020-12, a list under `items` did the job of `prefixItems`.
    first, rest = (items, None) if isinstance(items, list) else (schema.get("prefixItems", ()), items)
    return first[index] if index < len(first) else rest


def _unless_null(schema: JsonObject) -> Json:
    """The X of `anyOf: [X, null]`, which is how generated schemas say that X is optional."""
    others = [branch for branch in schema.get("anyOf", ()) if branch != {"type": "null"}]
    return others[0] if len(others) == 1 else None
