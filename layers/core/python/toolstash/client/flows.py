"""What an agent's client does, apart from how it waits on the network."""

import copy
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import wraps
from typing import Any, Literal, Self, TypeVar, Unpack, cast, overload

from toolstash.client import runs, tracing, turns
from toolstash.client.connections import Connections
from toolstash.client.drivers import run, run_async
from toolstash.client.errors import ToolstashError
from toolstash.client.exchange import (
    NAME,
    Agent,
    Exchange,
    agent_path,
    call_in,
    check_name,
    new_idempotency_key,
)
from toolstash.client.functions import DECORATED, Function
from toolstash.client.replies import Call, Connection, Context, Part
from toolstash.client.scopes import Scope, Scopes, checked
from toolstash.client.transport import Flow, Gateway, Ran, header_value, json_of, send, send_with_retries
from toolstash.client.turns import Answer, CallRequest, Wanted
from toolstash.client.vendors import Message, ToolCall, merge, read_tool_call
from toolstash.protocol.model_text import describe
from toolstash.protocol.numbers import with_decimals
from toolstash.protocol.replies import from_known

DEFAULT_WAIT = 900.0  # Outlasts the slowest tool.
F = TypeVar("F", bound=Callable[..., Any])


class AgentFlows:
    def __init__(
        self, url: str | None = None, key: str | None = None, *, agent: str, **scope: Unpack[Scope]
    ) -> None:
        gateway = Gateway(url, key)
        self.agent = agent
        self._agent = Agent(gateway, f"/v1{agent_path(agent)}")
        self._scopes = Scopes(checked(scope))
        self._connections = Connections(gateway)
        self._borrowed = False
        # Its own, and then those of each client that it was bound from.
        self._functions: ChainMap[str, Function] = ChainMap()

    def bind(self, **scope: Unpack[Scope]) -> Self:
        """A client for another scope or conversation, on the same connections. None unsets a part."""
        bound = copy.copy(self)
        bound._borrowed = True
        bound._functions = self._functions.new_child()
        bound._scopes = self._scopes.bind(checked(scope))
        return bound

    def acting_for(self, **scope: Unpack[Scope]) -> AbstractContextManager[None]:
        """Sets the scope of this client's calls and functions for a block, in this thread or task alone."""
        return self._scopes.acting_for(checked(scope))

    @overload
    def function(self, function: F, /) -> F: ...

    @overload
    def function(
        self,
        /,
        *,
        name: str | None = None,
        read_only: bool = False,
        version: str = "",
        identity: str | None = None,
        wait: float = DEFAULT_WAIT,
    ) -> Callable[[F], F]: ...

    def function(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        read_only: bool = False,
        version: str = "",
        identity: str | None = None,
        wait: float = DEFAULT_WAIT,
    ) -> F | Callable[[F], F]:
        """Makes a sync or async function the `caller` tool of its name. A hit doesn't run it.

        `read_only` says that it changes nothing, for an import and for an outage. Change `version` when
        something beyond its code has changed its results. `identity` stands for what it holds that can't
        be compared by value, such as a connection. `wait` is for an approval or another's run.
        """

        def decorate(original: F) -> F:
            return self._decorate(Function(original, name, read_only, version, identity), original, wait)

        return decorate(function) if function else decorate

    def _decorate(self, function: Function, original: F, wait: float) -> F:
        if not NAME.fullmatch(function.name):
            raise TypeError(f"{function.name!r} can't be a tool's name. Give one with `name=`.")
        earlier = self._functions.maps[0].get(function.name)
        if earlier and function.is_twin_of(earlier):
            function.only_for = self._exchange().whom
        self._functions[function.name] = function
        DECORATED[function] = None

        def flow(positional: tuple[Any, ...], named: dict[str, Any]) -> Flow[Ran]:
            exchange, arguments = self._exchange(wait), function.arguments_of(positional, named)
            return tracing.traced_call(function.name, runs.call_function(exchange, function, arguments))

        def blocking(*positional: Any, **named: Any) -> Any:
            return _value_of(run(flow(positional, named), self._connections))

        async def awaitable(*positional: Any, **named: Any) -> Any:
            return _value_of(await run_async(flow(positional, named), self._connections))

        return cast(F, wraps(original)(awaitable if function.is_async else blocking))

    def _tools(
        self, format: Literal["mcp", "openai", "responses", "anthropic", "bedrock"] = "mcp"
    ) -> Flow[list[dict[str, Any]]]:
        """The agent's tools, ready to hand to that model API."""
        return self._exchange().tools(format)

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
        for_model: bool = False,
    ) -> Flow[Call]:
        """Calls a tool. A long run or an approval leaves the call `pending` if `wait` seconds pass first.

        With `for_model`, a result that is longer than the tool's `result_chars` comes as a preview.
        """
        check_name(tool)
        exchange = self._exchange(wait, claims=True, for_model=for_model)
        body = {"arguments": dict(arguments or {}), "refresh": refresh, "max_age": max_age, "source": source}
        return (yield from tracing.traced_call(tool, _call_once(exchange, tool, body, idempotency_key)))

    def _call_many(self, calls: Iterable[Wanted], *, wait: float = DEFAULT_WAIT) -> Flow[list[Answer]]:
        """Makes a turn's calls as if one after another, with the reads between writes side by side.

        Each is `(tool, arguments)`, or a dict with `tool` and the options of `call`. One that the gateway
        refuses has a `ToolstashError` in its place. What stops the whole turn raises.
        """
        exchange = self._exchange(wait, claims=True)
        wanted = yield from turns.with_keys(exchange, list(map(turns.as_request, calls)))
        with turns.handing_over(wanted):
            return (yield from turns.answer_all(exchange, wanted))

    def _get_call(self, call_id: str, *, wait: float = 0, for_model: bool = False) -> Flow[Call]:
        """A call made earlier in this scope, waiting up to `wait` seconds for its end."""
        exchange = self._exchange(wait, for_model=for_model)
        return (yield from runs.completed(exchange, (yield from exchange.poll(call_id)), {}))

    def _read_result(
        self,
        call_id: str,
        *,
        select: str | None = None,
        find: str | None = None,
        offset: int = 0,
        chars: int | None = None,
    ) -> Flow[Part]:
        """A part of the result of a call made in this scope, as a model would get it. It runs nothing."""
        body = {"select": select, "find": find, "offset": offset, "chars": chars}
        response = yield from send_with_retries(self._exchange().about(call_id, "read", body))
        return from_known(Part, json_of(response))

    def _finish_call(self, call_id: str, result: Any = None, *, error: str | None = None) -> Flow[Call]:
        """Ends a call whose status is `run`, for a program that runs the tool without a decorator."""
        body = {"result": result} if error is None else {"error": error}
        return runs.end(self._exchange(), call_id, body)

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
        exchange = self._exchange(wait, claims=True, for_model=True)
        asked = list(filter(None, map(read_tool_call, items or ())))
        parsed = list(map(_as_request, asked))
        wanted = yield from turns.with_keys(exchange, [each for each in parsed if isinstance(each, dict)])
        messages = []
        with turns.handing_over(wanted):
            answers = iter((yield from turns.answer_all(exchange, wanted)))
            for tool_call, each in zip(asked, parsed, strict=True):
                answer = each if isinstance(each, ToolstashError) else next(answers)
                messages.append((yield from _message(exchange, tool_call, answer)))
        return merge(messages)

    def _context(self, tokens: int = 200_000) -> Flow[Context]:
        """What this conversation has fetched so far, sized for a model whose window is `tokens`."""
        request = self._exchange().request("GET", "/context", params={"tokens": tokens})
        return Context.from_json(json_of((yield from send_with_retries(request))))

    def _clear_context(self) -> Flow[None]:
        """Forgets this conversation's results."""
        yield from send_with_retries(self._exchange().request("DELETE", "/context"))

    def _invalidate(self, records: str | Iterable[str] | None = None) -> Flow[None]:
        """Reports a change made elsewhere to these records, or without any, to anything in the account."""
        body = (
            {} if records is None else {"records": [records] if isinstance(records, str) else list(records)}
        )
        yield from send_with_retries(self._exchange().request("POST", "/invalidate", body))

    def _list_connections(self) -> Flow[list[Connection]]:
        """This scope's connection to each upstream that has `oauth`."""
        response = yield from send_with_retries(self._exchange().request("GET", "/connections"))
        return [from_known(Connection, item) for item in json_of(response)["items"]]

    def _connect(self, upstream: str) -> Flow[str]:
        """A link at which this scope's person connects their account. It ends in a code to confirm."""
        response = yield from send_with_retries(self._exchange().request("POST", _connection_path(upstream)))
        return str(json_of(response)["url"])

    def _confirm_connection(self, upstream: str, code: str) -> Flow[Connection]:
        """Completes a connection. The scope must be the one that asked for the link."""
        request = self._exchange().request("POST", f"{_connection_path(upstream)}/confirm", {"code": code})
        return from_known(Connection, json_of((yield from send(request))))

    def _disconnect(self, upstream: str) -> Flow[bool]:
        """Forgets this scope's tokens and their results. True if the provider has revoked them too."""
        request = self._exchange().request("DELETE", _connection_path(upstream))
        return bool(json_of((yield from send_with_retries(request)))["revoked"])

    def _exchange(self, wait: float = 0, claims: bool = False, for_model: bool = False) -> Exchange:
        return Exchange(self._agent, self._scopes, self._functions, wait, claims, for_model)


def _connection_path(upstream: str) -> str:
    # It may come from the query of an app's `return_url`, and must not lead to another route.
    if not NAME.fullmatch(upstream):
        raise ToolstashError(404, f"The agent has no upstream {upstream[:80]!r}.")
    return f"/connections/{upstream}"


def _call_once(exchange: Exchange, tool: str, body: runs.Body, idempotency_key: str | None) -> Flow[Call]:
    body = exchange.prepared(tool, body)
    request = exchange.request("POST", f"/tools/{tool}/calls", body)
    if idempotency_key is None and tool not in (yield from exchange.read_only_tools()):
        idempotency_key = new_idempotency_key()
    try:
        if idempotency_key is not None:
            request.headers["Idempotency-Key"] = header_value("The idempotency key", idempotency_key)
        response = yield from exchange.send_calls(request, frozenset(() if idempotency_key else [tool]))
        return (yield from runs.completed(exchange, call_in(response), body))
    except ToolstashError as error:
        error.idempotency_key = idempotency_key
        raise


def _value_of(ran: Ran) -> Any:
    if ran.error is not None:
        raise ran.error
    return ran.value


def _as_request(asked: ToolCall) -> CallRequest | ToolstashError:
    try:
        return {"tool": asked.name, "arguments": dict(asked.arguments())}
    except ToolstashError as error:
        return error


def _message(exchange: Exchange, asked: ToolCall, answer: Answer) -> Flow[Message]:
    if isinstance(answer, ToolstashError):
        return asked.reply(f"Error: {(yield from _correction(exchange, asked.name, answer))}", is_error=True)
    text = describe(replace(answer, result=with_decimals(answer.result)))
    return asked.reply(text, is_error=not (answer.ok or answer.pending))


def _correction(exchange: Exchange, tool: str, error: ToolstashError) -> Flow[str]:
    if error.status in (413, 422) or error.resend:
        return str(error)
    # A `caller` tool gives 403 to a key that can't run it, and isn't among that key's tools.
    if error.status in (403, 404):
        names = [item["name"] for item in (yield from exchange.tools())]
        if tool not in names:
            return f"There is no tool named {tool!r}. The tools are: {', '.join(names)}."
    raise error
