"""JSON of any size, as bytes that fit in an item.

The first byte says what the rest is: compressed JSON, a sealed payload, or the key of an S3 object
that holds a payload.
"""

import secrets
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pynamodb.attributes import Attribute, BinaryAttribute
from pynamodb.constants import BINARY

from toolstash import memory
from toolstash.definitions.jsontext import Json, from_bytes, to_bytes_and_tell
from toolstash.rules.basis import Basis
from toolstash.rules.freshness import Provenance
from toolstash.store import layout
from toolstash.store.addresses import Address
from toolstash.store.clients import Clients
from toolstash.store.erased import Erased
from toolstash.store.errors import StoreUnavailable, Unreadable, reaching
from toolstash.store.vault import Vault

# An item holds up to two payloads and a large basis, within DynamoDB's 400 KB.
LARGEST_INLINE = 128 * 1024
_PLAIN, _SEALED, _SEALED_WITH_SIBLINGS, _IN_S3 = b"j", b"k", b"K", b"s"
# Follows JSON that holds a number which a float would round, so that all other JSON is read the fast way.
_LONG_NUMBERS = b" "
_SHORT_BYTES = 1024


def pack(value: Json) -> bytes:
    text, has_long_numbers = to_bytes_and_tell(value)
    # Clearing zlib's usual tables takes longer than compressing a short text.
    packer = zlib.compressobj(3, memLevel=zlib.DEF_MEM_LEVEL if len(text) > _SHORT_BYTES else 4)
    return packer.compress(text + _LONG_NUMBERS * has_long_numbers) + packer.flush()


def unpack(data: bytes) -> Json:
    try:
        text = zlib.decompress(data)
        if len(text) >= memory.NEGLIGIBLE_BYTES:
            memory.make_room(text)
        return from_bytes(text, has_long_numbers=text.endswith(_LONG_NUMBERS))
    except (zlib.error, ValueError):
        raise Unreadable("a stored value is damaged") from None


def is_inline(payload: bytes) -> bool:
    """Whether it can be loaded without a request."""
    return payload.startswith(_PLAIN)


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
        return Origin(Provenance.from_json(origin["made"]), dict(origin["basis"]))


class PayloadAttribute(BinaryAttribute):
    """JSON of any size, in the form that `Payloads` gives it."""

    def __init__(self, null: bool = False, attr_name: str | None = None) -> None:
        super().__init__(legacy_encoding=False, null=null, attr_name=attr_name)


class Payloads:
    def __init__(self, clients: Clients, bucket: str, vault: Vault, erased: Erased) -> None:
        self._clients = clients
        self._bucket = bucket
        self._vault = vault
        self._erased = erased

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
        if not self._erased.covers(whose):
            with reaching("S3"):
                self._clients["s3"].put_object(Bucket=self._bucket, Key=key, Body=payload)
        return _IN_S3 + key.encode()

    def dump_secret(self, value: str, address: Address, siblings: Iterable[bytes]) -> bytes:
        """Sealed under the data key of the partition's other secrets, so one KMS request opens all."""
        sealed = (each[1:] for each in siblings if each.startswith(_SEALED_WITH_SIBLINGS))
        return _SEALED_WITH_SIBLINGS + self._vault.seal_with_siblings(pack(value), address, sealed)

    def load(self, payload: bytes, address: Address) -> Json:
        if payload.startswith(_IN_S3):
            with reaching("S3"):
                payload = (
                    self._clients["s3"]
                    .get_object(Bucket=self._bucket, Key=payload[1:].decode())["Body"]
                    .read()
                )
        if payload.startswith((_SEALED, _SEALED_WITH_SIBLINGS)):
            return unpack(self._vault.open(payload[1:], address, payload.startswith(_SEALED_WITH_SIBLINGS)))
        if not payload.startswith(_PLAIN):
            raise Unreadable("a stored value is in a newer format")
        return unpack(payload[1:])

    def discard(self, payload: bytes) -> None:
        if payload.startswith(_IN_S3):
            with reaching("S3"):
                self._clients["s3"].delete_object(Bucket=self._bucket, Key=payload[1:].decode())

    def discard_erased(self, tag: str, erased: Erased) -> Iterator[int]:
        """Delete an owner's objects that are erased, and yield how many went with each page."""
        s3 = self._clients["s3"]
        with reaching("S3"):
            for prefix in layout.CALL_OBJECTS:
                for page in s3.get_paginator("list_objects_v2").paginate(
                    Bucket=self._bucket, Prefix=prefix + tag
                ):
                    keys = [each["Key"] for each in page.get("Contents", ())]
                    doomed = [{"Key": key} for key in keys if erased.covers(key.removeprefix(prefix))]
                    if doomed and s3.delete_objects(Bucket=self._bucket, Delete={"Objects": doomed}).get(
                        "Errors"
                    ):
                        raise StoreUnavailable("S3: some objects were not deleted")
                    yield len(doomed)
