"""A call's reply, for a caller who waits for it or comes back later."""

from toolstash.definitions.scope import Scope
from toolstash.protocol.replies import PENDING, CallReply
from toolstash.services.auth.session import Session
from toolstash.services.errors import NotFound
from toolstash.services.history.queries import NO_SUCH_CALL, describe_record
from toolstash.services.history.summaries import summary_of
from toolstash.services.retries import until
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.history import CallRecord


def await_reply(
    session: Session, call_id: str, seconds: float, approvals_too: bool = True
) -> CallReply | None:
    """The call at its end, or as it stands when the request has lasted `seconds`. None if unreadable."""
    reply = None
    for _ in until(session.began + seconds):
        with tolerating_store_trouble("waiting for a call"):
            record = session.runtime.store.history.find(session.snapshot.uid, call_id)
            if record is None:
                return None
            reply = _reply(session, record)
            if reply.status not in (PENDING if approvals_too else ("running",)):
                break
    return reply


def own_call(session: Session, scope: Scope, call_id: str, wait: float) -> CallReply:
    session.principal.require("call")
    record = session.runtime.store.history.find(session.snapshot.uid, call_id)
    if not (
        record and record.summary["scope"] == scope._asdict() and session.may_call(record.summary["tool"])
    ):
        raise NotFound(NO_SUCH_CALL)
    ended = await_reply(session, call_id, wait) if record.state and wait else None
    return ended or _reply(session, record)


def _reply(session: Session, record: CallRecord) -> CallReply:
    summary = summary_of(record)
    if summary["status"] != "succeeded" or summary.get("hidden"):
        return session.shown(CallReply.from_json(summary))
    kept = session.runtime.store.history.kept_result(session.snapshot.uid, record.id)
    return session.shown(CallReply.from_json(summary | kept if kept else describe_record(session, record)))
