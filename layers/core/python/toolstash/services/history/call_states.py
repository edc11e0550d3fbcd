"""The status of a recorded call, which may still be open."""

import time

from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.outcome import Failure
from toolstash.rules.times import iso
from toolstash.store.history import (
    CallRecord,
    started_at,
)

_LAPSES = {
    "awaiting_approval": Failure("approval_expired", "Nobody approved this call within 24 hours."),
    "queued": Failure("worker_lost", "No worker took this call, and it did not run."),
    "running": Failure(
        "worker_lost", "The call's worker stopped. The tool may or may not have taken effect."
    ),
}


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
        "error": error.as_json(),
        "cache": cache | {"not_stored": not_stored},
    }
    return CallRecord(*record.address, summary=summary, detail=record.detail, ttl=record.ttl)
