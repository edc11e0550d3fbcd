"""Conversations: saved calls in time order, and a slot for each distinct one that names its latest."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import Struct, convert, structs
from pynamodb.attributes import Attribute, NumberAttribute, UnicodeAttribute
from pynamodb.constants import BINARY

from toolstash.definitions import limits
from toolstash.definitions.jsontext import digest
from toolstash.rules.basis import ARGUMENTS, Basis, only
from toolstash.store.addresses import SAVED, SLOT, Address, id_floor, started_at
from toolstash.store.items import Item, Tombstone
from toolstash.store.payloads import PayloadAttribute, Payloads, pack, unpack
from toolstash.store.table import Table

_CLOCK_SKEW_SECONDS = 2
_MOST_SEARCHED = 200
# Added to a sort key, it gives one that comes right after it.
_AFTER = "~"


class About(Struct, frozen=True):
    """What decides whether a saved call is shown, and with which guidance."""

    tool: str
    fetched_at: float
    # None where the tool's own applies.
    guidance: str | None
    basis: Basis
    # The named caches' values that it used.
    values: Basis
    # The serial of the definition under which it ran, and the call's start. Format 1 has neither.
    serial: int = 0
    started: float | None = None
    # The ID of a call that hadn't ended when it was saved. Its record says how it stands. Since format 3.
    open_call: str | None = None
    # The call's ID, if all of its result can be read by that. Since format 3.
    read_id: str | None = None

    @property
    def question(self) -> str | None:
        """A digest of the rest of its input: the values that it used, and whom it was logged in as."""
        states = (self.values | only(self.basis, ARGUMENTS)).items()
        return digest(dict(states))[:16] if any(state for _, state in states) else None


class Content(NamedTuple):
    """A call's arguments and result, as JSON text."""

    arguments: str
    result: str
    cut: bool


class _AboutAttribute(Attribute[About]):
    attr_type = BINARY

    def serialize(self, value: About) -> bytes:
        return pack(structs.asdict(value))

    def deserialize(self, value: bytes) -> About:
        return convert(unpack(value), About)


class SavedCall(Item, discriminator="saved/1"):
    slot = UnicodeAttribute()
    about = _AboutAttribute()
    content = PayloadAttribute()

    @property
    def saved_at(self) -> float:
        return started_at(self.sk.removeprefix(SAVED))


class Slot(Item, discriminator="slot/1"):
    latest = UnicodeAttribute()
    fetched_at = NumberAttribute(default=0)
    question = UnicodeAttribute(null=True)


class Conversations:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table = table
        self._payloads = payloads

    def new_items(
        self, slot: Address, call_id: str, about: About, content: Content, whose: str
    ) -> list[Item]:
        """A saved call, and the slot that names it."""
        now = time.time()
        sort_key, ttl = f"{SAVED}{id_floor(now)}#{call_id[13:]}", int(now) + limits.DAY
        packed = self._payloads.dump(content._asdict(), whose)
        return [
            SavedCall(slot.pk, sort_key, slot=slot.sk, about=about, content=packed, whose=whose, ttl=ttl),
            Slot(
                *slot,
                latest=sort_key,
                fetched_at=about.fetched_at,
                question=about.question,
                whose=whose,
                ttl=ttl,
            ),
        ]

    def as_outdated(self, slot: Slot) -> list[Item]:
        """The slot's saved call, marked and ready to be put back."""
        saved = self._table.get(Address(slot.pk, slot.latest), SavedCall)
        if saved is None:
            return []
        saved.about = structs.replace(saved.about, guidance="outdated")
        return [saved]

    def content(self, saved: SavedCall) -> Content:
        content = self._payloads.load(saved.content, saved.address)
        return Content(content["arguments"], content["result"], content["cut"])

    def newest_first(self, key: str, page_size: int) -> Iterator[SavedCall]:
        for item in self._table.query(key, Item, Item.sk.startswith(SAVED), True, page_size):
            if isinstance(item, Tombstone) or item.ttl <= time.time():
                return
            if isinstance(item, SavedCall):
                yield item

    def find(self, key: str, call_id: str) -> SavedCall | None:
        """The entry of a call that has ended, which is among the first that were saved after it began."""
        since = Item.sk.between(SAVED + id_floor(started_at(call_id) - _CLOCK_SKEW_SECONDS), SAVED + _AFTER)
        for saved in islice(self._table.query(key, SavedCall, since, page_size=10), _MOST_SEARCHED):
            if saved.about.read_id == call_id and saved.ttl > time.time():
                return saved
        return None

    def count(self, key: str, limit: int) -> int:
        return self._table.count(key, Item.sk.startswith(SLOT), Item.ttl > time.time(), limit)

    def forget(self, addresses: list[Address]) -> None:
        self._table.write_many(deletes=addresses)

    def delete(self, key: str, whose: str) -> None:
        """Readers stop at the tombstone, so a stalled write that lands later brings nothing back."""
        now, addresses = time.time(), [item.address for item in self._table.query(key, Item)]
        saved = (each.sk for each in addresses if each.sk.startswith(SAVED))
        last = max([SAVED + id_floor(now - _CLOCK_SKEW_SECONDS), *saved]).removesuffix(_AFTER)
        stone = Tombstone(
            key, last + _AFTER, serial=last, whose=whose, ttl=int(now) + limits.DAY + limits.HOUR
        )
        self._table.put(stone)
        self._table.write_many(deletes=[each for each in addresses if each != stone.address])
