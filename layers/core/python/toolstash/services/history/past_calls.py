"""Reads the history in the form that backtests take, newest first and a page at a time."""

import time
from collections.abc import Iterator

from toolstash.advice.history import History, PastCall, with_nested
from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonObject, as_input, digest, size_of, to_bytes
from toolstash.definitions.scope import Scope
from toolstash.protocol.replies import CallError, from_known
from toolstash.reply_models import Page
from toolstash.rules.outcome import denies_result, is_outage
from toolstash.rules.records import spellings
from toolstash.rules.snapshots import Snapshot
from toolstash.services.auth.session import Session
from toolstash.services.history.details import result_for_rules
from toolstash.services.history.summaries import summary_of, trace_of
from toolstash.services.history.traces import keyed_digest
from toolstash.store.addresses import DEFERRED_LANE, END_OF_TIME, QUICK_LANES, id_floor, started_at
from toolstash.store.errors import Unreadable
from toolstash.store.history import Record

_READING_SECONDS = 10
_PAGE_BYTES = 2 * limits.MEBIBYTE
_LONGEST_VALUE = 100
_WHOLE_ARGUMENT_BYTES = 500
_AS_TRACED = (
    *("refresh", "max_age", "input", "result", "compared", "reported"),
    *("unstarted", "wrote", "unsettled", "inconclusive", "acknowledged"),
)
# Of calls that have no trace, these never reached their tool.
_UNSTARTED = ("denied", "awaiting_approval", "approval_expired", "edited", "invalid_arguments")
_LOST = ("running", "run", "worker_lost", "caller_lost")


def page_of_past_calls(
    session: Session, hours: int | None, limit: int, cursor: str | None, with_results: bool
) -> Page:
    items: list[JsonObject] = []
    size, stop_at = 0, session.began + _READING_SECONDS
    for call in _newest_first(session, hours, limit, cursor):
        if items and (len(items) == limit or size > _PAGE_BYTES or time.time() > stop_at):
            return {"items": items, "cursor": items[-1]["id"]}
        if not with_results:
            call.whole_arguments = call.result_json = None
        items.append(call.as_json())
        size += size_of(items[-1])
    return {"items": items, "cursor": None}


def recent_history(session: Session, hours: int | None, most_calls: int) -> History:
    """As much as one request has time for. Nested calls count towards `most_calls`."""
    calls: list[PastCall] = []
    count, stop_at = 0, session.began + _READING_SECONDS
    for call in _newest_first(session, hours, most_calls, None):
        if count >= most_calls or time.time() > stop_at:
            return History(calls, is_complete=False)
        calls.append(call)
        count += sum(1 for _ in with_nested([call]))
    return History(calls)


def _newest_first(
    session: Session, hours: int | None, expected: int, before: str | None
) -> Iterator[PastCall]:
    seconds = session.runtime.history_seconds
    if hours:
        seconds = min(seconds, hours * limits.HOUR)
    records = session.runtime.store.history.between(
        session.snapshot.uid,
        QUICK_LANES + DEFERRED_LANE,
        id_floor(time.time() - seconds),
        before or END_OF_TIME,
        descending=True,
        # A little over a lane's share, so that a page seldom needs a second query, or wastes much of one.
        page_size=expected * 11 // (10 * len(QUICK_LANES)) + 10,
    )
    for record in records:
        call = summary_of(record) | _detail(session, record) | {"trace": trace_of(record)}
        past = _past_call(session.snapshot, call, Scope(**call["scope"]), started_at(record.id))
        yield _with_leads(past, call)


def _with_leads(past: PastCall, call: JsonObject) -> PastCall:
    """Add what `prefetch` rules go by, which only a top-level call has."""
    past.conversation, past.is_prefetch = call["conversation"], call["source"] == "prefetch"
    past.prefetched_after = call.get("prefetched_after")
    if isinstance(call.get("arguments"), dict) and size_of(call["arguments"]) <= _WHOLE_ARGUMENT_BYTES:
        past.whole_arguments = call["arguments"]
    if not past.failed and (result := result_for_rules(call)) is not None:
        past.result_json = to_bytes(result).decode()
    return past


def _detail(session: Session, record: Record) -> JsonObject:
    # A call that waits has its arguments even where the history isn't to keep them.
    if record.state and trace_of(record).get("summarized"):
        return {}
    try:
        return session.runtime.store.history.detail(record)
    except Unreadable:
        return {}


def _past_call(snapshot: Snapshot, call: JsonObject, scope: Scope, began: float) -> PastCall:
    trace, reused = call.get("trace", {}), call["reused"]
    if not (reused or "input" in trace):
        trace = trace | _trace_from_previews(snapshot, call)
    error = call["error"] and from_known(CallError, call["error"])
    arguments = call.get("arguments")
    return PastCall(
        id=call["id"],
        tool=call["tool"],
        scope=scope,
        began=trace.get("began", began),
        duration_ms=call["saved_ms" if reused else "duration_ms"],
        cost=call["saved_cost" if reused else "cost"],
        arguments=_for_records(arguments) if isinstance(arguments, dict) else None,
        reused=reused,
        failed=bool(error) or call["cache"]["status"] == "stale",
        denied=bool(trace.get("denied") or (error and denies_result(error))),
        # Whether it writes is for the definition under test to say.
        uncacheable=trace.get("uncacheable") not in (None, "wrote"),
        nested=tuple(_past_call(snapshot, each, scope, each["started"]) for each in call.get("children", ())),
        **{name: trace[name] for name in _AS_TRACED if name in trace},
    )


def _trace_from_previews(snapshot: Snapshot, call: JsonObject) -> JsonObject:
    """For a call that an earlier release recorded, or that never came to the end of a run."""
    error = call["error"] and from_known(CallError, call["error"])
    end = error.code if error else call["status"]
    plan = snapshot.plans[call["tool"]] if call["tool"] in snapshot.tools else None
    if plan and plan.both and call["cache"]["status"] != "bypass":
        # Only a read is looked up.
        plan = plan.for_reads
    trace = {
        "unstarted": end in _UNSTARTED,
        "wrote": end not in _UNSTARTED and (plan is None or plan.is_write),
        "unsettled": end in _LOST or bool(error and is_outage(error)),
        "inconclusive": call["status"] != "succeeded",
        "uncacheable": call["cache"]["not_stored"] if call["status"] == "succeeded" else "failed",
        "refresh": call["cache"]["reason"] == "refresh",
    }
    # Where a cache's value is part of the input, the arguments don't tell two calls apart.
    if plan and not plan.reads_caches and isinstance(call.get("arguments"), dict):
        trace["input"] = keyed_digest(plan, as_input(call["arguments"]))
        if call["status"] == "succeeded" and "result" in call and not call.get("truncated"):
            trace["result"] = keyed_digest(plan, call["result"])
    return trace


def _for_records(arguments: JsonObject) -> JsonObject:
    """Small values that name the same records as these do."""
    shrunk = {name: _shrunk(value) for name, value in arguments.items()}
    return {name: value for name, value in shrunk.items() if value is not None}


def _shrunk(value: Json) -> Json:
    if isinstance(value, bool):
        return value
    texts = sorted(spellings(value))
    if not 0 < len(texts) <= limits.RECORDS:
        return None
    texts = [text if len(text) <= _LONGEST_VALUE else digest(text)[:24] for text in texts]
    return texts if len(texts) > 1 else texts[0]
