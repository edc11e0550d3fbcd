"""Definitions: an immutable snapshot for each apply, and a small head that says which one is current."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pynamodb.attributes import MapAttribute, UnicodeAttribute

from toolstash.definitions.jsontext import JsonObject, digest
from toolstash.rules.snapshots import Applied, Snapshot
from toolstash.store import layout
from toolstash.store.errors import StoreUnavailable
from toolstash.store.items import Address, Item, PackedAttribute, PayloadAttribute
from toolstash.store.payloads import Payloads
from toolstash.store.read_set import ReadSet
from toolstash.store.table import Table

_DIRECTORY = f"{layout.DEFINITIONS}directory"


class Head(Item, discriminator="head/1"):
    uid = UnicodeAttribute()
    version = UnicodeAttribute()
    # How often each producer was cleared. Here, it costs a hit no read of its own.
    clears: "MapAttribute[str, Any]" = MapAttribute()  # type: ignore[no-untyped-call]

    def times_cleared(self, producer: str) -> int | None:
        count: int | None = self.clears.attribute_values.get(_clear_slot(producer))
        return count


class StoredSnapshot(Item, discriminator="snapshot/1"):
    applied = PayloadAttribute()


class Listing(Item, discriminator="listing/1"):
    """Lets agents be found without a scan. It is written before the head, and may outlive it."""

    about = PackedAttribute()


def head_address(agent: str) -> Address:
    return Address(f"{layout.DEFINITIONS}head#{agent}")


class Agents:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table = table
        self._payloads = payloads
        self.remembered: dict[str, Snapshot] = {}

    def current(self, name: str, reads: ReadSet | None = None) -> Snapshot | None:
        """The snapshot that the head points at."""
        reads = reads or ReadSet(self._table)
        for _ in range(5):
            head = reads.get(head_address(name), Head)
            if head is None:
                self.remembered.pop(name, None)
                return None
            if snapshot := self._load(name, head.version):
                return snapshot
            # An apply has replaced the snapshot since the head was read.
            reads.read_again([head_address(name)])
        raise StoreUnavailable("the agent's definition keeps changing")

    def all(self, on_trouble: Callable[[StoreUnavailable], None]) -> Iterator[tuple[Snapshot, JsonObject]]:
        """An agent that can't be loaded is reported, and doesn't keep the rest from their turn."""
        listings = list(self._table.query(_DIRECTORY, Listing))
        reads = ReadSet(self._table)
        reads.fetch(head_address(listing.sk) for listing in listings)
        for listing in listings:
            try:
                snapshot = self.current(listing.sk, reads)
            except StoreUnavailable as error:
                on_trouble(error)
                continue
            if snapshot:
                yield snapshot, listing.about

    def replace(self, name: str, previous: Snapshot | None, applied: Applied, about: JsonObject) -> bool:
        """Move the head to a new snapshot, unless it has left `previous`."""
        version = applied["version"]
        payload = self._payloads.dump(applied, layout.DEFINITION_OBJECTS)
        stored = StoredSnapshot(*_snapshot_address(version), applied=payload)
        self._table.write_many([stored, Listing(_DIRECTORY, name, about=about)])
        unmoved = Head.version == previous.version if previous else Head.pk.does_not_exist()
        moved = self._table.update(
            head_address(name),
            Head,
            [Head.uid.set(applied["uid"]), Head.version.set(version), Head.clears.set(Head.clears | {})],
            unmoved | (Head.version == version),
        )
        if not moved:
            self._discard(version)
        elif previous:
            self._discard(previous.version)
        return moved

    def delete(self, snapshot: Snapshot) -> bool:
        gone = Head.pk.does_not_exist()
        deleted = self._table.delete(head_address(snapshot.name), gone | (Head.version == snapshot.version))
        if deleted:
            self._discard(snapshot.version)
        return deleted

    def clear(self, snapshot: Snapshot, producer: str) -> None:
        count = Head.clears[_clear_slot(producer)]
        self._table.update(
            head_address(snapshot.name), Head, [count.set((count | 0) + 1)], Head.uid == snapshot.uid
        )

    def _load(self, name: str, version: str) -> Snapshot | None:
        snapshot = self.remembered.get(name)
        if snapshot and snapshot.version == version:
            return snapshot
        stored = self._table.get(_snapshot_address(version), StoredSnapshot)
        if stored is None:
            return None
        snapshot = self.remembered[name] = Snapshot(self._payloads.load(stored.applied, stored.address))
        return snapshot

    def _discard(self, version: str) -> None:
        # Nothing points at it any more, so one left behind does no harm.
        with suppress(StoreUnavailable):
            if stored := self._table.get(_snapshot_address(version), StoredSnapshot):
                self._table.delete(stored.address)
                self._payloads.discard(stored.applied)


def _snapshot_address(version: str) -> Address:
    return Address(f"{layout.DEFINITIONS}snapshot#{version}")


def _clear_slot(producer: str) -> str:
    """Short, to keep the head within one read unit. Two producers in one slot would only share clears."""
    return "c" + digest(producer)[:7]
