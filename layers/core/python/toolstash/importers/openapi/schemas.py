"""A document's schemas, as JSON Schema 2020-12 for what a request may hold."""

from collections.abc import Iterator
from contextlib import suppress

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.importers.names import unused_name, valid_name
from toolstash.importers.openapi.bundling import DEFINITIONS, Bundler, joined
from toolstash.importers.openapi.document import (
    Document,
    Unusable,
    as_object,
    list_at,
    object_at,
    text_at,
    texts_at,
    without,
)
from toolstash.importers.openapi.keywords import allowing_null, is_pattern, own_keywords

_NULLABLE = ("nullable", "x-nullable")


class Schemas:
    """Converts each named schema once, when a tool first needs it. Until `bundled`, a $ref stays one."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._names: dict[str, str] = {}
        self._references: dict[str, str] = {}
        self._definitions: dict[str, JsonObject] = {}
        self.bundled = Bundler(self._definition).bundled

    def opened(self, raw: Json) -> JsonObject:
        """With its own $ref followed and its allOf merged, so that its type and properties can be read."""
        parts = list(self._parts(as_object(raw), []))
        merged: JsonObject = {}
        hidden: set[str] = set()
        for part in parts:
            hidden.update(self._read_only(part))
            merged = joined(merged, self.converted(without(part, *_NULLABLE)))
        merged = _lacking(merged, hidden)
        is_nullable = any(part.get(keyword) is True for part in parts for keyword in _NULLABLE)
        return allowing_null(merged) if is_nullable else merged

    def converted(self, raw: Json) -> JsonObject:
        raw = as_object(raw)
        schema = own_keywords(raw) | self._of_objects(raw) | self._of_arrays(raw) | self._combinators(raw)
        if reference := text_at(raw, "$ref"):
            schema = {"$ref": DEFINITIONS + self._name(reference)} | schema
        schema = _lacking(schema, set(self._read_only(raw)))
        return allowing_null(schema) if any(raw.get(keyword) is True for keyword in _NULLABLE) else schema

    def types_of(self, schema: JsonObject) -> set[str]:
        """The types, other than null, that a converted schema or its alternatives name."""
        types: set[str] = set()
        found = [schema]
        for each in found:
            implied = {"properties": "object", "items": "array"}
            types.update(texts_at(each, "type") or (name for key, name in implied.items() if key in each))
            others = [*each.get("anyOf", ()), *each.get("allOf", ()), self.followed(each)]
            found += [other for other in others if not any(other is seen for seen in found)]
        return types - {"null"}

    def followed(self, schema: JsonObject) -> JsonObject:
        """What a converted schema's $ref points at, or else the schema itself."""
        return self._definition(schema["$ref"].removeprefix(DEFINITIONS)) if "$ref" in schema else schema

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            name = unused_name(valid_name(reference.rpartition("/")[2]), self._references)
            self._names[reference], self._references[name] = name, reference
        return self._names[reference]

    def _definition(self, name: str) -> JsonObject:
        if name not in self._definitions:
            self._definitions[name] = self.opened(self._document.target(self._references[name]))
        return self._definitions[name]

    def _parts(self, raw: JsonObject, met: list[JsonObject]) -> Iterator[JsonObject]:
        """All that applies together by $ref and allOf, the most general first."""
        if any(raw is each for each in met):
            return
        met.append(raw)
        targets = [self._document.target(reference)] if (reference := text_at(raw, "$ref")) else []
        for part in (*targets, *list_at(raw, "allOf")):
            yield from self._parts(as_object(part), met)
        # A base that lists its subtypes would lead from each of them back to itself, without end.
        cyclic = [
            key for key in ("oneOf", "anyOf") if any(self._is_among(each, met) for each in list_at(raw, key))
        ]
        yield without(raw, "$ref", "allOf", *cyclic)

    def _is_among(self, raw: Json, schemas: list[JsonObject]) -> bool:
        reference = text_at(as_object(raw), "$ref")
        return reference.startswith("#") and any(self._document.target(reference) is each for each in schemas)

    def _read_only(self, raw: JsonObject) -> Iterator[str]:
        """The properties that only replies have."""
        for name, member in object_at(raw, "properties").items():
            # A $ref that leads nowhere is reported if a tool turns out to need it.
            with suppress(Unusable):
                own = as_object(member)
                if own.get("readOnly") is True or any(
                    self._document.resolved(part).get("readOnly") is True
                    for part in (own, *list_at(own, "allOf"))
                ):
                    yield name

    def _of_objects(self, raw: JsonObject) -> JsonObject:
        schema: JsonObject = {}
        members = object_at(raw, "properties")
        if members:
            schema["properties"] = {name: self.converted(member) for name, member in members.items()}
        # Draft 3 said `required: true` on the property itself.
        marked = [name for name, member in members.items() if as_object(member).get("required") is True]
        if required := [*(name for name in list_at(raw, "required") if isinstance(name, str)), *marked]:
            schema["required"] = list(dict.fromkeys(required))
        patterns = object_at(raw, "patternProperties")
        if not all(map(is_pattern, patterns)):
            return schema
        if patterns:
            schema["patternProperties"] = {key: self.converted(each) for key, each in patterns.items()}
        if isinstance(others := raw.get("additionalProperties"), dict | bool):
            schema["additionalProperties"] = others is not False and (self.converted(others) or True)
        return schema

    def _of_arrays(self, raw: JsonObject) -> JsonObject:
        if positions := list_at(raw, "prefixItems"):
            return {"prefixItems": [self.converted(each) for each in positions]}
        if choices := list_at(raw, "items"):
            # No version of OpenAPI has this form of tuple, and its authors mostly mean a choice.
            return {"items": {"anyOf": [self.converted(each) for each in choices]}}
        if "items" in raw or "array" in texts_at(raw, "type"):
            return {"items": self.converted(raw.get("items"))}
        return {}

    def _combinators(self, raw: JsonObject) -> JsonObject:
        """oneOf becomes anyOf: its branches often overlap, and would then refuse what the API takes."""
        schema: JsonObject = {}
        if parts := list_at(raw, "allOf"):
            schema["allOf"] = [self.converted(part) for part in parts]
        for keyword in ("anyOf", "oneOf"):
            if branches := list_at(raw, keyword):
                told_apart = [self._tagged(each, object_at(raw, "discriminator")) for each in branches]
                schema = joined(schema, {"anyOf": told_apart})
        return schema

    def _tagged(self, branch: Json, discriminator: JsonObject) -> JsonObject:
        """The branch, with the value that selects it, which often only the discriminator knows."""
        schema, tag = self.converted(branch), text_at(discriminator, "propertyName")
        if not (tag and (reference := text_at(as_object(branch), "$ref"))):
            return schema
        declared = [object_at(part, "properties").get(tag) for part in self._parts(branch, [])]
        if any(self._document.resolved(each).keys() & {"enum", "const"} for each in declared):
            return schema
        name, mapping = reference.rpartition("/")[2], object_at(discriminator, "mapping")
        values = [value for value, target in mapping.items() if target in (reference, name)]
        # Without a mapping it should be the schema's name, but too often isn't to be demanded.
        return joined(schema, {"properties": {tag: {"enum": values} if values else {"examples": [name]}}})


def _lacking(schema: JsonObject, names: set[str]) -> JsonObject:
    if not names:
        return schema
    rest = schema | {"properties": without(schema.get("properties", {}), *names)}
    required = [name for name in schema.get("required", ()) if name not in names]
    return without(rest, "required") | ({"required": required} if required else {})
