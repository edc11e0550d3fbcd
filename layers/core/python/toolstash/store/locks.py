"""Locks that lapse, so that a dead holder blocks nobody for long."""

import time

from pynamodb.attributes import NumberAttribute, UnicodeAttribute
from pynamodb.expressions.condition import Condition

from toolstash.definitions import limits
from toolstash.definitions.jsontext import digest
from toolstash.store import layout
from toolstash.store.addresses import Address
from toolstash.store.items import Item
from toolstash.store.table import Table


class Lock(Item, discriminator="lock/1"):
    owner = UnicodeAttribute()
    until = NumberAttribute()


class Locks:
    def __init__(self, table: Table) -> None:
        self._table = table

    def acquire(self, guarded: Address, owner: str, until: float) -> bool:
        return self._take(guarded, owner, until, Lock.pk.does_not_exist() | (Lock.until < time.time()))

    def take_over(self, guarded: Address, holder: str, owner: str, until: float) -> bool:
        """Of all who try while `holder` has the lock, one succeeds."""
        return self._take(guarded, owner, until, (Lock.owner == holder) & (Lock.until >= time.time()))

    def release(self, guarded: Address, owner: str) -> None:
        self._table.delete(_address(guarded), Lock.owner == owner)

    def _take(self, guarded: Address, owner: str, until: float, condition: Condition) -> bool:
        lock = Lock(*_address(guarded), owner=owner, until=until, ttl=int(until) + limits.HOUR)
        # A request that is sent twice must not be refused by its own first copy.
        return self._table.put(lock, condition | (Lock.owner == owner))


def _address(guarded: Address) -> Address:
    return Address(layout.LOCKS + digest(guarded))
