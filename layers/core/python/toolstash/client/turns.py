"""Several calls as the body of one request, and the items of its reply."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypeAlias, TypedDict

from toolstash.client.errors import ToolstashError
from toolstash.client.replies import Call
from toolstash.client.transport import encode, header_value

MOST_CALLS = 25
# Lambda's 6 MB count after the body has been escaped once more.
_MOST_BYTES = 2 * 1024 * 1024
_MOST_DEPTH = 64


class CallRequest(TypedDict, total=False):
    """One call of a turn, with the options of `Client.call`."""

    tool: Required[str]
    arguments: Mapping[str, Any] | None
    refresh: bool
    max_age: float | None
    source: Literal["live", "try", "test"]
    idempotency_key: str | None


Wanted: TypeAlias = CallRequest | tuple[str, Mapping[str, Any] | None]
Answer: TypeAlias = Call | ToolstashError


def as_request(wanted: Wanted) -> CallRequest:
    match wanted:
        case (tool, arguments):
            return as_request({"tool": tool, "arguments": arguments})
        case {"tool": _} if wanted.keys() <= CallRequest.__annotations__.keys():
            return {**wanted, "arguments": dict(wanted.get("arguments") or {})}
    options = ", ".join(list(CallRequest.__annotations__)[1:])
    raise TypeError(f"A call is (tool, arguments), or a dict with `tool` and any of: {options}.")


def checked_size(call: CallRequest) -> int:
    """Raises for a call that would make the gateway refuse its whole turn."""
    if (key := call.get("idempotency_key")) is not None:
        header_value("The idempotency key", key)
    size = len(encode(call))
    if size > _MOST_BYTES:
        raise ToolstashError(413, "The arguments are larger than 1 MB.")
    if _is_deeper_than(_MOST_DEPTH, call.get("arguments")):
        raise ToolstashError(422, f"The arguments are nested more than {_MOST_DEPTH} levels deep.")
    return size


def first_that_fit(places: Sequence[int], sizes: Mapping[int, int]) -> list[int]:
    """As many of these calls, from the first on, as one request can carry."""
    batch, room = [], _MOST_BYTES
    for place in places[:MOST_CALLS]:
        room -= sizes[place]
        if room < 0:
            break
        batch.append(place)
    return batch


def read_item(item: Mapping[str, Any]) -> Answer:
    if "problem" in item:
        return ToolstashError.from_problem(item["problem"]["status"], item["problem"])
    return Call.from_json(item)


def _is_deeper_than(levels: int, value: object) -> bool:
    if not isinstance(value, Mapping | list | tuple):
        return False
    members = value.values() if isinstance(value, Mapping) else value
    return levels == 0 or any(_is_deeper_than(levels - 1, member) for member in members)
