"""A person's decision on a waiting call. It is taken once."""

import secrets
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice

from toolstash.admin_models import CallPage
from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import Scope
from toolstash.protocol.replies import CallError, CallReply
from toolstash.rules.times import iso
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Session
from toolstash.services.calls.background import QUEUED_SECONDS, wake_worker
from toolstash.services.calls.polling import await_reply
from toolstash.services.calls.worker import edited_since
from toolstash.services.errors import NO_SUCH_CALL, Conflict, Forbidden, NotFound
from toolstash.services.history.listing import CallFilter, list_calls
from toolstash.services.history.queries import describe_call_in, describe_record, record_holding
from toolstash.services.history.summaries import closed, summary_of
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.history import CallRecord
from toolstash.store.pending import Question

_MOST_IDENTICAL, _MOST_EXAMINED = 5, 50
_DECIDED = "This call is no longer waiting for approval."


def approve(
    session: Session, requested: RequestedScope, call_id: str, reason: str | None = None
) -> CallReply:
    store, me = session.runtime.store, secrets.token_hex(8)
    record = _waiting_call(session, requested, call_id)
    if why := _why_not_approvable(session, record):
        raise Conflict(why)
    decision = _decision(session, reason)
    running = CallReply.from_json(record.summary | decision, status="running")
    if session.snapshot.tools[record.summary["tool"]].caller:
        # Its caller begins the run, when it next asks after the call.
        lapses_at = time.time() + limits.HOUR
        if not store.pending.move(record, "awaiting_approval", "approved", me, lapses_at, decision):
            raise Conflict(_DECIDED)
        return running
    try:
        lapses_at = time.time() + QUEUED_SECONDS
        if not store.pending.move(record, "awaiting_approval", "queued", me, lapses_at, decision):
            raise Conflict(_DECIDED)
        wake_worker(session.runtime, session.snapshot.name, call_id, session.origin)
    except StoreUnavailable:
        with tolerating_store_trouble("taking back an approval"):
            store.pending.undo_approval(record, me)
        raise
    return await_reply(session, call_id, limits.WAIT_SECONDS) or running


def deny(session: Session, requested: RequestedScope, call_id: str, reason: str | None = None) -> CallReply:
    record = _waiting_call(session, requested, call_id)
    decision, message = _decision(session, reason), "A person denied this call. Don't repeat it unasked."
    if "reason" in decision:
        message += f" They said: {decision['reason']}"
    denied = closed(record, "denied", CallError("denied", message))
    denied.summary |= decision
    denied.mover = secrets.token_hex(8)
    if not session.runtime.store.pending.close_unapproved(session.runtime.store.history.settled(denied)):
        raise Conflict(_DECIDED)
    return CallReply.from_json(denied.summary)


def _decision(session: Session, reason: str | None) -> JsonObject:
    decision = session.principal.signature("decided_by") | {"decided_at": iso(time.time())}
    if reason and reason.strip():
        decision["reason"] = reason.strip()
    return decision


def list_waiting_calls(
    session: Session, requested: RequestedScope, wanted: CallFilter, limit: int, cursor: str | None
) -> CallPage:
    """The history as an approver's key sees it."""
    session.principal.check_requested(requested)
    if wanted.status != "awaiting_approval":
        raise Forbidden("This key may list only the calls whose `status` is awaiting_approval.")
    return list_calls(session, wanted, limit, cursor, allows=partial(_may_decide, session, requested))


def describe_waiting_call(session: Session, requested: RequestedScope, call_id: str) -> JsonObject:
    """What an approver's key may read: what it is asked to approve, and nothing else."""
    try:
        record = _waiting_call(session, requested, call_id)
    except (NotFound, Conflict):
        raise Forbidden("This key may read only calls of its scope that await approval.") from None
    return describe_record(session, record) | _for_approver(session, record)


def describe_any_call(session: Session, call_id: str) -> JsonObject:
    """What an admin may read."""
    record = record_holding(session, call_id)
    call = describe_call_in(session, record, call_id)
    if isinstance(record, CallRecord) and call["status"] == "awaiting_approval":
        return call | _for_approver(session, record)
    return call


def _for_approver(session: Session, waiting: CallRecord) -> JsonObject:
    """What a person should know before deciding."""
    facts = {
        "cannot_approve": _why_not_approvable(session, waiting),
        "identical": list(islice(_identical_calls(session, waiting), _MOST_IDENTICAL)),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _identical_calls(session: Session, waiting: CallRecord) -> Iterator[JsonObject]:
    """The scope's other calls that asked the same, and are waiting or were approved. Newest first."""
    store, summary = session.runtime.store, waiting.summary
    question = Question(
        ScopeAddresses(session.snapshot, Scope(**summary["scope"])),
        summary["tool"],
        store.history.detail(waiting)["arguments"],
        store.pending.order(waiting).values,
    )
    for call_id in islice(store.pending.calls_that_asked(question), _MOST_EXAMINED):
        if call_id == waiting.id or not (record := store.history.find(session.snapshot.uid, call_id)):
            continue
        other = summary_of(record)
        if (other.get("error") or {}).get("code") not in ("denied", "approval_expired"):
            yield {name: other[name] for name in ("id", "status", "started_at")}


def _why_not_approvable(session: Session, waiting: CallRecord) -> str | None:
    if (environment := waiting.summary["scope"]["environment"]) not in session.snapshot.environments:
        return f"The call is for the environment {environment!r}, which has been removed. Deny it."
    if edited_since(session.snapshot, waiting.summary, session.runtime.store.pending.order(waiting)):
        return "The tool was edited after this call asked for approval. Deny it, and call again."
    return None


def _waiting_call(session: Session, requested: RequestedScope, call_id: str) -> CallRecord:
    session.principal.require("approve")
    session.principal.check_requested(requested)
    record = session.runtime.store.history.find(session.snapshot.uid, call_id)
    if record is None or not _may_decide(session, requested, record.summary):
        raise NotFound(NO_SUCH_CALL)
    if not isinstance(record, CallRecord) or summary_of(record)["status"] != "awaiting_approval":
        raise Conflict(_DECIDED)
    return record


def _may_decide(session: Session, requested: RequestedScope, call: JsonObject) -> bool:
    principal = session.principal
    return principal.reaches(Scope(**call["scope"]), requested) and principal.covers(call["tool"])
