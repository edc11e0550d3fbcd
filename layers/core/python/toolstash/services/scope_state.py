"""The state of all that results depend on, as one call reads it for one scope."""

import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from toolstash.definitions.scope import Scope
from toolstash.rules.basis import CLEAR, REVISION, SECRET, STAMP, VALUE, Basis, changes
from toolstash.rules.snapshots import Snapshot
from toolstash.store.addresses import ScopeAddresses, head_address
from toolstash.store.agents import Head
from toolstash.store.items import UnknownItem
from toolstash.store.secrets import StoredSecret
from toolstash.store.stamps import Stamp
from toolstash.store.store import Store
from toolstash.store.table import ReadSet
from toolstash.store.values import CacheValue, CurrentValue


@dataclass(frozen=True)
class ScopeState:
    store: Store
    at: ScopeAddresses
    reads: ReadSet
    # Values that hold whatever the store says: filled earlier in this run, or fixed when it was asked for.
    pinned_values: Mapping[str, CacheValue | None] = field(default_factory=dict)

    @property
    def snapshot(self) -> Snapshot:
        return self.at.snapshot

    @property
    def scope(self) -> Scope:
        return self.at.scope

    def observe(self, names: Iterable[str]) -> Basis:
        """The state of these dependencies, reading those that haven't been read yet in one request."""
        wanted = list(dict.fromkeys(names))
        self.reads.fetch(self.at.of_dependencies(wanted))
        return {name: self._state(name) for name in wanted}

    def stamp(self, name: str) -> Stamp | None:
        return self.reads.get(self.at.stamp(name), Stamp)

    def write_in_flight(self, names: Iterable[str]) -> bool:
        """A stamp that can't be read may hold a mark, so it counts as marked."""
        now, stamps = (
            time.time(),
            (self.reads.find(self.at.stamp(name)) for name in names if name.startswith(STAMP)),
        )
        return any(
            stamp.is_marked(now) if isinstance(stamp, Stamp) else stamp is not None for stamp in stamps
        )

    def stored_secret(self, name: str) -> StoredSecret | None:
        return self.reads.get(self.at.secret(name), StoredSecret)

    def stored_value(self, cache: str) -> CurrentValue | None:
        return self.reads.get(self.at.value(cache), CurrentValue)

    def current(self, cache: str) -> CacheValue | None:
        """A named cache's current value; None if it is empty."""
        if cache in self.pinned_values:
            return self.pinned_values[cache]
        filler = self.snapshot.fillers.get(cache)
        stored = self.stored_value(cache) if filler else None
        if not (filler and stored and stored.value and stored.origin):
            return None
        provenance, basis = stored.origin
        if time.time() >= provenance.window_end(self.snapshot.caches[cache].ttl):
            return None
        if changes(basis, self.observe([*self.snapshot.standing_dependencies(filler), *basis])):
            return None
        return self.store.values.load(stored)

    def _state(self, name: str) -> str | int | None:
        subject = name.partition(":")[2]
        if name.startswith(STAMP):
            stamp = self.reads.find(self.at.stamp(name))
            if not isinstance(stamp, UnknownItem):
                return int(stamp.n) if isinstance(stamp, Stamp) else None
        elif name.startswith(REVISION):
            return self.snapshot.revisions.get((subject, self.scope.environment))
        elif name.startswith(CLEAR):
            head = self.reads.get(head_address(self.snapshot.name), Head)
            return head.times_cleared(subject) if head else None
        elif name.startswith(SECRET):
            secret = self.stored_secret(subject) if subject in self.snapshot.secrets else None
            return secret.version if secret else None
        elif name.startswith(VALUE):
            value = self.current(subject)
            return value.fingerprint if value else None
        # A state that can't be read must match nothing, and least of all "absent".
        return secrets.token_hex(8)
