"""Envelope encryption under the stack's KMS key."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from botocore.exceptions import ClientError

from toolstash.store.addresses import Address
from toolstash.store.clients import Clients
from toolstash.store.errors import Unreadable, error_code, reaching

_NONCE_BYTES = 12
_DOESNT_OPEN = "a sealed value doesn't open"
_NOT_OURS = ("InvalidCiphertextException", "IncorrectKeyException")


class Vault:
    """Sealed data is: the wrapped key's length (2 bytes), that key, a nonce, and AES-GCM ciphertext.

    It is bound to the address of its item, which stands for its agent and scope: a copy won't open.
    """

    def __init__(self, clients: Clients, kms_key: str) -> None:
        self._clients = clients
        self._kms_key = kms_key
        # Keeping keys can't serve an old value, since each value comes from the table.
        self._data_key = lru_cache(maxsize=2048)(self._unwrap)

    def seal(self, data: bytes, address: Address) -> bytes:
        """Under a data key of its own."""
        return _sealed(data, address, *self._new_key(address))

    def seal_with_siblings(self, data: bytes, address: Address, siblings: Iterable[bytes]) -> bytes:
        """Under the data key of other sealed data in its partition; a new one if none of theirs opens."""
        partition = Address(address.pk)
        for wrapped in map(_wrapped_key, siblings):
            with suppress(Unreadable):
                return _sealed(data, address, wrapped, self._data_key(wrapped, partition))
        return _sealed(data, address, *self._new_key(partition))

    def open(self, sealed: bytes, address: Address, with_siblings: bool = False) -> bytes:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        wrapped = _wrapped_key(sealed)
        rest = sealed[2 + len(wrapped) :]
        nonce, ciphertext = rest[:_NONCE_BYTES], rest[_NONCE_BYTES:]
        if len(nonce) < _NONCE_BYTES:
            raise Unreadable(_DOESNT_OPEN)
        key = self._data_key(wrapped, Address(address.pk) if with_siblings else address)
        try:
            return AESGCM(key).decrypt(nonce, ciphertext, _binding(address))
        except InvalidTag:
            raise Unreadable(_DOESNT_OPEN) from None

    def _new_key(self, context: Address) -> tuple[bytes, bytes]:
        """Wrapped, and plain."""
        with reaching("KMS"):
            key = self._clients["kms"].generate_data_key(
                KeyId=self._kms_key, KeySpec="AES_256", EncryptionContext=context._asdict()
            )
        return key["CiphertextBlob"], key["Plaintext"]

    def _unwrap(self, wrapped: bytes, context: Address) -> bytes:
        with reaching("KMS"):
            try:
                reply = self._clients["kms"].decrypt(
                    KeyId=self._kms_key, CiphertextBlob=wrapped, EncryptionContext=context._asdict()
                )
            except ClientError as error:
                if error_code(error) in _NOT_OURS:
                    raise Unreadable(_DOESNT_OPEN) from None
                raise
        return bytes(reply["Plaintext"])


def _sealed(data: bytes, address: Address, wrapped: bytes, key: bytes) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = os.urandom(_NONCE_BYTES)
    return len(wrapped).to_bytes(2) + wrapped + nonce + AESGCM(key).encrypt(nonce, data, _binding(address))


def _wrapped_key(sealed: bytes) -> bytes:
    return sealed[2 : 2 + int.from_bytes(sealed[:2])]


def _binding(address: Address) -> bytes:
    return "\n".join(address).encode()
