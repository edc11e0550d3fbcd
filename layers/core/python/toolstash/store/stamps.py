"""Stamps: a counter that every write moves, and a mark for each write still in flight."""

import secrets
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from pynamodb.attributes import NumberAttribute, UnicodeAttribute, UnicodeSetAttribute

from toolstash.definitions import limits
from toolstash.store.addresses import Address
from toolstash.store.errors import StoreUnavailable
from toolstash.store.items import Item
from toolstash.store.table import Table

T = TypeVar("T")
# Longer than any result lasts, so that none outlives the stamp that would make it miss.
_STAMP_SECONDS = limits.TTL_SECONDS + limits.DAY


class Stamp(Item, discriminator="stamp/1"):
    n = NumberAttribute()
    # The tool that wrote last, and the tag of its account.
    by = UnicodeAttribute()
    account = UnicodeAttribute(null=True)
    marks = UnicodeSetAttribute(default=set)

    def is_marked(self, now: float) -> bool:
        return any(lapses_at(mark) > now for mark in self.marks)


def new_mark(expires_at: float) -> str:
    return f"{expires_at:.1f}#{secrets.token_hex(6)}"


def lapses_at(mark: str) -> float:
    return float(mark.partition("#")[0])


class Stamps:
    def __init__(self, table: Table) -> None:
        self._table = table

    def bump(
        self, addresses: Iterable[Address], by: str, account: str | None, mark: str | None = None
    ) -> set[str]:
        """Move the stamps, and mark them for a write. Returns the marks that they now have."""
        now = time.time()
        actions = [
            # A random start keeps a stamp that was swept and made again from repeating a count.
            Stamp.n.set((Stamp.n | secrets.randbits(60)) + 1),
            Stamp.by.set(by),
            Stamp.account.set(account) if account else Stamp.account.remove(),
            Stamp.ttl.set(int(now) + _STAMP_SECONDS),
            *([Stamp.marks.add({mark})] if mark else []),
        ]
        stamps = _side_by_side(lambda address: self._table.update_and_get(address, Stamp, actions), addresses)
        return {mark for stamp in stamps if isinstance(stamp, Stamp) for mark in stamp.marks}

    def unmark(self, addresses: Iterable[Address], marks: set[str], seconds: float) -> None:
        """Waits no longer than `seconds`. A removal that lands later is as good."""

        def remove(address: Address) -> None:
            self._table.update(address, Stamp, [Stamp.marks.delete(marks)], Stamp.n.exists())

        _side_by_side(remove, addresses, seconds)


# Each request takes over a millisecond of CPU, so more threads would add little but TLS handshakes.
_REQUESTS_AT_ONCE = 4
# A 503 is due within 3 s, however many requests are slow in turn.
_BUMP_SECONDS = 2.8


def _side_by_side(
    work: Callable[[Address], T], addresses: Iterable[Address], seconds: float = _BUMP_SECONDS
) -> list[T]:
    """Once a request has failed no other is sent, but those under way are waited for."""
    failures: list[StoreUnavailable] = []

    def unless_failed(address: Address) -> T:
        if failures:
            raise failures[0]
        try:
            return work(address)
        except StoreUnavailable as error:
            failures.append(error)
            raise

    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    futures = [pool.submit(unless_failed, address) for address in addresses]
    pool.shutdown(wait=False)
    if wait(futures, seconds).not_done:
        raise StoreUnavailable("DynamoDB: no reply")
    return [future.result() for future in futures]
