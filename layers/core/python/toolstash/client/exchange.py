"""The requests of one call or one turn: all in one scope, under one runner's name, and with one deadline."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import httpx

from toolstash.client import tracing
from toolstash.client.errors import ToolstashError
from toolstash.client.functions import Function
from toolstash.client.nesting import OuterRun, inherited_scope, inside, nested
from toolstash.client.replies import Call
from toolstash.client.scopes import Scopes, as_headers
from toolstash.client.transport import (
    ATTEMPTS,
    Flow,
    Gateway,
    json_of,
    may_pass,
    pause,
    send,
    send_with_retries,
)
from toolstash.protocol.model_text import REFRESH
from toolstash.protocol.replies import CLAIMING_RUNNER, KEY_IF_WRITE

_LONGEST_POLL = 25
_TOOL_LIST_SECONDS = 60
# With the tools that a model would have to search for.
_WHOLE_LIST = {"format": "mcp", "all": "true"}
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


@dataclass
class Agent:
    """What a client shares with all that are bound from it."""

    gateway: Gateway
    path: str
    read_only_tools: frozenset[str] = frozenset()
    list_expires: float = -math.inf
    # The functions that have been warned of running for nobody.
    warned: set[str] = field(default_factory=set)


class Exchange:
    def __init__(
        self,
        agent: Agent,
        scopes: Scopes,
        functions: Mapping[str, Function],
        wait: float,
        claims: bool,
        for_model: bool,
    ) -> None:
        """With `claims`, a write whose reply is lost stays open to whoever repeats its idempotency key."""
        self._claims = claims
        runner = (CLAIMING_RUNNER if claims else "") + uuid4().hex
        self._agent, self._scopes = agent, scopes
        self._scope = scopes.now(inherited_scope(agent.gateway, agent.path))
        self._deadline = time.monotonic() + wait
        self._headers = as_headers(self._scope) | {"Toolstash-Runner": runner}
        if for_model:
            self._headers["Toolstash-For-Model"] = "true"
        # A copy, so that the function whose code was sent is the one that runs.
        self._functions = dict(functions)
        self.warned = agent.warned

    @property
    def whom(self) -> tuple[str | None, ...]:
        return self._scope["account"], self._scope["person"]

    def function(self, tool: str) -> Function | None:
        function = self._functions.get(tool)
        if function and function.only_for not in (None, self.whom):
            raise TypeError(
                f"Several functions from one factory are named `{tool}` on this client, so it can't tell "
                "which is this person's. Decorate each on the client that `bind` gives for its person."
            )
        return function

    def outer_run(self, function: Function, body: Mapping[str, Any]) -> OuterRun:
        arguments = body.get("arguments")
        by_argument = isinstance(arguments, dict) and arguments.get(REFRESH) in (True, "true")
        return OuterRun(
            gateway=self._agent.gateway,
            agent=self._agent.path,
            scope=self._scope,
            call=(function.name, arguments),
            refresh=bool(body.get("refresh")) or by_argument,
            max_age=body.get("max_age"),
            may_call_tools=function.may_call_tools,
        )

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    @contextmanager
    def running(self, run: OuterRun) -> Iterator[None]:
        """What a function calls while it runs is part of that run, and in the scope of its own call."""
        with replace(self._scopes, bound={}).acting_for(self._scope), inside(run):
            yield

    def request(self, method: str, path: str, body: Any = None, params: Any = None) -> httpx.Request:
        headers = self._headers | tracing.headers()
        return self._agent.gateway.request(method, self._agent.path + path, body, params, headers)

    def about(self, call_id: str, report: str, body: Any = None) -> httpx.Request:
        return self.request("POST", f"/calls/{quote(call_id, safe='')}/{report}", body)

    def prepared(self, tool: str, call: Mapping[str, Any]) -> dict[str, Any]:
        """A call's body as it is sent, with its function's code if this program has one."""
        body = nested(tool, call)
        if function := self.function(tool):
            body["code"] = function.code()
        return body

    def tools(self, format: str = "mcp") -> Flow[list[dict[str, Any]]]:
        response = yield from send_with_retries(self.request("GET", "/tools", params={"format": format}))
        return list(json_of(response)["items"])

    def read_only_tools(self) -> Flow[frozenset[str]]:
        """An idempotency key costs the gateway three writes, which a read can do without."""
        if time.monotonic() >= self._agent.list_expires:
            try:
                response = yield from send(self.request("GET", "/tools", params=_WHOLE_LIST))
                self._remember(json_of(response)["items"])
            except ToolstashError:
                return frozenset()
        return self._agent.read_only_tools

    def send_calls(
        self, request: httpx.Request, unkeyed: frozenset[str] = frozenset(), attempts: int = ATTEMPTS
    ) -> Flow[httpx.Response]:
        """Sends with retries, as long as the tools whose calls have no idempotency key are reads."""
        failures = 0
        while True:
            try:
                return (yield from send(request))
            except ToolstashError as error:
                if error.resend and self.seconds_left:
                    continue
                failures += 1
                if error.resend or not may_pass(error) or failures == attempts:
                    raise
                yield pause(failures - 1)
                if unkeyed:
                    # An edit may have made one a write since the list was fetched.
                    listed = yield from send_with_retries(self.request("GET", "/tools", params=_WHOLE_LIST))
                    self._remember(json_of(listed)["items"])
                    if not unkeyed <= self._agent.read_only_tools:
                        raise

    def wait_for(self, call: Call) -> Flow[Call]:
        """Until it has ended or is this caller's to run, or the time is up."""
        while call.pending:
            if call.run and (yield from self._may_run(call.id, call.run.read_only)):
                break
            if not (call.run or self.seconds_left):
                break
            call = yield from self.poll(call.id)
        return call

    def _may_run(self, call_id: str, read_only: bool) -> Flow[bool]:
        """A write may have been offered to others too. Whoever sends the first heartbeat runs it."""
        if self._claims and not read_only:
            try:
                yield from send_with_retries(self.about(call_id, "heartbeat"))
            except ToolstashError as error:
                if error.status != 409:
                    raise
                return False
        return True

    def poll(self, call_id: str) -> Flow[Call]:
        params = {"wait": math.ceil(min(self.seconds_left, _LONGEST_POLL))}
        request = self.request("GET", f"/calls/{quote(call_id, safe='')}", params=params)
        return call_in((yield from send_with_retries(request)))

    def _remember(self, tools: list[dict[str, Any]]) -> None:
        reads = (tool["name"] for tool in tools if tool.get("annotations", {}).get("readOnlyHint"))
        self._agent.read_only_tools = frozenset(reads)
        self._agent.list_expires = time.monotonic() + _TOOL_LIST_SECONDS


def new_idempotency_key() -> str:
    return f"{KEY_IF_WRITE}{uuid4()}"


def call_in(response: httpx.Response) -> Call:
    return Call.from_json(json_of(response))


def agent_path(agent: str) -> str:
    if not isinstance(agent, str) or not NAME.fullmatch(agent):
        raise ToolstashError(None, f"{agent!r} is not an agent's name.")
    return f"/agents/{agent}"


def check_name(tool: object) -> None:
    if not isinstance(tool, str) or not NAME.fullmatch(tool):
        raise ToolstashError(404, f"There is no tool named {tool!r}.")
