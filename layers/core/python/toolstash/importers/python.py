"""Python functions as `caller` tools."""

import inspect
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from toolstash.definitions.jsontext import JsonObject
from toolstash.importers.offers import Candidate, Skipped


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
    for member in schema["properties"].values():
        # It needn't fit its annotation, as in `name: str = None`, and the function has it anyway.
        if "default" in member and member["default"] is None:
            del member["default"]
    return {"type": "object"} | schema
