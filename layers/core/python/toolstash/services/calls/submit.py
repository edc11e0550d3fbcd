"""Top-level calls, from their request to their replies. Start reading at `submit_turn`."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import assert_never

from msgspec import structs

from toolstash.definitions import limits
from toolstash.definitions.jsontext import as_input, digest
from toolstash.protocol.replies import KEY_IF_WRITE, CallError, CallReply
from toolstash.services import built_ins
from toolstash.services.answers import Answer
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Bearer, Session, expected_access, open_session
from toolstash.services.call import Call
from toolstash.services.calls import background, caller_runs, idempotency, turns
from toolstash.services.calls.polling import await_reply, for_model
from toolstash.services.calls.preparing import (
    CallRequest,
    ForBuiltIn,
    Prepared,
    Rejected,
    ReplyOrRefusal,
    Step,
    TurnCall,
    calling_at,
    new_call,
    opening_addresses,
    prepare,
    prepare_one,
    with_call_ids,
)
from toolstash.services.calls.recording import Recorder
from toolstash.services.calls.reply_room import ReplyRoom
from toolstash.services.calls.waves import in_waves
from toolstash.services.history.record import record_one
from toolstash.services.pipeline.answer import Deferred, answer
from toolstash.services.pipeline.closing import Ended, close
from toolstash.services.pipeline.in_caller import WithCaller
from toolstash.services.pipeline.lookup import is_at_hand
from toolstash.services.scope_state import ScopeState
from toolstash.store.errors import StoreUnavailable
from toolstash.store.reads import ReadSet


def submit_turn(
    bearer: Bearer,
    agent: str,
    requested: RequestedScope,
    requests: Sequence[CallRequest],
    stop_early: bool | None = None,
) -> list[ReplyOrRefusal]:
    """Answer calls as if they were made one after another. Hits take one read and one write in all.

    `stop_early` says whether a call that hasn't ended holds back those after it. By default it holds writes.
    """
    session, steps = _open(bearer, agent, requested, requests)
    room = ReplyRoom(session, requested, steps)
    replies: list[ReplyOrRefusal] = []
    for step in steps:
        if replies:
            keeps_order = _writes(step) if stop_early is None else stop_early
            late = turns.held_back(replies, keeps_order) or turns.out_of_time(session)
            if stop_early and not late:
                late = room.too_full_for(step)
            if late:
                replies += [late] * (len(requests) - len(replies))
                break
            # A later step must see what the earlier ones did.
            session = structs.replace(session, reads=ReadSet(session.runtime.store.table))
        replies += _answer_step(session, requested, step, room)
    # After the last step, so that no write of this turn outdates what is fetched.
    if triggers := _with_prefetch_rules(session, replies):
        background.prefetch_after(
            session, calling_at(session, requested), triggers, requests[0].trace_context
        )
    return [_shown(session, request, reply) for request, reply in zip(requests, replies, strict=True)]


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
    prepared = prepare_one(session, calling_at(session, requested), request)
    session.reads.fetch(prepared.opening.addresses)
    call = new_call(session, prepared, is_trial=trial)
    if trial and call.plan.tool.approval:
        message = f"`{call.name}` needs approval, so it can't run until it is applied."
        return record_one(call, call.refusal(CallError("nested_approval", message)))
    reply = _answer(session, call, request.runner, lambda ended: record_one(call, close(ended)))
    if isinstance(reply, Answer) and not reply.pending:
        return reply
    return CallReply.from_json(reply.as_json() | call.store.history.kept_reply(call.snapshot.uid, call.id))


def _open(
    bearer: Bearer, agent: str, requested: RequestedScope, requests: Sequence[CallRequest]
) -> tuple[Session, list[Step]]:
    """Authenticate, in one read that also brings what the first step needs."""
    # What it needs is guessed from the key and the definition that this instance saw last.
    expected = expected_access(bearer, agent)
    steps = prepare(expected, requested, requests) if expected else [[]]
    session = open_session(bearer, agent, also_read=opening_addresses(steps[0]))
    if not (expected and expected.snapshot is session.snapshot and expected.principal == session.principal):
        steps = prepare(session, requested, requests)
    if any(isinstance(each, Rejected) for step in steps for each in step):
        # What is wrong with the key or the scope is wrong with the whole request.
        calling_at(session, requested)
    return session, steps


def _with_prefetch_rules(session: Session, replies: Sequence[ReplyOrRefusal]) -> list[Answer]:
    tools, answers = session.snapshot.tools, (each for each in replies if isinstance(each, Answer))
    return [each for each in answers if each.tool in tools and tools[each.tool].prefetch]


def _shown(session: Session, request: CallRequest, reply: ReplyOrRefusal) -> ReplyOrRefusal:
    if isinstance(reply, Exception):
        return reply
    return session.shown(for_model(session, reply) if request.for_model else reply)


def _writes(step: Step) -> bool:
    return any(isinstance(each, Prepared) and each.plan.may_write for each in step)


def _answer_step(
    session: Session, requested: RequestedScope, step: Step, room: ReplyRoom
) -> list[ReplyOrRefusal]:
    """Answer calls that can't affect one another, and record them together."""
    try:
        session.reads.fetch(opening_addresses(step))
    except StoreUnavailable as error:
        return [error] * len(step)
    recorder = Recorder()

    def reply_to(prepared: TurnCall, session: Session) -> ReplyOrRefusal:
        return room.fit(
            prepared, partial(_reply_or_refusal, session, requested, prepared, recorder), recorder
        )

    replies, waiting = {}, {}
    for place, each in enumerate(with_call_ids(step)):
        if len(step) > 1 and _may_wait(session, each):
            waiting[place] = each
        else:
            replies[place] = reply_to(each, session)
    for wave in in_waves(session.runtime.store.table, waiting):
        # Each gets a thread, and reads on for itself.
        works = [
            partial(reply_to, each, structs.replace(session, reads=session.reads.copy()))
            for each in wave.values()
        ]
        replies.update(zip(wave, turns.side_by_side(works, session.deadline), strict=True))
    return recorder.record([replies[place] for place in range(len(step))])


def _may_wait(session: Session, prepared: TurnCall) -> bool:
    """Whether answering may take more than what has been read. This picks a thread, and never an answer."""
    if isinstance(prepared, ForBuiltIn) or _key_to_honour(session, prepared) is not None:
        return True
    if isinstance(prepared, Rejected):
        return False
    inputs = prepared.opening.inputs
    if inputs is None or prepared.checks_hit:
        return True
    state = ScopeState(session.runtime.store, prepared.at, session.reads)
    return not is_at_hand(state, prepared.plan, inputs, prepared.cache_control)


def _reply_or_refusal(
    session: Session, requested: RequestedScope, prepared: TurnCall, recorder: Recorder
) -> ReplyOrRefusal:
    request = prepared.request
    try:
        if isinstance(prepared, ForBuiltIn):
            return built_ins.answer(built_ins.Asker(prepared.at, session), request.tool, prepared.arguments)
        if (key := _key_to_honour(session, prepared)) is not None:
            return _answer_once(session, requested, prepared, key)
        if isinstance(prepared, Rejected):
            return prepared.error
        if prepared.shares_step and time.time() > session.deadline:
            return turns.too_late()
        return _answer(session, new_call(session, prepared), request.runner, recorder.add)
    except Exception as error:
        return error


def _key_to_honour(session: Session, prepared: Prepared | Rejected) -> str | None:
    """A client sends a key with each call that it can't judge. A read is spared the key's three writes."""
    key = prepared.request.idempotency_key
    if isinstance(prepared, Rejected) or key is None or not key.startswith(KEY_IF_WRITE):
        return key
    may_be_either = prepared.request.via or session.snapshot.tools[prepared.plan.name].does_both
    is_judged_a_read = may_be_either and not prepared.plan.may_write
    # Before an edit, the same call may have been a write.
    if is_judged_a_read and session.reads.find(prepared.at.idempotency_key(key)) is None:
        return None
    return key


def _answer(session: Session, call: Call, runner: str | None, end: Callable[[Ended], Answer]) -> CallReply:
    """Take a call through the pipeline, and then `end` it, or pass it to whoever is to run it."""
    match answer(call, may_run=call.context.is_trial or not call.plan.is_deferred):
        case Ended() as ended:
            return end(ended)
        case WithCaller() as begun:
            return caller_runs.leave_to_caller(call, begun, runner or "")
        case Deferred(waiting) if call.plan.tool.approval:
            return background.ask_approval(call, waiting)
        case Deferred(waiting):
            background.queue_for_worker(call, waiting)
            return await_reply(session, call.id, limits.WAIT_SECONDS) or waiting
        case other:
            assert_never(other)


def _answer_once(
    session: Session, requested: RequestedScope, prepared: Prepared | Rejected, key: str
) -> CallReply:
    """A call with an idempotency key. A repeat gets the first reply, even if an edit now refuses it."""
    request, runner = prepared.request, prepared.request.runner
    session.principal.require("call")
    if isinstance(prepared, Rejected) and not session.may_call(request.tool):
        # A tool that has only been deleted gets past this, since its repeats are still answered.
        raise prepared.error
    sent = digest(request.tool, as_input(request.arguments))
    if reply := idempotency.first_call_of_repeat(session, session.scope(requested), key, sent, runner):
        return reply
    if isinstance(prepared, Rejected):
        raise prepared.error
    call = new_call(session, prepared)

    def first_reply() -> CallReply:
        if not call.plan.is_deferred:
            background.open_running(call)
        return _answer(session, call, runner, lambda ended: record_one(call, close(ended), keep_result=True))

    return idempotency.once(session, call, key, sent, runner, first_reply)
