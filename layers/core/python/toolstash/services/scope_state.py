"""What is so, for one scope, since a call began: the state of whatever results depend on."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from toolstash.definitions.jsontext import Json, digest
from toolstash.definitions.scope import Scope
from toolstash.rules.basis import CLEAR, REVISION, SECRET, STAMP, VALUE, Basis, changes
from toolstash.rules.freshness import Provenance
from toolstash.rules.snapshots import Snapshot
from toolstash.store.agents import Head, head_address
from toolstash.store.items import Address
from toolstash.store.read_set import ReadSet
from toolstash.store.secrets import StoredSecret, secret_address
from toolstash.store.stamps import Stamp, stamp_address
from toolstash.store.store import Store
from toolstash.store.values import CurrentValue, value_address


@dataclass(frozen=True)
class Value:
    """A named cache's current value."""

    content: Json
    made: Provenance
    basis: Basis

    @classmethod
    def from_json(cls, parts: Json) -> "Value":
        return cls(parts[0], Provenance(*parts[1]), parts[2])

    def as_json(self) -> Json:
        return [self.content, self.made, self.basis]

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.content)[:32]


@dataclass
class ScopeState:
    store: Store
    snapshot: Snapshot
    scope: Scope
    conversation: str | None
    reads: ReadSet
    # Values that hold whatever the store says: filled earlier in this run, or fixed when it was asked for.
    known_values: Mapping[str, Value | None] = field(default_factory=dict)

    def addresses(self, names: Iterable[str]) -> Iterator[Address]:
        """The items that observing these dependencies takes."""
        for name in names:
            subject = name.partition(":")[2]
            if name.startswith(STAMP):
                yield self.stamp_address(name)
            elif name.startswith(CLEAR):
                yield head_address(self.snapshot.name)
            elif name.startswith(SECRET) and subject in self.snapshot.secrets:
                yield self.secret_address(subject)
            elif name.startswith(VALUE) and subject in self.snapshot.fillers:
                yield self.value_address(subject)
                yield from self.addresses(self.snapshot.standing_dependencies(self.snapshot.fillers[subject]))

    def observe(self, names: Iterable[str]) -> Basis:
        wanted = list(dict.fromkeys(names))
        self.reads.fetch(self.addresses(wanted))
        return {name: self._state(name) for name in wanted}

    def stamp(self, name: str) -> Stamp | None:
        return self.reads.get(self.stamp_address(name), Stamp)

    def write_in_flight(self, names: Iterable[str]) -> bool:
        now = time.time()
        stamps = (self.stamp(name) for name in names if name.startswith(STAMP))
        return any(stamp and stamp.is_marked(now) for stamp in stamps)

    def stored_secret(self, name: str) -> StoredSecret | None:
        return self.reads.get(self.secret_address(name), StoredSecret)

    def stored_value(self, cache: str) -> CurrentValue | None:
        return self.reads.get(self.value_address(cache), CurrentValue)

    def current(self, cache: str) -> Value | None:
        if cache in self.known_values:
            return self.known_values[cache]
        filler = self.snapshot.fillers.get(cache)
        stored = self.stored_value(cache) if filler else None
        if not (filler and stored and stored.value):
            return None
        made, basis = Provenance(*stored.origin["made"]), stored.origin["basis"]
        if time.time() >= made.window_end(self.snapshot.caches[cache].ttl):
            return None
        if changes(basis, self.observe([*self.snapshot.standing_dependencies(filler), *basis])):
            return None
        return Value(self.store.payloads.load(stored.value, stored.address), made, basis)

    def stamp_address(self, name: str) -> Address:
        return stamp_address(self.snapshot.uid, self.scope, name)

    def secret_address(self, name: str) -> Address:
        return secret_address(self.snapshot, name, self.scope)

    def value_address(self, cache: str) -> Address:
        return value_address(self.snapshot, cache, self.scope, self.conversation)

    def _state(self, name: str) -> str | int | None:
        subject = name.partition(":")[2]
        if name.startswith(STAMP):
            stamp = self.stamp(name)
            return int(stamp.n) if stamp else None
        if name.startswith(REVISION):
            return self.snapshot.revision(subject, self.scope.environment)
        if name.startswith(CLEAR):
            head = self.reads.get(head_address(self.snapshot.name), Head)
            return head.times_cleared(subject) if head else None
        if name.startswith(SECRET):
            secret = self.stored_secret(subject) if subject in self.snapshot.secrets else None
            return secret.version if secret else None
        value = self.current(subject)
        return value.fingerprint if value else None
