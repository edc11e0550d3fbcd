"""A turn: several calls, in as few requests as keep their order."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import dropwhile
from typing import Any, Literal, Required, TypeAlias, TypedDict, TypeGuard

from toolstash.client import runs, tracing
from toolstash.client.errors import ToolstashError
from toolstash.client.exchange import Exchange, check_name, new_idempotency_key
from toolstash.client.replies import Call
from toolstash.client.transport import ATTEMPTS, Flow, SideBySide, encode, header_value, json_of, pause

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


def with_keys(exchange: Exchange, calls: list[CallRequest]) -> Flow[list[CallRequest]]:
    unkeyed = [call for call in calls if call.get("idempotency_key") is None]
    reads = (yield from exchange.read_only_tools()) if unkeyed else frozenset()
    for call in unkeyed:
        if not (isinstance(call["tool"], str) and call["tool"] in reads):
            call["idempotency_key"] = new_idempotency_key()
    return calls


@contextmanager
def handing_over(calls: list[CallRequest]) -> Iterator[None]:
    """An error takes the calls' idempotency keys along, so that they can safely be made again."""
    try:
        yield
    except ToolstashError as error:
        error.calls = calls
        if len(calls) == 1:
            error.idempotency_key = calls[0].get("idempotency_key")
        raise


def answer_all(exchange: Exchange, calls: list[CallRequest]) -> Flow[list[Answer]]:
    return tracing.traced_turn([call["tool"] for call in calls], _send_until_answered(exchange, calls))


def _send_until_answered(exchange: Exchange, calls: list[CallRequest]) -> Flow[list[Answer]]:
    """Sends the calls that have no answer yet, until all have one."""
    answers: dict[int, Answer] = {}
    sizes = {}
    for place, call in enumerate(calls):
        try:
            sizes[place] = _checked_size(call)
        except ToolstashError as error:
            answers[place] = error
    failures, is_behind_others = 0, False
    while waiting := [place for place in sizes if place not in answers]:
        if any(answer.pending for answer in answers.values()):
            # `wait` is up. Reads may go on, but a write may depend on the call that hasn't ended.
            reads = yield from exchange.read_only_tools()
            if held := _from_first_write(waiting, calls, reads):
                answers |= {place: _held_back(calls[place]) for place in held}
                continue
        # Only a call that is sent alone may wait for another caller's run of its function.
        batch = waiting[:1] if is_behind_others else _first_that_fit(waiting, sizes)
        bodies = {place: exchange.prepared(calls[place]["tool"], calls[place]) for place in batch}
        items = dict(zip(batch, (yield from _send(exchange, list(bodies.values()))), strict=True))
        # A 503 has not run, and neither has anything that must come after it.
        begun = {place: item for place, item in items.items() if not _did_not_run(item)}
        answers |= yield from _complete_all(exchange, begun, bodies)
        if begun or not _did_not_run(first := items[batch[0]]):
            failures, is_behind_others = 0, False
        elif first.resend and (exchange.seconds_left or len(batch) > 1):
            is_behind_others = True
        elif first.resend or (failures := failures + 1) == ATTEMPTS:
            raise first
        else:
            yield pause(failures - 1)
    return [answers[place] for place in range(len(calls))]


def _send(exchange: Exchange, calls: list[runs.Body]) -> Flow[list[Answer]]:
    body = {"calls": calls, "stop_early": True}
    unkeyed = frozenset(call["tool"] for call in calls if call.get("idempotency_key") is None)
    response = yield from exchange.send_calls(exchange.request("POST", "/calls", body), unkeyed)
    answers = list(map(_read_item, json_of(response)["items"]))
    for call, answer in zip(calls, answers, strict=True):
        if isinstance(answer, ToolstashError):
            answer.idempotency_key = call.get("idempotency_key")
    return answers


def _complete_all(
    exchange: Exchange, items: dict[int, Answer], bodies: Mapping[int, runs.Body]
) -> Flow[dict[int, Answer]]:
    """Functions that are handed over together are reads, and run side by side."""
    unfinished = {
        place: _completed(exchange, item, bodies[place])
        for place, item in items.items()
        if isinstance(item, Call) and (item.pending or item.collect)
    }
    if not unfinished:
        return items
    flows = list(unfinished.values())
    ended = (yield SideBySide(flows)) if len(flows) > 1 else [(yield from flows[0])]
    for error in (each for each in ended if isinstance(each, BaseException)):
        raise error
    return items | dict(zip(unfinished, ended, strict=True))


def _completed(exchange: Exchange, call: Call, body: runs.Body) -> Flow[Call]:
    if call.collect:
        return (yield from exchange.poll(call.id))
    call = yield from runs.completed(exchange, call, body)
    return (yield from runs.declined(exchange, call)) if call.run else call


def _from_first_write(places: list[int], calls: list[CallRequest], reads: frozenset[str]) -> list[int]:
    return list(dropwhile(lambda place: calls[place]["tool"] in reads, places))


def _held_back(call: CallRequest) -> ToolstashError:
    error = ToolstashError(
        503, "This call did not run, because one before it hasn't ended. Send it after that."
    )
    error.resend, error.idempotency_key = True, call.get("idempotency_key")
    return error


def _did_not_run(item: Answer) -> TypeGuard[ToolstashError]:
    return isinstance(item, ToolstashError) and item.status == 503


def _checked_size(call: CallRequest) -> int:
    """Raises for a call that would make the gateway refuse its whole turn."""
    check_name(call["tool"])
    if (key := call.get("idempotency_key")) is not None:
        header_value("The idempotency key", key)
    size = len(encode(call))
    if size > _MOST_BYTES:
        raise ToolstashError(413, "The arguments are larger than 1 MB.")
    if _is_deeper_than(_MOST_DEPTH, call.get("arguments")):
        raise ToolstashError(422, f"The arguments are nested more than {_MOST_DEPTH} levels deep.")
    return size


def _first_that_fit(places: Sequence[int], sizes: Mapping[int, int]) -> list[int]:
    """As many of these calls, from the first on, as one request can carry."""
    batch, room = [], _MOST_BYTES
    for place in places[:MOST_CALLS]:
        room -= sizes[place]
        if room < 0:
            break
        batch.append(place)
    return batch


def _read_item(item: Mapping[str, Any]) -> Answer:
    if "problem" in item:
        return ToolstashError.from_problem(item["problem"]["status"], item["problem"])
    return Call.from_json(item)


def _is_deeper_than(levels: int, value: object) -> bool:
    if not isinstance(value, Mapping | list | tuple):
        return False
    members = value.values() if isinstance(value, Mapping) else value
    return levels == 0 or any(_is_deeper_than(levels - 1, member) for member in members)
