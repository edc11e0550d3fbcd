"""JSON of any size, as bytes that fit in an item.

The first byte says what the rest is: compressed JSON, a sealed payload, or the key of an S3 object
that holds a payload.
"""

import secrets
import zlib
from typing import NamedTuple

from pynamodb.attributes import Attribute, BinaryAttribute
from pynamodb.constants import BINARY

from toolstash.definitions.jsontext import Json, decode, encode
from toolstash.rules.basis import Basis
from toolstash.rules.freshness import Provenance
from toolstash.store import layout
from toolstash.store.addresses import Address
from toolstash.store.clients import Clients
from toolstash.store.errors import Unreadable, reaching
from toolstash.store.vault import Vault

# An item holds up to two payloads and a large basis, within DynamoDB's 400 KB.
LARGEST_INLINE = 128 * 1024
_PLAIN, _SEALED, _IN_S3 = b"j", b"k", b"s"


def pack(value: Json) -> bytes:
    return zlib.compress(encode(value).encode(), 3)


def unpack(data: bytes) -> Json:
    try:
        return decode(zlib.decompress(data))
    except (zlib.error, ValueError):
        raise Unreadable("a stored value is damaged") from None


class PackedAttribute(Attribute[Json]):
    """Small JSON. DynamoDB's own maps and numbers would lose key order and digits."""

    attr_type = BINARY

    def serialize(self, value: Json) -> bytes:
        return pack(value)

    def deserialize(self, value: bytes) -> Json:
        return unpack(value)


class Origin(NamedTuple):
    """What says whether a stored result or value may still be used."""

    provenance: Provenance
    basis: Basis


class OriginAttribute(Attribute[Origin]):
    attr_type = BINARY

    def serialize(self, value: Origin) -> bytes:
        return pack({"made": value.provenance, "basis": value.basis})

    def deserialize(self, value: bytes) -> Origin:
        origin = unpack(value)
        return Origin(Provenance(*origin["made"][: len(Provenance._fields)]), dict(origin["basis"]))


class PayloadAttribute(BinaryAttribute):
    """JSON of any size, in the form that `Payloads` gives it."""

    def __init__(self, null: bool = False, attr_name: str | None = None) -> None:
        super().__init__(legacy_encoding=False, null=null, attr_name=attr_name)


class Payloads:
    def __init__(self, clients: Clients, bucket: str, vault: Vault) -> None:
        self._clients = clients
        self._bucket = bucket
        self._vault = vault

    def dump(
        self,
        value: Json,
        whose: str,
        prefix: str = layout.RESULT_OBJECTS,
        seal_to: Address | None = None,
        is_minor: bool = False,
    ) -> bytes:
        """`is_minor` is for a payload that shares its item with two others, and so gets less room there."""
        payload = _SEALED + self._vault.seal(pack(value), seal_to) if seal_to else _PLAIN + pack(value)
        if len(payload) <= (LARGEST_INLINE // 8 if is_minor else LARGEST_INLINE):
            return payload
        key = prefix + whose + secrets.token_hex(16)
        with reaching("S3"):
            self._clients["s3"].put_object(Bucket=self._bucket, Key=key, Body=payload)
        return _IN_S3 + key.encode()

    def load(self, payload: bytes, address: Address) -> Json:
        if payload.startswith(_IN_S3):
            with reaching("S3"):
                payload = (
                    self._clients["s3"]
                    .get_object(Bucket=self._bucket, Key=payload[1:].decode())["Body"]
                    .read()
                )
        if not payload.startswith((_PLAIN, _SEALED)):
            raise Unreadable("a stored value is in a newer format")
        return unpack(self._vault.open(payload[1:], address) if payload.startswith(_SEALED) else payload[1:])

    def discard(self, payload: bytes) -> None:
        if payload.startswith(_IN_S3):
            with reaching("S3"):
                self._clients["s3"].delete_object(Bucket=self._bucket, Key=payload[1:].decode())
