"""The history: a record of each top-level call, and the whole results that callers come back for.

Calls that went side by side share an item. Any other call has one to itself, and so has one that stays open,
since each move of its state is a conditional write.
"""

import heapq
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from msgspec import Struct
from pynamodb.attributes import BooleanAttribute, NumberAttribute, UnicodeAttribute

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonObject, size_of
from toolstash.definitions.scope import Scope
from toolstash.protocol.replies import CallReply
from toolstash.store import layout
from toolstash.store.addresses import (
    CALL_ID,
    Address,
    ScopeAddresses,
    kept_result_address,
    new_call_id,
    owner_tag,
    record_address,
    reply_address,
    started_at,
    step_address,
    step_of,
)
from toolstash.store.items import Item
from toolstash.store.payloads import PackedAttribute, PayloadAttribute, Payloads, pack, unpack
from toolstash.store.table import Table

# An approval may come a day late, and its result is then kept for another.
_SHORTEST_LIFE = 2 * limits.DAY + limits.HOUR
# Of JSON, before it is compressed. Whoever looks one call up reads the whole of its item.
_STEP_BYTES = 128 * 1024


class CallData(NamedTuple):
    """What is recorded of a call. The store knows only its summary's `id`, and keeps any other member."""

    summary: JsonObject
    detail: JsonObject


class CallRecord(Item, discriminator="call/1"):
    # What lists and statistics need, and the rest.
    summary = PackedAttribute()
    detail = PayloadAttribute()
    # These belong to `pending`, and are set only until the call ends.
    state = UnicodeAttribute(null=True)
    expires_at = NumberAttribute(null=True, attr_name="until")
    order = PayloadAttribute(null=True)
    mover = UnicodeAttribute(null=True)

    @property
    def id(self) -> str:
        return self.sk

    @property
    def tag(self) -> str:
        return self.whose or owner_tag(self.pk.split("#")[1], tuple(Scope(**self.summary["scope"])))


class StepRecord(Item, discriminator="step/1"):
    """Calls of one step that have ended. Compressed together, what they have in common takes no room."""

    summaries = PackedAttribute()
    packed_details = PayloadAttribute(attr_name="details")

    @cached_property
    def details(self) -> dict[str, JsonObject]:
        """By call ID. Lists and statistics never unpack them."""
        return dict(unpack(self.packed_details))

    def calls(self) -> dict[str, "CallInStep"]:
        return {summary["id"]: CallInStep(summary["id"], summary, self) for summary in self.summaries}


class CallInStep(Struct, frozen=True):
    """One call of a `StepRecord`. It reads as a `CallRecord` does, and has no state since it has ended."""

    id: str
    summary: JsonObject
    step: StepRecord
    state: None = None


Record: TypeAlias = CallRecord | CallInStep


class KeptReply(Item, discriminator="reply/1"):
    """A call's whole result, for a caller who comes back for it."""

    result = PayloadAttribute()
    content = PayloadAttribute(null=True)
    # Its `error` and `next_page`, which `history: summary` leaves out of its record.
    rest = PackedAttribute(null=True)


class KeptResult(Item, discriminator="whole/1"):
    """A long result, for a reader. It has the name of its run, so that all hits on that run share it."""

    result = PayloadAttribute()
    content = PayloadAttribute(null=True)
    # The stamps that it rests on, and whether a write was in flight during its run.
    stamps = PackedAttribute()
    met_write = BooleanAttribute()


class ReadRecord(Item, discriminator="read/1"):
    """That a part of a result was read. It lies among the calls to be counted with them, and names nobody."""

    tool = UnicodeAttribute()
    chars = NumberAttribute()

    @property
    def id(self) -> str:
        return self.sk


class History:
    def __init__(self, table: Table, payloads: Payloads, seconds_kept: int) -> None:
        self._table = table
        self._payloads = payloads
        self.seconds_kept = seconds_kept

    def new_record(
        self, at: ScopeAddresses, summary: JsonObject, detail: JsonObject, is_fleeting: bool = False
    ) -> CallRecord:
        """`is_fleeting` is for a call that waits with arguments that the history isn't to keep."""
        return CallRecord(
            *record_address(at.snapshot.uid, summary["id"]),
            summary=summary,
            detail=self._payloads.dump(detail, at.whose(), layout.HISTORY_OBJECTS),
            whose=at.whose(),
            ttl=_expiry(summary["id"], 0 if is_fleeting else self.seconds_kept),
        )

    def new_step_records(
        self, at: ScopeAddresses, calls: Iterable[CallData]
    ) -> tuple[list[StepRecord], list[CallData]]:
        """The items that these calls share, and the calls that are left for items of their own."""
        by_address: dict[Address, list[CallData]] = defaultdict(list)
        alone, room = [], _STEP_BYTES
        for call in calls:
            size = size_of(call)
            if size > room:
                alone.append(call)
            else:
                by_address[step_address(at.snapshot.uid, call.summary["id"])].append(call)
                room -= size
        steps = []
        for address, together in by_address.items():
            if len(together) == 1:
                alone += together
            else:
                steps.append(self._new_step_record(address, together, at.whose()))
        return steps, alone

    def _new_step_record(self, address: Address, calls: Sequence[CallData], whose: str) -> StepRecord:
        return StepRecord(
            *address,
            summaries=[call.summary for call in calls],
            packed_details=pack({call.summary["id"]: call.detail for call in calls}),
            whose=whose,
            ttl=_expiry(address.sk, self.seconds_kept),
        )

    def detail(self, record: Record) -> JsonObject:
        if isinstance(record, CallInStep):
            return dict(record.step.details[record.id])
        return dict(self._payloads.load(record.detail, record.address))

    def settled(self, closed: CallRecord) -> CallRecord:
        """The record of a call that has stopped waiting, less any detail that it kept only for that."""
        if closed.summary.get("trace", {}).get("summarized"):
            closed.detail = self._payloads.dump({"arguments": None}, closed.whose)
            closed.ttl = _expiry(closed.id, self.seconds_kept)
        return closed

    def new_kept_reply(self, at: ScopeAddresses, reply: CallReply, payload: bytes | None) -> KeptReply:
        """`payload` spares packing a result that has been packed already."""
        summary = reply.summary()
        return KeptReply(
            *reply_address(at.snapshot.uid, reply.id),
            result=payload or self._payloads.dump(reply.result, at.whose()),
            content=self._payloads.dump(reply.content, at.whose()) if reply.content else None,
            rest={name: summary[name] for name in ("error", "next_page") if summary.get(name)} or None,
            whose=at.whose(),
            ttl=int(time.time()) + limits.DAY + 1,
        )

    def kept_reply(self, agent_uid: str, call_id: str) -> JsonObject:
        """The members that a call's record may lack, `result` among them; or `{}` if they aren't kept."""
        kept = self._table.get(reply_address(agent_uid, call_id), KeptReply)
        if not (kept and kept.ttl > time.time()):
            return {}
        result, content = self.output_of(kept)
        output = {"result": result}
        if content:
            output["content"] = content
        return output | (kept.rest or {})

    def new_kept_result(
        self, agent_uid: str, name: str, reply: CallReply, payload: bytes | None, whose: str, ends: float
    ) -> KeptResult:
        return KeptResult(
            *kept_result_address(agent_uid, name),
            result=payload or self._payloads.dump(reply.result, whose),
            content=self._payloads.dump(reply.content, whose) if reply.content else None,
            whose=whose,
            ttl=int(ends),
        )

    def kept_result(self, agent_uid: str, name: str) -> KeptResult | None:
        kept = self._table.get(kept_result_address(agent_uid, name), KeptResult)
        return kept if kept and kept.ttl > time.time() else None

    def output_of(self, kept: KeptReply | KeptResult) -> tuple[Json, list[Json] | None]:
        content = self._payloads.load(kept.content, kept.address) if kept.content else None
        return self._payloads.load(kept.result, kept.address), content

    def new_read_record(self, agent_uid: str, tool: str, chars: int) -> ReadRecord:
        read_id = new_call_id(time.time(), deferred=False)
        ttl = _expiry(read_id, self.seconds_kept)
        return ReadRecord(*record_address(agent_uid, read_id), tool=tool, chars=chars, ttl=ttl)

    def find(self, agent_uid: str, call_id: str) -> Record | None:
        """It takes one read for a call that has an item to itself, and two for any other."""
        if not CALL_ID.fullmatch(call_id):
            return None
        if own := self._table.get(record_address(agent_uid, call_id), CallRecord):
            return own if own.ttl > time.time() else None
        step = self._table.get(step_address(agent_uid, call_id), StepRecord)
        return step.calls().get(call_id) if step and step.ttl > time.time() else None

    def between(
        self,
        agent_uid: str,
        lanes: Sequence[str],
        low: str,
        high: str,
        descending: bool = False,
        page_size: int | None = None,
    ) -> Iterator[Record]:
        """The records whose IDs lie strictly between two bounds, in order. `page_size` counts items."""
        records = self.with_reads_between(agent_uid, lanes, low, high, descending, page_size)
        return (record for record in records if not isinstance(record, ReadRecord))

    def with_reads_between(
        self,
        agent_uid: str,
        lanes: Sequence[str],
        low: str,
        high: str,
        descending: bool = False,
        page_size: int | None = None,
    ) -> Iterator[Record | ReadRecord]:
        if low >= high:
            return iter(())
        bounds = Item.sk.between(step_of(low), high)
        queries = [
            self._table.query(record_address(agent_uid, lane).pk, Item, bounds, descending, page_size)
            for lane in lanes
        ]
        records = [_records_in(items, descending) for items in queries]
        merged = heapq.merge(*records, key=attrgetter("id"), reverse=descending)
        return (record for record in merged if low < record.id < high)


def _records_in(lane: Iterable[Item], descending: bool) -> Iterator[Record | ReadRecord]:
    """A step's items are neighbours. A call that was recorded again has the later word in its own."""
    for _, items in groupby(lane, lambda item: step_of(item.sk)):
        records: dict[str, Record | ReadRecord] = {}
        for item in items:
            if isinstance(item, StepRecord):
                records = {**item.calls(), **records}
            elif isinstance(item, CallRecord | ReadRecord):
                records[item.id] = item
        yield from (records[call_id] for call_id in sorted(records, reverse=descending))


def _expiry(call_id: str, seconds_kept: int) -> int:
    return int(started_at(call_id)) + max(seconds_kept, _SHORTEST_LIFE)
