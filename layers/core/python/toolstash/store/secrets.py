"""Secrets' values, sealed, one item for each scope that has one.

A change to one moves and marks its owner's stamp, as a tool's write does a record's. So an instance that has
read all of an owner's secrets can tell from that one item that it still has them.
"""

import secrets
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice

from pynamodb.attributes import UnicodeAttribute
from pynamodb.expressions.condition import Condition

from toolstash.definitions import limits
from toolstash.rules.records import IN_FLIGHT_SECONDS
from toolstash.store import layout
from toolstash.store.addresses import Address, ScopeAddresses, owner_tag, secrets_stamp
from toolstash.store.errors import StoreUnavailable, Unreadable
from toolstash.store.items import Found, Item, still_absent
from toolstash.store.payloads import PackedAttribute, PayloadAttribute, Payloads
from toolstash.store.reads import ReadSet
from toolstash.store.stamps import Stamp, Stamps, lapses_at, new_mark
from toolstash.store.table import Table

_SIBLINGS = 50
_OWNERS_KEPT = 64
_REPLACED_KEPT = 2
# What is kept is read anew this often even so, for a change that moved no stamp, as those of 0.2.0 don't.
_KEPT_SECONDS = 60
# A change takes two requests, each of which has ended within this.
_REQUEST_SECONDS = 3


class StoredSecret(Item, discriminator="secret/1"):
    value = PayloadAttribute()
    # Changes when someone sets the secret, and not when a tool saves a rotated token.
    version = UnicodeAttribute()
    # Changes with every write.
    serial = UnicodeAttribute()
    # `{"scope": [...], "updated": seconds}`
    about = PackedAttribute()
    # The latest values before this one, still sealed, as `[[base64, until when it is redacted], ...]`.
    replaced = PackedAttribute(null=True)
    # What has become of a connection's tokens since they were stored.
    note = UnicodeAttribute(null=True)

    def with_note(self, note: str | None, drops_results: bool = False) -> "StoredSecret":
        """An item for `put_note`."""
        noted = StoredSecret(**self.attribute_values)
        noted.note, noted.serial = note, secrets.token_hex(8)
        if drops_results:
            noted.version = secrets.token_hex(8)
        return noted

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

    @property
    def lately_replaced(self) -> list[tuple[str, float]]:
        return [(sealed, until) for sealed, until in self.replaced or () if until > time.time()]


class Secrets:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table = table
        self._payloads = payloads
        self._stamps = Stamps(table)
        self._began = time.time()
        # For each state of an owner's stamp, the items that have been read under it.
        self._kept: Callable[..., dict[Address, Found | None]] = lru_cache(_OWNERS_KEPT)(lambda *state: {})

    def under_stamp(self, addresses: Sequence[Address], reads: ReadSet) -> list[StoredSecret | None]:
        """One owner's secret at each address. Those that the instance has kept aren't read again."""
        stamp_address = secrets_stamp(addresses[0])
        stamp, now = reads.find(stamp_address), time.time()
        kept: dict[Address, Found | None] = {}
        if stamp is None or (isinstance(stamp, Stamp) and not stamp.is_marked(now)):
            kept = self._kept(stamp_address, stamp and stamp.n, (now - self._began) // _KEPT_SECONDS)
        # What the call has read for itself may be older than the stamp, and so isn't kept.
        missing = [address for address in addresses if address not in kept and not reads.peek(address)]
        found = self._table.get_many(missing)
        kept.update({address: found.get(address) for address in missing})
        items = (self._table.screened(reads.peek(address) or kept[address]) for address in addresses)
        return [item if isinstance(item, StoredSecret) else None for item in items]

    def reveal(self, secret: StoredSecret) -> str | None:
        """None for a value that will never open, which is as good as unset."""
        return self._opened(secret.value, secret.address)

    def to_redact(self, secret: StoredSecret) -> list[str]:
        """Its value, and those of the last day: an upstream often honours both during a rotation."""
        sealed = [secret.value, *(b64decode(each) for each, _ in secret.lately_replaced)]
        return [value for each in sealed if (value := self._opened(each, secret.address))]

    def _opened(self, sealed: bytes, address: Address) -> str | None:
        try:
            return str(self._payloads.load(sealed, address))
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

    def resealed(self, seen: StoredSecret, value: str) -> StoredSecret:
        """An item for `replace`, of the version and data key of one that was opened. It takes no request."""
        secret = seen.with_note(None)
        secret.value = self._payloads.dump_secret(value, seen.address, [seen.value])
        secret.about = {"scope": seen.owner, "updated": time.time()}
        return secret

    def _siblings(self, address: Address) -> Iterator[bytes]:
        """A few of the agent's other secrets, as they are stored. Nothing is read unless it is asked for."""
        for secret in islice(self._table.query(address.pk, StoredSecret, page_size=_SIBLINGS), _SIBLINGS):
            yield secret.value

    def replace(self, seen: Found | None, secret: StoredSecret) -> bool:
        """Store a value, unless another was stored since `seen` was read."""
        if isinstance(seen, StoredSecret) and seen.whose:
            # A request from before an erasure may be replacing a value that was set after it.
            secret.whose = seen.whose
        if isinstance(seen, StoredSecret):
            latest = (b64encode(seen.value).decode(), secret.updated_at + limits.DAY)
            secret.replaced = [latest, *seen.lately_replaced][:_REPLACED_KEPT]
        with self._changing(secret.address):
            return self._table.put(secret, _unchanged(seen) | (StoredSecret.serial == secret.serial))

    def put_note(self, seen: StoredSecret, noted: StoredSecret) -> bool:
        """As `replace`, but the value stays, so the stamp needn't move."""
        return self._table.put(noted, StoredSecret.serial.is_in(seen.serial, noted.serial))

    def unset(self, address: Address, seen: Found | None) -> bool:
        """Delete a value, unless another was stored since `seen` was read."""
        with self._changing(address):
            return self._table.bury(address, _unchanged(seen))

    def of(self, agent_uid: str) -> list[StoredSecret]:
        return list(self._table.query(layout.SECRETS + agent_uid, StoredSecret))

    def delete(self, doomed: list[StoredSecret]) -> None:
        self._table.write_many(deletes=[secret.address for secret in doomed])

    @contextmanager
    def _changing(self, secret: Address) -> Iterator[None]:
        """A change that fails may land later, so its mark stays until it lapses."""
        stamps, now = [secrets_stamp(secret)], time.time()
        own = new_mark(now + 2 * _REQUEST_SECONDS + IN_FLIGHT_SECONDS)
        seen = self._stamps.bump(stamps, "secret", None, own)
        yield
        with suppress(StoreUnavailable):
            lapsed = {mark for mark in seen if lapses_at(mark) <= now}
            self._stamps.unmark(stamps, {own, *lapsed}, _REQUEST_SECONDS)


def _unchanged(seen: Found | None) -> Condition:
    return StoredSecret.serial == seen.serial if isinstance(seen, StoredSecret) else still_absent(seen)
