"""The emulator's table, bucket and key, kept in a data folder.

moto holds only what one request names. That is read from SQLite, and what the request changed is committed
before its reply leaves. So a start loads nothing, however long the history is, and a kill loses nothing.
"""

import base64
import json
import re
import sqlite3
import time
from collections.abc import Callable, Iterable
from functools import partial
from html import unescape
from typing import Any
from urllib.parse import parse_qs, unquote

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.dynamodb.comparisons import OpDefault
from moto.dynamodb.models import dynamodb_backends
from moto.dynamodb.models.dynamo_type import DynamoType, Item
from moto.dynamodb.models.table import Table
from moto.kms.models import kms_backends
from moto.s3.models import s3_backends

from toolstash.local.aws import REGION, RESOURCE_NAME, TABLE_DEFINITION
from toolstash.local.loopback import Request, Response
from toolstash.store.layout import PARTITION_KEY, SORT_KEY, TTL_ATTRIBUTE

# Every other request waits while a page is made, and the handlers wait less than a second for each.
_PAGE_ITEMS = 250
_SORT_KEY_TESTS = {
    "": "1",
    "BETWEEN": "sk BETWEEN ? AND ?",
    "BEGINS_WITH": "instr(sk, ?) = 1",
    **{comparison: f"sk {comparison} ?" for comparison in ("=", "<", "<=", ">", ">=")},
}


class OnDisk:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._table = _Table(database)  # type: ignore[abstract]
        dynamodb_backends[DEFAULT_ACCOUNT_ID][REGION].tables[RESOURCE_NAME] = self._table
        self._bucket = _Bucket(database)
        _restore_kms_key(database)

    def answer(self, service: str, request: Request, ask_moto: Callable[[], Response]) -> Response:
        with self._database:
            if service == "s3":
                return self._bucket.answer(request, ask_moto)
            try:
                response = ask_moto()
                if response.status == 200:
                    self._table.save()
                return response
            finally:
                self._table.forget()


class _Table(Table):
    """moto gets an item before it puts, updates or deletes it, so no change escapes `save`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        super().__init__(
            RESOURCE_NAME,
            DEFAULT_ACCOUNT_ID,
            REGION,
            schema=TABLE_DEFINITION["KeySchema"],
            attr=TABLE_DEFINITION["AttributeDefinitions"],
            billing_mode=TABLE_DEFINITION["BillingMode"],
        )
        self._database = database
        # By its key, the JSON of each item that this request has got. None where there was no item.
        self._as_stored: dict[tuple[str, str], str | None] = {}

    def get_item(
        self, hash_key: DynamoType, range_key: DynamoType | None = None, *rest: Any, **options: Any
    ) -> Item | None:
        if range_key is not None and (key := (hash_key.value, range_key.value)) not in self._as_stored:
            self._as_stored[key] = next(iter(self._load("pk = ? AND sk = ?", key)), None)
        return super().get_item(hash_key, range_key, *rest, **options)

    def query(self, *arguments: Any, **options: Any) -> Any:
        hash_key, comparison, bounds, limit, after, is_ascending, *rest = arguments
        _projection, _index, _is_consistent, filter_expression = rest
        # A query may give less than its limit. But the store's count, which has a filter, reads one page.
        if not limit or isinstance(filter_expression, OpDefault):
            limit = min(limit or _PAGE_ITEMS, _PAGE_ITEMS)
        beyond, order = ("<", "DESC") if is_ascending is False else (">", "ASC")
        tests = ["pk = ?", _SORT_KEY_TESTS[comparison or ""]]
        values = [each.value for each in (hash_key, *bounds)]
        if after:
            tests.append(f"sk {beyond} ?")
            values.append(after[SORT_KEY]["S"])
        # With one more than the page holds, moto sees that there is another page.
        self._load(f"{' AND '.join(tests)} ORDER BY sk {order} LIMIT ?", [*values, limit + 1])
        return super().query(hash_key, comparison, bounds, limit, after, is_ascending, *rest, **options)

    def scan(self, *arguments: Any, **options: Any) -> Any:
        filters, limit, after, *rest = arguments
        limit = limit or _PAGE_ITEMS
        start = (after[PARTITION_KEY]["S"], after[SORT_KEY]["S"]) if after else ("", "")
        self._load("(pk, sk) > (?, ?) ORDER BY pk, sk LIMIT ?", [*start, limit + 1])
        return super().scan(filters, limit, after, *rest, **options)

    def save(self) -> None:
        for key, stored in self._as_stored.items():
            item = super().get_item(DynamoType({"S": key[0]}), DynamoType({"S": key[1]}))
            if item is None:
                if stored is not None:
                    self._database.execute("DELETE FROM items WHERE pk = ? AND sk = ?", key)
                continue
            attributes = item.to_json()["Attributes"]
            if (text := json.dumps(attributes, default=_as_base64)) != stored:
                ttl = attributes.get(TTL_ATTRIBUTE, {}).get("N")
                self._database.execute("REPLACE INTO items VALUES (?, ?, ?, ?)", [*key, ttl, text])

    def forget(self) -> None:
        self.items.clear()
        self._as_stored.clear()

    def _load(self, where: str, values: Iterable[object]) -> list[str]:
        """Hand moto those items, and return their JSON."""
        texts = [
            text for (text,) in self._database.execute(f"SELECT item FROM items WHERE {where}", [*values])
        ]
        for text in texts:
            attributes = json.loads(text, object_hook=_with_bytes)
            pk, sk = DynamoType(attributes[PARTITION_KEY]), DynamoType(attributes[SORT_KEY])
            item = self.items[pk][sk] = Item(pk, sk, {})
            # Past moto's check of its size, which was made when it was stored, and is most of a page's time.
            dict.update(item.attrs, {name: DynamoType(value) for name, value in attributes.items()})
        return texts


def _as_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _with_bytes(value: dict[str, Any]) -> dict[str, Any]:
    match value:
        case {"B": str(text)}:
            return {"B": base64.b64decode(text)}
    return value


class _Bucket:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self._in_moto = backend.create_bucket(RESOURCE_NAME, REGION).keys
        self._put = partial(backend.put_object, RESOURCE_NAME)

    def answer(self, request: Request, ask_moto: Callable[[], Response]) -> Response:
        path, _, query = request.target.partition("?")
        bucket, _, key = unquote(path).removeprefix("/").partition("/")
        if bucket != RESOURCE_NAME:
            return ask_moto()
        try:
            if key:
                return self._for_object(request.method, key, ask_moto)
            if request.method == "GET":
                return self._for_listing(parse_qs(query).get("prefix", [""])[0], ask_moto)
            if "delete" in parse_qs(query, keep_blank_values=True):
                self._delete(map(unescape, re.findall("<Key>(.*?)</Key>", request.body.decode())))
            return ask_moto()
        finally:
            self._in_moto.clear()

    def _for_object(self, method: str, key: str, ask_moto: Callable[[], Response]) -> Response:
        for (body,) in self._database.execute("SELECT body FROM objects WHERE key = ?", [key]):
            self._put(key, body)
        response = ask_moto()
        if method == "PUT" and response.status == 200:
            row = [key, time.time(), self._in_moto[key].value]
            self._database.execute("REPLACE INTO objects VALUES (?, ?, ?)", row)
        elif method == "DELETE":
            self._delete([key])
        return response

    def _for_listing(self, prefix: str, ask_moto: Callable[[], Response]) -> Response:
        """Only their names are wanted."""
        for (key,) in self._database.execute("SELECT key FROM objects WHERE instr(key, ?) = 1", [prefix]):
            self._put(key, b"")
        return ask_moto()

    def _delete(self, keys: Iterable[str]) -> None:
        self._database.executemany("DELETE FROM objects WHERE key = ?", ([key] for key in keys))


def _restore_kms_key(database: sqlite3.Connection) -> None:
    """What moto has sealed names its key's ID, and opens only with that key's material."""
    backend = kms_backends[DEFAULT_ACCOUNT_ID][REGION]
    key = backend.keys.pop(backend.create_key(None, "ENCRYPT_DECRYPT", "SYMMETRIC_DEFAULT", "", None).id)
    [(key_id, key.key_material)] = database.execute("SELECT id, material FROM kms_key")
    key.arn, key.id = key.arn.replace(key.id, key_id), key_id
    backend.keys[key_id] = key
    backend.create_alias(key_id, f"alias/{RESOURCE_NAME}")
