"""The state of all that results depend on, as one call reads it for one scope."""

import os
import secrets
import time
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from contextlib import suppress

from msgspec import Struct, field

from toolstash.definitions.jsontext import JsonObject, as_input, digest
from toolstash.definitions.scope import Scope
from toolstash.rules.basis import (
    ARGUMENTS,
    CLEAR,
    REVISION,
    SECRET,
    SERVERS,
    SHARED_STAMP,
    STAMP,
    VALUE,
    Basis,
    changes,
)
from toolstash.rules.records import is_any_write
from toolstash.rules.snapshots import Snapshot
from toolstash.store import layout
from toolstash.store.addresses import ScopeAddresses, head_address
from toolstash.store.agents import Head
from toolstash.store.errors import StoreUnavailable
from toolstash.store.items import UnknownItem
from toolstash.store.reads import ReadSet
from toolstash.store.secrets import StoredSecret
from toolstash.store.stamps import Stamp
from toolstash.store.store import Store
from toolstash.store.values import CacheValue, CurrentValue


class ScopeState(Struct, frozen=True):
    store: Store
    at: ScopeAddresses
    reads: ReadSet
    # Values that hold whatever the store says: filled earlier in this run, or fixed when it was asked for.
    pinned_values: Mapping[str, CacheValue | None] = field(default_factory=dict)
    # Likewise for the arguments of credentials' fillers, each of which stays as the call first saw it.
    pinned_arguments: MutableMapping[str, JsonObject | None] = field(default_factory=dict)
    # Those that were current when a long call was made. Each holds until its window ends.
    first_values: Mapping[str, CacheValue] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.at.snapshot.erasures and self.at.was_erased:
            self.reads.unowned_are_erased = (layout.ENTRIES, layout.VALUES, layout.CONVERSATIONS)

    @property
    def snapshot(self) -> Snapshot:
        return self.at.snapshot

    @property
    def scope(self) -> Scope:
        return self.at.scope

    def observe(self, names: Iterable[str]) -> Basis:
        """The state of these dependencies, reading those that haven't been read yet in one request."""
        wanted = list(dict.fromkeys(names))
        if self.snapshot.stamps_written == SHARED_STAMP:
            # What was stored while a write reached one account alone must now feel every account's writes.
            own = [name for name in wanted if name.startswith(STAMP) and not name.startswith(SHARED_STAMP)]
            wanted += [SHARED_STAMP + name.removeprefix(STAMP) for name in own]
        self.reads.fetch(self.at.of_dependencies(wanted))
        return {name: self._state(name) for name in wanted}

    def stamp(self, name: str) -> Stamp | None:
        return self.reads.get(self.at.stamp(name), Stamp)

    def write_in_flight(self, names: Sequence[str]) -> bool:
        """A stamp that can't be read may hold a mark, so it counts as marked."""
        now, since = time.time(), self.snapshot.any_write_from
        if (since is None or now < since) and any(map(is_any_write, names)):
            # A write that passed the stamp by has left no mark there.
            return True
        stamps = (self.reads.find(self.at.stamp(name)) for name in names if name.startswith(STAMP))
        return any(
            stamp.is_marked(now) if isinstance(stamp, Stamp) else stamp is not None for stamp in stamps
        )

    def stored_secret(self, name: str) -> StoredSecret | None:
        return self.reads.get(self.at.secret(name), StoredSecret)

    def stored_value(self, cache: str) -> CurrentValue | None:
        return self.reads.get(self.at.value(cache), CurrentValue)

    def filler_arguments(self, cache: str) -> JsonObject | None:
        """The arguments that a credential belongs to; None for its filler's defaults."""
        if cache not in self.pinned_arguments:
            self.pinned_arguments[cache] = self.stored_arguments(cache)
        return self.pinned_arguments[cache]

    def stored_arguments(self, cache: str) -> JsonObject | None:
        if not self.snapshot.takes_arguments(cache):
            return None
        return self.unless_default(cache, self.store.values.arguments(self.stored_value(cache)))

    def unless_default(self, cache: str, arguments: JsonObject | None) -> JsonObject | None:
        defaults = self.snapshot.plans[self.snapshot.fillers[cache]].schema.with_defaults({})
        return None if arguments_state(arguments) == arguments_state(defaults) else arguments

    def current(self, cache: str) -> CacheValue | None:
        """A named cache's current value; None if it is empty."""
        if cache in self.pinned_values:
            return self.pinned_values[cache]
        first = self.first_values.get(cache)
        if first and time.time() < first.provenance.window_end(self.snapshot.caches[cache].ttl):
            return first
        filler = self.snapshot.fillers.get(cache)
        stored = self.stored_value(cache) if filler else None
        if not (filler and stored and stored.value and stored.origin):
            return None
        provenance, basis = stored.origin
        if time.time() >= provenance.window_end(self.snapshot.caches[cache].ttl):
            return None
        if changes(basis, self.observe([*self.snapshot.standing_dependencies(filler), *basis])):
            return None
        if arguments_state(self.stored_arguments(cache)) != arguments_state(self.filler_arguments(cache)):
            return None
        return self.store.values.load(stored)

    def _state(self, name: str) -> str | int | None:
        subject = name.partition(":")[2]
        if name.startswith(STAMP):
            return self._stamp_state(name)
        if name.startswith(REVISION):
            return self.snapshot.revisions.get((subject, self.scope.environment))
        if name.startswith(CLEAR):
            head = self.reads.get(head_address(self.snapshot.name), Head)
            return head.times_cleared(subject) if head else None
        if name.startswith(SECRET):
            secret = self.stored_secret(subject) if subject in self.snapshot.secrets else None
            return secret.version if secret else None
        if name.startswith(ARGUMENTS):
            return arguments_state(self.filler_arguments(subject))
        if name.startswith(VALUE):
            value = self.current(subject)
            return value.fingerprint if value else None
        if name == SERVERS:
            return os.environ.get("TOOLSTASH_MCP_BUILD")
        return _unknown_state()

    def _stamp_state(self, name: str) -> str | int | None:
        stamp = self.reads.find(self.at.stamp(name))
        since = self._any_write_from() if is_any_write(name) else 0
        if isinstance(stamp, UnknownItem) or since is None:
            return _unknown_state()
        count = int(stamp.n) if isinstance(stamp, Stamp) else None
        # The count stood still while writes passed the stamp by, so one from before then must not match.
        return f"{count}@{since}" if since else count

    def _any_write_from(self) -> float | None:
        """None too for a call that has outlived its definition, if writes have passed the stamp by since."""
        since, head = self.snapshot.any_write_from, self.reads.peek(head_address(self.snapshot.name))
        if not isinstance(head, Head) or head.version == self.snapshot.version:
            return since
        with suppress(StoreUnavailable):
            latest = self.store.agents.current(self.snapshot.name, self.reads)
            if latest and latest.any_write_from == since:
                return since
        return None


def _unknown_state() -> str:
    """A state that can't be known must match nothing, and least of all "absent"."""
    return secrets.token_hex(8)


def arguments_state(arguments: JsonObject | None) -> str | None:
    return None if arguments is None else digest(as_input(arguments))[:32]
