"""What an agent's client does, apart from how it waits on the network."""

import copy
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypedDict, TypeGuard, Unpack
from urllib.parse import quote
from uuid import uuid4

import httpx

from toolstash.client import turns
from toolstash.client.errors import ToolstashError
from toolstash.client.replies import Call, Context
from toolstash.client.transport import (
    ATTEMPTS,
    Flow,
    Gateway,
    header_value,
    json_of,
    may_pass,
    pause,
    send,
    send_with_retries,
)
from toolstash.client.turns import Answer, CallRequest, Wanted
from toolstash.client.vendors import Message, ToolCall, merge, read_tool_call
from toolstash.protocol.model_text import describe
from toolstash.protocol.numbers import with_decimals

DEFAULT_WAIT = 900.0  # Outlasts the slowest tool.
_LONGEST_POLL = 25
_TOOL_LIST_SECONDS = 60
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class Scope(TypedDict, total=False):
    environment: str | None
    account: str | None
    person: str | None
    conversation: str | None


@dataclass
class _ReadOnlyTools:
    names: frozenset[str] = frozenset()
    expires: float = -math.inf


def agent_path(agent: str) -> str:
    if not isinstance(agent, str) or not _NAME.fullmatch(agent):
        raise ToolstashError(None, f"{agent!r} is not an agent's name.")
    return f"/agents/{agent}"


class AgentFlows:
    def __init__(self, url: str | None, key: str | None, agent: str, scope: Scope) -> None:
        self._gateway = Gateway(url, key)
        self.agent = agent
        self._path = f"/v1{agent_path(agent)}"
        self._headers = _scope_headers({}, scope)
        self._read_only = _ReadOnlyTools()
        self._borrowed = False

    def bind(self, **scope: Unpack[Scope]) -> Self:
        """A client for another scope or conversation, on the same connections. None unsets a part."""
        bound = copy.copy(self)
        bound._borrowed = True
        bound._headers = _scope_headers(self._headers, scope)
        return bound

    def _tools(
        self, format: Literal["mcp", "openai", "anthropic", "bedrock"] = "mcp"
    ) -> Flow[list[dict[str, Any]]]:
        """The agent's tools, ready to hand to that model API."""
        response = yield from send_with_retries(self._request("GET", "/tools", params={"format": format}))
        return list(json_of(response)["items"])

    def _call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        refresh: bool = False,
        max_age: float | None = None,
        source: Literal["live", "try", "test"] = "live",
        idempotency_key: str | None = None,
        wait: float = DEFAULT_WAIT,
    ) -> Flow[Call]:
        """Calls a tool. A long run or an approval leaves the call `pending` if `wait` seconds pass first."""
        deadline = time.monotonic() + wait
        _check_name(tool)
        body = {"arguments": dict(arguments or {}), "refresh": refresh, "max_age": max_age, "source": source}
        request = self._request("POST", f"/tools/{tool}/calls", body)
        if idempotency_key is None and tool not in (yield from self._read_only_tools()):
            idempotency_key = str(uuid4())
        try:
            if idempotency_key is not None:
                request.headers["Idempotency-Key"] = header_value("The idempotency key", idempotency_key)
            response = yield from self._send_calls(request, {tool} if idempotency_key is None else set())
            return (yield from self._follow(Call.from_json(json_of(response)), deadline))
        except ToolstashError as error:
            error.idempotency_key = idempotency_key
            raise

    def _call_many(self, calls: Iterable[Wanted], *, wait: float = DEFAULT_WAIT) -> Flow[list[Answer]]:
        """Makes a turn's calls as if one after another, with the reads between writes side by side.

        Each is `(tool, arguments)`, or a dict with `tool` and the options of `call`. One that the gateway
        refuses has a `ToolstashError` in its place. What stops the whole turn raises.
        """
        deadline = time.monotonic() + wait
        wanted = yield from self._with_keys(list(map(turns.as_request, calls)))
        with _handing_over(wanted):
            return (yield from self._turn(wanted, deadline))

    def _get_call(self, call_id: str, *, wait: float = 0) -> Flow[Call]:
        """A call made earlier in this scope, waiting up to `wait` seconds for its end."""
        deadline = time.monotonic() + wait
        return (yield from self._follow((yield from self._poll(call_id, wait)), deadline))

    def _run_tool_call(self, tool_call: object, *, wait: float = DEFAULT_WAIT) -> Flow[Message]:
        """Runs an OpenAI, Anthropic or Bedrock tool call, and returns the message to append.

        A mistake that the model can correct comes back in the message. Any other raises.
        """
        if read_tool_call(tool_call) is None:
            raise TypeError(
                f"This {type(tool_call).__name__} is not an OpenAI, Anthropic or Bedrock tool call."
            )
        return (yield from self._run_tool_calls([tool_call], wait=wait))[0]

    def _run_tool_calls(
        self, items: Iterable[object] | None, *, wait: float = DEFAULT_WAIT
    ) -> Flow[list[Message]]:
        """Runs the tool calls among a reply's items as one turn, and returns the messages to append."""
        deadline = time.monotonic() + wait
        asked = list(filter(None, map(read_tool_call, items or ())))
        parsed = list(map(_as_request, asked))
        wanted = yield from self._with_keys([each for each in parsed if not isinstance(each, Exception)])
        messages = []
        with _handing_over(wanted):
            answers = iter((yield from self._turn(wanted, deadline)))
            for tool_call, each in zip(asked, parsed, strict=True):
                answer = each if isinstance(each, ToolstashError) else next(answers)
                messages.append((yield from self._message(tool_call, answer)))
        return merge(messages)

    def _context(self, tokens: int = 200_000) -> Flow[Context]:
        """What this conversation has fetched so far, sized for a model whose window is `tokens`."""
        response = yield from send_with_retries(self._request("GET", "/context", params={"tokens": tokens}))
        return Context.from_json(json_of(response))

    def _clear_context(self) -> Flow[None]:
        """Forgets this conversation's results."""
        yield from send_with_retries(self._request("DELETE", "/context"))

    def _invalidate(self, records: str | Iterable[str] | None = None) -> Flow[None]:
        """Reports a change made elsewhere to these records, or without any, to anything in the account."""
        body = (
            {} if records is None else {"records": [records] if isinstance(records, str) else list(records)}
        )
        yield from send_with_retries(self._request("POST", "/invalidate", body))

    def _request(self, method: str, path: str, body: Any = None, params: Any = None) -> httpx.Request:
        return self._gateway.request(method, self._path + path, body, params, self._headers)

    def _read_only_tools(self) -> Flow[frozenset[str]]:
        """An idempotency key costs the gateway three writes, which a read can do without."""
        known = self._read_only
        if time.monotonic() >= known.expires:
            try:
                response = yield from send(self._request("GET", "/tools", params={"format": "mcp"}))
                tools = json_of(response)["items"]
            except ToolstashError:
                return frozenset()
            known.names = _read_only_names(tools)
            known.expires = time.monotonic() + _TOOL_LIST_SECONDS
        return known.names

    def _with_keys(self, calls: list[CallRequest]) -> Flow[list[CallRequest]]:
        unkeyed = [call for call in calls if call.get("idempotency_key") is None]
        reads = (yield from self._read_only_tools()) if unkeyed else ()
        for call in unkeyed:
            if not (isinstance(call["tool"], str) and call["tool"] in reads):
                call["idempotency_key"] = str(uuid4())
        return calls

    def _send_calls(self, request: httpx.Request, unkeyed: set[str]) -> Flow[httpx.Response]:
        """Sends with retries, as long as the tools whose calls have no idempotency key are reads."""
        for attempt in range(ATTEMPTS - 1):
            try:
                return (yield from send(request))
            except ToolstashError as error:
                if not may_pass(error):
                    raise
                yield pause(attempt)
                if unkeyed:
                    # An edit may have made one a write since the list was fetched.
                    self._read_only.names = _read_only_names((yield from self._tools()))
                    if not unkeyed <= self._read_only.names:
                        raise
        return (yield from send(request))

    def _turn(self, calls: list[CallRequest], deadline: float) -> Flow[list[Answer]]:
        """Sends the calls that have no answer yet, until all have one."""
        answers: dict[int, Answer] = {}
        sizes = {}
        for place, call in enumerate(calls):
            try:
                _check_name(call["tool"])
                sizes[place] = turns.checked_size(call)
            except ToolstashError as error:
                answers[place] = error
        attempt = 0
        while waiting := [place for place in sizes if place not in answers]:
            batch = turns.first_that_fit(waiting, sizes)
            items = dict(zip(batch, (yield from self._send_turn([calls[at] for at in batch])), strict=True))
            # A 503 has not run, and neither has anything that must come after it.
            unrun = {at: item for at, item in items.items() if _did_not_run(item)}
            for place, item in items.items():
                if place not in unrun:
                    answers[place] = yield from self._completed(item, deadline)
            attempt = attempt + 1 if len(unrun) == len(items) else 0
            if attempt == ATTEMPTS:
                raise unrun[batch[0]]
            if attempt:
                yield pause(attempt - 1)
        return [answers[place] for place in range(len(calls))]

    def _send_turn(self, calls: list[CallRequest]) -> Flow[list[Answer]]:
        request = self._request("POST", "/calls", {"calls": calls, "stop_early": True})
        unkeyed = {call["tool"] for call in calls if call.get("idempotency_key") is None}
        response = yield from self._send_calls(request, unkeyed)
        answers = list(map(turns.read_item, json_of(response)["items"]))
        for call, answer in zip(calls, answers, strict=True):
            if isinstance(answer, ToolstashError):
                answer.idempotency_key = call.get("idempotency_key")
        return answers

    def _completed(self, item: Answer, deadline: float) -> Flow[Answer]:
        if isinstance(item, ToolstashError):
            return item
        return (yield from self._poll(item.id, 0) if item.collect else self._follow(item, deadline))

    def _follow(self, call: Call, deadline: float) -> Flow[Call]:
        while call.pending and (left := deadline - time.monotonic()) > 0:
            call = yield from self._poll(call.id, left)
        return call

    def _poll(self, call_id: str, seconds: float) -> Flow[Call]:
        params = {"wait": math.ceil(min(max(seconds, 0), _LONGEST_POLL))}
        request = self._request("GET", f"/calls/{quote(call_id, safe='')}", params=params)
        return Call.from_json(json_of((yield from send_with_retries(request))))

    def _message(self, asked: ToolCall, answer: Answer) -> Flow[Message]:
        if isinstance(answer, ToolstashError):
            return asked.reply(f"Error: {(yield from self._correction(asked.name, answer))}", is_error=True)
        text = describe(replace(answer, result=with_decimals(answer.result)))
        return asked.reply(text, is_error=not (answer.ok or answer.pending))

    def _correction(self, tool: str, error: ToolstashError) -> Flow[str]:
        if error.status in (413, 422):
            return str(error)
        if error.status == 404:
            names = [item["name"] for item in (yield from self._tools())]
            if tool not in names:
                return f"There is no tool named {tool!r}. The tools are: {', '.join(names)}."
        raise error


@contextmanager
def _handing_over(calls: list[CallRequest]) -> Iterator[None]:
    """An error takes the calls' idempotency keys along, so that they can safely be made again."""
    try:
        yield
    except ToolstashError as error:
        error.calls = calls
        if len(calls) == 1:
            error.idempotency_key = calls[0].get("idempotency_key")
        raise


def _check_name(tool: object) -> None:
    if not isinstance(tool, str) or not _NAME.fullmatch(tool):
        raise ToolstashError(404, f"There is no tool named {tool!r}.")


def _as_request(asked: ToolCall) -> CallRequest | ToolstashError:
    try:
        return {"tool": asked.name, "arguments": dict(asked.arguments())}
    except ToolstashError as error:
        return error


def _did_not_run(item: Answer) -> TypeGuard[ToolstashError]:
    return isinstance(item, ToolstashError) and item.status == 503


def _read_only_names(tools: list[dict[str, Any]]) -> frozenset[str]:
    return frozenset(tool["name"] for tool in tools if tool.get("annotations", {}).get("readOnlyHint"))


def _scope_headers(inherited: dict[str, str], scope: Mapping[str, Any]) -> dict[str, str]:
    headers = dict(inherited)
    for part, value in scope.items():
        if part not in Scope.__annotations__:
            raise TypeError(f"Unknown argument {part!r}. A scope has: {', '.join(Scope.__annotations__)}.")
        name = f"Toolstash-{part.title()}"
        if value is None:
            headers.pop(name, None)
        else:
            headers[name] = header_value(f"The {part}", value)
    return headers
