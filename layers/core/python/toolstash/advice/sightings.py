"""Which writes were seen between the two runs of each repeat.

A set of one tool's repeats is an integer with a bit for each, so that weighing a link is a few operations
however long the history is.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import TypeAlias

from toolstash.advice.history import History, PastCall
from toolstash.advice.links import Link, Namer, namer
from toolstash.advice.repeats import Repeat
from toolstash.rules.plans import stamps_of_call
from toolstash.rules.records import ANY_WRITE, UNDECLARED_WRITE, stamps_written
from toolstash.rules.snapshots import Snapshot

RepeatSet: TypeAlias = int
# By a record's name and its environment, or also its account: the numbers of the writes that named it.
_Index: TypeAlias = dict[tuple[str, ...], list[int]]


def members(repeats: RepeatSet) -> Iterator[int]:
    return (number for number, bit in enumerate(reversed(f"{repeats:b}")) if bit == "1")


def set_of(numbers: Iterable[int]) -> RepeatSet:
    bits = bytearray()
    for number in numbers:
        bits.extend(bytes(max(number // 8 + 1 - len(bits), 0)))
        bits[number // 8] |= 1 << number % 8
    return int.from_bytes(bits, "little")


class Writes:
    """All writes in the order in which they began. A write's number is its place in that order."""

    def __init__(self, snapshot: Snapshot, history: History) -> None:
        self.snapshot, tools = snapshot, snapshot.tools
        self.calls = [
            call
            for call in history.all_calls
            if (tools[call.tool].is_write if call.tool in tools else call.wrote)
            and not call.unstarted
            and call.scope.environment in snapshot.environments
        ]
        self.settled = [
            call.settled(snapshot.plans[call.tool] if call.tool in tools else None) for call in self.calls
        ]
        # Only a write that is known to have taken effect can be seen to do no harm.
        self.succeeded = [not (call.failed or call.unsettled) for call in self.calls]
        self._starts = [call.began for call in self.calls]
        self._all_settled = list(accumulate(self.settled, max))
        self._by_tool: dict[str, list[int]] = defaultdict(list)
        for number, call in enumerate(self.calls):
            self._by_tool[call.tool].append(number)
        accounts = {call.scope[:2] for call in history.all_calls}
        self.has_other_accounts = len(accounts) > len({environment for environment, _ in accounts})
        self.named = cache(self._index_by_template)
        self.stamped = cache(self._index_by_stamp)

    @property
    def tools(self) -> list[str]:
        """Those that were called and are still defined."""
        return [name for name in self.snapshot.tools if name in self._by_tool]

    def around(self, repeat: Repeat) -> tuple[int, int]:
        """The range of the writes that could have changed it, or that it may have outlived."""
        first, second = repeat.first, repeat.second
        if repeat.changed:
            return bisect_right(self._all_settled, first.began), bisect_right(self._starts, second.ended)
        return bisect_left(self._starts, first.ended), bisect_left(self._starts, second.began)

    def _index_by_template(self, tool: str, template: str) -> _Index:
        return self._index(self._by_tool[tool], namer(self.snapshot, tool, template))

    def _index_by_stamp(self, with_undeclared: bool) -> _Index:
        """The writes that declare their records, or all. Those of tools that are gone always count."""
        snapshot = self.snapshot

        def stamps(call: PastCall) -> Sequence[str]:
            if call.tool not in snapshot.tools:
                return stamps_written(None, snapshot.stamps_written)
            plan = snapshot.plans[call.tool]
            counts = with_undeclared or plan.tool.writes is not None
            return stamps_of_call(snapshot, plan, call.scope, call.arguments or {}, {}) if counts else ()

        return self._index(range(len(self.calls)), stamps)

    def _index(self, numbers: Iterable[int], names: Namer) -> _Index:
        index: _Index = {}
        for number in numbers:
            call = self.calls[number]
            for name in names(call):
                index.setdefault((name, *call.scope[:2]), []).append(number)
                if self.has_other_accounts:
                    index.setdefault((name, call.scope.environment), []).append(number)
        return index


@dataclass(frozen=True)
class Sighting:
    """The repeats that had a matching write between their runs: in their own account, and in any."""

    own: RepeatSet
    anywhere: RepeatSet


class Sightings:
    """Of one read tool's repeats, followed by any that it has `borrowed` from tools like it."""

    def __init__(self, writes: Writes, tool: str, own: list[Repeat], borrowed: list[Repeat]) -> None:
        repeats = own + borrowed
        self._writes, self._tool, self.repeats = writes, tool, repeats
        self.unborrowed = (1 << len(own)) - 1
        self.changed = set_of(number for number, repeat in enumerate(repeats) if repeat.changed)
        self.held = ((1 << len(repeats)) - 1) & ~self.changed
        self._ranges = [writes.around(repeat) for repeat in repeats]
        self._with_writes = [number for number, (low, high) in enumerate(self._ranges) if low < high]
        self._names = cache(self._names_by_template)

    def of_link(self, write: str, link: Link) -> Sighting:
        return self._sighting(self._writes.named(write, link.write), self._names(link.read))

    def of_declarations(self) -> Sighting:
        """The writes that reach the read by the owner's word, and not only for want of it."""
        snapshot = self._writes.snapshot
        plan = snapshot.plans[self._tool]
        if plan.tool.reads is None:
            undeclared = [snapshot.stamps_written + UNDECLARED_WRITE]
            return self._sighting(self._writes.stamped(False), dict.fromkeys(self._with_writes, undeclared))
        calls = ((number, self.repeats[number].second) for number in self._with_writes)
        stamps = {
            n: stamps_of_call(snapshot, plan, call.scope, call.arguments or {}, {}) for n, call in calls
        }
        return self._sighting(self._writes.stamped(False), stamps)

    def of_any_write(self) -> Sighting:
        any_write = [self._writes.snapshot.stamps_written + ANY_WRITE]
        return self._sighting(self._writes.stamped(True), dict.fromkeys(self._with_writes, any_write))

    def pairs(self, write: str, link: Link, among: RepeatSet) -> Iterator[tuple[int, int]]:
        """Each of these repeats with each matching write of its own account that lies within it."""
        index, names = self._writes.named(write, link.write), self._names(link.read)
        for number in members(among):
            yield from ((number, write) for write in self._writes_within(number, index, names[number], 2))

    def _names_by_template(self, template: str) -> dict[int, Sequence[str]]:
        names = namer(self._writes.snapshot, self._tool, template)
        return {number: names(self.repeats[number].second) for number in self._with_writes}

    def _sighting(self, index: _Index, names: Mapping[int, Sequence[str]]) -> Sighting:
        def having_any(numbers: list[int], depth: int) -> list[int]:
            within = self._writes_within
            return [each for each in numbers if next(within(each, index, names[each], depth), -1) >= 0]

        numbers = self._with_writes if index else []
        if not self._writes.has_other_accounts:
            return Sighting(*[set_of(having_any(numbers, 2))] * 2)
        numbers = having_any(numbers, 1)
        return Sighting(set_of(having_any(numbers, 2)), set_of(numbers))

    def _writes_within(self, number: int, index: _Index, names: Sequence[str], depth: int) -> Iterator[int]:
        """The writes that named one of these between a repeat's runs, in its environment or its account."""
        (first, second, changed, _), writes = self.repeats[number], self._writes
        for name in names:
            if track := index.get((name, *second.scope[:depth])):
                low, high = self._ranges[number]
                place = bisect_left(track, high) - 1
                while place >= 0 and (write := track[place]) >= low:
                    settled = writes.settled[write]
                    if (
                        settled > first.began
                        if changed
                        else writes.succeeded[write] and settled <= second.began
                    ):
                        yield write
                    place -= 1
