"""A recorded call's summary as it stands now, also where the call hasn't ended."""

import time

from toolstash.definitions.jsontext import JsonObject
from toolstash.protocol.replies import PENDING, CallError
from toolstash.rules.times import iso
from toolstash.store.addresses import started_at
from toolstash.store.history import CallRecord, Record
from toolstash.store.pending import UNCLAIMED

_NOT_CLAIMED = CallError("not_claimed", "No caller began this call, and it did not run.")
_LAPSES = {
    "awaiting_approval": CallError("approval_expired", "Nobody approved this call within 24 hours."),
    "queued": CallError("worker_lost", "No worker took this call, and it did not run."),
    "running": CallError(
        "worker_lost", "The call's worker stopped. The tool may or may not have taken effect."
    ),
    "approved": CallError("caller_lost", "No caller took this call after its approval, and it did not run."),
    "run": CallError("caller_lost", "The caller fell silent. The tool may or may not have taken effect."),
    "ending": CallError("worker_lost", "The call's end was not recorded. The tool has run."),
}


def current_summary(record: Record) -> JsonObject:
    """An open call's state lapses by itself, so a dead worker needs nobody to clean up after it."""
    summary: JsonObject = record.summary
    if record.state and record.expires_at <= time.time():
        is_unclaimed = record.state == "run" and record.mover == UNCLAIMED
        summary = closed(record, "failed", _NOT_CLAIMED if is_unclaimed else _LAPSES[record.state]).summary
    elif record.state:
        summary = summary | {"status": record.state if record.state in PENDING else "running"}
    return summary


def summary_of(record: Record) -> JsonObject:
    """As routes show it."""
    shown = {name: member for name, member in current_summary(record).items() if name != "trace"}
    return shown | {"started_at": iso(started_at(record.id))}


def trace_of(record: Record) -> JsonObject:
    """What `traces.py` keeps for backtests, and as `nested` the figures of the call's nested calls."""
    return dict(record.summary.get("trace", {}))


def closed(record: CallRecord, status: str, error: CallError) -> CallRecord:
    """The record of an open call that ends without a result."""
    cache = record.summary["cache"]
    not_stored = "failed" if cache["status"] == "miss" else None
    summary = record.summary | {
        "status": status,
        "error": error.as_json(),
        "cache": cache | {"not_stored": not_stored},
    }
    return CallRecord(
        *record.address, summary=summary, detail=record.detail, whose=record.whose, ttl=record.ttl
    )
