"""Envelope encryption under the stack's KMS key."""

import os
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
        # Keeping keys can't serve an old value: each value has its own, and comes from the table.
        self._data_key = lru_cache(maxsize=2048)(self._unwrap)

    def seal(self, data: bytes, address: Address) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        with reaching("KMS"):
            key = self._clients["kms"].generate_data_key(
                KeyId=self._kms_key, KeySpec="AES_256", EncryptionContext=address._asdict()
            )
        wrapped: bytes = key["CiphertextBlob"]
        nonce = os.urandom(_NONCE_BYTES)
        ciphertext = AESGCM(key["Plaintext"]).encrypt(nonce, data, _binding(address))
        return len(wrapped).to_bytes(2) + wrapped + nonce + ciphertext

    def open(self, sealed: bytes, address: Address) -> bytes:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce_at = 2 + int.from_bytes(sealed[:2])
        nonce, ciphertext = sealed[nonce_at : nonce_at + _NONCE_BYTES], sealed[nonce_at + _NONCE_BYTES :]
        if len(nonce) < _NONCE_BYTES:
            raise Unreadable(_DOESNT_OPEN)
        try:
            return AESGCM(self._data_key(sealed[2:nonce_at], address)).decrypt(
                nonce, ciphertext, _binding(address)
            )
        except InvalidTag:
            raise Unreadable(_DOESNT_OPEN) from None

    def _unwrap(self, wrapped: bytes, address: Address) -> bytes:
        with reaching("KMS"):
            try:
                reply = self._clients["kms"].decrypt(
                    KeyId=self._kms_key, CiphertextBlob=wrapped, EncryptionContext=address._asdict()
                )
            except ClientError as error:
                if error_code(error) in _NOT_OURS:
                    raise Unreadable(_DOESNT_OPEN) from None
                raise
        return bytes(reply["Plaintext"])


def _binding(address: Address) -> bytes:
    return "\n".join(address).encode()
