"""Named caches' current values."""

import time

from pynamodb.attributes import NumberAttribute, UnicodeAttribute

from toolstash.definitions import limits
from toolstash.definitions.jsontext import digest
from toolstash.definitions.scope import Scope
from toolstash.rules.basis import Basis
from toolstash.rules.freshness import Provenance
from toolstash.rules.snapshots import Snapshot
from toolstash.store import layout
from toolstash.store.items import Address, Item, PackedAttribute, PayloadAttribute
from toolstash.store.table import Table


class CurrentValue(Item, discriminator="value/1"):
    """Without a value, it says that the filler's latest call left the cache empty."""

    # Microseconds. Of two calls the one that began later wins, whichever write lands last.
    order = NumberAttribute()
    # Which input of the filler gave it.
    input = UnicodeAttribute(null=True)
    origin = PackedAttribute(null=True)
    value = PayloadAttribute(null=True)


def value_address(snapshot: Snapshot, cache: str, scope: Scope, conversation: str | None) -> Address:
    owner = scope.at(snapshot.cache_level(cache))
    is_credential = cache in snapshot.credentials
    parts = digest(snapshot.caches[cache].id, is_credential, owner, None if is_credential else conversation)
    return Address(f"{layout.VALUES}{snapshot.uid}#{parts}")


def order_after(began: float, seen: CurrentValue | None) -> int:
    """Later than what was there, even if another instance's clock is ahead."""
    return max(int(began * 1e6), int(seen.order) + 2 if seen else 0)


def empty_value(address: Address, order: int) -> CurrentValue:
    return CurrentValue(*address, order=order, ttl=int(time.time()) + limits.HOUR)


def filled_value(
    address: Address, order: int, input: str, payload: bytes, made: Provenance, basis: Basis
) -> CurrentValue:
    return CurrentValue(
        *address,
        order=order,
        input=input,
        value=payload,
        origin={"made": made, "basis": basis},
        ttl=int(made.ends) + limits.HOUR,
    )


class Values:
    def __init__(self, table: Table) -> None:
        self._table = table

    def set(self, value: CurrentValue) -> None:
        self._table.put(value, CurrentValue.pk.does_not_exist() | (CurrentValue.order <= value.order))
