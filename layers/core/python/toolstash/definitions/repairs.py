"""Mends the slips that models make in arguments. Only a value whose type can't fit is ever touched."""

from collections.abc import Iterator

from toolstash.definitions import limits
from toolstash.definitions.base import Place
from toolstash.definitions.jsontext import (
    Json,
    JsonError,
    JsonObject,
    integer_if_whole,
    parse_scalar,
    parse_strictly,
)
from toolstash.definitions.subschemas import FRACTION, Subschemas, type_of


def repaired(parts: Subschemas, arguments: JsonObject) -> JsonObject:
    return _object(parts, arguments, parts.all_of(parts.root), limits.ARGUMENT_DEPTH)


def dropped(sent: Json, kept: Json, place: Place = ()) -> Iterator[Place]:
    """The places of the nulls and empty strings that a repair took out, or replaced with a default."""
    if isinstance(sent, str) and isinstance(kept, dict | list):
        sent = parse_strictly(sent, limits.ARGUMENT_DEPTH)
    if isinstance(sent, dict) and isinstance(kept, dict):
        for name, member in sent.items():
            if member not in (None, ""):
                yield from dropped(member, kept.get(name), (*place, name))
            elif name not in kept or kept[name] != member:
                yield (*place, name)
    elif isinstance(sent, list) and isinstance(kept, list):
        for index, (item, kept_item) in enumerate(zip(sent, kept, strict=True)):
            yield from dropped(item, kept_item, (*place, index))


def with_integers(parts: Subschemas, value: Json, schemas: list[JsonObject]) -> Json:
    """2.0 as 2 where the schemas say integer. JSON Schema lets it pass there, and many a tool wouldn't."""
    if not schemas or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        own = parts.for_type(schemas, "object")
        return {name: with_integers(parts, each, parts.of_member(own, name)) for name, each in value.items()}
    if isinstance(value, list):
        of_items = parts.of_items(parts.for_type(schemas, "array"))
        return [with_integers(parts, item, own) for item, own in zip(value, of_items, strict=False)]
    allowed = parts.types(schemas)
    return integer_if_whole(value) if "number" in allowed and FRACTION not in allowed else value


def _value(parts: Subschemas, value: Json, schemas: list[JsonObject], levels: int) -> Json:
    """`levels` is how deep the value may be."""
    if not schemas:
        return value
    if isinstance(value, str):
        value = _unquoted(value, parts.types(schemas), levels)
    if isinstance(value, dict):
        return _object(parts, value, schemas, levels)
    if isinstance(value, list):
        of_items = parts.of_items(parts.for_type(schemas, "array"))
        return [_value(parts, item, own, levels - 1) for item, own in zip(value, of_items, strict=False)]
    return value


def _object(parts: Subschemas, value: JsonObject, schemas: list[JsonObject], levels: int) -> JsonObject:
    schemas = parts.for_type(schemas, "object")
    required = {name for schema in schemas for name in schema.get("required", ())}
    members = {}
    for name, member in value.items():
        own = parts.of_member(schemas, name)
        means_absent = member in (None, "") and type_of(member) not in parts.types(own)
        if name in required or not means_absent:
            members[name] = _value(parts, member, own, levels - 1)
    return members


def _unquoted(text: str, allowed: frozenset[str], levels: int) -> Json:
    """The value that the text is the JSON of, where that has a type that is allowed and text has not."""
    if "string" in allowed or text != text.strip():
        return text
    try:
        value = parse_strictly(text, levels) if text.startswith(("[", "{")) else parse_scalar(text)
    except JsonError:
        return text
    return value if value is not None and type_of(value) in allowed else text
