"""Entries: a stored result, and the lease on making the next one, in one item."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, structs
from pynamodb.attributes import NumberAttribute, UnicodeAttribute
from pynamodb.expressions.condition import Condition
from pynamodb.expressions.update import Action

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.protocol.replies import CallError, NotStored, from_known
from toolstash.rules.freshness import Provenance
from toolstash.rules.leases import Lease
from toolstash.rules.outcome import Cause
from toolstash.store.addresses import Address
from toolstash.store.items import Found, Item, UnknownItem
from toolstash.store.payloads import Origin, OriginAttribute, PackedAttribute, PayloadAttribute, Payloads
from toolstash.store.table import Table
from toolstash.store.values import CacheValue

# Past by any instance's clock.
_LONG_AGO = 1
# Kept a while past its end, an entry can tell a miss `expired` from `cold`. It also outlasts any lease.
_GRACE_SECONDS = limits.HOUR
# The name under which every format stores a lease's generation.
_STORED_GENERATION = "turn"


class Entry(Item, discriminator="entry/1"):
    owner = UnicodeAttribute()
    generation = NumberAttribute(attr_name=_STORED_GENERATION)
    done = NumberAttribute(default=0)
    lease_basis = UnicodeAttribute(attr_name="for")
    since = NumberAttribute()
    expires_at = NumberAttribute(attr_name="until")
    origin = OriginAttribute(null=True)
    value = PayloadAttribute(null=True)
    # What the run's nested calls put in named caches, by cache.
    nested_cache_values = PayloadAttribute(null=True, attr_name="left")
    # An MCP result's other blocks. Such a tool makes no nested calls, so these have their room in the item.
    content = PayloadAttribute(null=True)
    next_page = PackedAttribute(null=True)
    # The last run whose result was long, and so was also kept to be read.
    kept_run = UnicodeAttribute(null=True)
    # Set when a refresh begins: the result ends then, even if that run never reports back.
    retires_at = NumberAttribute(null=True)
    # How the last run that stored nothing ended: with an outcome for its waiters, or for its caller alone.
    shared = PayloadAttribute(null=True)
    alone = NumberAttribute(default=0)
    # For a prefetched result: the ID of its run, a space, and the ID of the first call that it answered.
    used = UnicodeAttribute(null=True)

    def was_used(self, run: str) -> bool:
        return (self.used or "").startswith(f"{run} ")

    @property
    def kept_as(self) -> str | None:
        """The name under which its present result is kept to be read, if it is."""
        is_present = self.origin is not None and self.kept_run == self.origin.provenance.run
        return str(self.kept_run) if is_present else None

    @property
    def lease(self) -> Lease:
        return Lease(
            self.owner,
            int(self.generation),
            int(self.done),
            self.lease_basis,
            self.since,
            self.expires_at,
            int(self.alone),
        )


class PackedResult(Struct, frozen=True):
    """A result in the form in which an entry holds it."""

    origin: Origin
    value: bytes
    nested_cache_values: bytes | None
    content: bytes | None
    next_page: JsonObject | None
    # When it can't even be served stale any more.
    ends: float
    whose: str
    is_kept: bool = False


class SharedOutcome(Struct, frozen=True):
    """A run's failure, or its result that may not be reused, for those who were waiting for that run."""

    generation: int
    origin: Origin
    uncacheable: NotStored
    error: CallError | None
    result: Json
    content: list[Json] | None
    next_page: JsonObject | None
    cause: Cause | None
    # A nested call was served stale.
    is_stale: bool
    # What the run's nested calls left in named caches.
    filled: Mapping[str, CacheValue | None]


class PackedOutcome(Struct, frozen=True):
    payload: bytes
    whose: str


class Entries:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table = table
        self._payloads = payloads

    def nested_values(self, entry: Entry) -> dict[str, CacheValue]:
        """What its run's nested calls put in named caches, for an entry that has any."""
        nested = self._payloads.load(entry.nested_cache_values, entry.address)
        return {cache: CacheValue.from_json(value) for cache, value in nested.items()}

    def output(self, entry: Entry) -> tuple[Json, list[Json] | None]:
        """Its result, and the `content` beside that."""
        result = self._payloads.load(entry.value, entry.address)
        if not entry.content:
            return result, None
        return result, self._payloads.load(entry.content, entry.address)

    def pack_content(self, content: list[Json] | None, whose: str) -> bytes | None:
        return self._payloads.dump(content, whose) if content else None

    def pack(
        self,
        result: Json,
        nested: Mapping[str, CacheValue],
        whose: str,
        seal_to: Address | None,
        payload: bytes | None = None,
    ) -> tuple[bytes, bytes | None]:
        """`payload` spares packing a result that has been packed already."""
        values = {cache: value.as_json() for cache, value in nested.items()}
        packed_values = self._payloads.dump(values, whose) if values else None
        return payload or self._payloads.dump(result, whose, seal_to=seal_to), packed_values

    def shared_outcome(self, entry: Entry) -> SharedOutcome | None:
        if not entry.shared:
            return None
        stored = self._payloads.load(entry.shared, entry.address)
        origin = Origin(Provenance.from_json(stored["origin"][0]), stored["origin"][1])
        error = stored["error"] and from_known(CallError, stored["error"])
        filled = {cache: value and CacheValue.from_json(value) for cache, value in stored["filled"].items()}
        members = {"content": None} | stored | {"origin": origin, "error": error, "filled": filled}
        members["generation"] = stored[_STORED_GENERATION]
        return SharedOutcome(*(members[name] for name in SharedOutcome.__struct_fields__))

    def pack_shared(self, outcome: SharedOutcome, whose: str) -> PackedOutcome:
        stored = structs.asdict(outcome) | {"error": outcome.error and outcome.error.as_json()}
        stored["filled"] = {cache: value and value.as_json() for cache, value in outcome.filled.items()}
        stored[_STORED_GENERATION] = stored.pop("generation")
        return PackedOutcome(self._payloads.dump(stored, whose, is_minor=True), whose)

    def claim(
        self, address: Address, seen: Found | None, lease: Lease, whose: str, retires_at: float | None
    ) -> bool:
        """Take the lease, if its owner is still the one that was seen."""
        fields: dict[str, Any] = {
            "owner": lease.owner,
            "generation": lease.generation,
            "lease_basis": lease.basis,
            "since": lease.since,
            "expires_at": lease.expires_at,
            "ttl": max(int(lease.expires_at) + _GRACE_SECONDS, seen.ttl if isinstance(seen, Entry) else 0),
            "whose": whose,
        }
        if retires_at and isinstance(seen, Entry) and seen.value:
            fields["retires_at"] = min(retires_at, seen.retires_at or retires_at)
        if isinstance(seen, UnknownItem):
            # Nothing of an entry that can't be read may stay, to pass for part of this release's result.
            owner = seen.text("owner")
            unchanged = Entry.owner == owner if owner else Entry.owner.does_not_exist()
            return self._table.put(Entry(*address, **fields), unchanged)
        actions = [getattr(Entry, name).set(value) for name, value in fields.items()]
        unchanged = Entry.pk.does_not_exist()
        if isinstance(seen, Entry):
            # A result from before an erasure may have landed since, and must not get this caller's `whose`.
            same_whose = Entry.whose == seen.whose if seen.whose else Entry.whose.does_not_exist()
            unchanged = (Entry.owner == seen.owner) & same_whose
        return self._table.update(address, Entry, [*actions, Entry.done.set(Entry.done | 0)], unchanged)

    def extend(self, address: Address, lease: Lease) -> None:
        still_held = (Entry.owner == lease.owner) & (Entry.expires_at < lease.expires_at)
        self._table.update(address, Entry, [Entry.expires_at.set(lease.expires_at)], still_held)

    def store(self, address: Address, lease: Lease, result: PackedResult, alone: bool) -> bool:
        """End a lease with a result. False if the lease has been superseded."""
        ends = max(result.ends, result.origin.provenance.began + limits.TIMEOUT_SECONDS)
        nested, next_page = result.nested_cache_values, result.next_page
        actions: list[Action] = [
            Entry.value.set(result.value),
            Entry.origin.set(result.origin),
            Entry.whose.set(result.whose),
            Entry.nested_cache_values.set(nested) if nested else Entry.nested_cache_values.remove(),
            Entry.content.set(result.content) if result.content else Entry.content.remove(),
            Entry.next_page.remove() if next_page is None else Entry.next_page.set(next_page),
            Entry.retires_at.remove(),
            Entry.shared.remove(),
            Entry.ttl.set(int(ends) + _GRACE_SECONDS),
        ]
        actions += [Entry.alone.set(lease.generation)] if alone else []
        actions += [Entry.kept_run.set(result.origin.provenance.run)] if result.is_kept else []
        # A later generation on another basis means that a change has overtaken this run.
        return self._end_lease(address, lease, actions, Entry.lease_basis == lease.basis)

    def release(
        self,
        address: Address,
        lease: Lease,
        shared: PackedOutcome | None = None,
        alone: bool = False,
        retire: bool = False,
    ) -> None:
        """End a lease without a result. With neither `shared` nor `alone`, a waiter takes the next."""
        actions: list[Action] = [Entry.alone.set(lease.generation)] if alone else []
        actions += _retiring() if retire else []
        # An entry that was made anew after an erasure must take nothing from before it.
        if shared and self._end_lease(
            address, lease, [Entry.shared.set(shared.payload), *actions], Entry.whose == shared.whose
        ):
            return
        self._end_lease(address, lease, [Entry.shared.remove(), *actions], Entry.owner.exists())

    def retire(self, address: Address) -> None:
        """Take the stored result away, for a caller who holds no lease."""
        self._table.update(address, Entry, _retiring(), Entry.value.exists())

    def take_first_use(self, address: Address, seen: Found | None, run: str, call_id: str) -> bool:
        """Whether this is the first call that the run's result has answered."""
        if not isinstance(seen, Entry) or seen.was_used(run):
            return False
        use = f"{run} {call_id}"
        is_unused = ~Entry.used.startswith(f"{run} ") | (Entry.used == use)
        return self._table.update(address, Entry, [Entry.used.set(use)], Entry.value.exists() & is_unused)

    def note_kept(self, address: Address, run: str) -> None:
        self._table.update(address, Entry, [Entry.kept_run.set(run)], Entry.value.exists())

    def keep_for_shadow(self, address: Address) -> None:
        """End the stored result for callers, and leave it for shadow mode to compare with."""
        self._table.update(address, Entry, [Entry.retires_at.set(_LONG_AGO)], Entry.value.exists())

    def _end_lease(self, address: Address, lease: Lease, actions: list[Action], condition: Condition) -> bool:
        no_later_one_has_ended = (Entry.done <= lease.generation) & (Entry.generation >= lease.generation)
        actions = [Entry.done.set(lease.generation), *actions]
        return self._table.update(address, Entry, actions, no_later_one_has_ended & condition)


def _retiring() -> list[Action]:
    return [
        each.remove()
        for each in (Entry.value, Entry.origin, Entry.content, Entry.nested_cache_values, Entry.retires_at)
    ]
