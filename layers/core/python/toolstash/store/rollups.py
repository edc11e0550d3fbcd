"""Hourly totals of the history, so that statistics needn't read it again."""

from collections.abc import Iterator

from pynamodb.attributes import UnicodeAttribute

from toolstash.store import layout
from toolstash.store.items import Item
from toolstash.store.payloads import PackedAttribute
from toolstash.store.table import Table


class Rollup(Item, discriminator="rollup/1"):
    """One hour of one group of lanes. Once a later hour has an item, this one is final."""

    totals = PackedAttribute()
    # The ID of the last call counted.
    through = UnicodeAttribute()

    @property
    def hour(self) -> int:
        return int(self.sk)


def new_rollup(agent_uid: str, lanes: str, hour: int, ttl: int) -> Rollup:
    return Rollup(_partition(agent_uid, lanes), _sort_key(hour), totals={}, ttl=ttl)


class Rollups:
    def __init__(self, table: Table) -> None:
        self._table = table

    def newest_first(
        self, agent_uid: str, lanes: str, since: int, page_size: int | None = None
    ) -> Iterator[Rollup]:
        return self._table.query(
            _partition(agent_uid, lanes), Rollup, Item.sk >= _sort_key(since), True, page_size
        )

    def advance(self, rollup: Rollup, through_before: str | None) -> bool:
        """Store totals, unless another run has counted further since they were read."""
        unchanged = Rollup.through == through_before if through_before else Rollup.pk.does_not_exist()
        return self._table.put(rollup, unchanged | (Rollup.through == rollup.through))


def _partition(agent_uid: str, lanes: str) -> str:
    return f"{layout.STATISTICS}{agent_uid}#{lanes}"


def _sort_key(hour: int) -> str:
    return f"{hour:012d}"
