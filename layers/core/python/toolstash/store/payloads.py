"""JSON of any size, as bytes that fit in an item.

The first byte says what the rest is: compressed JSON, a sealed payload, or the key of an S3 object
that holds a payload.
"""

import secrets

from toolstash.definitions.jsontext import Json
from toolstash.store import layout
from toolstash.store.clients import Clients
from toolstash.store.errors import reaching
from toolstash.store.items import Address, pack, unpack
from toolstash.store.vault import Vault

# An item holds up to two payloads and a large basis, within DynamoDB's 400 KB.
LARGEST_INLINE = 128 * 1024
_PLAIN, _SEALED, _IN_S3 = b"j", b"k", b"s"


class Payloads:
    def __init__(self, clients: Clients, bucket: str, vault: Vault) -> None:
        self._clients = clients
        self._bucket = bucket
        self._vault = vault

    def dump(self, value: Json, prefix: str = layout.RESULT_OBJECTS, seal_to: Address | None = None) -> bytes:
        payload = _SEALED + self._vault.seal(pack(value), seal_to) if seal_to else _PLAIN + pack(value)
        if len(payload) <= LARGEST_INLINE:
            return payload
        key = prefix + secrets.token_hex(16)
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
        return unpack(self._vault.open(payload[1:], address) if payload.startswith(_SEALED) else payload[1:])

    def discard(self, payload: bytes) -> None:
        if payload.startswith(_IN_S3):
            with reaching("S3"):
                self._clients["s3"].delete_object(Bucket=self._bucket, Key=payload[1:].decode())
