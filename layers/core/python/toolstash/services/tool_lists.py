"""An agent's tools, ready to hand to a model's API."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.rules.snapshots import Snapshot
from toolstash.services.access import Session
from toolstash.services.arguments import REFRESH

Format: TypeAlias = Literal["mcp", "openai", "anthropic", "bedrock"]
_REFRESH_SCHEMA = {
    "type": "boolean",
    "description": "Set to true to get fresh data instead of a recent result.",
}


def tool_list(session: Session, format: Format) -> list[JsonObject]:
    session.require("call")
    snapshot = session.snapshot
    visible = [name for name, tool in snapshot.tools.items() if session.key.is_admin or not tool.internal]
    return [_FORMATS[format](snapshot, name) for name in visible]


def _mcp(snapshot: Snapshot, name: str) -> JsonObject:
    hints = {"readOnlyHint": not snapshot.may_write(name)}
    return {**_named(snapshot, name), "inputSchema": _schema(snapshot, name), "annotations": hints}


def _openai(snapshot: Snapshot, name: str) -> JsonObject:
    return {"type": "function", "function": {**_named(snapshot, name), "parameters": _schema(snapshot, name)}}


def _anthropic(snapshot: Snapshot, name: str) -> JsonObject:
    return {**_named(snapshot, name), "input_schema": _schema(snapshot, name)}


def _bedrock(snapshot: Snapshot, name: str) -> JsonObject:
    return {"toolSpec": {**_named(snapshot, name), "inputSchema": {"json": _schema(snapshot, name)}}}


def _named(snapshot: Snapshot, name: str) -> JsonObject:
    # Bedrock refuses an empty description.
    return {"name": name, "description": snapshot.tools[name].description or name}


def _schema(snapshot: Snapshot, name: str) -> JsonObject:
    tool = snapshot.tools[name]
    schema = _without_mcp_headers(tool.schema_of_arguments)
    refresh = {REFRESH: _REFRESH_SCHEMA} if tool.reuse else {}
    return {**schema, "properties": {**schema.get("properties", {}), **refresh}}


def _without_mcp_headers(schema: Json) -> Json:
    """The keyword makes MCP clients send headers that the server would have to check."""
    if isinstance(schema, list):
        return [_without_mcp_headers(member) for member in schema]
    if isinstance(schema, dict):
        return {key: _without_mcp_headers(member) for key, member in schema.items() if key != "x-mcp-header"}
    return schema


_FORMATS: dict[Format, Callable[[Snapshot, str], JsonObject]] = {
    "mcp": _mcp,
    "openai": _openai,
    "anthropic": _anthropic,
    "bedrock": _bedrock,
}
