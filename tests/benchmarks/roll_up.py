"""Whether the roll-up counts a minute's history in the time that it has each minute."""

import math
import time

from tests.benchmarks.rows import compared
from tests.support.environments import ROOT
from toolstash.definitions import limits
from toolstash.store import layout
from toolstash.store.addresses import QUICK_LANES, new_call_id, step_of
from toolstash.store.payloads import pack, unpack

# Lambda gives a whole core at this much memory, and a share of one below it.
CORE_MEGABYTES = 1769
# The handler works for two thirds of its 55 s.
WORKING_SECONDS = 55 * 2 / 3
# Both are assumed: how much slower Lambda's core is than this machine's, and the wait for a page of 1 MB.
SLOWER, PAGE_SECONDS = 1.2, 0.05
PAGE_UNITS = 256
# How much traffic the history is given.
TRAFFIC_SECONDS = 1


def pace(bench, agent, call_ids, sample_seconds):
    """`call_ids` are of calls that the agent has made, and that stand for `sample_seconds` of traffic."""
    copies = math.ceil(TRAFFIC_SECONDS / sample_seconds)
    sample = _take_history(agent, call_ids)
    with agent.start(on_wire=True, handler=ROOT / "functions/rollup/handler.py") as instance:
        idle_ms = min(instance.invoke({}).cpu_ms for _ in range(3))
        began = time.time() - limits.HOUR
        moved = (_moved(item, began + number / 1000) for number, item in enumerate(sample * copies))
        agent.write({"PutRequest": {"Item": item}} for item in moved)
        with bench.wire.watching() as traffic:
            cpu_ms = instance.invoke({}).cpu_ms - idle_ms
    calls = len(call_ids) * copies
    if _calls_counted(agent) != calls:
        raise RuntimeError(f"The roll-up counted {_calls_counted(agent)} calls of {calls}.")
    to_a_minute = 60 / (sample_seconds * copies)
    cpu_seconds = cpu_ms / 1000 * SLOWER / min(limits.ROLLUP_MEGABYTES / CORE_MEGABYTES, 1)
    seconds = (cpu_seconds + traffic.total.read / PAGE_UNITS * PAGE_SECONDS) * to_a_minute
    lane_units = traffic.total.read * to_a_minute / seconds / len(QUICK_LANES)
    measure = f"  the roll-up: {cpu_ms / calls * 1000:.0f} µs of CPU a call, and of its time each minute"
    yield compared(measure, [seconds / WORKING_SECONDS], "{:.0%}", 1)
    yield compared("    read units a second from a lane, while it works", [lane_units], "{:,.0f}", 3000)


def _take_history(agent, call_ids):
    """Empty the history, and return the items that held these calls."""
    history = agent.items(layout.HISTORY)
    agent.write({"DeleteRequest": {"Key": {"pk": item["pk"], "sk": item["sk"]}}} for item in history)
    steps = set(map(step_of, call_ids))
    return [item for item in history if step_of(item["sk"]["S"]) in steps]


def _moved(item, moment):
    """The item as it would be had its step begun at that moment."""
    call_id = new_call_id(moment, deferred=False)
    moved = item | {"pk": {"S": item["pk"]["S"][:-1] + call_id[-1]}, "sk": {"S": call_id}}
    if "summaries" not in item:
        return moved
    step = step_of(call_id)
    summaries = [
        summary | {"id": f"{step}{place:02x}{call_id[-1]}"}
        for place, summary in enumerate(unpack(item["summaries"]["B"]))
    ]
    return moved | {"sk": {"S": step}, "summaries": {"B": pack(summaries)}}


def _calls_counted(agent):
    hours = (unpack(item["totals"]["B"]) for item in agent.items(layout.STATISTICS) if "totals" in item)
    return sum(figures["calls"] for totals in hours for figures in totals.values())
