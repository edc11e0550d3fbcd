"""Repeats: two runs of one read with the same input, one after the other. All evidence comes from these."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from toolstash.advice.history import History, PastCall, agree
from toolstash.rules.differences import comparison_tag
from toolstash.rules.snapshots import Snapshot

# A tool that has fewer repeats borrows up to this many in all.
_PLENTY = 20


class Repeat(NamedTuple):
    first: PastCall
    second: PastCall
    changed: bool
    # Since when every run had given the first one's result.
    held_since: float

    @property
    def gap(self) -> float:
        return self.second.began - self.first.began

    @property
    def age(self) -> float:
        return self.second.began - self.held_since


def repeats_by_tool(snapshot: Snapshot, history: History) -> dict[str, list[Repeat]]:
    plans = (snapshot.plans[name].for_reads for name in snapshot.tools)
    reads = {plan.name: plan for plan in plans if not plan.is_write}
    tags = {name: comparison_tag(plan.tool) for name, plan in reads.items()}
    found: dict[str, list[Repeat]] = defaultdict(list)
    latest: dict[tuple[object, ...], tuple[PastCall, float]] = {}
    for call in history.all_calls:
        plan = reads.get(call.tool)
        if not (plan and call.input and call.scope.environment in snapshot.environments):
            continue
        if call.reused or call.inconclusive or call.is_write(snapshot.tools):
            continue
        key = call.cache_key(plan)
        first, since = latest.pop(key, (None, call.began))
        # A change that was reported is no surprise, and says nothing of the writes.
        is_comparable = first and call.reported in (None, first.reported)
        is_same = agree(first, call, tags[call.tool]) if first and is_comparable else None
        if first and is_same is not None:
            found[call.tool].append(Repeat(first, call, not is_same, since))
        if not call.uncacheable:
            latest[key] = call, since if is_same else call.began
    return found


def of_like_tools(snapshot: Snapshot, repeats: Mapping[str, list[Repeat]]) -> dict[str, list[Repeat]]:
    """By tool, some repeats of those that behave alike: they have its parameters, and none ever changed."""
    groups: dict[frozenset[str], list[str]] = defaultdict(list)
    for name, own in repeats.items():
        parameters = snapshot.tools[name].parameter_names
        if parameters and not any(repeat.changed for repeat in own):
            groups[parameters].append(name)
    borrowed = {}
    for group in groups.values():
        for name in group:
            others = (each for other in group if other != name for each in repeats[other])
            borrowed[name] = list(islice(others, max(_PLENTY - len(repeats[name]), 0)))
    return borrowed
