"""Giving the runs that a `limit` has left to the first calls of a step, and not to the quickest threads."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec import structs

from toolstash.definitions.base import RateLimit
from toolstash.services.calls.preparing import Prepared, TurnCall
from toolstash.services.pipeline.rate_limits import limits_on
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import Address
from toolstash.store.rate_limits import Window
from toolstash.store.table import Table

# Calls, by their place in their step.
Wave = dict[int, TurnCall]


def in_waves(table: Table, calls: Wave) -> Iterator[Wave]:
    """Calls that may go side by side: all of them, unless they ask more of a limit than it has left.

    Answer each wave before asking for the next, since that is planned by what is left then.
    """
    while calls:
        limits = {place: _limits_of(call) for place, call in calls.items()}
        runs_left, runs_asked = _contested(table, list(limits.values())), Counter[Address]()
        wave: Wave = {}
        later: Wave = {}
        for place, call in calls.items():
            runs_asked.update(limits[place].keys() & runs_left.keys())
            is_past_limit = any(runs_asked[each] > runs_left.get(each, 0) for each in limits[place])
            if is_past_limit and isinstance(call, Prepared):
                later[place] = structs.replace(call, follows_others=True)
            else:
                wave[place] = call
        yield wave
        calls = later


def _limits_of(call: TurnCall) -> dict[Address, RateLimit]:
    """Those of its tool, and of the tools that it may call. It is expected to take one run of each."""
    if not isinstance(call, Prepared):
        return {}
    snapshot = call.at.snapshot
    return {
        address: limit
        for tool in snapshot.may_call(call.plan.name)
        if tool in snapshot.tools
        for address, limit in limits_on(call.at, tool).items()
    }


def _contested(table: Table, of_calls: list[Mapping[Address, RateLimit]]) -> dict[Address, int]:
    """The runs left in each limit that several calls ask of. One with none refuses them in any order."""
    askers = Counter(address for limits in of_calls for address in limits)
    shared = {address: limit for each in of_calls for address, limit in each.items() if askers[address] > 1}
    runs_left = {address: limit.runs for address, limit in shared.items()}
    with tolerating_store_trouble("reading a limit"):
        for address, window in table.get_many(list(shared)).items():
            if isinstance(window, Window):
                runs_left[address] = window.runs_left(shared[address], time.time())
    return {address: runs for address, runs in runs_left.items() if runs > 0}
