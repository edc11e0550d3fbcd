"""Calls of `caller` tools while they are with their caller: begun, kept alive, and ended once."""

import secrets
import time
from dataclasses import replace

from msgspec import structs

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject, as_input, digest
from toolstash.definitions.scope import Scope
from toolstash.protocol.replies import CLAIMING_RUNNER, CallReply, RunOrder
from toolstash.rules.outcome import Outcome
from toolstash.rules.plans import ToolPlan
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Session
from toolstash.services.call import Call
from toolstash.services.calls.background import OVERRUN_SECONDS, order_of, prefetch_after, withdraw
from toolstash.services.calls.worker import edited_since, fail_as_edited
from toolstash.services.conversations.save import save_as_open
from toolstash.services.errors import NO_SUCH_CALL, Conflict, Forbidden, NotFound
from toolstash.services.history.record import CallEvent, record_one
from toolstash.services.history.summaries import summary_of
from toolstash.services.pipeline import in_caller
from toolstash.services.pipeline.answer import answer, answer_or_fail
from toolstash.services.pipeline.closing import Ended, close
from toolstash.services.pipeline.in_caller import WithCaller
from toolstash.services.pipeline.run import Ticket
from toolstash.services.request_context import RequestContext, Requester
from toolstash.services.scope_state import ScopeState
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.history import CallRecord
from toolstash.store.pending import UNCLAIMED, Order

# A call lapses once its caller has been silent for its timeout and this. A write's marks last longer.
GRACE_SECONDS = 30
_LEAST_HEARTBEAT_SECONDS = 2
_NOT_OPEN = "This call is not waiting for a result: it has ended, or has not been handed to a caller."
_TAKEN = "Another caller is running this call."
_LAPSED = "This call has failed, because nothing was heard from its caller in time."


def leave_to_caller(call: Call, begun: WithCaller, runner: str) -> CallReply:
    """Record a run that has begun, and tell its caller to carry it out."""
    save_as_open(call, begun.answer)
    try:
        return _order_to_run(call, begun, runner)
    except StoreUnavailable:
        # The record may have landed all the same, and a repeat would then run under these marks.
        if withdraw(call, "run") or withdraw(call, "running"):
            in_caller.take_back(call, begun.ticket)
        raise


def resume(session: Session, waiting: CallRecord, runner: str) -> CallReply | None:
    """The reply for one who asks after an open call and may be the one to run it. None for anyone else."""
    if not session.principal.can("run") or waiting.expires_at <= time.time():
        return None
    if waiting.state == "approved":
        return _begin_approved(session, waiting, runner)
    plan = _plan(session, waiting)
    # The reply that told this runner may have been lost. Anyone else would run it a second time.
    is_on_offer = waiting.mover == UNCLAIMED and runner.startswith(CLAIMING_RUNNER)
    if not (plan and runner and (is_on_offer or waiting.mover == _mover(runner))):
        return None
    arguments = session.runtime.store.history.detail(waiting)["arguments"]
    return CallReply.from_json(summary_of(waiting), run=_run_order(plan, arguments))


def keep_alive(session: Session, requested: RequestedScope, call_id: str, runner: str) -> None:
    """Its caller is still running it. A write is marked anew, even where the call has lapsed.

    The first heartbeat claims a write that is on offer. Of all who try, one succeeds.
    """
    running = _running_call(session, requested, call_id)
    mover = _mover(runner) if runner.startswith(CLAIMING_RUNNER) else running.mover
    if running.mover not in (UNCLAIMED, mover):
        raise Conflict(_TAKEN)
    if not (resumed := _resumed(session, running)):
        raise Conflict(f"`{running.summary['tool']}` is no longer a `caller` tool.")
    call, order, ticket = resumed
    renewed = in_caller.marked(call, ticket)
    expires_at = min(_lapses_at(call), ticket.began + limits.TIMEOUT_SECONDS + GRACE_SECONDS)
    order = structs.replace(order, ticket=in_caller.packed(renewed))
    if not call.store.pending.renew(running, expires_at, order, mover):
        if running.mover == UNCLAIMED and running.expires_at > time.time():
            raise Conflict(_TAKEN)
        raise Conflict(_LAPSED)
    in_caller.unmark(call, ticket)


def end(session: Session, requested: RequestedScope, call_id: str, outcome: Outcome) -> CallReply:
    """End a call with what its caller's run gave. Of all who try, one succeeds."""
    running = _running_call(session, requested, call_id)
    resumed = _resumed(session, running)
    if resumed and running.expires_at <= time.time():
        # Its marks may have lapsed before the write was done, and what was stored since then must go.
        call, _, ticket = resumed
        in_caller.unmark(call, in_caller.marked(call, ticket), outcome.unsettled)
        in_caller.unmark(call, ticket)
        raise Conflict(_LAPSED)
    if not session.runtime.store.pending.move(
        running, "run", "ending", _mover(), session.deadline + OVERRUN_SECONDS
    ):
        raise Conflict(_NOT_OPEN)
    if not resumed:
        return _failed_by_edit(session, running, "while it ran. It may have taken effect")
    call, _, ticket = resumed
    answered = in_caller.finish_from_caller(call, ticket, outcome)
    record_one(call, answered, keep_result=True)
    if call.plan.tool.prefetch:
        prefetch_after(session, call.state.at, [answered], call.context.trace_context)
    return session.shown(answered)


def _order_to_run(call: Call, begun: WithCaller, runner: str) -> CallReply:
    ticket = in_caller.packed(begun.ticket)
    order = structs.replace(order_of(call, {}), ticket=ticket, share_depth=call.plan.share_depth)
    opened = CallEvent(call, begun.answer).new_record(is_waiting=True)
    run = _run_order(call.plan, call.arguments)
    mover = UNCLAIMED if runner.startswith(CLAIMING_RUNNER) and not run.read_only else _mover(runner)
    if not call.store.pending.open_for_caller(opened, mover, _lapses_at(call), order):
        raise StoreUnavailable("the call's record has changed")
    return replace(begun.answer, run=run)


def _begin_approved(session: Session, approved: CallRecord, runner: str) -> CallReply | None:
    pending, me = session.runtime.store.pending, _mover()
    order, plan = pending.order(approved), _plan(session, approved)
    if not pending.move(approved, "approved", "running", me, session.deadline + OVERRUN_SECONDS):
        return None
    if not plan or edited_since(session.snapshot, approved.summary, order):
        return _failed_by_edit(session, approved, "before the call could run")
    try:
        call = _call(session, approved, plan, order, time.time())
        begun = answer(call)
        if isinstance(begun, WithCaller):
            return _order_to_run(call, begun, runner)
    except StoreUnavailable:
        with tolerating_store_trouble("leaving an approved call for its caller"):
            pending.move(approved, "running", "approved", me, approved.expires_at)
        raise
    assert isinstance(begun, Ended)
    return record_one(call, close(begun), keep_result=True)


def _running_call(session: Session, requested: RequestedScope, call_id: str) -> CallRecord:
    principal = session.principal
    principal.require("run")
    principal.check_requested(requested)
    found = session.runtime.store.history.find(session.snapshot.uid, call_id)
    if not (
        found
        and principal.reaches(Scope(**found.summary["scope"]), requested)
        and session.may_call(found.summary["tool"])
    ):
        raise NotFound(NO_SUCH_CALL)
    session.scope(RequestedScope(**found.summary["scope"]))
    if found.state != "run":
        raise Conflict(_NOT_OPEN)
    return found


def _resumed(session: Session, running: CallRecord) -> tuple[Call, Order, Ticket] | None:
    """The call as it was begun, with all read that its end needs. None if its tool has gone."""
    order, plan = session.runtime.store.pending.order(running), _plan(session, running)
    if session.principal.share_depth > order.share_depth:
        raise Forbidden("This call's result would be shared more widely than this key reaches.")
    if plan is None:
        return None
    ticket = in_caller.unpacked(order.ticket)
    call = _call(session, running, structs.replace(plan, share_depth=order.share_depth), order, ticket.began)
    at, entry = call.state.at, ticket.inputs.entry
    slots = [at.conversation_slot([call.name, as_input(call.arguments)])] if at.conversation else []
    session.reads.fetch([*at.sensitive(), *slots, *([entry] if entry else ())])
    return call, order, ticket


def _plan(session: Session, waiting: CallRecord) -> ToolPlan | None:
    name = waiting.summary["tool"]
    tool = session.snapshot.tools.get(name)
    return session.snapshot.plans[name] if tool and tool.caller else None


def _call(session: Session, waiting: CallRecord, plan: ToolPlan, order: Order, started: float) -> Call:
    store, summary, deadline = session.runtime.store, waiting.summary, session.deadline
    at = ScopeAddresses(session.snapshot, Scope(**summary["scope"]), summary["conversation"])
    return Call(
        context=RequestContext(
            session.runtime, waiting.id, deadline, Requester.of(waiting), order.trace_context
        ),
        pipeline=answer_or_fail,
        id=waiting.id,
        plan=plan,
        arguments=store.history.detail(waiting)["arguments"],
        state=ScopeState(store, at, session.reads),
        deadline=deadline,
        cache_control=order.cache_control,
        dropped=summary.get("dropped"),
        started=started,
    )


def _failed_by_edit(session: Session, waiting: CallRecord, when: str) -> CallReply:
    return CallReply.from_json(fail_as_edited(session.runtime.store, waiting, when).summary)


def _run_order(plan: ToolPlan, arguments: JsonObject) -> RunOrder:
    read_only = not (plan.is_write or plan.tool.approval)
    return RunOrder(arguments, read_only, max(plan.timeout / 2, _LEAST_HEARTBEAT_SECONDS))


def _lapses_at(call: Call) -> float:
    return time.time() + call.plan.timeout + GRACE_SECONDS


def _mover(runner: str = "") -> str:
    return digest(runner)[:32] if runner else secrets.token_hex(8)
