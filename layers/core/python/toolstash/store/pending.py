"""The state of calls that haven't ended: who may run each one, and with what.

The state is kept in the call's history item, so that one conditional write both decides and shows a move.
"""

import time
from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

from msgspec import Struct, field

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject, digest
from toolstash.rules.freshness import CacheControl
from toolstash.rules.snapshots import Edition
from toolstash.rules.trace_context import TraceContext, read_trace_context
from toolstash.store import layout
from toolstash.store.addresses import Address, ScopeAddresses, id_floor
from toolstash.store.errors import StoreUnavailable
from toolstash.store.history import CallRecord
from toolstash.store.items import Item, Tombstone
from toolstash.store.payloads import Payloads
from toolstash.store.table import Table
from toolstash.store.values import CacheValue

# A `caller` tool has no worker. It may be `approved`, is then its caller's to `run`, and at last is `ending`.
State: TypeAlias = Literal["awaiting_approval", "queued", "running", "approved", "run", "ending"]
# The mover of a write that is on offer to runners, none of which has begun it.
UNCLAIMED = "unclaimed"
# A day in which to be approved, and a day after that.
_ASKED_SECONDS = 2 * limits.DAY


class Order(Struct, frozen=True):
    """What was asked for, beside the tool and its arguments."""

    edition: Edition | None
    approved: bool
    cache_control: CacheControl
    # Named caches' values as they were then. None stands for a cache that was empty.
    values: Mapping[str, CacheValue | None]
    # By credential, its filler's arguments as they were then. None stands for the defaults.
    filler_arguments: Mapping[str, JsonObject | None]
    trace_context: TraceContext | None
    # Of a run in the caller's process: how it began, and how widely its result is shared.
    ticket: JsonObject | None = None
    share_depth: int = 3
    # Of a long call: the values that its nested calls may use, as they were when it was made.
    first_values: Mapping[str, CacheValue] = field(default_factory=dict)


class Question(Struct, frozen=True):
    """What an approver is asked. Calls with the same question would do the same thing."""

    at: ScopeAddresses
    tool: str
    arguments: JsonObject
    values: Mapping[str, CacheValue | None]

    @property
    def partition(self) -> str:
        values = {cache: value and value.fingerprint for cache, value in self.values.items()}
        asked = digest(self.at.snapshot.uid, self.at.scope, self.tool, self.arguments, values)
        return layout.ASKED + asked


class Asked(Item, discriminator="asked/1"):
    """Lists a call under its question, since the history has no index. Its sort key is the call's ID."""


class PendingCalls:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table = table
        self._payloads = payloads

    def open(self, record: CallRecord, state: State, expires_at: float, order: Order | None) -> None:
        record.state, record.expires_at = state, expires_at
        if order:
            record.order = self._payloads.dump(_as_json(order), record.whose)
        self._table.put(record, CallRecord.pk.does_not_exist())

    def note_asked(self, question: Question, call_id: str) -> None:
        ttl = int(time.time()) + _ASKED_SECONDS
        self._table.put(Asked(question.partition, call_id, whose=question.at.whose(), ttl=ttl))

    def calls_that_asked(self, question: Question) -> Iterator[str]:
        """Their IDs, newest first."""
        is_recent = Asked.sk > id_floor(time.time() - _ASKED_SECONDS)
        return (each.sk for each in self._table.query(question.partition, Asked, is_recent, descending=True))

    def open_for_caller(self, record: CallRecord, runner: str, expires_at: float, order: Order) -> bool:
        """Record a call as its caller's to run. It may have a record already, for its key or its approval."""
        record.state, record.mover, record.expires_at = "run", runner, expires_at
        record.order = self._payloads.dump(_as_json(order), record.whose)
        not_handed_over = CallRecord.pk.does_not_exist() | (CallRecord.state == "running")
        return self._table.put(record, not_handed_over | (CallRecord.mover == runner))

    def renew(self, record: CallRecord, expires_at: float, order: Order, runner: str) -> bool:
        """Give a call that is with its caller more time, unless it has lapsed, ended or gone to another."""
        stored = self._payloads.dump(_as_json(order), record.whose)
        actions = [
            CallRecord.expires_at.set(expires_at),
            CallRecord.order.set(stored),
            CallRecord.mover.set(runner),
        ]
        still_running = (CallRecord.state == "run") & (CallRecord.expires_at > time.time())
        is_its_own = CallRecord.mover.is_in(UNCLAIMED, runner)
        return self._table.update(record.address, CallRecord, actions, still_running & is_its_own)

    def order(self, record: CallRecord) -> Order:
        stored = self._payloads.load(record.order, record.address)
        values = {cache: value and CacheValue.from_json(value) for cache, value in stored["values"].items()}
        return Order(
            stored["edition"],
            stored["approved"],
            CacheControl(stored["refresh"], stored["max_age"]),
            values,
            stored.get("filler_arguments", {}),
            read_trace_context(stored.get("traceparent"), stored.get("tracestate")),
            stored.get("ticket"),
            stored.get("share_depth", 3),
            {cache: CacheValue.from_json(value) for cache, value in stored.get("first_values", {}).items()},
        )

    def move(
        self,
        record: CallRecord,
        source: State,
        target: State,
        mover: str,
        expires_at: float,
        noting: JsonObject | None = None,
    ) -> bool:
        """Of all who try the same move, one succeeds; nobody does once the state has lapsed.

        What the winner is `noting` is added to the call's summary.
        """
        actions = [
            CallRecord.state.set(target),
            CallRecord.mover.set(mover),
            CallRecord.expires_at.set(expires_at),
        ]
        if noting:
            actions.append(CallRecord.summary.set(record.summary | noting))
        movable = (CallRecord.state == source) & (CallRecord.expires_at > time.time())
        # A move that is sent twice must not be refused by its own first copy.
        moved_by_me = (CallRecord.state == target) & (CallRecord.mover == mover)
        return self._table.update(record.address, CallRecord, actions, movable | moved_by_me)

    def undo_approval(self, record: CallRecord, mover: str) -> None:
        """Let a call wait again, if no worker has taken it since `mover` approved."""
        actions = [
            CallRecord.state.set("awaiting_approval"),
            CallRecord.expires_at.set(record.expires_at),
            CallRecord.summary.set(record.summary),
        ]
        untaken = (CallRecord.state == "queued") & (CallRecord.mover == mover)
        self._table.update(record.address, CallRecord, actions, untaken)

    def extend(self, record: CallRecord, expires_at: float) -> None:
        still_running = (CallRecord.state == "running") & (CallRecord.expires_at < expires_at)
        self._table.update(record.address, CallRecord, [CallRecord.expires_at.set(expires_at)], still_running)

    def close_unapproved(self, closed: CallRecord) -> bool:
        waiting = (CallRecord.state == "awaiting_approval") & (CallRecord.expires_at > time.time())
        return self._table.put(closed, waiting | (CallRecord.mover == closed.mover))

    def withdraw(self, address: Address, state: State) -> bool:
        """Forget a call that never ran. False if it has moved on."""
        forgotten = CallRecord.pk.does_not_exist() | Tombstone.serial.exists()
        # A tombstone, so that a stalled `open` can't land afterwards.
        actions = [Tombstone.serial.set(state), Tombstone.ttl.set(int(time.time()) + limits.HOUR)]
        actions += [
            each.remove()
            for each in (CallRecord.summary, CallRecord.detail, CallRecord.order, CallRecord.state)
        ]
        unmoved = forgotten | (CallRecord.state == state)
        try:
            return self._table.update(address, Tombstone, actions, unmoved)
        except StoreUnavailable:
            return self._table.delete(address, unmoved)


def _as_json(order: Order) -> JsonObject:
    return {
        "edition": order.edition,
        "approved": order.approved,
        "refresh": order.cache_control.refresh,
        "max_age": order.cache_control.max_age,
        "values": {cache: value and value.as_json() for cache, value in order.values.items()},
        "filler_arguments": order.filler_arguments,
        **(order.trace_context.as_fields() if order.trace_context else {}),
        "ticket": order.ticket,
        "share_depth": order.share_depth,
        "first_values": {cache: value.as_json() for cache, value in order.first_values.items()},
    }
