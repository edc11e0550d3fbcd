"""Conversations: saved calls in time order, and a slot for each distinct one that names its latest."""

import time
from collections.abc import Iterator

from pynamodb.attributes import UnicodeAttribute

from toolstash.definitions.jsontext import digest
from toolstash.definitions.scope import Scope
from toolstash.store import layout
from toolstash.store.items import Address, Item, PackedAttribute, PayloadAttribute
from toolstash.store.table import Table

SAVED = "saved#"
SLOT = "slot#"


class SavedCall(Item, discriminator="saved/1"):
    slot = UnicodeAttribute()
    # `{"tool", "fetched_at", "guidance", "basis", "values"}`; the guidance is null where the tool's applies.
    about = PackedAttribute()
    # `{"arguments", "result", "cut"}`
    content = PayloadAttribute()


class Slot(Item, discriminator="slot/1"):
    latest = UnicodeAttribute()


def conversation_key(agent_uid: str, scope: Scope, conversation: str) -> str:
    return layout.CONVERSATIONS + digest(agent_uid, scope, conversation)


class Conversations:
    def __init__(self, table: Table) -> None:
        self._table = table

    def newest_first(self, key: str, page_size: int) -> Iterator[SavedCall]:
        for saved in self._table.query(key, SavedCall, Item.sk.startswith(SAVED), True, page_size):
            if saved.ttl <= time.time():
                return
            yield saved

    def count(self, key: str, limit: int) -> int:
        return self._table.count(key, Item.sk.startswith(SLOT), Item.ttl > time.time(), limit)

    def forget(self, addresses: list[Address]) -> None:
        self._table.write_many(deletes=addresses)

    def delete(self, key: str) -> None:
        self._table.delete_partition(key)
