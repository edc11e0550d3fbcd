"""The blocking and the async client: the same flows, each run its own way."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self

from toolstash.client.drivers import run, run_async
from toolstash.client.flows import AgentFlows
from toolstash.client.transport import Flow, T

P = ParamSpec("P")


def _blocking(flow: Callable[Concatenate[AgentFlows, P], Flow[T]]) -> Callable[Concatenate["Client", P], T]:
    @wraps(flow)
    def method(self: "Client", /, *arguments: P.args, **options: P.kwargs) -> T:
        return run(flow(self, *arguments, **options), self._connections)

    return method


def _awaitable(
    flow: Callable[Concatenate[AgentFlows, P], Flow[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(flow)
    async def method(self: "AsyncClient", /, *arguments: P.args, **options: P.kwargs) -> T:
        return await run_async(flow(self, *arguments, **options), self._connections)

    return method


class Client(AgentFlows):
    """Calls an agent's tools, from any thread. `url` and `key` default to TOOLSTASH_URL and TOOLSTASH_KEY."""

    tools = _blocking(AgentFlows._tools)
    call = _blocking(AgentFlows._call)
    call_many = _blocking(AgentFlows._call_many)
    get_call = _blocking(AgentFlows._get_call)
    read_result = _blocking(AgentFlows._read_result)
    finish_call = _blocking(AgentFlows._finish_call)
    run_tool_call = _blocking(AgentFlows._run_tool_call)
    run_tool_calls = _blocking(AgentFlows._run_tool_calls)
    context = _blocking(AgentFlows._context)
    clear_context = _blocking(AgentFlows._clear_context)
    invalidate = _blocking(AgentFlows._invalidate)
    connections = _blocking(AgentFlows._list_connections)
    connect = _blocking(AgentFlows._connect)
    confirm_connection = _blocking(AgentFlows._confirm_connection)
    disconnect = _blocking(AgentFlows._disconnect)

    def close(self) -> None:
        """Closes the connections, unless this client came from `bind` and only borrows them."""
        if not self._borrowed:
            self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(AgentFlows):
    """`Client` for asyncio."""

    tools = _awaitable(AgentFlows._tools)
    call = _awaitable(AgentFlows._call)
    call_many = _awaitable(AgentFlows._call_many)
    get_call = _awaitable(AgentFlows._get_call)
    read_result = _awaitable(AgentFlows._read_result)
    finish_call = _awaitable(AgentFlows._finish_call)
    run_tool_call = _awaitable(AgentFlows._run_tool_call)
    run_tool_calls = _awaitable(AgentFlows._run_tool_calls)
    context = _awaitable(AgentFlows._context)
    clear_context = _awaitable(AgentFlows._clear_context)
    invalidate = _awaitable(AgentFlows._invalidate)
    connections = _awaitable(AgentFlows._list_connections)
    connect = _awaitable(AgentFlows._connect)
    confirm_connection = _awaitable(AgentFlows._confirm_connection)
    disconnect = _awaitable(AgentFlows._disconnect)

    async def aclose(self) -> None:
        """Closes the connections, unless this client came from `bind` and only borrows them."""
        if not self._borrowed:
            await self._connections.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
