"""The built-in tool `find_tools`, by which a model learns of tools that aren't in its list."""

from functools import lru_cache
from itertools import islice

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.tool_formats import listed_for_model
from toolstash.rules.snapshots import Snapshot
from toolstash.rules.tool_search import ToolIndex
from toolstash.services.auth.session import Session
from toolstash.services.built_ins import Asker

_MOST_FOUND = 5


def find_tools(asker: Asker, arguments: JsonObject) -> JsonObject:
    session, snapshot = asker.by, asker.at.snapshot
    assert isinstance(session, Session), "an `ai` tool's model is given its tools whole"
    allowed = filter(session.may_call, _index_of(snapshot).ranked(arguments["query"]))
    return {"tools": [_found(snapshot, name) for name in islice(allowed, _MOST_FOUND)]}


def _found(snapshot: Snapshot, name: str) -> JsonObject:
    return listed_for_model(name, snapshot.tools[name], "mcp") | {"read_only": not snapshot.may_write(name)}


@lru_cache(maxsize=8)
def _index_of(snapshot: Snapshot) -> ToolIndex:
    """A `caller` tool is always in the list of the program that can run it."""
    return ToolIndex({name: tool for name, tool in snapshot.tools.items() if not tool.caller})
