"""Call records. The record of a call that hasn't ended is also what decides who may run it.

A call's ID is its start in microseconds, random digits, and its lane: so IDs sort by time and say where
their record is. Quick calls spread over four lanes. Calls that may stay open long have a fifth.
"""

import heapq
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from pynamodb.attributes import NumberAttribute, UnicodeAttribute

from toolstash.store import layout
from toolstash.store.items import Address, Item, PackedAttribute, PayloadAttribute
from toolstash.store.table import Table

State: TypeAlias = Literal["awaiting_approval", "queued", "running"]
QUICK_LANES = "0123"
DEFERRED_LANE = "d"
CALL_ID = re.compile(r"[0-9a-f]{27}[0-3d]")


class CallRecord(Item, discriminator="call/1"):
    # What lists and statistics need, and the rest.
    summary = PackedAttribute()
    detail = PayloadAttribute()
    # Only while the call is open: its state, when that lapses, and what a worker needs to run it.
    state = UnicodeAttribute(null=True)
    until = NumberAttribute(null=True)
    order = PayloadAttribute(null=True)
    # Who moved it last, so that a move that is sent twice isn't refused by itself.
    mover = UnicodeAttribute(null=True)

    @property
    def id(self) -> str:
        return self.sk


class KeptReply(Item, discriminator="reply/1"):
    """A call's whole result, for a caller who comes back for it."""

    result = PayloadAttribute()


def new_call_id(now: float, deferred: bool) -> str:
    return id_floor(now) + secrets.token_hex(7) + (DEFERRED_LANE if deferred else secrets.choice(QUICK_LANES))


def id_floor(moment: float) -> str:
    """Sorts before the ID of every call that began at that moment or later."""
    return f"{int(moment * 1e6):013x}"


def started_at(call_id: str) -> float:
    return int(call_id[:13], 16) / 1e6


def record_address(agent_uid: str, call_id: str) -> Address:
    return Address(_lane(agent_uid, call_id[-1]), call_id)


def reply_address(agent_uid: str, call_id: str) -> Address:
    return Address(f"{layout.REPLIES}{agent_uid}#{call_id}")


class History:
    def __init__(self, table: Table) -> None:
        self._table = table

    def find(self, agent_uid: str, call_id: str) -> CallRecord | None:
        if not CALL_ID.fullmatch(call_id):
            return None
        record = self._table.get(record_address(agent_uid, call_id), CallRecord)
        return record if record and record.ttl > time.time() else None

    def between(
        self,
        agent_uid: str,
        lanes: Sequence[str],
        low: str,
        high: str,
        descending: bool = False,
        page_size: int | None = None,
    ) -> Iterator[CallRecord]:
        """The records whose IDs lie strictly between two bounds, in order."""
        if low >= high:
            return iter(())
        bounds = CallRecord.sk.between(low, high)
        queries = [
            self._table.query(_lane(agent_uid, lane), CallRecord, bounds, descending, page_size)
            for lane in lanes
        ]
        merged = heapq.merge(*queries, key=lambda record: record.id, reverse=descending)
        return (record for record in merged if record.id not in (low, high))

    def open(self, record: CallRecord) -> None:
        self._table.put(record, CallRecord.pk.does_not_exist())

    def move(self, record: CallRecord, source: State, target: State, mover: str, until: float) -> bool:
        """Of all who try the same move, one succeeds; nobody does once the state has lapsed."""
        actions = [CallRecord.state.set(target), CallRecord.mover.set(mover), CallRecord.until.set(until)]
        movable = (CallRecord.state == source) & (CallRecord.until > time.time())
        moved_by_me = (CallRecord.state == target) & (CallRecord.mover == mover)
        return self._table.update(record.address, CallRecord, actions, movable | moved_by_me)

    def undo_approval(self, record: CallRecord, mover: str) -> None:
        """Let a call wait again, if no worker has taken it since `mover` approved."""
        actions = [CallRecord.state.set("awaiting_approval"), CallRecord.until.set(record.until)]
        untaken = (CallRecord.state == "queued") & (CallRecord.mover == mover)
        self._table.update(record.address, CallRecord, actions, untaken)

    def extend(self, record: CallRecord, until: float) -> None:
        still_running = (CallRecord.state == "running") & (CallRecord.until < until)
        self._table.update(record.address, CallRecord, [CallRecord.until.set(until)], still_running)

    def close_unapproved(self, record: CallRecord) -> bool:
        waiting = (CallRecord.state == "awaiting_approval") & (CallRecord.until > time.time())
        return self._table.put(record, waiting | (CallRecord.mover == record.mover))

    def withdraw(self, address: Address, state: State) -> bool:
        """Forget a call that never ran. False if it has moved on."""
        return self._table.delete(address, CallRecord.pk.does_not_exist() | (CallRecord.state == state))


def _lane(agent_uid: str, lane: str) -> str:
    return f"{layout.HISTORY}{agent_uid}#{lane}"
