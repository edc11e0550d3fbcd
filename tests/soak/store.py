"""moto in the soak's own process, where its items can be read and swept without a request."""

import base64
import time
import zlib

from moto.core import DEFAULT_ACCOUNT_ID
from moto.dynamodb.models import dynamodb_backends
from moto.dynamodb.models.dynamo_type import DynamoType
from moto.s3.models import s3_backends

from tests.soak import cheap_moto
from toolstash.local.aws import REGION
from toolstash.local.emulator import Emulator
from toolstash.store import layout

_NAME = "toolstash"


class Store(Emulator):
    def __init__(self):
        super().__init__(folder=None)
        cheap_moto.spare_updates()

    def answer(self, request):
        if operation_of(request) not in cheap_moto.ON_ITEMS:
            return super().answer(request)
        with self._lock:
            return cheap_moto.answer(operation_of(request), request.body)

    def sweep(self, key):
        """Deletes the item if its time to live has passed, as DynamoDB may at any moment. True if it did."""
        pk, sk = DynamoType(key[layout.PARTITION_KEY]), DynamoType(key[layout.SORT_KEY])
        with self._lock:
            item = self._table().get_item(pk, sk)
            ttl = item and item.attrs.get(layout.TTL_ATTRIBUTE)
            return bool(ttl and float(ttl.value) < time.time() and self._table().delete_item(pk, sk))

    def contents(self):
        """The text of each item and object, by its key."""
        with self._lock:
            items = {
                f"{item.hash_key.value} {item.range_key.value}": text_of(item.to_json())
                for item in self._table().all_items()
            }
            return items | {key: unpacked(stored.value) for key, stored in self._objects().items()}

    def empty(self):
        """Only keys stay, so that the admin's still works."""
        with self._lock:
            items = self._table().items
            for pk in [pk for pk in items if not pk.value.startswith(layout.KEYS)]:
                del items[pk]
            for key in list(self._objects()):
                del self._objects()[key]

    def _table(self):
        return dynamodb_backends[DEFAULT_ACCOUNT_ID][REGION].get_table(_NAME)

    def _objects(self):
        return s3_backends[DEFAULT_ACCOUNT_ID]["aws"].get_bucket(_NAME).keys


def operation_of(request):
    """Empty for S3."""
    return request.headers.get("X-Amz-Target", "").partition(".")[2]


def text_of(document):
    """All that a part of DynamoDB's JSON says to someone who has no key to decrypt with."""
    match document:
        case {"B": str(encoded)}:
            return unpacked(base64.b64decode(encoded))
        case bytes():
            return unpacked(document)
        case dict():
            return " ".join(map(text_of, document.values()))
        case list():
            return " ".join(map(text_of, document))
    return str(document)


def unpacked(data):
    """Compressed JSON stands alone, or after a byte that says what it is."""
    for start in (0, 1):
        try:
            return zlib.decompress(data[start:]).decode()
        except zlib.error:
            continue
    return data.decode("latin-1")
