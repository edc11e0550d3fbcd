"""Secrets' values, sealed, one item for each scope that has one."""

import secrets
import time
from collections.abc import Iterator
from itertools import islice

from pynamodb.attributes import UnicodeAttribute
from pynamodb.expressions.condition import Condition

from toolstash.store import layout
from toolstash.store.addresses import Address, ScopeAddresses, owner_tag
from toolstash.store.errors import Unreadable
from toolstash.store.items import Found, Item, still_absent
from toolstash.store.payloads import PackedAttribute, PayloadAttribute, Payloads
from toolstash.store.table import Table

_SIBLINGS = 50


class StoredSecret(Item, discriminator="secret/1"):
    value = PayloadAttribute()
    # Changes when someone sets the secret, and not when a tool saves a rotated token.
    version = UnicodeAttribute()
    # Changes with every write.
    serial = UnicodeAttribute()
    # `{"scope": [...], "updated": seconds}`
    about = PackedAttribute()

    @property
    def secret_id(self) -> str:
        return self.sk.partition("#")[0]

    @property
    def owner(self) -> list[str]:
        """As much of a scope as its level has."""
        return list(self.about["scope"])

    @property
    def tag(self) -> str:
        return self.whose or owner_tag(self.pk.removeprefix(layout.SECRETS), tuple(self.owner))

    @property
    def updated_at(self) -> float:
        return float(self.about["updated"])


class Secrets:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table = table
        self._payloads = payloads

    def reveal(self, secret: StoredSecret) -> str | None:
        """None for a value that will never open, which is as good as unset."""
        try:
            return str(self._payloads.load(secret.value, secret.address))
        except Unreadable:
            return None

    def seal(self, at: ScopeAddresses, name: str, value: str, version: str | None) -> StoredSecret:
        """An item for `replace`: of the given version, or of a new one."""
        address, owner = at.secret(name), at.scope.at(at.snapshot.secrets[name].per)
        whose = at.whose(len(owner))
        return StoredSecret(
            *address,
            value=self._payloads.dump_secret(value, address, self._siblings(address)),
            version=version or secrets.token_hex(8),
            serial=secrets.token_hex(8),
            about={"scope": owner, "updated": time.time()},
            whose=whose,
        )

    def _siblings(self, address: Address) -> Iterator[bytes]:
        """A few of the agent's other secrets, as they are stored. Nothing is read unless it is asked for."""
        for secret in islice(self._table.query(address.pk, StoredSecret, page_size=_SIBLINGS), _SIBLINGS):
            yield secret.value

    def replace(self, seen: Found | None, secret: StoredSecret) -> bool:
        """Store a value, unless another was stored since `seen` was read."""
        if isinstance(seen, StoredSecret) and seen.whose:
            # A request from before an erasure may be replacing a value that was set after it.
            secret.whose = seen.whose
        return self._table.put(secret, _unchanged(seen) | (StoredSecret.serial == secret.serial))

    def unset(self, address: Address, seen: Found | None) -> bool:
        """Delete a value, unless another was stored since `seen` was read."""
        return self._table.bury(address, _unchanged(seen))

    def of(self, agent_uid: str) -> list[StoredSecret]:
        return list(self._table.query(layout.SECRETS + agent_uid, StoredSecret))

    def delete(self, doomed: list[StoredSecret]) -> None:
        self._table.write_many(deletes=[secret.address for secret in doomed])


def _unchanged(seen: Found | None) -> Condition:
    return StoredSecret.serial == seen.serial if isinstance(seen, StoredSecret) else still_absent(seen)
