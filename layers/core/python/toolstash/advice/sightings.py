"""Which writes were seen between the two runs of each repeat.

A set of one tool's repeats is an integer with a bit for each, so that weighing a link is a few operations
however long the history is.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from toolstash.advice.history import History, PastCall
from toolstash.advice.links import Link, Namer, namer
from toolstash.advice.repeats import Repeat
from toolstash.rules.plans import stamps_of_call
from toolstash.rules.records import ANY_WRITE, UNDECLARED_WRITE, stamps_written
from toolstash.rules.snapshots import Snapshot

_ONE = ord("1")

RepeatSet: TypeAlias = int
# By a record's name and its environment, or also its account: the numbers of the writes that named it.
_Index: TypeAlias = dict[tuple[str, ...], list[int]]


def members(repeats: RepeatSet) -> Iterator[int]:
    return (number for number, bit in enumerate(reversed(f"{repeats:b}")) if bit == "1")


class _Window(NamedTuple):
    """The writes that count for a repeat: those with a number and a time in these ranges."""

    low: int
    high: int
    # By the writes' numbers.
    times: list[float]
    earliest: float
    latest: float

    def among(self, track: list[int]) -> Iterator[int]:
        inside = range(bisect_left(track, self.low), bisect_left(track, self.high))
        return (track[each] for each in inside if self.earliest < self.times[track[each]] <= self.latest)


class Writes:
    """All writes in the order in which they began. A write's number is its place in that order."""

    def __init__(self, snapshot: Snapshot, history: History) -> None:
        self.snapshot, tools = snapshot, snapshot.tools
        self.calls = [
            call
            for call in history.all_calls
            if call.is_write(tools) and call.scope.environment in snapshot.environments
        ]
        self._settled = [
            call.settled(snapshot.plans[call.tool] if call.tool in tools else None) for call in self.calls
        ]
        # Only a write that is known to have taken effect can be seen to do no harm.
        self._succeeded = [math.inf if call.failed or call.unsettled else call.ended for call in self.calls]
        self._starts = [call.began for call in self.calls]
        self._all_settled = list(accumulate(self._settled, max))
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

    def window(self, repeat: Repeat) -> _Window:
        """Any write that overlaps a repeat may have changed it. It outlived only those wholly within it."""
        first, second = repeat.first, repeat.second
        if repeat.changed:
            low, high = bisect_right(self._all_settled, first.began), bisect_right(self._starts, second.ended)
            return _Window(low, high, self._settled, first.began, math.inf)
        low, high = bisect_left(self._starts, first.ended), bisect_left(self._starts, second.began)
        return _Window(low, high, self._succeeded, -math.inf, second.began)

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


class Sighting(NamedTuple):
    """The repeats that had a matching write between their runs: in their own account, and in any."""

    own: RepeatSet
    anywhere: RepeatSet


class _Probe(NamedTuple):
    """One name of one repeat, in the form in which an index is searched for it."""

    repeat: int
    key: tuple[str, ...]
    window: _Window


class Sightings:
    """Of one read tool's repeats, followed by any that it has `borrowed` from tools like it."""

    def __init__(self, writes: Writes, tool: str, own: list[Repeat], borrowed: list[Repeat]) -> None:
        repeats = own + borrowed
        self._writes, self._tool, self._repeats = writes, tool, repeats
        self.unborrowed = (1 << len(own)) - 1
        self.changed = self._set_of(number for number, repeat in enumerate(repeats) if repeat.changed)
        self.held = ((1 << len(repeats)) - 1) & ~self.changed
        windows = enumerate(map(writes.window, repeats))
        self._windows = {number: window for number, window in windows if window.low < window.high}
        self._probes_by_template = cache(lambda text: self._probes(namer(writes.snapshot, tool, text)))

    def of_link(self, write: str, link: Link) -> Sighting:
        return self._sighting(self._writes.named(write, link.write), self._probes_by_template(link.read))

    def of_declarations(self) -> Sighting:
        """The writes that reach the read by the owner's word, and not only for want of it."""
        snapshot = self._writes.snapshot
        plan = snapshot.plans[self._tool].for_reads

        def stamps(call: PastCall) -> Sequence[str]:
            if plan.tool.reads is None:
                return [snapshot.stamps_written + UNDECLARED_WRITE]
            return stamps_of_call(snapshot, plan, call.scope, call.arguments or {}, {})

        return self._sighting(self._writes.stamped(False), self._probes(stamps))

    def of_any_write(self) -> Sighting:
        any_write = [self._writes.snapshot.stamps_written + ANY_WRITE]
        return self._sighting(self._writes.stamped(True), self._probes(lambda _: any_write))

    def pairs(self, write: str, link: Link, among: RepeatSet) -> Iterator[tuple[int, int]]:
        """Each of these repeats with each matching write of its own account that lies within it."""
        index, (own, _) = self._writes.named(write, link.write), self._probes_by_template(link.read)
        for repeat, key, window in own if among else ():
            if among >> repeat & 1:
                yield from ((repeat, write) for write in window.among(index.get(key, [])))

    def _probes(self, names: Namer) -> tuple[list[_Probe], list[_Probe]]:
        """For writes in each repeat's own account; and in its environment, where that has others."""
        own = [
            _Probe(number, (name, *call.scope[:2]), window)
            for number, window in self._windows.items()
            for call in [self._repeats[number].second]
            for name in names(call)
        ]
        wider = own if self._writes.has_other_accounts else []
        return own, [_Probe(number, key[:2], window) for number, key, window in wider]

    def _sighting(self, index: _Index, probes: tuple[list[_Probe], list[_Probe]]) -> Sighting:
        own, anywhere = (self._set_of(_matching(index, each)) for each in probes)
        return Sighting(own, own | anywhere)

    def _set_of(self, numbers: Iterable[int]) -> RepeatSet:
        digits = bytearray(b"0" * (len(self._repeats) + 1))
        for number in numbers:
            digits[~number] = _ONE
        return int(digits, 2)


def _matching(index: _Index, probes: list[_Probe]) -> Iterator[int]:
    """Advice spends most of its time here, so the last write is tried before the window is searched."""
    for repeat, key, window in probes if index else ():
        if track := index.get(key):
            low, high, times, earliest, latest = window
            place = bisect_left(track, high)
            if not place or (write := track[place - 1]) < low:
                continue
            if earliest < times[write] <= latest or next(window.among(track), None) is not None:
                yield repeat
