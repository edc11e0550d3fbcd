"""A tool as each model API wants it described.

Such an API refuses a whole request over one keyword that it dislikes. What has to go is told in words,
and the gateway still enforces it.
"""

from collections.abc import Mapping
from typing import Literal, TypeAlias, assert_never

from toolstash.definitions.jsontext import Json, JsonObject, encode
from toolstash.definitions.kinds.mcp import HEADER_KEYWORD
from toolstash.definitions.models import Tool
from toolstash.definitions.subschemas import Subschemas, rewritten, without_nullable
from toolstash.protocol.model_text import REFRESH

Format: TypeAlias = Literal["mcp", "openai", "responses", "anthropic", "bedrock"]
_REFUSED_AT_ROOT = frozenset({"oneOf", "anyOf", "allOf", "not", "enum", "const", "$ref"})
# Amazon Nova takes no others.
_BEDROCK_ROOT = frozenset({"type", "properties", "required"})
_DEFINITIONS = ("$defs", "definitions")
# References that refer to others can double a schema's size at each level.
_INLINED_CHARACTERS = 100_000
# Past this, a list of all tools takes a quarter of a large model's window.
LONGEST_LIST = 200_000
_REFRESH_SCHEMA = {
    "type": "boolean",
    "description": "Set to true to get fresh data instead of a recent result.",
}


def described(name: str, tool: Tool, format: Format, more_parameters: JsonObject | None = None) -> JsonObject:
    # The root stays an object, since the arguments as a whole are never null.
    schema = rewritten(tool.schema_of_arguments | {"nullable": False}, _portable)
    schema["properties"] = schema.get("properties", {}) | (more_parameters or {})
    # Bedrock refuses an empty description.
    named = {"name": name, "description": tool.description or name}
    match format:
        case "mcp":
            # An MCP client passes the schema on to its model's API as it is.
            return named | {"inputSchema": _with_plain_root(schema)}
        case "openai":
            return {"type": "function", "function": named | {"parameters": _with_plain_root(schema)}}
        case "responses":
            # Left to its default, `strict` makes a model fill in every optional argument.
            return {"type": "function", **named, "parameters": _with_plain_root(schema), "strict": False}
        case "anthropic":
            return named | {"input_schema": _with_plain_root(schema)}
        case "bedrock":
            return {"toolSpec": _bedrock(named, schema)}
        case _:
            assert_never(format)


def listed_for_model(name: str, tool: Tool, format: Format) -> JsonObject:
    """As an agent's model sees it, which may ask a tool that has hits for a fresh result."""
    return described(name, tool, format, {REFRESH: _REFRESH_SCHEMA} if tool.is_reused else None)


def list_size(tools: Mapping[str, Tool]) -> int:
    """The characters that a model reads if it is given all of these."""
    listed = [listed_for_model(name, tool, "mcp") for name, tool in tools.items() if not tool.internal]
    return len(encode(listed))


def _portable(schema: JsonObject) -> JsonObject:
    """One subschema, in a form that means the same and that every client takes."""
    # It would make MCP clients send headers that the server had to check.
    schema.pop(HEADER_KEYWORD, None)
    if isinstance(schema.get("properties"), dict):
        schema["properties"] = {name: _as_object(member) for name, member in schema["properties"].items()}
    types = schema.get("type")
    if "array" in (types if isinstance(types, list) else [types]) and schema.get("items", True) is True:
        schema["items"] = schema.get("unevaluatedItems", {})
    return without_nullable(schema)


def _as_object(schema: Json) -> Json:
    """MCP's legacy era has no `true` or `false` as a property's schema, and clients refuse the whole list."""
    return schema if isinstance(schema, dict) else {} if schema else {"not": {}}


def _in_latest_draft(schema: JsonObject) -> JsonObject:
    """One subschema. Model APIs read every schema as 2020-12, where these older forms are invalid."""
    schema.pop("$schema", None)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", {})
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    return schema


def _with_plain_root(schema: JsonObject) -> JsonObject:
    schema = _with_all_parameters(rewritten(schema, _in_latest_draft))
    rules = {keyword: schema.pop(keyword) for keyword in [*schema] if keyword in _REFUSED_AT_ROOT}
    return (
        schema | {"description": _sentences(schema.get("description"), _in_words(rules))} if rules else schema
    )


def _bedrock(named: JsonObject, schema: JsonObject) -> JsonObject:
    schema = _Inliner(_with_all_parameters(rewritten(schema, _in_latest_draft))).whole()
    rules = {keyword: schema.pop(keyword) for keyword in [*schema] if keyword not in _BEDROCK_ROOT}
    about = rules.pop("description", None)
    rules.pop("title", None)
    if rules.get("additionalProperties") is False:
        del rules["additionalProperties"]
    description = _sentences(named["description"], about, _in_words(rules))
    return named | {"description": description, "inputSchema": {"json": schema}}


def _with_all_parameters(schema: JsonObject) -> JsonObject:
    """Lists at the root the parameters that only its branches name, or a model would see none of them."""
    parts = Subschemas(schema)
    forms: dict[str, list[Json]] = {}
    for branch in parts.any_of(schema)[1:]:
        for name, member in branch.get("properties", {}).items():
            if name not in schema["properties"] and member not in forms.setdefault(name, []):
                forms[name].append(member)
    found = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    required = {name: True for each in parts.all_of(schema) for name in each.get("required", ())}
    return (
        schema
        | {"properties": found | schema["properties"]}
        | ({"required": [*required]} if required else {})
    )


def _in_words(rules: JsonObject) -> str | None:
    return f"The arguments must also match this JSON Schema: {encode(rules)}" if rules else None


def _sentences(*texts: str | None) -> str:
    return " ".join(filter(None, texts))


class _Inliner:
    """Puts what each `$ref` points at in its place, for a root that can't hold `$defs`."""

    def __init__(self, schema: JsonObject) -> None:
        self._parts = Subschemas(schema)
        self._room = _INLINED_CHARACTERS

    def whole(self) -> JsonObject:
        return self._inlined(self._parts.root, ("#",))

    def _inlined(self, schema: JsonObject, inside: tuple[str, ...]) -> JsonObject:
        used = {keyword: member for keyword, member in schema.items() if keyword not in _DEFINITIONS}
        return dict(rewritten(used, lambda each: self._replaced(each, inside)))

    def _replaced(self, schema: JsonObject, inside: tuple[str, ...]) -> JsonObject:
        if "$ref" not in schema:
            return schema
        target, reference = self._parts.target(schema), schema.pop("$ref")
        if not isinstance(target, dict):
            return schema
        if reference in inside or self._room <= 0:
            outline = {keyword: target[keyword] for keyword in ("type", "description") if keyword in target}
            return _portable(outline) | schema
        self._room -= len(encode(target))
        return self._inlined(target, (*inside, reference)) | schema
