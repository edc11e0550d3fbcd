"""Calls that outlast their request: those that a worker will run, because they are long or once approved."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from toolstash.definitions import limits
from toolstash.definitions.templates import Reference
from toolstash.rules.basis import VALUE
from toolstash.rules.outcome import CallFailed
from toolstash.rules.trace_context import TraceContext
from toolstash.services.answers import Answer
from toolstash.services.auth.session import Session
from toolstash.services.call import Call
from toolstash.services.calls.announcing import announce
from toolstash.services.conversations.save import save_as_open
from toolstash.services.history.record import CallEvent
from toolstash.services.pipeline.references import References
from toolstash.services.runtime import Runtime
from toolstash.services.telemetry import report_fault, request_id, tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses, record_address
from toolstash.store.errors import StoreUnavailable
from toolstash.store.pending import Order, Question, State
from toolstash.store.values import CacheValue

# A call that no worker has taken by then has failed, and none will take it later.
QUEUED_SECONDS = 90
# A state that a request holds outlasts its deadline by this, for recording the call's end.
OVERRUN_SECONDS = 5


def open_running(call: Call) -> None:
    """Record a call with an idempotency key before it runs: repeats wait on that record."""
    running = call.answer(call.before_lookup, status="running")
    if not call.plan.tool.caller:
        # A `caller` tool's call is saved when it is left to its caller.
        save_as_open(call, running)
    _open(call, running, "running", call.deadline + OVERRUN_SECONDS, None)


def ask_approval(call: Call, answer: Answer) -> Answer:
    order = order_of(call, _values_now(call))
    waiting = replace(answer, status="awaiting_approval", children=call.effects.children)
    call.store.pending.note_asked(Question(call.state.at, call.name, call.arguments, order.values), call.id)
    save_as_open(call, waiting)
    _open(call, waiting, "awaiting_approval", call.started + limits.DAY, order)
    announce(call)
    return waiting


def queue_for_worker(call: Call, answer: Answer) -> None:
    # Its caller may go on to another customer long before a nested call needs this one.
    later = [cache for cache in _caches_in_reach(call) if cache not in answer.named_caches.substituted]
    call.state.reads.fetch(call.state.at.of_dependencies(VALUE + cache for cache in later))
    first_values = {cache: value for cache in later if (value := call.state.current(cache))}
    order = structs.replace(order_of(call, dict(answer.named_caches.substituted)), first_values=first_values)
    save_as_open(call, answer)
    _open(call, answer, "queued", time.time() + QUEUED_SECONDS, order)
    try:
        wake_worker(call.context.runtime, call.snapshot.name, call.id, call.context.requester.origin)
    except StoreUnavailable:
        # The event may have arrived all the same. Only a call that is taken back can be refused.
        if withdraw(call, "queued"):
            raise


def prefetch_after(
    session: Session, at: ScopeAddresses, answers: Sequence[Answer], trace_context: TraceContext | None
) -> None:
    """Wake the worker, once, if the rules of these calls ask for anything. It never fails them."""
    from toolstash.services.calls.prefetching import errand_after, send_to_worker

    try:
        if errand := errand_after(at, answers, session.principal.id, trace_context, session.may_call):
            send_to_worker(session.runtime, errand, session.deadline)
    except Exception as error:
        report_fault(error)


def withdraw(call: Call, state: State) -> bool:
    """Take back a call that is still in that state. False if it has moved on, or that isn't known."""
    with tolerating_store_trouble("withdrawing a call"):
        return call.store.pending.withdraw(record_address(call.snapshot.uid, call.id), state)
    return False


def wake_worker(runtime: Runtime, agent: str, call_id: str, origin: str) -> None:
    runtime.wake_worker({"agent": agent, "call": call_id, "origin": origin, "request_id": request_id()})


def _open(call: Call, answer: Answer, state: State, expires_at: float, order: Order | None) -> None:
    record = CallEvent(call, answer).new_record(is_waiting=order is not None)
    try:
        call.store.pending.open(record, state, expires_at, order)
    except StoreUnavailable:
        withdraw(call, state)
        raise


def _values_now(call: Call) -> dict[str, CacheValue | None]:
    """The value of every cache that the run may use, nested tools' too, so that approval fixes them."""
    caches, references = _caches_in_reach(call), References(call)
    for cache in caches:
        with suppress(CallFailed):
            references.resolve([Reference("cache", cache)])
    return {cache: call.effects.substituted.get(cache) for cache in caches}


def _caches_in_reach(call: Call) -> list[str]:
    snapshot = call.snapshot
    caches = {cache for name in snapshot.shaped_by(call.name) for cache in snapshot.uses(name).caches}
    return sorted(caches - snapshot.credentials)


def order_of(call: Call, values: dict[str, CacheValue | None]) -> Order:
    edition = call.snapshot.edition(call.name, call.state.scope.environment)
    chosen = {cache: call.state.filler_arguments(cache) for cache in call.plan.credentials_with_arguments}
    return Order(
        edition, call.plan.tool.approval, call.cache_control, values, chosen, call.context.trace_context
    )
