"""Invalidation: telling the cache about a write before it happens, or about a change made elsewhere."""

import time
from typing import NamedTuple

from toolstash.definitions.scope import DEFAULT, Scope
from toolstash.protocol.replies import REPORTED_CHANGE
from toolstash.rules.records import IN_FLIGHT_SECONDS, stamps_written
from toolstash.rules.snapshots import Snapshot
from toolstash.services.auth.principal import ANYONE
from toolstash.services.call import Call
from toolstash.services.errors import Malformed
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.stamps import new_mark
from toolstash.store.store import Store

# A 503 is due within 3 s, and a mark that is left behind only costs hits.
_REFUSAL_SECONDS = 2.4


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
        expired = call.store.stamps.bump(
            map(call.state.at.stamp, stamps), call.name, call.state.at.account_tag, mark
        )
        if time.time() >= tool_deadline:
            raise StoreUnavailable("recording the write took all of its time")
    except StoreUnavailable:
        _unmark(call, stamps, {mark}, max(refuse_by - time.monotonic(), 0.1))
        raise
    return Marks(stamps, mark, sorted(expired))


def end_write(call: Call, marks: Marks | None, unsettled: bool) -> None:
    """Take the write's mark away if its outcome is known. Otherwise the mark lapses by itself."""
    if marks is None:
        return
    finished = set(marks.expired)
    if not unsettled:
        finished.add(marks.own)
    if finished:
        _unmark(call, marks.stamps, finished, max(call.context.reply_deadline - time.time(), 0))


def invalidate(
    store: Store, snapshot: Snapshot, environment: str, account: str | None, records: list[str] | None
) -> None:
    """Report a change made elsewhere. With no account, or `*`, it is to reach them all."""
    account = None if account == ANYONE else account
    if account is None and snapshot.definition.accounts == "separate":
        raise Malformed("This agent's accounts are separate, so name the account whose data changed.")
    at = ScopeAddresses(snapshot, Scope(environment, account or DEFAULT))
    stamps = stamps_written(records, snapshot.stamps_written)
    store.stamps.bump(map(at.stamp, stamps), REPORTED_CHANGE, account and at.account_tag)


def _unmark(call: Call, stamps: list[str], marks: set[str], seconds: float) -> None:
    with tolerating_store_trouble("ending a write"):
        call.store.stamps.unmark(map(call.state.at.stamp, stamps), marks, seconds)
