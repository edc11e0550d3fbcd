"""Entries: a stored result, and the lease on making the next one, in one item."""

from typing import NamedTuple

from pynamodb.attributes import NumberAttribute, UnicodeAttribute

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, digest
from toolstash.definitions.scope import Scope
from toolstash.rules.basis import Basis
from toolstash.rules.freshness import Provenance
from toolstash.rules.leases import Lease
from toolstash.rules.snapshots import Snapshot
from toolstash.store import layout
from toolstash.store.items import Address, Item, PackedAttribute, PayloadAttribute
from toolstash.store.table import Table

# Kept a while past its end, an entry can tell a miss `expired` from `cold`. It also outlasts any lease.
_GRACE_SECONDS = limits.HOUR


class Entry(Item, discriminator="entry/1"):
    owner = UnicodeAttribute()
    turn = NumberAttribute()
    done = NumberAttribute(default=0)
    lease_basis = UnicodeAttribute(attr_name="for")
    since = NumberAttribute()
    until = NumberAttribute()
    # `{"made": [...], "basis": {...}}`
    origin = PackedAttribute(null=True)
    value = PayloadAttribute(null=True)
    # What the run's nested calls put in named caches, by cache.
    left = PayloadAttribute(null=True)

    @property
    def lease(self) -> Lease:
        return Lease(self.owner, int(self.turn), int(self.done), self.lease_basis, self.since, self.until)


class StoredResult(NamedTuple):
    value: bytes
    made: Provenance
    basis: Basis
    left: bytes | None


def entry_address(snapshot: Snapshot, tool: str, scope: Scope, inputs: Json) -> Address:
    # Hashing a JSON array of the parts means that no choice of names can make two keys meet.
    parts = digest(scope.at(snapshot.share(tool)), snapshot.tool_id(tool), inputs)
    return Address(f"{layout.ENTRIES}{snapshot.uid}#{parts}")


class Entries:
    def __init__(self, table: Table) -> None:
        self._table = table

    def claim(self, address: Address, seen: Entry | None, lease: Lease) -> bool:
        """Take the lease, if its owner is still the one that was seen."""
        actions = [
            Entry.owner.set(lease.owner),
            Entry.turn.set(lease.turn),
            Entry.done.set(Entry.done | 0),
            Entry.lease_basis.set(lease.basis),
            Entry.since.set(lease.since),
            Entry.until.set(lease.until),
            Entry.ttl.set(max(int(lease.until) + _GRACE_SECONDS, seen.ttl if seen else 0)),
        ]
        unchanged = Entry.owner == seen.owner if seen else Entry.pk.does_not_exist()
        return self._table.update(address, Entry, actions, unchanged)

    def finish(self, address: Address, turn: int, result: StoredResult | None) -> bool:
        """End a turn, with a result to store or without. Refused once a later turn has ended."""
        actions = [Entry.done.set(turn)]
        if result:
            payload, made, basis, left = result
            actions += [
                Entry.value.set(payload),
                Entry.left.set(left) if left else Entry.left.remove(),
                Entry.origin.set({"made": made, "basis": basis}),
                Entry.ttl.set(int(max(made.ends, made.began + limits.TIMEOUT_SECONDS)) + _GRACE_SECONDS),
            ]
        return self._table.update(address, Entry, actions, (Entry.done <= turn) & (Entry.turn >= turn))
