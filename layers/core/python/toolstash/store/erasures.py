"""Erasures that have been asked for, and the one sweep that carries them out."""

import time
from collections.abc import Iterator

from pynamodb.attributes import NumberAttribute, UnicodeAttribute
from pynamodb.pagination import RateLimiter

from toolstash.definitions import limits
from toolstash.store import layout
from toolstash.store.addresses import Address, reply_address, step_of
from toolstash.store.erased import Erased
from toolstash.store.history import CallRecord, KeptReply, StepRecord
from toolstash.store.idempotency import Idempotency
from toolstash.store.items import Found, Item
from toolstash.store.payloads import PackedAttribute, Payloads
from toolstash.store.table import BATCH_WRITE, Table

_OPEN, _CLOSED = f"{layout.ERASURES}open", f"{layout.ERASURES}closed"
_SWEEP = Address(f"{layout.ERASURES}sweep")
_REPORT_SECONDS = 90 * limits.DAY
# A scan goes through one partition at a time, and that may hold an agent's head. So a sweep takes a quarter
# of what a partition gives in a second, which is 3,000 reads or 1,000 writes.
_READ_UNITS_A_SECOND = 750
_READ_UNITS_A_DELETE = 3


class Erasure(Item, discriminator="erasure/1"):
    """It names its scope only by a digest."""

    uid = UnicodeAttribute()
    owner = UnicodeAttribute()
    serial = NumberAttribute()
    asked_at = NumberAttribute()
    # When its next pass over the table may begin.
    due_at = NumberAttribute()
    done_at = NumberAttribute(null=True)
    # How much has been deleted, by kind.
    counts = PackedAttribute()

    @property
    def id(self) -> str:
        return self.sk


class Sweep(Item, discriminator="sweep/1"):
    """A pass over the table: who is making it, for which erasures, and how far it has come."""

    sweeper = UnicodeAttribute()
    expires_at = NumberAttribute()
    # `{"began": seconds, "counts": {erasure's ID: counts}, "after": address}`
    progress = PackedAttribute(null=True)


class Erasures:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table = table
        self._payloads = payloads
        self._pace = RateLimiter(_READ_UNITS_A_SECOND)

    def add(self, id: str, uid: str, owner: str, serial: int, due_at: float) -> Erasure:
        erasure = Erasure(
            _OPEN, id, uid=uid, owner=owner, serial=serial, asked_at=time.time(), due_at=due_at, counts={}
        )
        self._table.put(erasure, Erasure.pk.does_not_exist())
        return erasure

    def find(self, id: str) -> Erasure | None:
        """Open first: it is closed by being put there before it is deleted here."""
        return self._table.get(Address(_OPEN, id), Erasure) or self._table.get(Address(_CLOSED, id), Erasure)

    def open(self) -> list[Erasure]:
        return list(self._table.query(_OPEN, Erasure))

    def save(self, erasure: Erasure) -> None:
        self._table.put(erasure, Erasure.pk.exists())

    def close(self, erasure: Erasure) -> None:
        opened = erasure.address
        erasure.pk, erasure.ttl = _CLOSED, int(time.time()) + _REPORT_SECONDS
        self._table.put(erasure)
        self._table.delete(opened)

    def sweep(self) -> Sweep | None:
        return self._table.get(_SWEEP, Sweep)

    def hold_sweep(self, sweeper: str, expires_at: float, progress: object) -> bool:
        """False if another sweeper is alive."""
        is_free = Sweep.pk.does_not_exist() | (Sweep.expires_at <= time.time()) | (Sweep.sweeper == sweeper)
        return self._table.put(
            Sweep(*_SWEEP, sweeper=sweeper, expires_at=expires_at, progress=progress), is_free
        )

    def delete_page(
        self, erasures: list[Erasure], after: Address | None
    ) -> tuple[list[tuple[Address, str]], Address | None]:
        """Delete what is erased on one page of the table. Returns each such item's tag, and the next page."""
        erased = Erased()
        for erasure in erasures:
            erased.learn({erasure.owner: int(erasure.serial)})
        owners, following = self._table.scan_owners(after, self._pace)
        doomed = [(address, tag) for address, tag in owners.items() if tag and erased.covers(tag)]
        # History is never written over by another call. At any other address, new data may have come since.
        history = [address for address, _ in doomed if _is_history(address)]
        counted = self._call_by_call(doomed)
        for start in range(0, len(history), BATCH_WRITE):
            batch = history[start : start + BATCH_WRITE]
            self._wait_to_delete(len(batch))
            self._table.write_many(deletes=batch)
        for address, tag in doomed:
            if _is_history(address):
                continue
            self._wait_to_delete(1)
            if address.pk.startswith(layout.IDEMPOTENCY):
                Idempotency(self._table).erase(address, tag)
            else:
                self._table.delete(address, Item.whose == tag)
        partitions = tuple(
            prefix + each.uid for each in erasures for prefix in (layout.HISTORY, layout.SECRETS)
        )
        unowned = [
            address for address, tag in owners.items() if not tag and address.pk.startswith(partitions)
        ]
        self._pace.consume(len(unowned))
        return [*counted, *self._delete_format_1(self._table.get_many(unowned), erased)], following

    def delete_objects(self, erasure: Erasure) -> Iterator[int]:
        return self._payloads.discard_erased(erasure.owner, Erased({erasure.owner: int(erasure.serial)}))

    def _call_by_call(self, doomed: list[tuple[Address, str]]) -> list[tuple[Address, str]]:
        """With each item that calls share replaced by those calls, since the report counts calls."""
        tags = dict(doomed)
        for address in [address for address in tags if _is_step(address)]:
            self._wait_to_delete(1)
            if isinstance(step := self._table.get_many([address]).get(address), StepRecord):
                tag = tags.pop(address)
                tags |= {Address(address.pk, call_id): tag for call_id in step.calls()}
        return list(tags.items())

    def _wait_to_delete(self, items: int) -> None:
        self._pace.acquire()
        self._pace.consume(items * _READ_UNITS_A_DELETE)

    def _delete_format_1(self, found: dict[Address, Found], erased: Erased) -> Iterator[tuple[Address, str]]:
        """Its history and secrets say inside whose they are, and a record leads to objects and a reply."""
        for address, item in found.items():
            if not (isinstance(item, Item) and not item.whose and erased.covers(item.tag)):
                continue
            if isinstance(item, CallRecord):
                reply = self._table.get(reply_address(address.pk.split("#")[1], item.id), KeptReply)
                for payload in filter(None, (item.detail, item.order)):
                    self._payloads.discard(payload)
                if reply:
                    self._table.delete(reply.address)
            self._wait_to_delete(1)
            self._table.delete(address, Item.whose.does_not_exist())
            yield address, item.tag


def _is_step(address: Address) -> bool:
    return address.pk.startswith(layout.HISTORY) and address.sk == step_of(address.sk)


def _is_history(address: Address) -> bool:
    return address.pk.startswith((layout.HISTORY, layout.REPLIES))
