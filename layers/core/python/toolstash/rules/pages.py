"""Whether a tool that calls others has left some of a list's pages unread."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from toolstash.definitions.jsontext import Json, JsonObject, as_text
from toolstash.definitions.models import Tool


class Fetched(NamedTuple):
    """A nested call that succeeded."""

    tool: str
    arguments: Json
    next_page: JsonObject | None


def leaves_pages(calls: Sequence[Fetched], tools: Mapping[str, Tool]) -> bool:
    return any(
        call.next_page is not None and not any(_follows(other, call, tools[call.tool]) for other in calls)
        for call in calls
    )


def _follows(later: Fetched, earlier: Fetched, tool: Tool) -> bool:
    """Whether it is the same call, but for arguments that it took from the other's next page."""
    before, after = earlier.arguments, later.arguments
    if not (later.tool == earlier.tool and isinstance(before, dict) and isinstance(after, dict)):
        return False
    query = tool.http.query if tool.http else {}
    wanted = {
        (as_text(query.get(field, field)).strip("{}"), as_text(value))
        for field, value in (earlier.next_page or {}).items()
    }
    changed = {
        (name, as_text(after.get(name))) for name in before | after if before.get(name) != after.get(name)
    }
    return bool(changed) and changed <= wanted
