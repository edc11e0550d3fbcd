"""Definitions: an immutable snapshot for each apply, and a small head that says which one is current.

Each snapshot lists the ones that are kept from before it, so the list changes at once with the head.
"""

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import ValidationError
from pynamodb.attributes import MapAttribute, UnicodeAttribute
from pynamodb.expressions.condition import Condition

from toolstash.definitions.base import NAME_PATTERN
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import JsonObject, digest
from toolstash.definitions.models import AgentDefinition
from toolstash.rules.snapshots import Applied, Snapshot
from toolstash.store import layout
from toolstash.store.addresses import Address, head_address
from toolstash.store.errors import StoreUnavailable, Unreadable
from toolstash.store.items import Item, UnknownItem
from toolstash.store.payloads import PackedAttribute, PayloadAttribute, Payloads
from toolstash.store.reads import ReadSet
from toolstash.store.table import Table

_DIRECTORY = f"{layout.DEFINITIONS}directory"
VERSIONS_KEPT = 20


class Head(Item, discriminator="head/1"):
    uid = UnicodeAttribute()
    version = UnicodeAttribute()
    # How often each producer was cleared. Here, it costs a hit no read of its own.
    clears: Any = MapAttribute()  # type: ignore[no-untyped-call]

    def times_cleared(self, producer: str) -> int | None:
        count: int | None = self.clears.as_dict().get(_clear_slot(producer))
        return count


class Version(NamedTuple):
    number: int
    # The snapshot's own `version`, which is random.
    id: str
    about: JsonObject


class StoredSnapshot(Item, discriminator="snapshot/1"):
    applied = PayloadAttribute()
    # This version and those that are kept from before it, newest first.
    versions = PackedAttribute(null=True)


class Listing(Item, discriminator="listing/1"):
    """Lets agents be found without a scan. It is written before the head, and may outlive it."""

    about = PackedAttribute()


class UnreadableDefinition(Unreadable):
    """An agent whose definition can't be read. `remains` is enough to replace or delete it."""

    def __init__(self, remains: Snapshot, cause: str) -> None:
        super().__init__(
            f"The stored definition of `{remains.name}` can't be read: {cause}. A newer release may have "
            "stored it. Apply a definition that this release accepts, or delete the agent."
        )
        self.remains = remains


class Agents:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table = table
        self._payloads = payloads
        self.remembered: dict[str, Snapshot] = {}

    def current(self, name: str, reads: ReadSet | None = None) -> Snapshot | None:
        """The snapshot that the head points at. Raises UnreadableDefinition."""
        if not is_agent_name(name):
            return None
        reads, missing = reads or ReadSet(self._table), None
        for _ in range(5):
            head = reads.find(head_address(name))
            if isinstance(head, UnknownItem):
                uid, version = head.text("uid") or secrets.token_hex(8), head.text("version") or ""
                raise UnreadableDefinition(_remains(name, uid, version), "its format is unknown")
            if not isinstance(head, Head):
                self.remembered.pop(name, None)
                return None
            if head.version == missing:
                raise UnreadableDefinition(_remains(name, head.uid, head.version), "it is missing")
            if snapshot := self._load(name, head):
                return snapshot
            # An apply may have replaced the snapshot since the head was read.
            missing = head.version
            reads.read_again([head_address(name)])
        raise StoreUnavailable("the agent's definition keeps changing")

    def all(self, on_trouble: Callable[[StoreUnavailable], None]) -> Iterator[tuple[Snapshot, JsonObject]]:
        """Every agent, readable or not. One that can't be fetched is reported, and the rest go on."""
        listings = list(self._table.query(_DIRECTORY, Listing))
        reads = ReadSet(self._table)
        reads.fetch(head_address(listing.sk) for listing in listings)
        for listing in listings:
            try:
                snapshot = self.current(listing.sk, reads)
            except UnreadableDefinition as error:
                snapshot = error.remains
            except StoreUnavailable as error:
                on_trouble(error)
                continue
            if snapshot:
                yield snapshot, listing.about

    def replace(self, name: str, previous: Snapshot | None, applied: Applied, about: JsonObject) -> bool:
        """Move the head to a new snapshot, unless it has left `previous`. `about` has its `applied_at`."""
        version, earlier = applied["version"], self.versions(previous) if previous else []
        versions = [Version(earlier[0].number + 1 if earlier else 1, version, about), *earlier]
        listing = Listing(_DIRECTORY, name, about={"updated_at": about["applied_at"]})
        return self._move(
            name, previous, applied, versions[:VERSIONS_KEPT], versions[VERSIONS_KEPT:], [listing]
        )

    def amend(self, previous: Snapshot, applied: Applied) -> bool:
        """As `replace`, for a snapshot of the same definition, which takes its place among the versions."""
        replaced, *earlier = self.versions(previous)
        return self._move(
            previous.name,
            previous,
            applied,
            [replaced._replace(id=applied["version"]), *earlier],
            [replaced],
            [],
        )

    def _move(
        self,
        name: str,
        previous: Snapshot | None,
        applied: Applied,
        kept: list[Version],
        dropped: list[Version],
        beside: list[Item],
    ) -> bool:
        version, payload = applied["version"], self._payloads.dump(applied, "", layout.DEFINITION_OBJECTS)
        self._table.write_many(
            [StoredSnapshot(*_snapshot_address(version), applied=payload, versions=kept), *beside]
        )
        unmoved = _still_at(previous.version) if previous else Head.pk.does_not_exist()
        moved = self._table.update(
            head_address(name),
            Head,
            [Head.uid.set(applied["uid"]), Head.version.set(version), Head.clears.set(Head.clears | {})],
            unmoved | (Head.version == version),
        )
        self._discard(dropped if moved else kept[:1])
        return moved

    def delete(self, snapshot: Snapshot) -> bool:
        gone, versions = Head.pk.does_not_exist(), self.versions(snapshot)
        deleted = self._table.delete(head_address(snapshot.name), gone | _still_at(snapshot.version))
        if deleted:
            self._discard(versions)
        return deleted

    def versions(self, snapshot: Snapshot) -> list[Version]:
        """Its own, then those that are kept from before it."""
        stored = self._table.get(_snapshot_address(snapshot.version), StoredSnapshot)
        listed = stored.versions if stored else None
        return [Version(*each[:3]) for each in listed] if listed else [Version(1, snapshot.version, {})]

    def document(self, version: Version) -> JsonObject | None:
        stored = self._table.get(_snapshot_address(version.id), StoredSnapshot)
        with suppress(Unreadable, LookupError, TypeError):
            return dict(self._payloads.load(stored.applied, stored.address)["document"]) if stored else None
        return None

    def clear(self, snapshot: Snapshot, producer: str) -> None:
        count = Head.clears[_clear_slot(producer)]
        self._table.update(
            head_address(snapshot.name), Head, [count.set((count | 0) + 1)], Head.uid == snapshot.uid
        )

    def _load(self, name: str, head: Head) -> Snapshot | None:
        snapshot = self.remembered.get(name)
        if snapshot and snapshot.version == head.version:
            return snapshot
        self.remembered.pop(name, None)
        stored = self._table.find(_snapshot_address(head.version))
        if stored is None:
            return None
        remains = _remains(name, head.uid, head.version)
        try:
            if not isinstance(stored, StoredSnapshot):
                raise Unreadable
            applied = self._payloads.load(stored.applied, stored.address)
            remains = Snapshot(applied, is_readable=False)
            self._table.erased.learn(remains.erasures)
            snapshot = self.remembered[name] = Snapshot(applied)
        except ValidationError:
            raise UnreadableDefinition(remains, _not_understood(remains.document)) from None
        except (Unreadable, LookupError, TypeError, AttributeError):
            raise UnreadableDefinition(remains, "its format is unknown") from None
        return snapshot

    def _discard(self, versions: list[Version]) -> None:
        # Nothing points at them any more, so one left behind does no harm.
        with suppress(StoreUnavailable):
            found = self._table.get_many([_snapshot_address(version.id) for version in versions])
            self._table.write_many(deletes=found)
            for stored in found.values():
                if isinstance(stored, StoredSnapshot):
                    self._payloads.discard(stored.applied)


def is_agent_name(text: str) -> bool:
    """Any other text may be too long for a key."""
    return re.fullmatch(NAME_PATTERN, text) is not None


def _still_at(version: str) -> Condition:
    return Head.version == version if version else Head.version.does_not_exist()


def _remains(name: str, uid: str, version: str) -> Snapshot:
    empty = Applied(uid=uid, version=version, document={"agent": name}, identities={}, editions={})
    return Snapshot(empty, is_readable=False)


def _not_understood(document: JsonObject) -> str:
    from toolstash.definitions.faults import faults

    fault = next(faults(AgentDefinition, document), None)
    return f"`{Finding(fault.place, '').dotted_place}` isn't understood" if fault else "its format is unknown"


def _snapshot_address(version: str) -> Address:
    return Address(f"{layout.DEFINITIONS}snapshot#{version}")


@lru_cache(maxsize=1024)
def _clear_slot(producer: str) -> str:
    """Short, to keep the head within one read unit. Two producers in one slot would only share clears."""
    return "c" + digest(producer)[:7]
