"""Makes a tool's `parameters` of an MCP server's `inputSchema`."""

from copy import deepcopy

from toolstash.definitions.checks.languages import check_parameters
from toolstash.definitions.jsontext import JsonObject, encode
from toolstash.definitions.subschemas import subschemas
from toolstash.importers.openapi.keywords import described, is_pattern

_HOLD_OBJECTS = ("properties", "patternProperties", "additionalProperties", "items", "$defs", "definitions")


def parameters_of(input_schema: JsonObject, *, is_write: bool) -> JsonObject:
    """The gateway fills in defaults, so that a read has one input with or without them. A server may tell a
    default from an argument that was left out, as an update does, so a write's defaults are only described.
    """
    parameters = deepcopy(input_schema)
    for place, schema in subschemas(parameters):
        # Go writes an empty list as null, and Python an argument that may be left out as `default: null`.
        for keyword in [keyword for keyword, value in schema.items() if value is None and keyword != "const"]:
            del schema[keyword]
        # PHP writes an empty object as an empty list.
        for keyword in _HOLD_OBJECTS:
            if schema.get(keyword) == []:
                schema[keyword] = {}
        if isinstance(members := schema.get("properties"), dict):
            members |= {name: {} for name, member in members.items() if member == []}
        # One in the syntax of the server's own language is for the server to apply.
        if "pattern" in schema and not is_pattern(schema["pattern"]):
            del schema["pattern"]
        is_parameter = len(place) == 2 and place[0] == "properties"
        if is_write or not is_parameter:
            _describe_default(schema)
    parameters.setdefault("type", "object")
    for finding in check_parameters(parameters, ()):
        match finding.place:
            case ("properties", name, "default"):
                _describe_default(parameters["properties"][name])
    return parameters


def _describe_default(schema: JsonObject) -> None:
    if "default" in schema:
        default = schema.pop("default")
        schema |= described(schema, f"Default: {encode(default)}.")
