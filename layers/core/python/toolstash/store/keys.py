"""API keys. A key is `ts_OWNER_ID_SECRET`, so it says where its item is; the item holds only a hash."""

import hashlib
import hmac
import re
import secrets
from collections import OrderedDict

from pynamodb.attributes import UnicodeAttribute

from toolstash.definitions.jsontext import JsonObject
from toolstash.store import layout
from toolstash.store.addresses import Address
from toolstash.store.errors import StoreUnavailable
from toolstash.store.items import Item, still_absent
from toolstash.store.payloads import PackedAttribute
from toolstash.store.reads import ReadSet
from toolstash.store.table import Table

# The owner of admin keys. An agent key's owner is its agent's uid.
ADMIN = "admin"
_TOKEN = re.compile(r"ts_(admin|[0-9a-f]{16})_([0-9a-f]{12})_[0-9a-f]{48}")
_MOST_REMEMBERED = 20_000
_REVOCATIONS = Address(f"{layout.KEYS}revocations")

# The members of a grant.
RESTRICTIONS = frozenset({"tools", "expires_at"})
_OF_AN_ADMIN_KEY = frozenset({"name", "created_at", "expires_at"})
_OF_AN_AGENT_KEY = _OF_AN_ADMIN_KEY | RESTRICTIONS | {"agent", "environment", "account", "person", "can"}


class Key(Item, discriminator="key/1"):
    hash = UnicodeAttribute()
    # What the key may do. It never changes.
    grant = PackedAttribute()

    @property
    def id(self) -> str:
        return self.sk

    @property
    def owner(self) -> str:
        return self.pk.removeprefix(layout.KEYS)

    @property
    def is_admin(self) -> bool:
        return self.owner == ADMIN

    @property
    def unknown_members(self) -> set[str]:
        """What a newer release has put in the grant. Any of it may be a restriction."""
        return set(self.grant) - (_OF_AN_ADMIN_KEY if self.is_admin else _OF_AN_AGENT_KEY)


class RestrictedKey(Key, discriminator="key/2"):
    """0.1.0 passes over the members of a grant that it doesn't know, but refuses a format that it doesn't."""


class Revocations(Item, discriminator="revocations/1"):
    """The admin keys that are being revoked. Revocations take turns here, so that two can't leave no key."""

    ids = PackedAttribute()
    serial = UnicodeAttribute()


class Keys:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._remembered: OrderedDict[str, Key] = OrderedDict()

    @staticmethod
    def address_of(token: str) -> Address | None:
        match = _TOKEN.fullmatch(token)
        return Address(layout.KEYS + match[1], match[2]) if match else None

    def remembered(self, token: str) -> Key | None:
        """A key that was good when last seen: enough to plan a read, never to answer."""
        return self._remembered.get(_hash(token))

    def verify(self, token: str, reads: ReadSet) -> Key | None:
        address, token_hash = self.address_of(token), _hash(token)
        key = reads.get(address, Key) if address else None
        if key is None or not hmac.compare_digest(key.hash, token_hash):
            self._remembered.pop(token_hash, None)
            return None
        self._remembered[key.hash] = key
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered.popitem(last=False)
        return key

    def create(self, owner: str, grant: JsonObject) -> tuple[Key, str]:
        key_id = secrets.token_hex(6)
        token = f"ts_{owner}_{key_id}_{secrets.token_hex(24)}"
        kind = Key if RESTRICTIONS.isdisjoint(grant) else RestrictedKey
        key = kind(layout.KEYS + owner, key_id, hash=_hash(token), grant=grant)
        # On a condition, so that a stalled copy can't land after the key has been revoked.
        self._table.put(key, Key.pk.does_not_exist() | (Key.hash == key.hash))
        return key, token

    def of(self, owner: str) -> list[Key]:
        return list(self._table.query(layout.KEYS + owner, Key))

    def find(self, owner: str, key_id: str) -> Key | None:
        return self._table.get(key_address(owner, key_id), Key)

    def revoke(self, key: Key) -> bool:
        """False, and nothing is done, for the last admin key that never expires."""
        if _is_lasting_admin(key) and not self._announce_revocation(key):
            return False
        self._table.bury(key.address)
        return True

    def delete(self, keys: list[Key]) -> None:
        """For keys that open nothing any more, since their agent or environment is gone."""
        self._table.write_many(deletes=[key.address for key in keys])

    def _announce_revocation(self, key: Key) -> bool:
        for _ in range(20):
            seen = self._table.find(_REVOCATIONS)
            # Read second: a key that `seen` no longer lists was buried before that.
            lasting = {each.id for each in self.of(ADMIN) if _is_lasting_admin(each)}
            leaving = lasting & {key.id, *(seen.ids if isinstance(seen, Revocations) else ())}
            if leaving == lasting:
                return False
            mine = Revocations(*_REVOCATIONS, ids=sorted(leaving), serial=secrets.token_hex(8))
            same = Revocations.serial == seen.serial if isinstance(seen, Revocations) else still_absent(seen)
            if self._table.put(mine, same | (Revocations.serial == mine.serial)):
                return True
        raise StoreUnavailable("other revocations kept getting in first")


def key_address(owner: str, key_id: str) -> Address:
    return Address(layout.KEYS + owner, key_id)


def _is_lasting_admin(key: Key) -> bool:
    return key.is_admin and "expires_at" not in key.grant and not key.unknown_members


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
