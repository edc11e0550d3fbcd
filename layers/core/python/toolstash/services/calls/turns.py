"""What a turn of several calls needs beyond one: an order, threads, and a share of the time."""

import math
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import wait
from typing import TypeVar

from msgspec import Struct

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject, as_input, digest, size_of
from toolstash.protocol.replies import CallReply
from toolstash.rules.freshness import CacheControl
from toolstash.rules.plans import ToolPlan
from toolstash.services.auth.session import Session
from toolstash.services.errors import NO_TIME_LEFT, OutOfTime
from toolstash.services.retries import in_background
from toolstash.store.errors import StoreRefused, StoreUnavailable

T = TypeVar("T")
# For a step's reads and writes of the store, and for those that come just before a run.
_SECONDS_TO_LOOK, _SECONDS_TO_START = 2, 0.25
# For a read that has timed out at the deadline to say so.
_SECONDS_TO_END = 0.75


class Footprint(Struct, frozen=True):
    """How a call bears on the others of its turn."""

    # It may change what any later call sees, so it has a step to itself.
    is_exclusive: bool = False
    # Two calls that share one of these must keep their order.
    touches: frozenset[Hashable] = frozenset()
    # It replaces stored results, and it reads other tools' stored results.
    renews: bool = False
    nests: bool = False
    # A `caller` tool's arguments come back with the order to run it, and a step's orders must fit one reply.
    order_bytes: int = 0


def footprint(
    plan: ToolPlan, arguments: JsonObject, control: CacheControl, idempotency_key: str | None
) -> Footprint:
    touches: list[Hashable] = [(plan.name, digest(as_input(arguments)))]
    if idempotency_key is not None:
        touches.append(idempotency_key)
    renews = control.refresh or control.max_age is not None
    order_bytes = size_of(arguments) if plan.tool.caller else 0
    return Footprint(plan.has_effects, frozenset(touches), renews, bool(plan.tool.nested_tools), order_bytes)


def in_steps(calls: Sequence[T], footprint_of: Callable[[T], Footprint]) -> list[Sequence[T]]:
    """Split calls, in order, into steps whose members may go side by side."""
    steps: list[list[T]] = []
    others: list[Footprint] = []
    for call in calls:
        own = footprint_of(call)
        is_full = own.order_bytes + sum(other.order_bytes for other in others) > limits.RESULT_BYTES
        if not steps or is_full or any(_conflict(own, other) for other in others):
            steps.append([])
            others = []
        steps[-1].append(call)
        others.append(own)
    return list(steps)


def _conflict(one: Footprint, other: Footprint) -> bool:
    may_overlap = (one.renews or other.renews) and (one.nests or other.nests)
    return one.is_exclusive or other.is_exclusive or may_overlap or not one.touches.isdisjoint(other.touches)


def side_by_side(works: Sequence[Callable[[], T]], deadline: float) -> list[T | OutOfTime]:
    """Several are always reads. One that is late is given up, or the others' answers would be lost too."""
    if len(works) <= 1:
        return [work() for work in works]
    futures = [in_background(work) for work in works]
    wait(futures, max(deadline - time.time(), 0) + _SECONDS_TO_END)
    return [future.result() if future.done() else too_late() for future in futures]


def too_late() -> OutOfTime:
    return OutOfTime("This read had not ended when the request's time ran out. Send it again.")


def held_back(replies: Sequence[CallReply | Exception], keeps_order: bool) -> OutOfTime | None:
    """The refusal for the rest of a turn, where its caller must first see an earlier call to its end."""
    for reply in replies:
        # What its caller has yet to run is always waited for.
        is_callers = isinstance(reply, OutOfTime) or (isinstance(reply, CallReply) and reply.run)
        if is_callers or (keeps_order and _is_open(reply)):
            return OutOfTime("This call did not run, because one before it hasn't ended. Send it after that.")
    return None


def _is_open(reply: CallReply | Exception) -> bool:
    if isinstance(reply, CallReply):
        return reply.pending
    return isinstance(reply, StoreUnavailable) and not isinstance(reply, StoreRefused)


def out_of_time(session: Session) -> OutOfTime | None:
    """The refusal for a step that can't even be looked up any more, and so for all after it."""
    if session.deadline - time.time() < _SECONDS_TO_LOOK:
        return OutOfTime(NO_TIME_LEFT)
    return None


def latest_start(session: Session, plan: ToolPlan) -> float:
    """The last moment at which a tool has its whole timeout, and before that the fillers that it may need."""
    if plan.tool.caller:
        # It runs on its caller's time.
        return math.inf
    snapshot = session.snapshot
    needed = [plan.name]
    for name in needed:
        # A filler may need another before it.
        fillers = {snapshot.fillers.get(cache, "") for cache in snapshot.uses(name).caches}
        needed += [each for each in fillers if each in snapshot.tools and each not in needed]
    seconds = sum(snapshot.plans[name].timeout for name in needed)
    # No request promises more than this, even to a call that has it to itself.
    return session.deadline - min(seconds, limits.WAIT_SECONDS) - _SECONDS_TO_START
