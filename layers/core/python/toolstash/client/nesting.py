"""Calls that a decorated function makes while it runs.

The gateway sees them as calls of their own, so it can't tell when the outer function's result goes out of
date. That result is therefore never reused.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from toolstash.client.scopes import Parts
from toolstash.client.transport import Gateway


@dataclass(eq=False)
class OuterRun:
    """A function's run: whom it is for, what its caller demanded, and whether it has called a tool."""

    gateway: Gateway
    agent: str
    scope: Parts
    # The tool's name and its arguments.
    call: tuple[str, Any]
    refresh: bool
    max_age: float | None
    may_call_tools: bool
    has_called: bool = False
    thread: int = field(default_factory=threading.get_ident)


# One for all clients, since a function may call another agent's tool.
_current: ContextVar[OuterRun | None] = ContextVar("outer_run", default=None)
# Those under way that may call a tool from a thread which doesn't have their context.
_watching: set[OuterRun] = set()


@contextmanager
def inside(run: OuterRun) -> Iterator[None]:
    token = _current.set(run)
    if run.may_call_tools:
        _watching.add(run)
    try:
        yield
    finally:
        _watching.discard(run)
        _current.reset(token)


def inherited_scope(gateway: Gateway, agent: str) -> Parts:
    """That of the function which is running, for a client with the same key. Another key may not reach it."""
    outer = _current.get()
    if outer is None or not outer.gateway.is_same_as(gateway):
        return {}
    if outer.agent == agent:
        return outer.scope
    return {part: outer.scope[part] for part in ("account", "person")}


def nested(tool: str, call: Mapping[str, Any]) -> dict[str, Any]:
    """The call with the demands of the function that is making it, if one is. That run takes note of it."""
    call = dict(call)
    for outer in _possible_makers(tool, call.get("arguments")):
        outer.has_called = True
        ages = [age for age in (call.get("max_age"), outer.max_age) if age is not None]
        call |= {"refresh": outer.refresh or call.get("refresh", False), "max_age": min(ages, default=None)}
    return call


def _possible_makers(tool: str, arguments: Any) -> list[OuterRun]:
    """A thread pool's call can't be told from another request's, so it counts for each run it may be from."""
    if outer := _current.get():
        return [outer]
    thread = threading.get_ident()
    return [run for run in _watching.copy() if run.thread != thread and run.call != (tool, arguments)]
