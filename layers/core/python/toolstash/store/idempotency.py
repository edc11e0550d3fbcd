"""Idempotency keys: each points at the first call that was made with it."""

import time

from pynamodb.attributes import UnicodeAttribute

from toolstash.definitions import limits
from toolstash.store import layout
from toolstash.store.addresses import Address, ScopeAddresses
from toolstash.store.items import Found, Item, UnknownItem
from toolstash.store.table import Table


class FirstCall(Item, discriminator="once/1"):
    call_id = UnicodeAttribute()
    # Digests of the tool and its arguments: with their defaults, and as they were sent.
    request = UnicodeAttribute()
    sent = UnicodeAttribute()


class SpentKey(Item, discriminator="spent/1"):
    """What an erasure leaves of a key for the rest of its day, so that a retry can't repeat its write."""


def is_spent(found: Found | None, at: ScopeAddresses) -> bool:
    """Whether the key's call has been erased, also where the sweep hasn't come by yet."""
    if isinstance(found, UnknownItem) and found.is_erased:
        return float(found.raw[layout.TTL_ATTRIBUTE]["N"]) > time.time()
    if isinstance(found, FirstCall) and not found.whose:
        return at.was_erased and found.ttl > time.time()
    return isinstance(found, SpentKey) and found.ttl > time.time()


class Idempotency:
    def __init__(self, table: Table) -> None:
        self._table = table

    def claim(
        self, address: Address, seen: Found | None, call_id: str, request: str, sent: str, whose: str
    ) -> bool:
        first = FirstCall(
            *address,
            call_id=call_id,
            request=request,
            sent=sent,
            whose=whose,
            ttl=int(time.time()) + limits.DAY + 1,
        )
        holder = seen.text("call_id") if isinstance(seen, UnknownItem) else getattr(seen, "call_id", None)
        holders = [call_id, holder] if holder else [call_id]
        is_free = FirstCall.pk.does_not_exist() | (FirstCall.ttl <= time.time())
        return self._table.put(first, is_free | FirstCall.call_id.is_in(*holders))

    def erase(self, address: Address, whose: str) -> None:
        """Keep only its address, which is a digest, and its end."""
        telling = (FirstCall.whose, FirstCall.call_id, FirstCall.request, FirstCall.sent)
        self._table.update(address, SpentKey, [each.remove() for each in telling], FirstCall.whose == whose)

    def release(self, address: Address, call_id: str) -> None:
        self._table.delete(address, FirstCall.call_id == call_id)
