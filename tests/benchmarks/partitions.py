"""What each partition key and the roll-up must bear when the stack lets in all that it may.

A sample of requests is billed by partition key, and scaled. So this is a count and no load test.
"""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.benchmarks import roll_up
from tests.benchmarks.contenders import Toolstash
from tests.benchmarks.orders import ARGUMENTS, order, order_tool
from tests.benchmarks.prices import Units
from tests.benchmarks.rows import Row, compared
from toolstash.store import layout
from toolstash.store.addresses import QUICK_LANES

REQUESTS_A_SECOND = 500
PARTITION = Units(read=3000, write=1000)
# Of each ten calls, by the reason that their replies give. It is the mix of docs/cost.md.
MIX = ["hit"] * 5 + ["cold"] * 3 + ["invalidated", "reuse_off"]
STORED_ORDERS = 100
_PARTITIONS = {
    layout.DEFINITIONS: "the head",
    layout.KEYS: "the keys",
    layout.SECRETS: "the secrets",
    layout.STAMPS: "the busiest stamp",
    layout.ENTRIES: "the busiest result",
    layout.HISTORY: "a lane of the history",
}


@dataclass(frozen=True)
class Load:
    name: str
    requests: int
    calls_each: int
    mix: list
    # The agent declares this many, and its tools use one.
    secrets: int = 0


LOADS = (
    Load("Single calls", 200, 1, MIX),
    Load("Turns of 8", 50, 8, MIX),
    Load("Turns of 8, with 50 secrets", 50, 8, MIX, secrets=50),
    Load("Turns of 8 hits", 20, 8, ["hit"]),
    Load("Turns of 25 hits", 20, 25, ["hit"]),
)


def at_the_throttle(bench):
    for load in LOADS:
        agent = _agent(bench, load.secrets)
        traffic, call_ids = _sample(bench, agent, load)
        each = traffic.total * (1 / load.requests)
        figure = f"{each.read:.1f} read, {each.write:.1f} write"
        yield Row(f"{load.name}, at {REQUESTS_A_SECOND} requests a second: units of each", [figure])
        for name, units in busiest(traffic.units, REQUESTS_A_SECOND / load.requests).items():
            share = max(units.read / PARTITION.read, units.write / PARTITION.write)
            measure = f"  {name}: {units.read:,.0f} read and {units.write:,.0f} write units, of its limit"
            yield compared(measure, [share], "{:.0%}", 1)
        yield from roll_up.pace(bench, agent, call_ids, load.requests / REQUESTS_A_SECOND)


def busiest(units_by_key, scale):
    """For each kind of partition, the most that one of its keys takes.

    A step's lane is drawn at random, so over a second each takes an even share, whatever a small sample drew.
    """
    by_prefix = defaultdict(list)
    for key, units in units_by_key.items():
        by_prefix[key.partition("#")[0] + "#"].append(units * scale)
    by_prefix[layout.HISTORY] = [sum(by_prefix[layout.HISTORY], Units()) * (1 / len(QUICK_LANES))]
    return {
        _PARTITIONS.get(prefix, prefix): Units(max(one.read for one in keys), max(one.write for one in keys))
        for prefix, keys in sorted(by_prefix.items())
    }


def _agent(bench, secrets):
    names = [f"secret_{number}" for number in range(secrets)]
    tools = {
        "get_order": order_tool(bench),
        "cancel": bench.tool("get_order", ARGUMENTS, writes=["order:{order_id}"]),
    }
    for tool in tools.values():
        # So each call is sure to name its record, and no write needs the "any write" stamp.
        tool["parameters"]["required"] = ["order_id"]
        if secrets:
            tool["http"]["headers"]["Authorization"] = "Bearer ${secret:secret_0}"
    agent = Toolstash(bench, tools, secrets={name: {} for name in names})
    with agent.start_admin() as admin:
        for name in names:
            admin.invoke(agent.admin_event("PUT", f"/secrets/{name}", {"value": f"value-of-{name}"}))
    return agent


def _sample(bench, agent, load):
    """The traffic of the load's requests, and the IDs of their calls."""
    chance = random.Random(0)
    reasons = load.mix * (load.requests * load.calls_each // len(load.mix))
    chance.shuffle(reasons)
    with agent.start(on_wire=True) as instance:
        calls = list(_calls(agent, instance, reasons, chance))
        with bench.wire.watching() as traffic:
            replies = [
                reply
                for start in range(0, len(calls), load.calls_each)
                for reply in _send(agent, instance, calls[start : start + load.calls_each])
            ]
    served = [reply["cache"]["reason"] or reply["cache"]["status"] for reply in replies]
    if served != reasons:
        raise RuntimeError(f"{load.name}: expected {Counter(reasons)}, and got {Counter(served)}.")
    return traffic, {reply["id"] for reply in replies}


def _calls(agent, instance, reasons, chance):
    """A call for each reason, with the store made ready for it."""

    def new_order(*tools_so_far):
        arguments = order(chance.randbytes(5).hex())
        for tool in tools_so_far:
            instance.invoke(agent.call(tool, arguments))
        return arguments

    # Each comes from a request of its own: the IDs of runs that went side by side would compress better.
    stored = [new_order("get_order") for _ in range(STORED_ORDERS)]
    for number, reason in enumerate(reasons):
        match reason:
            case "hit":
                yield {"tool": "get_order", "arguments": stored[number % STORED_ORDERS]}
            case "cold":
                yield {"tool": "get_order", "arguments": new_order()}
            case "invalidated":
                yield {"tool": "get_order", "arguments": new_order("get_order", "cancel")}
            case "reuse_off":
                yield {"tool": "cancel", "arguments": new_order()}


def _send(agent, instance, calls):
    if len(calls) == 1:
        return [instance.invoke(agent.call(**calls[0])).json]
    return instance.invoke(agent.post("/calls", {"calls": calls})).json["items"]
