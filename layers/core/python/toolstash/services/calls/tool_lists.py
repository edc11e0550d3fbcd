"""An agent's tools, ready to hand to a model's API."""

from collections.abc import Callable
from functools import cache, lru_cache

from msgspec import to_builtins

from toolstash.definitions.built_ins import built_ins_of
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.models import Tool
from toolstash.definitions.tool_formats import Format, listed_for_model
from toolstash.rules.snapshots import Snapshot
from toolstash.services.auth.session import Session


def tool_list(
    session: Session, format: Format, with_caller_tools: bool = False, is_whole: bool = False
) -> list[JsonObject]:
    """With `is_whole`, also the tools that a model would have to search for."""
    session.principal.require("call")
    snapshot, can_run = session.snapshot, with_caller_tools and session.principal.can("run")
    entry_of = _entries(snapshot, format)
    own = [
        entry_of(name)
        for name, tool in snapshot.tools.items()
        if session.may_call(name) and (can_run or not tool.caller) and (is_whole or snapshot.is_listed(name))
    ]
    built_in = [
        _entry(name, each.tool, format, bool(each.tool.read_only))
        for name, each in built_ins_of(snapshot).items()
    ]
    return own + built_in


@lru_cache(maxsize=8)
def _entries(snapshot: Snapshot, format: Format) -> Callable[[str], JsonObject]:
    """Gives a tool's entry by its name. Each is made once, as fitting a schema is most of a list's time."""
    return cache(lambda name: _entry(name, snapshot.tools[name], format, not snapshot.may_write(name)))


def _entry(name: str, tool: Tool, format: Format, is_read_only: bool) -> JsonObject:
    entry = listed_for_model(name, tool, format)
    if format == "mcp":
        hints = to_builtins(tool.annotations) or {}
        entry["annotations"] = {"readOnlyHint": is_read_only} | hints
    return entry
