"""Finds the schemas inside a JSON Schema."""

from collections.abc import Iterator

from toolstash.definitions.base import Place
from toolstash.definitions.jsontext import Json, JsonObject

_HOLD_DATA = ("const", "default", "enum", "example", "examples")
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def subschemas(schema: Json, place: Place = ()) -> Iterator[tuple[Place, JsonObject]]:
    """The schema itself, then all within it. Each may be edited as it is given."""
    if isinstance(schema, list):
        for index, each in enumerate(schema):
            yield from subschemas(each, (*place, index))
    elif isinstance(schema, dict):
        yield place, schema
        for keyword, value in schema.items():
            if keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
                for name, each in value.items():
                    yield from subschemas(each, (*place, keyword, name))
            elif keyword not in _HOLD_DATA:
                yield from subschemas(value, (*place, keyword))
