"""Top-level calls that take more than a look: they run, wait, ask for approval or go to a worker."""

from msgspec import structs

from toolstash.definitions import limits
from toolstash.definitions.jsontext import digest
from toolstash.protocol.replies import CallError, CallReply
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Session
from toolstash.services.call import Call
from toolstash.services.calls import background, idempotency
from toolstash.services.calls.polling import await_reply
from toolstash.services.calls.preparing import (
    CallRequest,
    Prepared,
    Rejected,
    Reply,
    calling_at,
    new_call,
    prepare_one,
)
from toolstash.services.history.record import Ended, Requester, record
from toolstash.services.pipeline.answer import answer
from toolstash.services.pipeline.lookup import Run


def answer_or_refuse(
    session: Session, requested: RequestedScope, prepared: Prepared | Rejected, found: Run | None
) -> Ended | Reply:
    """`found` is the miss that a first look at the opening read has shown."""
    request = prepared.request
    try:
        if request.idempotency_key is not None:
            return _once(session, requested, prepared, request.idempotency_key)
        if isinstance(prepared, Rejected):
            return prepared.error
        call = new_call(session, prepared, overlaps_writes=True)
        return _answer(session, call, Requester(session.principal.id, request.source), request.runner, found)
    except Exception as error:
        return error


def submit_test(
    session: Session, requested: RequestedScope, request: CallRequest, trial: bool = False
) -> CallReply:
    """A call whose result a test's `expect` may see even where it is hidden.

    A `trial` is of a definition that hasn't been applied. It runs in this request, and stores nothing.
    """
    prepared = prepare_one(session, calling_at(session, requested), request)
    session.reads.fetch(prepared.opening.addresses)
    call, requester = new_call(session, prepared), Requester(session.principal.id, request.source)
    if trial:
        call = structs.replace(call, context=structs.replace(call.context, is_trial=True), inputs=None)
        refusal = CallError(
            "nested_approval", f"`{call.name}` needs approval, so it can't run until it is applied."
        )
        return record(
            [Ended(call, call.refusal(refusal) if call.plan.tool.approval else answer(call), requester)]
        )[0]
    ended = _answer(session, call, requester)
    if isinstance(ended, Ended):
        return record([ended])[0]
    return CallReply.from_json(ended.as_json() | call.store.history.kept_reply(call.snapshot.uid, call.id))


def _answer(
    session: Session, call: Call, requester: Requester, runner: str | None = None, found: Run | None = None
) -> Ended | CallReply:
    """A call that has ended here and is yet to be recorded, or the reply to one that goes on elsewhere."""
    answered = answer(call, not call.plan.is_deferred, found)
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
        # Raises. A tool that has only been deleted gets past this, since its repeats are still answered.
        session.plan(request.tool)
    sent = digest(request.tool, request.arguments)
    if reply := idempotency.first_call_of_repeat(
        session, session.scope(requested), key, sent, request.runner
    ):
        return reply
    if isinstance(prepared, Rejected):
        raise prepared.error
    call = new_call(session, prepared)

    def first_reply() -> CallReply:
        if not call.plan.is_deferred:
            background.open_running(call, requester)
        ended = _answer(session, call, requester, request.runner)
        return record([ended], keep_results=True)[0] if isinstance(ended, Ended) else ended

    return idempotency.once(session, call, key, sent, request.runner, first_reply)
