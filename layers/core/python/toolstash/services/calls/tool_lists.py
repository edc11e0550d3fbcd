"""An agent's tools, ready to hand to a model's API."""

from msgspec import to_builtins

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.tool_formats import Format, described
from toolstash.protocol.model_text import REFRESH
from toolstash.rules.snapshots import Snapshot
from toolstash.services.auth.session import Session

__all__ = ["Format", "tool_list"]

_REFRESH_SCHEMA = {
    "type": "boolean",
    "description": "Set to true to get fresh data instead of a recent result.",
}


def tool_list(session: Session, format: Format, with_caller_tools: bool = False) -> list[JsonObject]:
    session.principal.require("call")
    snapshot, can_run = session.snapshot, with_caller_tools and session.principal.can("run")
    return [
        _listed(snapshot, name, format)
        for name, tool in snapshot.tools.items()
        if session.may_call(name) and (can_run or not tool.caller)
    ]


def _listed(snapshot: Snapshot, name: str, format: Format) -> JsonObject:
    tool = snapshot.tools[name]
    has_hits = tool.reuse and tool.reuse.mode != "shadow"
    entry = described(name, tool, format, {REFRESH: _REFRESH_SCHEMA} if has_hits else None)
    if format == "mcp":
        hints = to_builtins(tool.annotations) or {}
        entry["annotations"] = {"readOnlyHint": not snapshot.may_write(name)} | hints
    return entry
