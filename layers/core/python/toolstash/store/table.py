"""The one table. Reads are strongly consistent.

A request that stalls is sent again, and its first copy may still land seconds later. So every write must
be safe to send twice, and to land after the writes that follow it.
"""

import secrets
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from pynamodb.expressions.condition import Condition
from pynamodb.expressions.update import Action
from pynamodb.pagination import RateLimiter

from toolstash.definitions import limits
from toolstash.store import layout
from toolstash.store.addresses import Address
from toolstash.store.dynamodb import PATIENCE_SECONDS, connect, in_batches, send
from toolstash.store.erased import Erased
from toolstash.store.items import Found, Item, Raw, Tombstone, address_of, item_from

T = TypeVar("T")
ItemT = TypeVar("ItemT", bound=Item)

_BATCH_READ = 100
BATCH_WRITE = 25


class Table:
    def __init__(self, name: str) -> None:
        self.name = name
        self.erased = Erased()
        self.connection = connect(name)

    def get(self, address: Address, kind: type[ItemT]) -> ItemT | None:
        item = self.find(address)
        return item if isinstance(item, kind) else None

    def find(self, address: Address) -> Found | None:
        """Whatever is there, readable or not."""
        return self.screened(self.get_many([address]).get(address))

    def screened(self, found: Found | None) -> Found | None:
        """An item that has been erased can't be read, though it may be there until the sweep comes by."""
        return found.as_erased() if isinstance(found, Item) and self._is_erased(found) else found

    def get_many(self, addresses: Sequence[Address]) -> dict[Address, Found]:
        found: dict[Address, Found] = {}

        def read(keys: list[Any]) -> list[Any]:
            reply = self.connection.batch_get_item(self.name, keys, consistent_read=True)
            found.update((address_of(raw), item_from(raw)) for raw in reply["Responses"].get(self.name, ()))
            return list(reply.get("UnprocessedKeys", {}).get(self.name, {}).get("Keys", ()))

        in_batches([_key(address) for address in addresses], _BATCH_READ, read)
        return found

    def write_many(
        self, puts: Iterable[Item] = (), deletes: Iterable[Address] = (), patience: float = PATIENCE_SECONDS
    ) -> None:
        """What is throttled or fails is sent again for no longer than the seconds of `patience`."""

        def write(requests: list[Raw]) -> list[Raw]:
            reply = self.connection.batch_write_item(
                self.name,
                put_items=[each["PutRequest"]["Item"] for each in requests if "PutRequest" in each],
                delete_items=[each["DeleteRequest"]["Key"] for each in requests if "DeleteRequest" in each],
            )
            return list(reply.get("UnprocessedItems", {}).get(self.name, ()))

        requests: list[Raw] = [
            {"PutRequest": {"Item": item.serialize()}} for item in puts if not self._is_erased(item)
        ]
        requests += [{"DeleteRequest": {"Key": _key(address)}} for address in deletes]
        in_batches(requests, BATCH_WRITE, write, patience)

    def put(self, item: Item, condition: Condition | None = None) -> bool:
        """False if the condition didn't hold, which may be because this very write landed already."""
        if self._is_erased(item):
            return True
        attributes = item.serialize()
        reply = send(lambda: self.connection.put_item(self.name, *item.address, attributes, condition))
        return reply is not None

    def update(
        self,
        address: Address,
        kind: type[Item],
        actions: Sequence[Action],
        condition: Condition | None = None,
    ) -> bool:
        return self._update(address, [Item.format.set(kind), *actions], condition, None) is not None

    def update_and_get(self, address: Address, kind: type[Item], actions: Sequence[Action]) -> Found:
        reply = self._update(address, [Item.format.set(kind), *actions], None, "ALL_NEW")
        assert reply is not None
        return item_from(reply["Attributes"])

    def delete(self, address: Address, condition: Condition | None = None) -> bool:
        return send(lambda: self.connection.delete_item(self.name, *address, condition)) is not None

    def bury(self, address: Address, condition: Condition | None = None) -> bool:
        """Delete an item by putting a tombstone in its place."""
        stone = Tombstone(*address, serial=secrets.token_hex(8), ttl=int(time.time()) + limits.HOUR)
        return self.put(stone, None if condition is None else condition | (Tombstone.serial == stone.serial))

    def query(
        self,
        pk: str,
        kind: type[ItemT],
        sort_keys: Condition | None = None,
        descending: bool = False,
        page_size: int | None = None,
    ) -> Iterator[ItemT]:
        """The readable items of that kind. A page is read only when the one before it has been used up."""
        options: Raw = {"consistent_read": True, "limit": page_size, "scan_index_forward": not descending}
        while page := send(lambda: self.connection.query(self.name, pk, sort_keys, **options)):
            items = (self.screened(item_from(raw)) for raw in page["Items"])
            yield from (item for item in items if isinstance(item, kind))
            if not page.get("LastEvaluatedKey"):
                return
            options["exclusive_start_key"] = page["LastEvaluatedKey"]

    def count(self, pk: str, sort_keys: Condition, matching: Condition, limit: int) -> int:
        """How many match among the first `limit` items."""
        options: Raw = {"consistent_read": True, "limit": limit, "select": "COUNT"}
        page = send(lambda: self.connection.query(self.name, pk, sort_keys, matching, **options))
        return int(page["Count"]) if page else 0

    def scan_owners(
        self, after: Address | None, pace: RateLimiter
    ) -> tuple[dict[Address, str | None], Address | None]:
        """A page of the whole table: each item's `whose`, and where the next page begins."""
        options: Raw = {"consistent_read": True, "exclusive_start_key": after and _key(after)}
        pace.acquire()
        page = send(lambda: self.connection.scan(self.name, attributes_to_get=layout.SCANNED, **options))
        assert page is not None
        pace.consume(page.get("ConsumedCapacity", {}).get("CapacityUnits", 0))
        owners = {address_of(raw): raw.get(layout.OWNER_ATTRIBUTE, {}).get("S") for raw in page["Items"]}
        return owners, address_of(last) if (last := page.get("LastEvaluatedKey")) else None

    def _is_erased(self, item: Item) -> bool:
        return bool(self.erased) and self.erased.covers(item.tag)

    def _update(
        self, address: Address, actions: list[Action], condition: Condition | None, returning: str | None
    ) -> Raw | None:
        return send(
            lambda: self.connection.update_item(
                self.name, *address, actions, condition, return_values=returning
            )
        )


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


def _key(address: Address) -> Raw:
    return {layout.PARTITION_KEY: {"S": address.pk}, layout.SORT_KEY: {"S": address.sk}}
