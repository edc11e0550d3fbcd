"""An agent's tools, ready to hand to a model's API."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from toolstash.definitions.jsontext import Json, JsonObject, encode
from toolstash.protocol.model_text import REFRESH
from toolstash.rules.snapshots import Snapshot
from toolstash.services.auth.session import Session

Format: TypeAlias = Literal["mcp", "openai", "anthropic", "bedrock"]
_REFRESH_SCHEMA = {
    "type": "boolean",
    "description": "Set to true to get fresh data instead of a recent result.",
}
_REFUSED_AT_ROOT = ("oneOf", "anyOf", "allOf", "not", "enum", "const")


def tool_list(session: Session, format: Format) -> list[JsonObject]:
    session.principal.require("call")
    snapshot = session.snapshot
    visible = [name for name in snapshot.tools if session.may_call(name)]
    return [_FORMATS[format](snapshot, name) for name in visible]


def _mcp(snapshot: Snapshot, name: str) -> JsonObject:
    hints = {"readOnlyHint": not snapshot.may_write(name)}
    return {**_named(snapshot, name), "inputSchema": _schema(snapshot, name), "annotations": hints}


def _openai(snapshot: Snapshot, name: str) -> JsonObject:
    parameters = _with_plain_root(_schema(snapshot, name))
    return {"type": "function", "function": {**_named(snapshot, name), "parameters": parameters}}


def _anthropic(snapshot: Snapshot, name: str) -> JsonObject:
    return {**_named(snapshot, name), "input_schema": _with_plain_root(_schema(snapshot, name))}


def _bedrock(snapshot: Snapshot, name: str) -> JsonObject:
    schema = _with_plain_root(_schema(snapshot, name))
    return {"toolSpec": {**_named(snapshot, name), "inputSchema": {"json": schema}}}


def _named(snapshot: Snapshot, name: str) -> JsonObject:
    # Bedrock refuses an empty description.
    return {"name": name, "description": snapshot.tools[name].description or name}


def _schema(snapshot: Snapshot, name: str) -> JsonObject:
    tool = snapshot.tools[name]
    schema = _without_mcp_headers(tool.schema_of_arguments)
    refresh = {REFRESH: _REFRESH_SCHEMA} if tool.reuse and tool.reuse.mode != "shadow" else {}
    properties = {name: _as_object(member) for name, member in schema.get("properties", {}).items()}
    return {**schema, "properties": properties | refresh}


def _as_object(schema: Json) -> Json:
    """MCP's legacy era has no `true` or `false` as a property's schema, and clients refuse the whole list."""
    return schema if isinstance(schema, dict) else {} if schema else {"not": {}}


def _with_plain_root(schema: JsonObject) -> JsonObject:
    """Model APIs refuse a whole request over one such keyword. So it is told in words, and still enforced."""
    rules = {keyword: schema[keyword] for keyword in _REFUSED_AT_ROOT if keyword in schema}
    if not rules:
        return schema
    description = f"{schema.get('description', '')} Must also match this JSON Schema: {encode(rules)}"
    plain = {keyword: member for keyword, member in schema.items() if keyword not in rules}
    return plain | {"description": description.strip()}


def _without_mcp_headers(schema: Json, holds_names: bool = False) -> Json:
    """The keyword makes MCP clients send headers that the server would have to check."""
    if isinstance(schema, list):
        return [_without_mcp_headers(member) for member in schema]
    if isinstance(schema, dict):
        return {
            key: _without_mcp_headers(member, key == "properties" and not holds_names)
            for key, member in schema.items()
            if holds_names or key != "x-mcp-header"
        }
    return schema


_FORMATS: dict[Format, Callable[[Snapshot, str], JsonObject]] = {
    "mcp": _mcp,
    "openai": _openai,
    "anthropic": _anthropic,
    "bedrock": _bedrock,
}
