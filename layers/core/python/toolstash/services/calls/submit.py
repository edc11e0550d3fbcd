"""A top-level call: answered on the spot, handed to a worker, or held for approval."""

import time
from dataclasses import dataclass, field

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonObject, digest
from toolstash.rules.freshness import CacheControl
from toolstash.services.auth.session import RequestedScope, Session
from toolstash.services.call import Answer, CacheReport, Call, RequestContext
from toolstash.services.calls import background, idempotency
from toolstash.services.calls.polling import await_reply, kept_result
from toolstash.services.history import record as recording
from toolstash.services.history.views import Origin, reply_for
from toolstash.services.pipeline import answer as pipeline
from toolstash.services.pipeline.arguments import accept_arguments
from toolstash.services.scope_state import ScopeState
from toolstash.store.history import new_call_id


@dataclass(frozen=True)
class CallRequest:
    tool: str
    arguments: Json = field(default_factory=dict)
    refresh: bool = False
    max_age: float | None = None
    source: str = "live"
    idempotency_key: str | None = None


def place_call(session: Session, requested: RequestedScope, request: CallRequest) -> JsonObject:
    """The reply to a call. Reads before it changes anything, so it may run under `with_session`."""
    session.require("call")
    origin, key = Origin(session.key.id, request.source), request.idempotency_key
    if key is None:
        return _first_reply(session, _new_call(session, requested, request), origin, keep_result=False)
    if request.tool in session.snapshot.tools:
        session.tool(request.tool)  # An internal one stays hidden, whatever the key.
    sent = digest(request.tool, request.arguments)
    if reply := idempotency.first_call_of_repeat(session, session.scope(requested), key, sent):
        return reply
    call = _new_call(session, requested, request)
    return idempotency.once(
        session, call, key, sent, lambda: _first_reply(session, call, origin, keep_result=True)
    )


def place_call_and_peek(
    session: Session, requested: RequestedScope, request: CallRequest
) -> tuple[JsonObject, Json]:
    """The reply and the result, which a test's `expect` may see even where it is hidden."""
    call = _new_call(session, requested, request)
    origin = Origin(session.key.id, request.source)
    answer = pipeline.answer(call, may_run=not background.is_deferred(call.id))
    reply = _reply(session, answer, origin, keep_result=False)
    if answer.status == "running":
        return reply, kept_result(session, call.id).get("result")
    return reply, answer.result


def _new_call(session: Session, requested: RequestedScope, request: CallRequest) -> Call:
    scope = session.scope(requested)
    tool = session.tool(request.tool)
    arguments, refresh = accept_arguments(session.snapshot, request.tool, request.arguments)
    now = time.time()
    call_id = new_call_id(now, deferred=tool.approval or tool.seconds_allowed > limits.WAIT_SECONDS)
    tree = RequestContext(session.runtime, call_id, session.deadline, pipeline.answer_nested)
    facts = ScopeState(session.runtime.store, session.snapshot, scope, requested.conversation, session.reads)
    demand = CacheControl(request.refresh or refresh, request.max_age)
    return Call(tree, call_id, request.tool, arguments, facts, tree.deadline, demand, started=now)


def _first_reply(session: Session, call: Call, origin: Origin, keep_result: bool) -> JsonObject:
    deferred = background.is_deferred(call.id)
    if keep_result and not deferred:
        # Repeats wait on this record, and its absence tells them that nothing ran.
        report = CacheReport("miss", "cold") if call.ttl else CacheReport("bypass", "reuse_off")
        background.open_record(Answer(call, report, "running"), origin, "running", call.deadline + 5)
    return _reply(session, pipeline.answer(call, may_run=not deferred), origin, keep_result)


def _reply(session: Session, answer: Answer, origin: Origin, keep_result: bool) -> JsonObject:
    call = answer.call
    if answer.status != "running":
        recording.record(answer, origin, keep_result)
        return reply_for(answer)
    if call.tool.approval:
        background.ask_approval(answer, origin)
        return reply_for(answer)
    background.hand_over(answer, origin)
    return await_reply(session, call.id, limits.WAIT_SECONDS) or reply_for(answer)
