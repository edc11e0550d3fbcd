"""A top-level call, from its request to its reply. Start reading at `submit_call`."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from toolstash.definitions import limits
from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import Json, JsonObject, digest
from toolstash.protocol.replies import CallReply
from toolstash.rules.freshness import CacheControl
from toolstash.rules.plans import ToolPlan
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Access, Bearer, Session, expected_access, open_session
from toolstash.services.call import Call, RequestContext
from toolstash.services.calls import background, idempotency
from toolstash.services.calls.polling import await_reply
from toolstash.services.errors import Refused
from toolstash.services.history.record import Requester, record
from toolstash.services.pipeline.answer import answer, answer_nested
from toolstash.services.pipeline.resolve import OpeningRead, accept_arguments, plan_opening_read
from toolstash.services.scope_state import ScopeState
from toolstash.store.addresses import ScopeAddresses, new_call_id


@dataclass(frozen=True)
class CallRequest:
    tool: str
    arguments: Json = field(default_factory=dict)
    refresh: bool = False
    max_age: float | None = None
    source: str = "live"
    idempotency_key: str | None = None


class Prepared(NamedTuple):
    """A call that has passed every check that needs no store."""

    at: ScopeAddresses
    plan: ToolPlan
    arguments: JsonObject
    cache_control: CacheControl
    opening: OpeningRead


def submit_call(bearer: Bearer, agent: str, requested: RequestedScope, request: CallRequest) -> CallReply:
    """Answer a call. A hit takes one read and one write."""
    # 1. Guess the key and the definition, and from them the items that the call needs. Nothing is read yet.
    prepared = _guess(expected_access(bearer, agent), requested, request)
    # 2. Authenticate, in one read that brings those items too. Only a session can write.
    session = open_session(bearer, agent, also_read=prepared.opening.addresses if prepared else ())
    if prepared and prepared.at.snapshot is not session.snapshot:
        prepared = None
    if request.idempotency_key is not None:
        return _once(session, requested, request, request.idempotency_key, prepared)
    call = _new_call(session, prepared or prepare(session, requested, request))
    # 3. Look it up, and on a miss run it. 4. Record it.
    return _answer_and_record(session, call, request, keep_result=False)


def submit_test(session: Session, requested: RequestedScope, request: CallRequest) -> CallReply:
    """As `submit_call`, with a result that a test's `expect` may see even where it is hidden."""
    call = _new_call(session, prepare(session, requested, request))
    reply = _answer_and_record(session, call, request, keep_result=False)
    kept = call.store.history.kept_result(call.snapshot.uid, call.id) if call.plan.is_deferred else {}
    return replace(reply, **kept)


def prepare(access: Access, requested: RequestedScope, request: CallRequest) -> Prepared:
    access.principal.require("call")
    plan = access.plan(request.tool)
    at = ScopeAddresses(access.snapshot, access.scope(requested), requested.conversation)
    arguments, refresh = accept_arguments(plan, request.arguments)
    opening = plan_opening_read(at, plan, arguments)
    if request.idempotency_key is not None:
        opening.addresses.append(at.idempotency_key(request.idempotency_key))
    return Prepared(at, plan, arguments, CacheControl(request.refresh or refresh, request.max_age), opening)


def _guess(expected: Access | None, requested: RequestedScope, request: CallRequest) -> Prepared | None:
    """A refusal counts only once the caller is authenticated and the definition is known to be current."""
    with suppress(Refused, Invalid):
        return prepare(expected, requested, request) if expected else None
    return None


def _new_call(session: Session, prepared: Prepared) -> Call:
    at, plan, arguments, cache_control, opening = prepared
    session.reads.fetch(opening.addresses)
    now = time.time()
    context = RequestContext(
        session.runtime, new_call_id(now, plan.is_deferred), session.deadline, answer_nested
    )
    state = ScopeState(session.runtime.store, at, session.reads)
    return Call(
        context,
        context.id,
        plan,
        arguments,
        state,
        context.deadline,
        cache_control,
        opening.inputs,
        started=now,
    )


def _answer_and_record(session: Session, call: Call, request: CallRequest, keep_result: bool) -> CallReply:
    requester = Requester(session.principal.id, request.source)
    if keep_result and not call.plan.is_deferred:
        background.open_running(call, requester)
    answered = answer(call, may_run=not call.plan.is_deferred)
    if not answered.pending:
        record(call, answered, requester, keep_result)
        return answered
    if call.plan.tool.approval:
        return background.ask_approval(call, answered, requester)
    background.hand_over(call, answered, requester)
    return await_reply(session, call.id, limits.WAIT_SECONDS) or answered


def _once(
    session: Session, requested: RequestedScope, request: CallRequest, key: str, prepared: Prepared | None
) -> CallReply:
    session.principal.require("call")
    if request.tool in session.snapshot.tools:
        session.plan(request.tool)  # One that the caller may not see stays unseen, whatever the key.
    sent = digest(request.tool, request.arguments)
    if reply := idempotency.first_call_of_repeat(session, session.scope(requested), key, sent):
        return reply
    call = _new_call(session, prepared or prepare(session, requested, request))
    return idempotency.once(
        session, call, key, sent, partial(_answer_and_record, session, call, request, True)
    )
