"""An agent's tools, ready to hand to a model's API."""

from msgspec import to_builtins

from toolstash.definitions.built_ins import built_ins_of
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.models import Tool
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
    own = [
        _listed(snapshot, name, format)
        for name, tool in snapshot.tools.items()
        if session.may_call(name) and (can_run or not tool.caller)
    ]
    built_in = [
        _entry(name, each.tool, format, bool(each.tool.read_only))
        for name, each in built_ins_of(snapshot).items()
    ]
    return own + built_in


def _listed(snapshot: Snapshot, name: str, format: Format) -> JsonObject:
    return _entry(name, snapshot.tools[name], format, not snapshot.may_write(name))


def _entry(name: str, tool: Tool, format: Format, is_read_only: bool) -> JsonObject:
    has_hits = tool.reuse and tool.reuse.mode != "shadow"
    entry = described(name, tool, format, {REFRESH: _REFRESH_SCHEMA} if has_hits else None)
    if format == "mcp":
        hints = to_builtins(tool.annotations) or {}
        entry["annotations"] = {"readOnlyHint": is_read_only} | hints
    return entry
