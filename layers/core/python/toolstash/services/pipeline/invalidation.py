"""Invalidation: telling the cache about a write before it happens, or about a change made elsewhere."""

import time
from typing import NamedTuple

from toolstash.definitions.scope import Scope
from toolstash.rules.outcome import Outcome
from toolstash.rules.records import stamps_written
from toolstash.services.auth.session import Session
from toolstash.services.call import Call
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.stamps import new_mark

# A write of unknown outcome may land 30 s after its timeout; the rest allows for clocks that differ.
IN_FLIGHT_SECONDS = 32
# A 503 is due within 3 s, and a mark that is left behind only costs hits.
_REFUSAL_SECONDS = 2.4
# Stands where a writing tool's name would, and can't be one.
REPORTED_CHANGE = "/invalidate"


class Marks(NamedTuple):
    """The mark that a write has put on some stamps, and the expired ones that it found there."""

    stamps: list[str]
    own: str
    expired: list[str]


def begin_write(call: Call, stamps: list[str], tool_deadline: float) -> Marks | None:
    """Move and mark every stamp that the write could reach. If this raises, the write must not be sent."""
    if not stamps:
        return None
    mark, refuse_by = new_mark(tool_deadline + IN_FLIGHT_SECONDS), time.monotonic() + _REFUSAL_SECONDS
    try:
        expired = call.store.stamps.bump(map(call.state.at.stamp, stamps), call.name, mark)
        if time.time() >= tool_deadline:
            raise StoreUnavailable("recording the write took all of its time")
    except StoreUnavailable:
        _unmark(call, stamps, {mark}, max(refuse_by - time.monotonic(), 0.1))
        raise
    return Marks(stamps, mark, sorted(expired))


def end_write(call: Call, marks: Marks | None, outcome: Outcome) -> None:
    """Take the write's mark away if its outcome is known. Otherwise the mark lapses by itself."""
    if marks and (finished := {*marks.expired, *(() if outcome.unsettled else [marks.own])}):
        _unmark(call, marks.stamps, finished, max(call.context.reply_deadline - time.time(), 0))


def invalidate(session: Session, scope: Scope, records: list[str] | None) -> None:
    at = ScopeAddresses(session.snapshot, scope)
    session.runtime.store.stamps.bump(map(at.stamp, stamps_written(records)), REPORTED_CHANGE)


def _unmark(call: Call, stamps: list[str], marks: set[str], seconds: float) -> None:
    with tolerating_store_trouble("ending a write"):
        call.store.stamps.unmark(map(call.state.at.stamp, stamps), marks, seconds)
