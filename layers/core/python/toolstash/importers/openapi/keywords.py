"""One schema's own keywords, from any dialect to JSON Schema 2020-12.

Documents mix dialects, so each keyword is mended by its value, whatever the version. One that can't be mended
is left out: the API judges the request in the end, and a schema that is too strict blocks good calls.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from toolstash.definitions.checks.languages import check_schema
from toolstash.definitions.jsontext import Json, JsonObject, as_text
from toolstash.importers.openapi.document import list_at, text_at, texts_at

_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "object", "array", "null")} | {
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
    "file": "string",
}
_CLASSES: dict[type, set[str]] = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    dict: {"object"},
    list: {"array"},
}
# Generators write a type's own range as its bounds, which tells a model nothing.
_LARGEST_BOUND = 2**53
_LONGEST_EXAMPLE = 80
# As in /^\d+$/i, which as a pattern matches nothing.
_REGEX_LITERAL = re.compile(r"/\^.*/[a-z]*|/.*\$/[a-z]*|/.*[\\\[].*/[gimsu]*", re.DOTALL)


def own_keywords(raw: JsonObject) -> JsonObject:
    """Those that hold no other schema."""
    types = list(dict.fromkeys(filter(None, (_TYPES.get(name.lower()) for name in texts_at(raw, "type")))))
    values = [raw["const"]] if "const" in raw else list_at(raw, "enum")
    if types and values and not any(set(types) & _CLASSES.get(type(value), {"null"}) for value in values):
        # No value could satisfy both.
        if "string" in types:
            values = [value if value is None else as_text(value) for value in values]
        elif "array" in types:
            values = []
        else:
            types = []
    schema: JsonObject = {"type": types[0] if len(types) == 1 else types} if types else {}
    if values:
        schema |= {"const": values[0]} if "const" in raw else {"enum": values}
    schema |= {keyword: raw[keyword] for keyword, fits in _FITS.items() if fits(raw.get(keyword))}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if raw.get(exclusive) is True and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if raw.get("type") == "file" or raw.get("contentEncoding") == "binary":
        schema["format"] = "binary"
    return schema | _annotations(raw)


def allowing_null(schema: JsonObject) -> JsonObject:
    if not schema.keys().isdisjoint(("$ref", "allOf", "anyOf", "const")):
        notes = {key: schema[key] for key in ANNOTATIONS if key in schema}
        rest = {key: value for key, value in schema.items() if key not in notes}
        return {"anyOf": [*(rest["anyOf"] if rest.keys() == {"anyOf"} else [rest]), {"type": "null"}]} | notes
    schema = dict(schema)
    if (types := texts_at(schema, "type")) and "null" not in types:
        schema["type"] = [*types, "null"]
    if None not in schema.get("enum", [None]):
        schema["enum"] = [*schema["enum"], None]
    return schema


def described(schema: JsonObject, *sentences: str) -> JsonObject:
    """With these added to its description."""
    parts = [part for part in (text_at(schema, "description"), *sentences) if part]
    text = " ".join(
        [*(part if part.endswith((".", "!", "?")) else f"{part}." for part in parts[:-1]), *parts[-1:]]
    )
    return schema | {"description": text} if text else schema


def _annotations(raw: JsonObject) -> JsonObject:
    notes: JsonObject = {}
    # A title is often all that says what a constant means.
    if description := text_at(raw, "description") or ("const" in raw and text_at(raw, "title")):
        notes["description"] = description
    if raw.get("deprecated") is True:
        notes["deprecated"] = True
    if raw.get("default") is not None:
        notes["default"] = raw["default"]
    if 0 < len(example := text_at(raw, "example")) <= _LONGEST_EXAMPLE and "enum" not in raw:
        notes["examples"] = [example]
    return notes


def _is_bound(value: Json) -> bool:
    return type(value) in (int, float) and abs(value) < _LARGEST_BOUND


def _is_count(value: Json) -> bool:
    return type(value) is int and 0 <= value < 2**31 - 1


def _is_text(value: Json) -> bool:
    return isinstance(value, str) and bool(value)


def is_pattern(value: Json) -> bool:
    return _is_text(value) and not _REGEX_LITERAL.fullmatch(value) and _compiles(value)


@lru_cache(maxsize=1024)
def _compiles(pattern: str) -> bool:
    return not any(check_schema({"pattern": pattern}, ()))


ANNOTATIONS = ("description", "deprecated", "default", "examples")
_FITS: dict[str, Callable[[Json], bool]] = {
    **dict.fromkeys(("format", "contentMediaType", "contentEncoding"), _is_text),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _is_bound),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _is_count),
    **dict.fromkeys(("minProperties", "maxProperties"), _is_count),
    "multipleOf": lambda value: _is_bound(value) and value > 0,
    "uniqueItems": lambda value: value is True,
    "pattern": is_pattern,
}
