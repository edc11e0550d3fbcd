"""Invalidation: telling the cache about a write before it happens, or about a change made elsewhere."""

import time
from typing import NamedTuple

from toolstash.definitions import limits
from toolstash.definitions.scope import DEFAULT, Scope
from toolstash.protocol.replies import REPORTED_CHANGE
from toolstash.rules.records import IN_FLIGHT_SECONDS, is_any_write, stamps_written
from toolstash.rules.snapshots import Snapshot
from toolstash.services.auth.principal import ANYONE
from toolstash.services.call import Call
from toolstash.services.errors import Malformed
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.stamps import lapses_at, new_mark
from toolstash.store.store import Store

# A 503 is due within 3 s, and a mark that is left behind only costs hits.
_REFUSAL_SECONDS = 2.4


class Marks(NamedTuple):
    """The mark that a write has put on some stamps, and others' that it found there."""

    stamps: list[str]
    own: str
    expired: list[str]
    # Those that lapse before its own, and so say nothing more if its own stays.
    outlasted: tuple[str, ...] = ()


def begin_write(call: Call, stamps: list[str], tool_deadline: float) -> Marks | None:
    """Move and mark every stamp that the write could reach. If this raises, the write must not be sent."""
    # An edit may bring a reader at any moment. It waits out a write that is short, and no other.
    is_short = tool_deadline <= call.context.head_read_at + limits.REQUEST_SECONDS
    if call.snapshot.any_write_from is None and is_short:
        stamps = [name for name in stamps if not is_any_write(name)]
    if not stamps:
        return None
    own, refuse_by = new_mark(tool_deadline + IN_FLIGHT_SECONDS), time.monotonic() + _REFUSAL_SECONDS
    try:
        seen = call.store.stamps.bump(
            map(call.state.at.stamp, stamps), call.name, call.state.at.account_tag, own
        )
        if time.time() >= tool_deadline:
            raise StoreUnavailable("recording the write took all of its time")
    except StoreUnavailable:
        _unmark(call, stamps, {own}, max(refuse_by - time.monotonic(), 0.1))
        raise
    now = time.time()
    expired = sorted(mark for mark in seen if lapses_at(mark) <= now)
    # Of two that lapse together only one outlasts the other, or each could take the other's away.
    outlasted = tuple(
        mark for mark in seen if now < lapses_at(mark) and (lapses_at(mark), mark) < (lapses_at(own), own)
    )
    return Marks(stamps, own, expired, outlasted)


def end_write(call: Call, marks: Marks | None, unsettled: bool) -> None:
    """Take the write's mark away if its outcome is known.

    Otherwise it stays until it lapses, and stands for those that it outlasts, so that marks don't pile up.
    """
    if marks is None:
        return
    needless = set(marks.expired)
    if unsettled:
        needless.update(marks.outlasted)
    else:
        needless.add(marks.own)
    if needless:
        _unmark(call, marks.stamps, needless, max(call.context.reply_deadline - time.time(), 0))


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
