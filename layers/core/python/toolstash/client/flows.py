"""What an agent's client does, apart from how it waits on the network."""

import copy
import math
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypedDict, Unpack
from urllib.parse import quote
from uuid import uuid4

import httpx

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
from toolstash.client.vendors import Message, merge, read_tool_call
from toolstash.protocol.model_text import describe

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
        if not isinstance(tool, str) or not _NAME.fullmatch(tool):
            raise ToolstashError(404, f"There is no tool named {tool!r}.")
        body = {"arguments": dict(arguments or {}), "refresh": refresh, "max_age": max_age, "source": source}
        request = self._request("POST", f"/tools/{tool}/calls", body)
        if idempotency_key is None and not (yield from self._is_read_only(tool)):
            idempotency_key = str(uuid4())
        try:
            if idempotency_key is None:
                response = yield from self._send_read(tool, request)
            else:
                request.headers["Idempotency-Key"] = header_value("The idempotency key", idempotency_key)
                response = yield from send_with_retries(request)
            return (yield from self._follow(Call.from_json(json_of(response)), deadline))
        except ToolstashError as error:
            error.idempotency_key = idempotency_key
            raise

    def _get_call(self, call_id: str, *, wait: float = 0) -> Flow[Call]:
        """A call made earlier in this scope, waiting up to `wait` seconds for its end."""
        deadline = time.monotonic() + wait
        return (yield from self._follow((yield from self._poll(call_id, wait)), deadline))

    def _run_tool_call(self, tool_call: object, *, wait: float = DEFAULT_WAIT) -> Flow[Message]:
        """Runs an OpenAI, Anthropic or Bedrock tool call, and returns the message to append.

        A mistake that the model can correct comes back in the message. Any other raises.
        """
        asked = read_tool_call(tool_call)
        if asked is None:
            raise TypeError(
                f"This {type(tool_call).__name__} is not an OpenAI, Anthropic or Bedrock tool call."
            )
        try:
            call = yield from self._call(asked.name, asked.arguments(), wait=wait)
        except ToolstashError as error:
            return asked.reply(f"Error: {(yield from self._correction(asked.name, error))}", is_error=True)
        return asked.reply(describe(call), is_error=not (call.ok or call.pending))

    def _run_tool_calls(
        self, items: Iterable[object] | None, *, wait: float = DEFAULT_WAIT
    ) -> Flow[list[Message]]:
        """Runs the tool calls among a reply's items, in order, and returns the messages to append."""
        messages = []
        for item in filter(read_tool_call, items or ()):
            messages.append((yield from self._run_tool_call(item, wait=wait)))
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

    def _is_read_only(self, tool: str) -> Flow[bool]:
        """An idempotency key costs the gateway three writes, which a read can do without."""
        known = self._read_only
        if time.monotonic() >= known.expires:
            try:
                response = yield from send(self._request("GET", "/tools", params={"format": "mcp"}))
                tools = json_of(response)["items"]
            except ToolstashError:
                return False
            known.names = _read_only_names(tools)
            known.expires = time.monotonic() + _TOOL_LIST_SECONDS
        return tool in known.names

    def _send_read(self, tool: str, request: httpx.Request) -> Flow[httpx.Response]:
        for attempt in range(ATTEMPTS - 1):
            try:
                return (yield from send(request))
            except ToolstashError as error:
                if not may_pass(error):
                    raise
                yield pause(attempt)
                # An edit may have made it a write since the list was fetched.
                self._read_only.names = _read_only_names((yield from self._tools()))
                if tool not in self._read_only.names:
                    raise
        return (yield from send(request))

    def _follow(self, call: Call, deadline: float) -> Flow[Call]:
        while call.pending and (left := deadline - time.monotonic()) > 0:
            call = yield from self._poll(call.id, left)
        return call

    def _poll(self, call_id: str, seconds: float) -> Flow[Call]:
        params = {"wait": math.ceil(min(max(seconds, 0), _LONGEST_POLL))}
        request = self._request("GET", f"/calls/{quote(call_id, safe='')}", params=params)
        return Call.from_json(json_of((yield from send_with_retries(request))))

    def _correction(self, tool: str, error: ToolstashError) -> Flow[str]:
        if error.status in (413, 422):
            return str(error)
        if error.status == 404:
            names = [item["name"] for item in (yield from self._tools())]
            if tool not in names:
                return f"There is no tool named {tool!r}. The tools are: {', '.join(names)}."
        raise error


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
