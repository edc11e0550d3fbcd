"""Secrets' values, sealed, one item for each scope that has one."""

import secrets
import time

from pynamodb.attributes import UnicodeAttribute

from toolstash.definitions.jsontext import digest
from toolstash.definitions.scope import Scope
from toolstash.rules.snapshots import Snapshot
from toolstash.store import layout
from toolstash.store.items import Address, Item, PackedAttribute, PayloadAttribute
from toolstash.store.payloads import Payloads
from toolstash.store.table import Table
from toolstash.store.vault import Unreadable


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


def secret_address(snapshot: Snapshot, name: str, scope: Scope) -> Address:
    owner = digest(scope.at(snapshot.secrets[name].per))
    return Address(layout.SECRETS + snapshot.uid, f"{snapshot.secret_id(name)}#{owner}")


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

    def seal(
        self, snapshot: Snapshot, name: str, scope: Scope, value: str, version: str | None
    ) -> StoredSecret:
        """An item for `replace`: of the given version, or of a new one."""
        address = secret_address(snapshot, name, scope)
        return StoredSecret(
            *address,
            value=self._payloads.dump(value, seal_to=address),
            version=version or secrets.token_hex(8),
            serial=secrets.token_hex(8),
            about={"scope": scope.at(snapshot.secrets[name].per), "updated": time.time()},
        )

    def replace(self, seen: StoredSecret | None, secret: StoredSecret) -> bool:
        """Store a value, unless another was stored since `seen` was read."""
        unchanged = StoredSecret.serial == seen.serial if seen else StoredSecret.pk.does_not_exist()
        return self._table.put(secret, unchanged | (StoredSecret.serial == secret.serial))

    def of(self, agent_uid: str) -> list[StoredSecret]:
        return list(self._table.query(layout.SECRETS + agent_uid, StoredSecret))

    def delete(self, doomed: list[StoredSecret]) -> None:
        self._table.write_many(deletes=[secret.address for secret in doomed])
