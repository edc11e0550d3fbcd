"""Python functions as `caller` tools."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.subschemas import subschemas
from toolstash.importers.offers import Candidate, Skipped

_LEFT_TO_THE_FUNCTION = (None, math.inf, -math.inf)


class _Schemas(GenerateJsonSchema):
    # Such a default is left to the function.
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        """A title would only repeat the name."""
        return False


def tool_of(name: str, function: Callable[..., Any], claims_read_only: bool) -> Candidate | Skipped:
    try:
        parameters = _parameters(function)
    except PydanticUserError as error:
        return Skipped(name, f"its annotations have no JSON Schema: {error.message.splitlines()[0]}")
    described = {"description": inspect.getdoc(function)} if function.__doc__ else {}
    return Candidate(name, described | {"parameters": parameters, "caller": {}}, claims_read_only)


def _parameters(function: Any) -> JsonObject:
    config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    schema = TypeAdapter(function, config=config).json_schema(schema_generator=_Schemas)
    for _, member in subschemas(schema):
        # None needn't fit its annotation, as in `name: str = None`, and infinity is no JSON number.
        if "default" in member and member["default"] in _LEFT_TO_THE_FUNCTION:
            del member["default"]
    for parameter in schema.get("properties", {}).values():
        # Spelt out, a model would reach the function with all of its fields set.
        if isinstance(parameter.get("default"), dict):
            del parameter["default"]
    return {"type": "object"} | schema
