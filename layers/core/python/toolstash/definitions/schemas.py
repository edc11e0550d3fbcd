"""A tool's JSON Schema at work: filling in defaults, and saying why arguments don't fit."""

from collections.abc import Iterator
from itertools import islice
from urllib.parse import unquote

import jsonschema_rs
from jsonpointer import resolve_pointer

from toolstash.definitions import limits
from toolstash.definitions.base import Place
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import Json, JsonObject, encode, parse_strictly
from toolstash.definitions.schema_errors import explain
from toolstash.definitions.wording import shorten

MOST_FINDINGS = 10
_LARGE_ARGUMENTS = 10_000
# Each backtrack of a pattern may read the whole text again, so large arguments are allowed fewer.
_BACKTRACKS, _BACKTRACKS_IF_LARGE = 50_000, 500


class ArgumentSchema:
    def __init__(self, schema: JsonObject) -> None:
        """Raises jsonschema_rs.ValidationError for a schema that `checks` would refuse."""
        self._root = schema
        try:
            self._usual = self._for_large = _compile(schema, jsonschema_rs.RegexOptions())
        except jsonschema_rs.ValidationError:
            # Lookarounds and backreferences are beyond the engine that runs in linear time.
            self._usual = _compile(schema, jsonschema_rs.FancyRegexOptions(_BACKTRACKS))
            self._for_large = _compile(schema, jsonschema_rs.FancyRegexOptions(_BACKTRACKS_IF_LARGE))
        self._has_defaults = '"default":' in encode(schema)
        self._applying: dict[int, list[JsonObject]] = {}

    def with_defaults(self, arguments: JsonObject) -> JsonObject:
        if not self._has_defaults:
            return arguments
        filled: JsonObject = self._fill(arguments, self._all_of(self._root), frozenset())
        return filled

    def findings(self, arguments: Json, quote_values: bool = True) -> list[Finding]:
        if self._usual is self._for_large and self._usual.is_valid(arguments):
            return []
        found = (
            Finding(("arguments", *_shortened(finding.place)), finding.message)
            for error in self._errors(arguments)
            for finding in explain(error, self._root, arguments, quote_values)
        )
        return list(dict.fromkeys(islice(found, MOST_FINDINGS)))

    def _errors(self, arguments: Json) -> Iterator[jsonschema_rs.ValidationError]:
        if len(encode(arguments)) <= _LARGE_ARGUMENTS:
            yield from self._usual.iter_errors(arguments)
            return
        # `iter_errors` gathers all errors before it gives one, and there may be a million.
        try:
            self._for_large.validate(arguments)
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


def _compile(schema: JsonObject, patterns: "jsonschema_rs.PatternOptionsType") -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, offline=True, pattern_options=patterns)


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
