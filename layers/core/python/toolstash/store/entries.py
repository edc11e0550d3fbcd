"""Entries: a stored result, and the lease on making the next one, in one item."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pynamodb.attributes import NumberAttribute, UnicodeAttribute

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json
from toolstash.rules.leases import Lease
from toolstash.store.addresses import Address
from toolstash.store.items import Item, UnknownItem
from toolstash.store.payloads import Origin, OriginAttribute, PayloadAttribute, Payloads
from toolstash.store.table import Found, Table
from toolstash.store.values import CacheValue

# Kept a while past its end, an entry can tell a miss `expired` from `cold`. It also outlasts any lease.
_GRACE_SECONDS = limits.HOUR


class Entry(Item, discriminator="entry/1"):
    owner = UnicodeAttribute()
    turn = NumberAttribute()
    done = NumberAttribute(default=0)
    lease_basis = UnicodeAttribute(attr_name="for")
    since = NumberAttribute()
    expires_at = NumberAttribute(attr_name="until")
    origin = OriginAttribute(null=True)
    value = PayloadAttribute(null=True)
    # What the run's nested calls put in named caches, by cache.
    nested_cache_values = PayloadAttribute(null=True, attr_name="left")

    @property
    def lease(self) -> Lease:
        return Lease(
            self.owner, int(self.turn), int(self.done), self.lease_basis, self.since, self.expires_at
        )


class PackedResult(NamedTuple):
    """A result in the form in which an entry holds it."""

    origin: Origin
    value: bytes
    nested_cache_values: bytes | None


class Entries:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table = table
        self._payloads = payloads

    def load(self, address: Address, entry: Entry) -> tuple[Json, dict[str, CacheValue]]:
        """The stored result, and the values that its run's nested calls put in named caches."""
        nested = self._payloads.load(entry.nested_cache_values, address) if entry.nested_cache_values else {}
        values = {cache: CacheValue.from_json(value) for cache, value in nested.items()}
        return self._payloads.load(entry.value, address), values

    def pack(
        self,
        result: Json,
        origin: Origin,
        nested: Mapping[str, CacheValue],
        whose: str,
        seal_to: Address | None,
    ) -> PackedResult:
        values = {cache: value.as_json() for cache, value in nested.items()}
        packed_values = self._payloads.dump(values, whose) if values else None
        return PackedResult(origin, self._payloads.dump(result, whose, seal_to=seal_to), packed_values)

    def claim(self, address: Address, seen: Found | None, lease: Lease, whose: str) -> bool:
        """Take the lease, if its owner is still the one that was seen."""
        fields: dict[str, Any] = {
            "owner": lease.owner,
            "turn": lease.turn,
            "lease_basis": lease.basis,
            "since": lease.since,
            "expires_at": lease.expires_at,
            "ttl": max(int(lease.expires_at) + _GRACE_SECONDS, seen.ttl if isinstance(seen, Entry) else 0),
        } | ({"whose": whose} if whose else {})
        if isinstance(seen, UnknownItem):
            # Nothing of an entry that can't be read may stay, to pass for part of this release's result.
            owner = seen.text("owner")
            unchanged = Entry.owner == owner if owner else Entry.owner.does_not_exist()
            return self._table.put(Entry(*address, **fields), unchanged)
        actions = [getattr(Entry, name).set(value) for name, value in fields.items()]
        unchanged = Entry.owner == seen.owner if isinstance(seen, Entry) else Entry.pk.does_not_exist()
        return self._table.update(address, Entry, [*actions, Entry.done.set(Entry.done | 0)], unchanged)

    def finish(self, address: Address, turn: int, result: PackedResult | None) -> bool:
        """End a turn, with a result to store or without. Refused once a later turn has ended."""
        actions = [Entry.done.set(turn)]
        if result:
            (provenance, _), nested = result.origin, result.nested_cache_values
            ends = max(provenance.ends, provenance.began + limits.TIMEOUT_SECONDS)
            actions += [
                Entry.value.set(result.value),
                Entry.nested_cache_values.set(nested) if nested else Entry.nested_cache_values.remove(),
                Entry.origin.set(result.origin),
                Entry.ttl.set(int(ends) + _GRACE_SECONDS),
            ]
        return self._table.update(address, Entry, actions, (Entry.done <= turn) & (Entry.turn >= turn))
