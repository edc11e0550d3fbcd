"""The history: a record of each top-level call, and the whole results that callers come back for."""

import heapq
import time
from collections.abc import Iterator, Sequence

from pynamodb.attributes import NumberAttribute, UnicodeAttribute

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import Scope
from toolstash.protocol.replies import CallReply
from toolstash.store import layout
from toolstash.store.addresses import (
    CALL_ID,
    ScopeAddresses,
    owner_tag,
    record_address,
    reply_address,
    started_at,
)
from toolstash.store.items import Item
from toolstash.store.payloads import PackedAttribute, PayloadAttribute, Payloads
from toolstash.store.table import Table

# An approval may come a day late, and its result is then kept for another.
_SHORTEST_LIFE = 2 * limits.DAY + limits.HOUR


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


class KeptReply(Item, discriminator="reply/1"):
    """A call's whole result, for a caller who comes back for it."""

    result = PayloadAttribute()
    # Its `error` and `next_page`, which `history: summary` leaves out of its record.
    rest = PackedAttribute(null=True)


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
            ttl=int(started_at(summary["id"])) + max(0 if is_fleeting else self.seconds_kept, _SHORTEST_LIFE),
        )

    def detail(self, record: CallRecord) -> JsonObject:
        return dict(self._payloads.load(record.detail, record.address))

    def settled(self, closed: CallRecord) -> CallRecord:
        """The record of a call that has stopped waiting, less any detail that it kept only for that."""
        if closed.summary.get("trace", {}).get("summarized"):
            closed.detail = self._payloads.dump({"arguments": None}, closed.whose)
            closed.ttl = int(started_at(closed.id)) + max(self.seconds_kept, _SHORTEST_LIFE)
        return closed

    def new_kept_reply(self, at: ScopeAddresses, reply: CallReply, payload: bytes | None) -> KeptReply:
        """`payload` spares packing a result that has been packed already."""
        summary = reply.summary()
        return KeptReply(
            *reply_address(at.snapshot.uid, reply.id),
            result=payload or self._payloads.dump(reply.result, at.whose()),
            rest={name: summary[name] for name in ("error", "next_page") if summary.get(name)} or None,
            whose=at.whose(),
            ttl=int(time.time()) + limits.DAY + 1,
        )

    def kept_reply(self, agent_uid: str, call_id: str) -> JsonObject:
        """The members that a call's record may lack, `result` among them; or `{}` if they aren't kept."""
        kept = self._table.get(reply_address(agent_uid, call_id), KeptReply)
        if not (kept and kept.ttl > time.time()):
            return {}
        return {"result": self._payloads.load(kept.result, kept.address), **(kept.rest or {})}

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
            self._table.query(record_address(agent_uid, lane).pk, CallRecord, bounds, descending, page_size)
            for lane in lanes
        ]
        merged = heapq.merge(*queries, key=lambda record: record.id, reverse=descending)
        return (record for record in merged if record.id not in (low, high))
