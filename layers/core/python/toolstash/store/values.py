"""Named caches' current values."""

import base64
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Self

from msgspec import Struct
from pynamodb.attributes import NumberAttribute, UnicodeAttribute
from pynamodb.expressions.condition import Condition

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonObject, digest, ordered
from toolstash.rules.basis import Basis
from toolstash.rules.freshness import Provenance
from toolstash.store.addresses import Address, ScopeAddresses
from toolstash.store.errors import Unreadable
from toolstash.store.items import Item
from toolstash.store.payloads import Origin, OriginAttribute, PackedAttribute, PayloadAttribute, Payloads
from toolstash.store.table import Table

# How long the arguments of a credential's filler are remembered without any call that renews it.
_ARGUMENTS_SECONDS = 90 * limits.DAY
_MOST_FORMER, _LARGEST_FORMER = 8, 16 * 1024


class CacheValue(Struct, frozen=True, dict=True):
    """What a named cache holds."""

    content: Json
    provenance: Provenance
    basis: Basis

    @classmethod
    def from_json(cls, parts: Json) -> Self:
        return cls(parts[0], Provenance.from_json(parts[1]), parts[2])

    def as_json(self) -> Json:
        return [self.content, self.provenance, self.basis]

    @cached_property
    def fingerprint(self) -> str:
        return digest(ordered(self.content))[:32]


class CurrentValue(Item, discriminator="value/1"):
    """Without a value, it says that the filler's latest call left the cache empty."""

    # Microseconds. Of two calls the one that began later wins, whichever write lands last.
    order = NumberAttribute()
    # Which input of the filler gave it.
    input = UnicodeAttribute(null=True)
    origin = OriginAttribute(null=True)
    value = PayloadAttribute(null=True)
    # The filler's arguments: those that a credential belongs to, or those of a run under way.
    arguments = PayloadAttribute(null=True)
    # The rest is for credentials. The run that made this one, the run of one that got a 403, and when.
    run = UnicodeAttribute(null=True)
    refused = UnicodeAttribute(null=True)
    refused_at = NumberAttribute(null=True)
    # Earlier ones, as `[until, sealed payload in base64]`. They may still be good upstream, so are redacted.
    former = PackedAttribute(null=True)


def order_after(began: float, seen: CurrentValue | None) -> int:
    """Later than what was there, even if another instance's clock is ahead."""
    return max(int(began * 1e6), int(seen.order) + 2 if seen else 0)


class Values:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table = table
        self._payloads = payloads

    def load(self, stored: CurrentValue) -> CacheValue:
        return CacheValue(self._payloads.load(stored.value, stored.address), *stored.origin)

    def arguments(self, stored: CurrentValue | None) -> JsonObject | None:
        return self._payloads.load(stored.arguments, stored.address) if stored and stored.arguments else None

    def credentials(self, stored: CurrentValue) -> Iterator[Json]:
        """The item's credential and its former ones, whether or not they have ended here."""
        former = (base64.b64decode(payload) for until, payload in stored.former or () if until > time.time())
        for payload in filter(None, (stored.value, *former)):
            with suppress(Unreadable):
                yield self._payloads.load(payload, stored.address)

    def item(
        self,
        at: ScopeAddresses,
        cache: str,
        seen: CurrentValue | None,
        order: int,
        *,
        value: CacheValue | None = None,
        input: str | None = None,
        payload: bytes | None = None,
        arguments: JsonObject | None = None,
    ) -> CurrentValue:
        """The item that follows `seen`. `payload` spares packing a value that has been packed already."""
        address, is_credential = at.value(cache), cache in at.snapshot.credentials
        whose = at.whose(len(at.scope.at(at.snapshot.cache_level(cache))))
        item, ends = CurrentValue(*address, order=order, whose=whose), [time.time()]
        if value:
            if is_credential:
                payload = self._payloads.dump(value.content, whose, seal_to=address)
                item.run = value.provenance.run
            item.input, item.origin = input, Origin(value.provenance, value.basis)
            item.value = payload or self._payloads.dump(value.content, whose)
            ends.append(value.provenance.ends)
        if arguments is not None:
            item.arguments = self._payloads.dump(arguments, whose, is_minor=True)
            ends.append(time.time() + is_credential * _ARGUMENTS_SECONDS)
        if seen and is_credential:
            is_jwt = at.snapshot.jwt(at.snapshot.fillers[cache]) is not None
            item.refused, item.refused_at = seen.refused, seen.refused_at
            item.former = _former(seen, item, is_jwt)
            ends += [until for until, _ in item.former or ()]
        item.ttl = int(max(ends)) + limits.HOUR
        return item

    def set(self, value: CurrentValue) -> None:
        self._table.put(value, _not_later_than(value))

    def empty(self, emptied: CurrentValue) -> None:
        """As `set`, for an item without a value. It leaves alone what says that a credential was refused."""
        names = ("order", "ttl", "whose", "arguments", "former", "input", "origin", "value", "run")
        pairs = ((getattr(CurrentValue, name), getattr(emptied, name)) for name in names)
        actions = [
            attribute.remove() if value is None else attribute.set(value) for attribute, value in pairs
        ]
        self._table.update(emptied.address, CurrentValue, actions, _not_later_than(emptied))

    def note_refusal(self, address: Address, run: str, unless_since: float) -> None:
        """Have the next call renew the credential that this run made, unless one was refused too recently."""
        is_current = CurrentValue.value.exists() & (
            (CurrentValue.run == run) | CurrentValue.run.does_not_exist()
        )
        is_due = CurrentValue.refused_at.does_not_exist() | (CurrentValue.refused_at <= unless_since)
        actions = [CurrentValue.refused.set(run), CurrentValue.refused_at.set(time.time())]
        self._table.update(address, CurrentValue, actions, is_current & is_due)


def _not_later_than(value: CurrentValue) -> Condition:
    condition: Condition = CurrentValue.order.does_not_exist() | (CurrentValue.order <= value.order)
    return condition


def _former(seen: CurrentValue, successor: CurrentValue, is_jwt: bool) -> list[Json] | None:
    former = list(seen.former or ())
    if (
        seen.value
        and seen.origin
        and seen.origin.provenance.run != successor.run
        and len(seen.value) < _LARGEST_FORMER
    ):
        _, began, ends, *_ = seen.origin.provenance
        # A JWT ends here with a fifth of its life left. Another token may outlive its cache's ttl by far.
        until = ends + (ends - began) / 4 + 60 if is_jwt else ends + limits.DAY
        former.append([until, base64.b64encode(seen.value).decode()])
    return [each for each in former if each[0] > time.time()][-_MOST_FORMER:] or None
