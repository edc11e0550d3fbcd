"""Reading calls back: for the caller who waits on one, and for the operator."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import Scope
from toolstash.rules.outcome import Failure
from toolstash.rules.times import iso
from toolstash.services.access import Session
from toolstash.services.errors import NotFound
from toolstash.services.patience import until
from toolstash.services.reports import error_fields, with_result
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.history import (
    DEFERRED_LANE,
    QUICK_LANES,
    CallRecord,
    KeptReply,
    id_floor,
    reply_address,
    started_at,
)

# History has no index, so a filter that matches little gives a short page and a cursor.
MOST_EXAMINED = 5_000
END_OF_TIME = "g"
_NO_SUCH_CALL = "There is no such call."
_LAPSES = {
    "awaiting_approval": Failure("approval_expired", "Nobody approved this call within 24 hours."),
    "queued": Failure("worker_lost", "No worker took this call, and it did not run."),
    "running": Failure(
        "worker_lost", "The call's worker stopped. The tool may or may not have taken effect."
    ),
}


@dataclass(frozen=True)
class CallFilter:
    tool: str | None = None
    status: str | None = None
    cache: str | None = None
    environment: str | None = None
    account: str | None = None
    person: str | None = None
    key: str | None = None

    def matches(self, call: JsonObject) -> bool:
        facts = {**call, **call["scope"], "cache": call["cache"]["status"], "key": call["key_id"]}
        return all(wanted is None or facts[name] == wanted for name, wanted in vars(self).items())


def summary_of(record: CallRecord) -> JsonObject:
    """An open call's state lapses by itself, so a dead worker needs nobody to clean up after it."""
    summary: JsonObject = record.summary
    if record.state and record.until <= time.time():
        summary = closed(record, "failed", _LAPSES[record.state]).summary
    elif record.state:
        summary = summary | {"status": "running" if record.state == "queued" else record.state}
    return summary | {"started_at": iso(started_at(record.id))}


def closed(record: CallRecord, status: str, error: Failure) -> CallRecord:
    """The record of an open call that ends without a result."""
    cache = record.summary["cache"]
    not_stored = "failed" if cache["status"] == "miss" else None
    summary = record.summary | {
        "status": status,
        "error": error_fields(error),
        "cache": cache | {"not_stored": not_stored},
    }
    return CallRecord(*record.address, summary=summary, detail=record.detail, ttl=record.ttl)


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
        raise NotFound(_NO_SUCH_CALL)
    tool = session.snapshot.tools.get(record.summary["tool"])
    if tool and tool.internal and not session.key.is_admin:
        raise NotFound(_NO_SUCH_CALL)
    return (record.state and wait and await_reply(session, call_id, wait)) or _reply(session, record)


def list_calls(session: Session, wanted: CallFilter, limit: int, cursor: str | None) -> JsonObject:
    lanes = DEFERRED_LANE if wanted.status == "awaiting_approval" else QUICK_LANES + DEFERRED_LANE
    oldest = id_floor(time.time() - session.runtime.history_seconds)
    page_size = limit + 2 if wanted == CallFilter() else 500
    records = session.runtime.store.history.between(
        session.snapshot.uid, lanes, oldest, cursor or END_OF_TIME, descending=True, page_size=page_size
    )
    items: list[JsonObject] = []
    examined, last = 0, None
    for examined, record in enumerate(islice(records, MOST_EXAMINED), 1):  # noqa: B007
        if wanted.matches(summary := summary_of(record)):
            if len(items) == limit:
                return {"items": items, "cursor": last}
            items.append(summary)
        last = record.id
    return {"items": items, "cursor": last if examined == MOST_EXAMINED else None}


def describe_call(session: Session, call_id: str) -> JsonObject:
    call = _find(session, call_id)
    if call is None:
        raise NotFound(_NO_SUCH_CALL)
    return call | _reused_result(session, call)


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
    call = _expanded(session, record)
    call |= _reused_result(session, call)
    return with_result(call, call["result"])


def _reused_result(session: Session, call: JsonObject) -> JsonObject:
    if not call["reused"] or call.get("hidden"):
        return {}
    run = _find(session, call["reused"])
    if run is None or run.get("hidden"):
        return {"truncated": True}
    return {name: run[name] for name in ("result", "truncated") if name in run}


def _find(session: Session, call_id: str) -> JsonObject | None:
    """A top-level call, or a nested one: its ID is its top-level call's, a hyphen and a number."""
    record = session.runtime.store.history.find(session.snapshot.uid, call_id.partition("-")[0])
    calls = _with_descendants(_expanded(session, record)) if record else ()
    return next((call for call in calls if call["id"] == call_id), None)


def _expanded(session: Session, record: CallRecord) -> JsonObject:
    summary = summary_of(record)
    inherited = {name: summary[name] for name in ("scope", "conversation", "source", "key_id")}

    def complete(call: JsonObject) -> JsonObject:
        if "started" in call:
            call["started_at"] = iso(call.pop("started"))
        children = [complete(child) for child in call.get("children", ())]
        return (
            call
            | inherited
            | {"result": call.get("result"), "logs": call.get("logs", []), "children": children}
        )

    return complete(summary | session.runtime.store.payloads.load(record.detail, record.address))


def _with_descendants(call: JsonObject) -> Iterator[JsonObject]:
    yield call
    for child in call["children"]:
        yield from _with_descendants(child)
