"""Telling the cache about a write before it happens."""

import time
from collections.abc import Callable

from toolstash.definitions.scope import Scope
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.rules.records import stamps_written
from toolstash.services.auth.session import Session
from toolstash.services.call import Call
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.errors import StoreUnavailable
from toolstash.store.stamps import new_mark, stamp_address

# A write of unknown outcome may land 30 s after its timeout; the rest allows for clocks that differ.
IN_FLIGHT_SECONDS = 32
# A 503 is due within 3 s, and a mark that is left behind only costs hits.
_REFUSAL_SECONDS = 2.4
# Stands where a writing tool's name would, and can't be one.
REPORTED_CHANGE = "/invalidate"


def run_marked(call: Call, stamps: list[str], stop: float, run: Callable[[], Outcome]) -> Outcome:
    """Move and mark every stamp that the write could reach, run it, and unmark if its outcome is known."""
    if not stamps:
        return run()
    addresses = [call.facts.stamp_address(name) for name in stamps]
    mark = new_mark(stop + IN_FLIGHT_SECONDS)

    def unmark(marks: set[str], seconds: float) -> None:
        with tolerating_store_trouble("ending a write"):
            call.store.stamps.unmark(addresses, marks, seconds)

    refuse_by = time.monotonic() + _REFUSAL_SECONDS
    try:
        expired = call.store.stamps.bump(addresses, call.name, mark)
        if time.time() >= stop:
            raise StoreUnavailable("recording the write took all of its time")
    except StoreUnavailable:
        unmark({mark}, max(refuse_by - time.monotonic(), 0.1))
        raise
    try:
        outcome = run()
    except CallFailed as failed:
        outcome = Outcome(error=failed.failure)
    if finished := expired | (set() if outcome.unsettled else {mark}):
        unmark(finished, max(call.tree.reply_deadline - time.time(), 0))
    return outcome


def invalidate(session: Session, scope: Scope, records: list[str] | None) -> None:
    addresses = [stamp_address(session.snapshot.uid, scope, name) for name in stamps_written(records)]
    session.runtime.store.stamps.bump(addresses, REPORTED_CHANGE)
