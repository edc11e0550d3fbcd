"""Counts what a soak did, and says where it did too little to prove anything."""

from collections import Counter

from tests.soak import agent, plan, proxy
from tests.soak.checker.crowds import crowds
from tests.soak.checker.evidence import Evidence, succeeded

LEAST_HIT_SHARE = 0.2
LEAST_SUCCESS_SHARE = 0.6
# Each thing that a run must show has to happen once in so many calls. Only a rare one may miss a short run.
_CALLS_PER_EVENT = 10_000
_USUAL = {
    "Requests accepted": ("context", "secret"),
    "Misses": ("cold", "expired", "invalidated"),
    "Hits": ("get_order", "get_profile", "get_by_mcp"),
    "Upstream": ("write", "login"),
    "Runs per crowd": ("1",),
    "Faults": ("upstream: outage", "swept: entry", *(f"store: {name}" for name in proxy.FAULTS)),
}
_RARE = {
    "Requests accepted": ("approve", "deny", "recall", "invalidate", "clear", "edit", "erase"),
    "Reads": ("stale",),
    "Misses": ("cleared", "edited", "refresh", "too_old"),
    "Hits": (*agent.READS, "summarize"),
    "Writes landed": tuple(agent.WRITES),
    "Context entries": ("current", "outdated"),
    "Faults": ("upstream: token revoked", "swept: stamp", *(f"write: {name}" for name in plan.MISHAPS)),
}


def figures(history):
    """Counters by heading, which add up over rounds."""
    evidence = Evidence(history)
    calls = evidence.requests["read"] + evidence.requests["write"]
    reads = list(filter(succeeded, evidence.requests["read"]))
    reports = [read.reply["cache"] for read in reads]
    entries = [entry for context in evidence.accepted["context"] for entry in context.reply["entries"]]
    return {
        "Rounds": Counter([f"{history.accounts} accounts with {history.skew} s of skew"]),
        "Calls": Counter(call.action for call in calls),
        "Sent": Counter("in a turn" if call.turn else "alone" for call in calls),
        "Ended": Counter(str(call.reply.get("status")) for call in calls),
        "Failed calls": Counter(call.reply["error"]["code"] for call in calls if call.reply.get("error")),
        "Results withheld": Counter(call.tool for call in calls if call.reply.get("withheld")),
        "Requests accepted": Counter(
            {action: len(each) for action, each in evidence.accepted.items() if each}
        ),
        "Reads": Counter(report["status"] for report in reports),
        "Hits": Counter(read.tool for read in reads if read.reply["cache"]["status"] == "hit"),
        "Misses": Counter(report["reason"] for report in reports if report["reason"]),
        "Not stored": Counter(report["not_stored"] for report in reports if report["not_stored"]),
        "Upstream": Counter(visit.action for visit in history.visits),
        "Writes landed": Counter(visit.tool for visit in evidence.visits["write"]),
        "Runs per crowd": Counter(str(len(runs)) for _, runs in crowds(evidence)),
        "Context entries": Counter("outdated" if entry["outdated"] else "current" for entry in entries),
        "Kills": Counter(kill.function for kill in history.kills),
        "Faults": Counter(history.faults),
        "CPU seconds": Counter(history.cpu_seconds),
    }


def added(total, more):
    return {heading: total.get(heading, Counter()) + counter for heading, counter in more.items()}


def shortfalls(counts):
    calls = counts["Calls"].total()
    rare = calls // _CALLS_PER_EVENT
    wanted = [
        ("calls that succeeded", counts["Ended"]["succeeded"], int(calls * LEAST_SUCCESS_SHARE)),
        ("hits", counts["Reads"]["hit"], int(counts["Calls"]["read"] * LEAST_HIT_SHARE)),
        ("kills", counts["Kills"].total(), max(5 * rare, 1)),
    ]
    for table, least in ((_USUAL, max(rare, 1)), (_RARE, rare)):
        for heading, names in table.items():
            wanted += [(f"`{name}` in {heading}", counts[heading][name], least) for name in names]
    return [f"{what}: {got}, of at least {needed}" for what, got, needed in wanted if got < needed]


def report(counts):
    return "\n".join(
        f"{heading}: " + ", ".join(f"{name}: {number:,.0f}" for name, number in counter.most_common())
        for heading, counter in counts.items()
    )
