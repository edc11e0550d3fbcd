"""Running a deferred call, once, however often its event is delivered."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import Scope
from toolstash.protocol.replies import CallError
from toolstash.rules.plans import plan_of_call
from toolstash.rules.snapshots import Snapshot
from toolstash.services.call import Call
from toolstash.services.history.record import record_one
from toolstash.services.history.summaries import closed
from toolstash.services.pipeline.answer import answer_or_fail
from toolstash.services.request_context import RequestContext, Requester
from toolstash.services.retries import retry_until
from toolstash.services.runtime import Runtime
from toolstash.services.scope_state import ScopeState
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.history import CallRecord
from toolstash.store.pending import Order
from toolstash.store.reads import ReadSet
from toolstash.store.store import Store

# A worker says every few seconds that it lives. A call whose worker falls silent has failed.
HEARTBEAT_SECONDS = 4
SILENCE_SECONDS = 20
_STARTING_SECONDS = 10
_CLOSING_SECONDS = 20


def work(runtime: Runtime, agent: str, call_id: str, seconds_left: float, origin: str) -> None:
    deadline = time.time() + seconds_left - _CLOSING_SECONDS
    taken = retry_until(
        time.time() + _STARTING_SECONDS, partial(_take, runtime, agent, call_id, secrets.token_hex(8))
    )
    if taken is None:
        return
    snapshot, pending, order, arguments = taken
    store, summary = runtime.store, pending.summary
    if edited_since(snapshot, summary, order) or _lacks_approval(snapshot, summary, order, arguments):
        fail_as_edited(store, pending, "before the call could run")
        return
    at = ScopeAddresses(snapshot, Scope(**summary["scope"]), summary["conversation"])
    state = ScopeState(
        store, at, ReadSet(store.table), order.values, dict(order.filler_arguments), order.first_values
    )
    plan = plan_of_call(snapshot.plans[summary["tool"]], arguments)
    call = Call(
        context=RequestContext(
            runtime, call_id, deadline, Requester.of(pending, origin), order.trace_context
        ),
        pipeline=answer_or_fail,
        id=call_id,
        plan=plan,
        arguments=arguments,
        state=state,
        deadline=deadline,
        cache_control=order.cache_control,
        dropped=summary.get("dropped"),
        # The request that queued it has drawn already: any other hit was served there.
        checks_hit=plan.is_checked,
    )
    with _heartbeat(runtime, pending):
        answered = record_one(call, answer_or_fail(call), keep_result=True)
    # A builder who tries or tests a tool has no model that would go on to use what is fetched.
    if plan.tool.prefetch and summary["source"] == "live":
        from toolstash.services.calls.prefetching import carry_out_here, errand_after

        if errand := errand_after(at, [answered], summary["key_id"], order.trace_context):
            carry_out_here(runtime, errand)


def edited_since(snapshot: Snapshot, summary: JsonObject, order: Order) -> bool:
    """Whether what was asked for, or approved, is no longer what would run."""
    edition = snapshot.edition(summary["tool"], summary["scope"]["environment"])
    return edition != order.edition


def _lacks_approval(snapshot: Snapshot, summary: JsonObject, order: Order, arguments: JsonObject) -> bool:
    """An edit may have made it a call that needs one."""
    return plan_of_call(snapshot.plans[summary["tool"]], arguments).tool.approval and not order.approved


def fail_as_edited(store: Store, waiting: CallRecord, when: str) -> CallRecord:
    failed = closed(waiting, "failed", CallError("edited", f"`{waiting.summary['tool']}` was edited {when}."))
    store.table.put(store.history.settled(failed))
    return failed


def _take(
    runtime: Runtime, agent: str, call_id: str, me: str
) -> tuple[Snapshot, CallRecord, Order, JsonObject] | None:
    store = runtime.store
    snapshot = store.agents.current(agent)
    pending = store.history.find(snapshot.uid, call_id) if snapshot else None
    if not (snapshot and isinstance(pending, CallRecord) and pending.order):
        return None
    order, arguments = store.pending.order(pending), store.history.detail(pending)["arguments"]
    is_mine = store.pending.move(pending, "queued", "running", me, time.time() + SILENCE_SECONDS)
    return (snapshot, pending, order, arguments) if is_mine else None


@contextmanager
def _heartbeat(runtime: Runtime, pending: CallRecord) -> Iterator[None]:
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with tolerating_store_trouble("showing that a worker lives"):
                runtime.store.pending.extend(pending, time.time() + SILENCE_SECONDS)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
