"""What one call has read of the table."""

import time
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from toolstash.store.addresses import Address
from toolstash.store.items import Found, Item
from toolstash.store.table import ItemT, Table

T = TypeVar("T")


class ReadSet:
    """One call's view of the table.

    It reads each item once, and only after the call began: so none is behind a change that had returned.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._items: dict[Address, Found | None] = {}
        self._shared: dict[Hashable, Future[Any]] = {}
        self.began = time.time()
        # For a scope that has been erased: the partitions in which an item that names no owner counts as its.
        self.unowned_are_erased: tuple[str, ...] = ()

    def copy(self, keeps: Callable[[Address], bool] | None = None) -> "ReadSet":
        """For another call that may rely on these reads, or on some, and goes on to read for itself."""
        copy, items = ReadSet(self._table), dict(self._items)
        copy._items = {address: items[address] for address in filter(keeps, items)} if keeps else items
        copy._shared = self._shared
        return copy

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        """What `read` gives. Of this set and its copies, the first to ask reads, and the others wait."""
        own: Future[T] = Future()
        first: Future[T] = self._shared.setdefault(key, own)
        if first is own:
            try:
                own.set_result(read())
            except BaseException as error:
                # Those who wait share the failure, and whoever comes later tries again.
                del self._shared[key]
                own.set_exception(error)
        return first.result()

    def fetch(self, addresses: Iterable[Address]) -> None:
        """Read, in one request, those that haven't been read yet."""
        if missing := [address for address in addresses if address not in self._items]:
            self.read_again(missing)

    def read_again(self, addresses: list[Address]) -> None:
        """If that fails, what was read before stays."""
        found = self._table.get_many(list(dict.fromkeys(addresses)))
        self._items.update((address, found.get(address)) for address in addresses)

    def find(self, address: Address) -> Found | None:
        """Whatever is there, readable or not."""
        if address not in self._items:
            self.read_again([address])
        found = self._items[address]
        if not self._table.erased:
            return found
        is_unowned = (
            isinstance(found, Item) and not found.whose and address.pk.startswith(self.unowned_are_erased)
        )
        return found.as_erased() if isinstance(found, Item) and is_unowned else self._table.screened(found)

    def peek(self, address: Address) -> Found | None:
        """What has been read there, without a request."""
        return self._items.get(address)

    def get(self, address: Address, kind: type[ItemT]) -> ItemT | None:
        item = self.find(address)
        return item if isinstance(item, kind) else None
