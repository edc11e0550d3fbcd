"""A call's reply, for a caller who waits for it or comes back later."""

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import Scope
from toolstash.protocol.replies import PENDING, CallReply
from toolstash.services.auth.session import Session
from toolstash.services.calls import caller_runs
from toolstash.services.errors import NO_SUCH_CALL, NotFound
from toolstash.services.history.queries import describe_record
from toolstash.services.history.summaries import summary_of, trace_of
from toolstash.services.retries import until
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.history import CallRecord, Record


def await_reply(
    session: Session, call_id: str, seconds: float, approvals_too: bool = True, runner: str | None = None
) -> CallReply | None:
    """The call at its end, or as it stands when the request has lasted `seconds`. None if unreadable.

    A `runner` is told to run a `caller` tool's call, if that is its own or has just been approved.
    """
    awaited = PENDING if approvals_too else ("running",)
    reply = None
    for _ in until(session.began + seconds):
        with tolerating_store_trouble("waiting for a call"):
            record = session.runtime.store.history.find(session.snapshot.uid, call_id)
            if record is None:
                return None
            reply = _reply(session, record, runner)
            if reply.run or reply.status not in awaited:
                break
    return reply


def own_record(session: Session, scope: Scope, call_id: str) -> Record:
    """That of a call which was made in this scope, of a tool that the principal may call."""
    session.principal.require("call")
    record = session.runtime.store.history.find(session.snapshot.uid, call_id)
    if not (
        record and record.summary["scope"] == scope._asdict() and session.may_call(record.summary["tool"])
    ):
        raise NotFound(NO_SUCH_CALL)
    return record


def own_call(
    session: Session, scope: Scope, call_id: str, wait: float, runner: str | None = None
) -> CallReply:
    record = own_record(session, scope, call_id)
    if record.state and wait and (ended := await_reply(session, call_id, wait, runner=runner)):
        return ended
    return _reply(session, record, runner)


def for_model(session: Session, reply: CallReply) -> CallReply:
    """The reply, with a preview in place of a result that is too long for a model."""
    snapshot = session.snapshot
    limit = snapshot.plans[reply.tool].result_chars if reply.tool in snapshot.tools else None
    if limit is None or reply.preview:
        return reply
    from toolstash.services.pipeline.large_results import as_preview

    return as_preview(reply, limit)


def _reply(session: Session, record: Record, runner: str | None) -> CallReply:
    if runner is not None and isinstance(record, CallRecord) and record.state in ("approved", "run"):
        resumed = caller_runs.resume(session, record, runner)
        if resumed:
            return session.shown(resumed)
    summary = summary_of(record)
    if summary["status"] == "run":
        # It is another's to run.
        summary["status"] = "running"
    has_result = summary["status"] == "succeeded" and not summary.get("hidden")
    if has_result or (not record.state and trace_of(record).get("summarized")):
        kept = session.runtime.store.history.kept_reply(session.snapshot.uid, record.id)
        if kept:
            summary = summary | kept
        elif has_result and (output := _kept_for_reading(session, record)):
            summary = summary | output
        elif has_result:
            summary = describe_record(session, record)
    return session.shown(CallReply.from_json(summary))


def _kept_for_reading(session: Session, record: Record) -> JsonObject | None:
    """The whole of a long result. A preview of the history's start of it would have the wrong counts."""
    snapshot, history = session.snapshot, session.runtime.store.history
    tool, kept_as = record.summary["tool"], trace_of(record).get("kept_as")
    if not kept_as or tool not in snapshot.tools or snapshot.is_hidden(tool):
        return None
    kept = history.kept_result(snapshot.uid, kept_as)
    if kept is None:
        return None
    result, content = history.output_of(kept)
    return {"result": result, "content": content}
