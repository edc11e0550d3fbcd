"""Named caches' current values."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from pynamodb.attributes import NumberAttribute, UnicodeAttribute

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, digest
from toolstash.rules.basis import Basis
from toolstash.rules.freshness import Provenance
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.items import Item
from toolstash.store.payloads import Origin, OriginAttribute, PayloadAttribute, Payloads
from toolstash.store.table import Table


@dataclass(frozen=True)
class CacheValue:
    """What a named cache holds."""

    content: Json
    provenance: Provenance
    basis: Basis

    @classmethod
    def from_json(cls, parts: Json) -> Self:
        return cls(parts[0], Provenance(*parts[1][: len(Provenance._fields)]), parts[2])

    def as_json(self) -> Json:
        return [self.content, self.provenance, self.basis]

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.content)[:32]


class CurrentValue(Item, discriminator="value/1"):
    """Without a value, it says that the filler's latest call left the cache empty."""

    # Microseconds. Of two calls the one that began later wins, whichever write lands last.
    order = NumberAttribute()
    # Which input of the filler gave it.
    input = UnicodeAttribute(null=True)
    origin = OriginAttribute(null=True)
    value = PayloadAttribute(null=True)


def order_after(began: float, seen: CurrentValue | None) -> int:
    """Later than what was there, even if another instance's clock is ahead."""
    return max(int(began * 1e6), int(seen.order) + 2 if seen else 0)


class Values:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table = table
        self._payloads = payloads

    def load(self, stored: CurrentValue) -> CacheValue:
        return CacheValue(self._payloads.load(stored.value, stored.address), *stored.origin)

    def item(
        self,
        at: ScopeAddresses,
        cache: str,
        order: int,
        input: str | None = None,
        value: CacheValue | None = None,
        payload: bytes | None = None,
    ) -> CurrentValue:
        """An item for `set`. `payload` spares packing a value that has been packed already."""
        address = at.value(cache)
        whose = at.whose(len(at.scope.at(at.snapshot.cache_level(cache))))
        item = CurrentValue(*address, order=order, whose=whose or None, ttl=int(time.time()) + limits.HOUR)
        if value:
            if cache in at.snapshot.credentials:
                payload = self._payloads.dump(value.content, whose, seal_to=address)
            item.input, item.origin = input, Origin(value.provenance, value.basis)
            item.value = payload or self._payloads.dump(value.content, whose)
            item.ttl = int(value.provenance.ends) + limits.HOUR
        return item

    def set(self, value: CurrentValue) -> None:
        self._table.put(value, CurrentValue.order.does_not_exist() | (CurrentValue.order <= value.order))
