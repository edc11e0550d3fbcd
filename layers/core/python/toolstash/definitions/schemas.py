"""A tool's JSON Schema at work: repairing arguments, filling in defaults, and saying why they don't fit."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import chain, islice

import jsonschema_rs

from toolstash.definitions.base import Place
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import Json, JsonObject, encode
from toolstash.definitions.repairs import repaired, with_integers
from toolstash.definitions.schema_errors import explain, unexpected
from toolstash.definitions.subschemas import Subschemas, rewritten, without_nullable
from toolstash.definitions.wording import shorten

MOST_FINDINGS = 10
_LARGE_ARGUMENTS = 10_000
# Each backtrack of a pattern may read the whole text again, so large arguments are allowed fewer.
_BACKTRACKS, _BACKTRACKS_IF_LARGE = 50_000, 500
_SPEAK_OF_OTHERS = frozenset({"additionalProperties", "patternProperties", "unevaluatedProperties"})


class ArgumentSchema:
    def __init__(self, schema: JsonObject, names_are_closed: bool = True) -> None:
        """Raises jsonschema_rs.ValidationError for a schema that `checks` would refuse.

        JSON Schema lets unlisted members pass. With `names_are_closed`, a root that lists some must say so.
        """
        text = encode(schema)
        if '"nullable":' in text:
            schema = rewritten(schema, without_nullable)
        self._parts = Subschemas(schema)
        try:
            self._usual = self._for_large = _compile(schema, jsonschema_rs.RegexOptions())
        except jsonschema_rs.ValidationError:
            # Lookarounds and backreferences are beyond the engine that runs in linear time.
            self._usual = _compile(schema, jsonschema_rs.FancyRegexOptions(_BACKTRACKS))
            self._for_large = _compile(schema, jsonschema_rs.FancyRegexOptions(_BACKTRACKS_IF_LARGE))
        self._defaults = _defaults(self._parts)
        self._has_integers = '"integer"' in text
        self._names = _only_names(self._parts) if names_are_closed else None

    def prepared(self, arguments: JsonObject) -> JsonObject:
        """The form on which a tool runs, if it has no findings: with defaults, and repaired where need be."""
        filled = self.with_defaults(self._with_integers(arguments))
        if self._for_large.is_valid(filled):
            return filled
        return self.with_defaults(self._with_integers(repaired(self._parts, arguments)))

    def with_defaults(self, arguments: JsonObject) -> JsonObject:
        """Only whole arguments have defaults. Inside one, a field that is left out may mean "as it is"."""
        absent = {name: deepcopy(value) for name, value in self._defaults.items() if name not in arguments}
        return arguments | absent if absent else arguments

    def findings(self, arguments: Json, quote_values: bool = True) -> list[Finding]:
        unknown = self._unknown_names(arguments)
        if not unknown and self._usual is self._for_large and self._usual.is_valid(arguments):
            return []
        found = chain(
            (unexpected((name,), self._names or ()) for name in unknown),
            (
                finding
                for error in self._errors(arguments)
                for finding in explain(error, self._parts.root, arguments, quote_values)
            ),
        )
        placed = (Finding(("arguments", *_shortened(each.place)), each.message) for each in found)
        return list(dict.fromkeys(islice(placed, MOST_FINDINGS)))

    def _unknown_names(self, arguments: Json) -> list[str]:
        if not (self._names and isinstance(arguments, dict)):
            return []
        return [name for name in arguments if name not in self._names]

    def _errors(self, arguments: Json) -> Iterator[jsonschema_rs.ValidationError]:
        if len(encode(arguments)) <= _LARGE_ARGUMENTS:
            yield from self._usual.iter_errors(arguments)
            return
        # `iter_errors` gathers all errors before it gives one, and there may be a million.
        try:
            self._for_large.validate(arguments)
        except jsonschema_rs.ValidationError as first:
            yield first

    def _with_integers(self, arguments: JsonObject) -> JsonObject:
        if self._has_integers:
            arguments = with_integers(self._parts, arguments, self._parts.all_of(self._parts.root))
        return arguments


def _defaults(parts: Subschemas) -> JsonObject:
    roots = parts.all_of(parts.root)
    defaults: JsonObject = {}
    for name in (name for root in roots for name in root.get("properties", ())):
        for schema in parts.of_member(roots, name):
            if "default" in schema:
                defaults.setdefault(name, schema["default"])
    return defaults


def _compile(schema: JsonObject, patterns: "jsonschema_rs.PatternOptionsType") -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, offline=True, pattern_options=patterns)


def _only_names(parts: Subschemas) -> dict[str, None] | None:
    """The names that the root lists, in order; None if it lists none, or has rules of its own for others."""
    schemas = parts.any_of(parts.root)
    lists_some = any(schema.get("properties") for schema in schemas)
    if not lists_some or any(not _SPEAK_OF_OTHERS.isdisjoint(schema) for schema in schemas):
        return None
    return {
        name: None for each in schemas for name in (*each.get("properties", ()), *each.get("required", ()))
    }


def _shortened(place: Place) -> Place:
    return tuple(shorten(step) if isinstance(step, str) else step for step in place)
