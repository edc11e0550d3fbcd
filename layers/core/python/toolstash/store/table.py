"""The one table. Reads are strongly consistent, and every write must be safe to send twice."""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from pynamodb.connection import Connection
from pynamodb.connection.base import MetaTable
from pynamodb.exceptions import PynamoDBException
from pynamodb.expressions.condition import Condition
from pynamodb.expressions.update import Action

from toolstash.store import layout
from toolstash.store.clients import PlainModelLoader
from toolstash.store.errors import StoreUnavailable, error_code
from toolstash.store.items import Address, Item

ItemT = TypeVar("ItemT", bound=Item)
Raw: TypeAlias = dict[str, Any]

# No attempt starts after RETRY_SECONDS, so that a silent table gives its 503 within 3 s.
ATTEMPT_SECONDS = 2.2
RETRY_SECONDS = 0.6
_BATCH_READ = 100
_BATCH_WRITE = 25


class Table:
    def __init__(self, name: str) -> None:
        self.name = name
        self.connection = Connection(
            connect_timeout_seconds=1,
            read_timeout_seconds=ATTEMPT_SECONDS,
            max_retry_attempts=0,
            max_pool_connections=32,
        )
        keys = {layout.PARTITION_KEY: "HASH", layout.SORT_KEY: "RANGE"}
        description = {
            "TableName": name,
            "KeySchema": [{"AttributeName": key, "KeyType": role} for key, role in keys.items()],
            "AttributeDefinitions": [{"AttributeName": key, "AttributeType": "S"} for key in keys],
        }
        self.connection.add_meta_table(MetaTable(description))
        self.connection.session.get_component("data_loader").file_loader = PlainModelLoader()
        # PynamoDB makes its client without a lock, so make it before any thread does.
        self.client = self.connection.client

    def get(self, address: Address, kind: type[ItemT]) -> ItemT | None:
        item = self.get_many([address]).get(address)
        return item if isinstance(item, kind) else None

    def get_many(self, addresses: Sequence[Address]) -> dict[Address, Item]:
        found: dict[Address, Item] = {}

        def read(keys: list[Any]) -> list[Any]:
            reply = self.connection.batch_get_item(self.name, keys, consistent_read=True)
            items = map(Item.from_raw_data, reply["Responses"].get(self.name, ()))
            found.update((item.address, item) for item in items)
            return list(reply.get("UnprocessedKeys", {}).get(self.name, {}).get("Keys", ()))

        _in_batches([_key(address) for address in addresses], _BATCH_READ, read)
        return found

    def write_many(self, puts: Iterable[Item] = (), deletes: Iterable[Address] = ()) -> None:
        def write(requests: list[Raw]) -> list[Raw]:
            reply = self.connection.batch_write_item(
                self.name,
                put_items=[each["PutRequest"]["Item"] for each in requests if "PutRequest" in each],
                delete_items=[each["DeleteRequest"]["Key"] for each in requests if "DeleteRequest" in each],
            )
            return list(reply.get("UnprocessedItems", {}).get(self.name, ()))

        requests: list[Raw] = [{"PutRequest": {"Item": item.serialize()}} for item in puts]
        requests += [{"DeleteRequest": {"Key": _key(address)}} for address in deletes]
        _in_batches(requests, _BATCH_WRITE, write)

    def put(self, item: Item, condition: Condition | None = None) -> bool:
        """False if the condition didn't hold, which may be because this very write landed already."""
        attributes = item.serialize()
        reply = _send(lambda: self.connection.put_item(self.name, *item.address, attributes, condition))
        return reply is not None

    def update(
        self,
        address: Address,
        kind: type[Item],
        actions: Sequence[Action],
        condition: Condition | None = None,
    ) -> bool:
        return self._update(address, [Item.format.set(kind), *actions], condition, None) is not None

    def update_and_get(self, address: Address, kind: type[ItemT], actions: Sequence[Action]) -> ItemT:
        reply = self._update(address, [Item.format.set(kind), *actions], None, "ALL_NEW")
        assert reply is not None
        return kind.from_raw_data(reply["Attributes"])

    def delete(self, address: Address, condition: Condition | None = None) -> bool:
        return _send(lambda: self.connection.delete_item(self.name, *address, condition)) is not None

    def query(
        self,
        pk: str,
        kind: type[ItemT],
        sort_keys: Condition | None = None,
        descending: bool = False,
        page_size: int | None = None,
    ) -> Iterator[ItemT]:
        """Reads a page only when the one before it has been used up."""
        options: Raw = {"consistent_read": True, "limit": page_size, "scan_index_forward": not descending}
        while page := _send(lambda: self.connection.query(self.name, pk, sort_keys, **options)):
            yield from map(kind.from_raw_data, page["Items"])
            if not page.get("LastEvaluatedKey"):
                return
            options["exclusive_start_key"] = page["LastEvaluatedKey"]

    def count(self, pk: str, sort_keys: Condition, matching: Condition, limit: int) -> int:
        """How many match among the first `limit` items."""
        options: Raw = {"consistent_read": True, "limit": limit, "select": "COUNT"}
        page = _send(lambda: self.connection.query(self.name, pk, sort_keys, matching, **options))
        return int(page["Count"]) if page else 0

    def delete_partition(self, pk: str) -> None:
        self.write_many(deletes=[item.address for item in self.query(pk, Item)])

    def _update(
        self, address: Address, actions: list[Action], condition: Condition | None, returning: str | None
    ) -> Raw | None:
        return _send(
            lambda: self.connection.update_item(
                self.name, *address, actions, condition, return_values=returning
            )
        )


def _key(address: Address) -> Raw:
    return {layout.PARTITION_KEY: {"S": address.pk}, layout.SORT_KEY: {"S": address.sk}}


def _attempts() -> Iterator[None]:
    give_up_at = time.monotonic() + RETRY_SECONDS
    pause = 0.02
    yield
    while time.monotonic() + pause < give_up_at:
        time.sleep(random.uniform(pause / 2, pause))
        pause *= 2
        yield


def _send(request: Callable[[], Raw]) -> Raw | None:
    """The reply, or None if the request's condition didn't hold."""
    for _ in _attempts():
        try:
            return request()
        except PynamoDBException as error:
            code = error_code(error)
            if code == "ConditionalCheckFailedException":
                return None
    raise StoreUnavailable(f"DynamoDB: {code}")


def _in_batches(requests: list[Raw], size: int, send: Callable[[list[Raw]], list[Raw]]) -> None:
    """`send` returns what DynamoDB left unprocessed."""
    for start in range(0, len(requests), size):
        batch = requests[start : start + size]
        while batch:
            batch = _send_some(batch, send)


def _send_some(batch: list[Raw], send: Callable[[list[Raw]], list[Raw]]) -> list[Raw]:
    code = "throttled"
    for _ in _attempts():
        try:
            if len(rest := send(batch)) < len(batch):
                return rest
        except PynamoDBException as error:
            code = error_code(error)
    raise StoreUnavailable(f"DynamoDB: {code}")
