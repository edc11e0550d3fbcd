"""What all items have in common."""

import json
import zlib
from typing import Any, NamedTuple

from pynamodb.attributes import (
    Attribute,
    BinaryAttribute,
    DiscriminatorAttribute,
    NumberAttribute,
    UnicodeAttribute,
)
from pynamodb.constants import BINARY
from pynamodb.models import Model

from toolstash.definitions.jsontext import Json, encode
from toolstash.store import layout


class Address(NamedTuple):
    pk: str
    sk: str = "-"


class Item(Model):
    pk = UnicodeAttribute(hash_key=True, attr_name=layout.PARTITION_KEY)
    sk = UnicodeAttribute(range_key=True, attr_name=layout.SORT_KEY)
    # The item's kind and the version of its format, such as `entry/1`.
    format = DiscriminatorAttribute()
    # When DynamoDB may sweep it. It may do so days late, so no reader relies on it.
    ttl = NumberAttribute(null=True, attr_name=layout.TTL_ATTRIBUTE)

    @property
    def address(self) -> Address:
        return Address(self.pk, self.sk)


def decode(raw: dict[str, Any]) -> Item:
    """Turn an item as DynamoDB sends it into its model."""
    return Item.from_raw_data(raw)


def pack(value: Json) -> bytes:
    return zlib.compress(encode(value).encode(), 3)


def unpack(data: bytes) -> Json:
    return json.loads(zlib.decompress(data))


class PackedAttribute(Attribute[Json]):
    """Small JSON. DynamoDB's own maps and numbers would lose key order and digits."""

    attr_type = BINARY

    def serialize(self, value: Json) -> bytes:
        return pack(value)

    def deserialize(self, value: bytes) -> Json:
        return unpack(value)


class PayloadAttribute(BinaryAttribute):
    """JSON of any size, in the form that `Payloads` gives it."""

    def __init__(self, null: bool = False) -> None:
        super().__init__(legacy_encoding=False, null=null)
