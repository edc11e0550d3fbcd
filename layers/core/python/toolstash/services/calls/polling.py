"""A call's reply, for a caller who waits for it or comes back later."""

import time

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import Scope
from toolstash.services.auth.session import Session
from toolstash.services.errors import NotFound
from toolstash.services.history.call_states import summary_of
from toolstash.services.history.queries import NO_SUCH_CALL, describe_record
from toolstash.services.history.views import with_result
from toolstash.services.retries import until
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.history import (
    CallRecord,
    KeptReply,
    reply_address,
)


def await_reply(
    session: Session, call_id: str, seconds: float, approvals_too: bool = True
) -> JsonObject | None:
    """The call at its end, or as it stands when the request has lasted `seconds`. None if unreadable."""
    waiting = ("running", "awaiting_approval") if approvals_too else ("running",)
    reply = None
    for _ in until(session.began + seconds):
        with tolerating_store_trouble("waiting for a call"):
            record = session.runtime.store.history.find(session.snapshot.uid, call_id)
            if record is None:
                return None
            reply = _reply(session, record)
            if reply["status"] not in waiting:
                break
    return reply


def own_call(session: Session, scope: Scope, call_id: str, wait: float) -> JsonObject:
    session.require("call")
    record = session.runtime.store.history.find(session.snapshot.uid, call_id)
    if record is None or record.summary["scope"] != scope._asdict():
        raise NotFound(NO_SUCH_CALL)
    tool = session.snapshot.tools.get(record.summary["tool"])
    if tool and tool.internal and not session.key.is_admin:
        raise NotFound(NO_SUCH_CALL)
    return (record.state and wait and await_reply(session, call_id, wait)) or _reply(session, record)


def kept_result(session: Session, call_id: str) -> JsonObject:
    """`{"result": ...}`, or `{}` if the call's whole result isn't kept."""
    store = session.runtime.store
    kept = store.table.get(reply_address(session.snapshot.uid, call_id), KeptReply)
    return (
        {"result": store.payloads.load(kept.result, kept.address)} if kept and kept.ttl > time.time() else {}
    )


def _reply(session: Session, record: CallRecord) -> JsonObject:
    summary = summary_of(record)
    if summary["status"] != "succeeded" or summary.get("hidden"):
        return with_result(summary, None)
    if kept := kept_result(session, record.id):
        return with_result(summary, kept["result"])
    call = describe_record(session, record)
    return with_result(call, call["result"])
