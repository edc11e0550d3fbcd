"""The one table. Reads are strongly consistent.

A request that stalls is sent again, and its first copy may still land seconds later. So every write must
be safe to send twice, and to land after the writes that follow it.
"""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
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


def _key(address: Address) -> Raw:
    return {layout.PARTITION_KEY: {"S": address.pk}, layout.SORT_KEY: {"S": address.sk}}
