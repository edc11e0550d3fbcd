"""Idempotency keys: each points at the first call that was made with it."""

import time

from pynamodb.attributes import UnicodeAttribute

from toolstash.definitions import limits
from toolstash.store.addresses import Address
from toolstash.store.items import Found, Item, UnknownItem
from toolstash.store.table import Table


class FirstCall(Item, discriminator="once/1"):
    call_id = UnicodeAttribute()
    # Digests of the tool and its arguments: with their defaults, and as they were sent.
    request = UnicodeAttribute()
    sent = UnicodeAttribute()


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
        return self._table.put(first, FirstCall.pk.does_not_exist() | FirstCall.call_id.is_in(*holders))

    def release(self, address: Address, call_id: str) -> None:
        self._table.delete(address, FirstCall.call_id == call_id)
