"""One call's view of the table."""

from collections.abc import Callable, Iterable

from toolstash.store.items import Address, Item
from toolstash.store.table import ItemT, Table


class ReadSet:
    """Reads each item once, and only after the call began: so none is behind a change that had returned."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._items: dict[Address, Item | None] = {}
        self._riders: list[Address] = []
        self._check: Callable[[], None] | None = None

    def with_next_fetch(self, addresses: list[Address], check: Callable[[], None]) -> None:
        """Have the next fetch bring these too, and run `check` before anything is made of it."""
        self._riders, self._check = addresses, check

    def fetch(self, addresses: Iterable[Address] = ()) -> None:
        missing = [each for each in dict.fromkeys((*self._riders, *addresses)) if each not in self._items]
        if missing:
            found = self._table.get_many(missing)
            self._items.update((address, found.get(address)) for address in missing)
        if check := self._check:
            self._riders, self._check = [], None
            check()

    def get(self, address: Address, kind: type[ItemT]) -> ItemT | None:
        if address not in self._items:
            self.fetch([address])
        item = self._items[address]
        return item if isinstance(item, kind) else None

    def read_again(self, addresses: list[Address]) -> None:
        """If that fails, what was read before stays."""
        found = self._table.get_many(list(dict.fromkeys(addresses)))
        self._items.update((address, found.get(address)) for address in addresses)
