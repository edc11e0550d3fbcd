"""Top-level calls, from their request to their replies. Start reading at `submit_turn`."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeAlias

from toolstash.definitions import limits
from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import Json, JsonObject, digest
from toolstash.protocol.replies import CallError, CallReply
from toolstash.rules.freshness import CacheControl
from toolstash.rules.plans import ToolPlan
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Access, Bearer, Session, expected_access, open_session
from toolstash.services.call import Call, RequestContext
from toolstash.services.calls import background, idempotency, turns
from toolstash.services.calls.polling import await_reply
from toolstash.services.errors import Conflict, Refused, UnknownTool
from toolstash.services.history.record import Ended, Requester, record
from toolstash.services.pipeline.answer import answer, answer_nested, plain_hit
from toolstash.services.pipeline.resolve import OpeningRead, accept_arguments, plan_opening_read
from toolstash.services.scope_state import ScopeState
from toolstash.store.addresses import Address, ScopeAddresses, new_call_id
from toolstash.store.errors import StoreUnavailable
from toolstash.store.table import ReadSet

# A call's reply, or why it was refused. A refused call has not run.
Reply: TypeAlias = CallReply | Exception


@dataclass(frozen=True)
class CallRequest:
    tool: str
    arguments: Json = field(default_factory=dict)
    refresh: bool = False
    max_age: float | None = None
    source: str = "live"
    idempotency_key: str | None = None
    traceparent: str | None = None
    # For `caller` tools: the function's version, and a name for whoever would run it, which may be empty.
    # Without a runner, as over MCP, there are no such tools.
    code: str | None = None
    runner: str | None = None


class Prepared(NamedTuple):
    """A call that has passed every check that needs no store."""

    request: CallRequest
    at: ScopeAddresses
    plan: ToolPlan
    arguments: JsonObject
    cache_control: CacheControl
    opening: OpeningRead
    shares_step: bool = False


class Rejected(NamedTuple):
    request: CallRequest
    error: Exception


Step: TypeAlias = Sequence[Prepared | Rejected]


def submit_turn(
    bearer: Bearer,
    agent: str,
    requested: RequestedScope,
    requests: Sequence[CallRequest],
    stop_early: bool = False,
) -> list[Reply]:
    """Answer calls as if they were made one after another. Hits take one read and one write in all."""
    # 1. Guess the key and the definition, and from them the items that the calls need. Nothing is read yet.
    expected = expected_access(bearer, agent)
    steps = _prepare(expected, requested, requests) if expected else [[]]
    # 2. Authenticate, in one read that brings those items too. Only a session can write.
    session = open_session(bearer, agent, also_read=_addresses(steps[0]))
    if not (expected and expected.snapshot is session.snapshot and expected.principal == session.principal):
        steps = _prepare(session, requested, requests)
    if not all(isinstance(each, Prepared) for step in steps for each in step):
        # What is wrong with the key or the scope is wrong with the whole request.
        session.principal.require("call")
        session.scope(requested)
    replies: list[Reply] = []
    for step in steps:
        if replies:
            plans = [each.plan for each in step if isinstance(each, Prepared)]
            if late := turns.held_back(replies, stop_early) or turns.out_of_time(session, plans):
                return replies + [late] * (len(requests) - len(replies))
            session = replace(session, reads=ReadSet(session.runtime.store.table))
        # 3. Look each call up, and run those that miss. 4. Record them all.
        recorded = _recorded(_answered(session, requested, step))
        replies += [session.shown(each) if isinstance(each, CallReply) else each for each in recorded]
        if len(requests) > 1:
            replies = turns.fitted(session, requested, replies, newest=len(step))
    return replies


def submit_call(bearer: Bearer, agent: str, requested: RequestedScope, request: CallRequest) -> CallReply:
    """A turn of one, which raises its refusal."""
    [reply] = submit_turn(bearer, agent, requested, [request])
    if isinstance(reply, Exception):
        raise reply
    return reply


def submit_test(
    session: Session, requested: RequestedScope, request: CallRequest, trial: bool = False
) -> CallReply:
    """A call whose result a test's `expect` may see even where it is hidden.

    A `trial` is of a definition that hasn't been applied. It runs in this request, and stores nothing.
    """
    prepared = _prepare_one(session, requested, request)
    session.reads.fetch(prepared.opening.addresses)
    call, requester = _new_call(session, prepared), Requester(session.principal.id, request.source)
    if trial:
        call = replace(call, context=replace(call.context, is_trial=True), inputs=None)
        refusal = CallError(
            "nested_approval", f"`{call.name}` needs approval, so it can't run until it is applied."
        )
        return record(
            [Ended(call, call.refusal(refusal) if call.plan.tool.approval else answer(call), requester)]
        )[0]
    ended = _answer(session, call, requester)
    if isinstance(ended, Ended):
        return record([ended])[0]
    return replace(ended, **call.store.history.kept_result(call.snapshot.uid, call.id))


def _prepare(access: Access, requested: RequestedScope, requests: Sequence[CallRequest]) -> list[Step]:
    """The calls, in steps. Those of one step can't affect one another."""
    calls: list[Prepared | Rejected] = []
    for request in requests:
        try:
            calls.append(_prepare_one(access, requested, request))
        except (Refused, Invalid) as error:
            calls.append(Rejected(request, error))
    return turns.in_steps(calls, _footprint) if len(calls) > 1 else [calls]


def _prepare_one(access: Access, requested: RequestedScope, request: CallRequest) -> Prepared:
    access.principal.require("call")
    plan = access.plan(request.tool)
    if plan.tool.caller or request.code:
        plan = _plan_for_caller(access, plan, request)
    at = ScopeAddresses(access.snapshot, access.scope(requested), requested.conversation)
    arguments, refresh = accept_arguments(plan, request.arguments)
    opening = plan_opening_read(at, plan, arguments)
    if request.idempotency_key is not None:
        opening.addresses.append(at.idempotency_key(request.idempotency_key))
    control = CacheControl(request.refresh or refresh, request.max_age)
    return Prepared(request, at, plan, arguments, control, opening)


def _plan_for_caller(access: Access, plan: ToolPlan, request: CallRequest) -> ToolPlan:
    """A result that a caller supplies is for its own code, and for no scope that its key doesn't reach."""
    if not plan.tool.caller:
        raise Conflict(f"`{plan.name}` is not a `caller` tool, so a function can't stand for it.")
    if request.source != "live" and not request.code:
        raise Conflict(f"`{plan.name}` runs in its caller's own process, so only that program can call it.")
    if request.runner is None:
        raise UnknownTool(f"The agent has no tool {plan.name!r}.")
    access.principal.require("run")
    return replace(plan, code=request.code, share_depth=max(plan.share_depth, access.principal.share_depth))


def _footprint(call: Prepared | Rejected) -> turns.Footprint:
    if isinstance(call, Rejected):
        return turns.Footprint()
    return turns.footprint(call.plan, call.arguments, call.cache_control, call.request.idempotency_key)


def _addresses(step: Step) -> Iterator[Address]:
    return (address for each in step if isinstance(each, Prepared) for address in each.opening.addresses)


def _answered(session: Session, requested: RequestedScope, step: Step) -> list[Ended | Reply]:
    try:
        session.reads.fetch(_addresses(step))
    except StoreUnavailable as error:
        return [error] * len(step)
    if len(step) == 1:
        return [_answer_or_refuse(session, requested, step[0])]
    step = [each._replace(shares_step=True) if isinstance(each, Prepared) else each for each in step]
    # Hits need no thread. The rest run side by side, each reading on for itself.
    hits = [_hit(session, each) for each in step]
    rest = [
        partial(_answer_or_refuse, replace(session, reads=session.reads.copy()), requested, each)
        for each, hit in zip(step, hits, strict=True)
        if hit is None
    ]
    answered = iter(turns.side_by_side(rest))
    return [hit or next(answered) for hit in hits]


def _hit(session: Session, prepared: Prepared | Rejected) -> Ended | None:
    if isinstance(prepared, Rejected) or prepared.request.idempotency_key is not None:
        return None
    call = _new_call(session, prepared)
    hit = plain_hit(call)
    return Ended(call, hit, Requester(session.principal.id, prepared.request.source)) if hit else None


def _answer_or_refuse(
    session: Session, requested: RequestedScope, prepared: Prepared | Rejected
) -> Ended | Reply:
    request = prepared.request
    try:
        if request.idempotency_key is not None:
            return _once(session, requested, prepared, request.idempotency_key)
        if isinstance(prepared, Rejected):
            return prepared.error
        call = _new_call(session, prepared, overlaps_writes=True)
        return _answer(session, call, Requester(session.principal.id, request.source), request.runner)
    except Exception as error:
        return error


def _recorded(answered: list[Ended | Reply]) -> list[Reply]:
    recorded = iter(record([each for each in answered if isinstance(each, Ended)]))
    return [next(recorded) if isinstance(each, Ended) else each for each in answered]


def _new_call(session: Session, prepared: Prepared, overlaps_writes: bool = False) -> Call:
    request, at, plan, arguments, cache_control, opening, shares_step = prepared
    now = time.time()
    call_id, deadline = new_call_id(now, plan.is_deferred), session.deadline
    context = RequestContext(
        session.runtime,
        call_id,
        deadline,
        answer_nested,
        request.traceparent,
        overlaps_writes=overlaps_writes,
        head_read_at=[session.began],
    )
    state = ScopeState(session.runtime.store, at, session.reads)
    # Two turns that each held a `caller` tool's lease, and waited for the other's, would never be answered.
    waits_until = (
        (now if shares_step else session.began + limits.WAIT_SECONDS) if plan.tool.caller else math.inf
    )
    return Call(
        context,
        call_id,
        plan,
        arguments,
        state,
        deadline,
        cache_control,
        opening.inputs,
        waits_until=waits_until,
        started=now,
    )


def _answer(
    session: Session, call: Call, requester: Requester, runner: str | None = None
) -> Ended | CallReply:
    """A call that has ended here and is yet to be recorded, or the reply to one that goes on elsewhere."""
    answered = answer(call, may_run=not call.plan.is_deferred)
    if not answered.pending:
        return Ended(call, answered, requester)
    if call.plan.tool.approval:
        return background.ask_approval(call, answered, requester)
    if answered.ticket:
        from toolstash.services.calls import caller_runs

        return caller_runs.hand_over(call, answered, requester, runner or "")
    background.hand_over(call, answered, requester)
    return await_reply(session, call.id, limits.WAIT_SECONDS) or answered


def _once(session: Session, requested: RequestedScope, prepared: Prepared | Rejected, key: str) -> CallReply:
    """A call with an idempotency key. A repeat gets the first reply, even if an edit now refuses it."""
    request, requester = prepared.request, Requester(session.principal.id, prepared.request.source)
    session.principal.require("call")
    if not session.may_call(request.tool):
        session.plan(request.tool)
    sent = digest(request.tool, request.arguments)
    if reply := idempotency.first_call_of_repeat(
        session, session.scope(requested), key, sent, request.runner
    ):
        return reply
    if isinstance(prepared, Rejected):
        raise prepared.error
    call = _new_call(session, prepared)

    def first_reply() -> CallReply:
        if not call.plan.is_deferred:
            background.open_running(call, requester)
        ended = _answer(session, call, requester, request.runner)
        return record([ended], keep_results=True)[0] if isinstance(ended, Ended) else ended

    return idempotency.once(session, call, key, sent, request.runner, first_reply)
