"""Counts what a soak did, and says where it did too little to prove anything."""

from collections import Counter

from tests.soak import plan, proxy
from tests.soak.checker import succeeded

LEAST_HIT_SHARE = 0.2
LEAST_SUCCESS_SHARE = 0.75
_MISS_REASONS = ("cold", "expired", "cleared", "edited", "invalidated", "refresh")
# Each thing that a run must show has to happen once in so many calls. Only a rare one may miss a short run.
_CALLS_PER_EVENT = 2_000


def figures(history):
    """Counters, by heading."""
    calls = _calls(history)
    reads = [call for call in calls if call.action == "read" and succeeded(call)]
    reports = [read.reply["cache"] for read in reads]
    return {
        "Requests": Counter(each.action for each in history.exchanges),
        "HTTP statuses": Counter(str(each.status or "not awaited") for each in history.exchanges),
        "Failed calls": Counter(call.reply["error"]["code"] for call in calls if call.reply.get("error")),
        "Reads": Counter(report["status"] for report in reports),
        "Hits": Counter(read.tool for read in reads if read.reply["cache"]["status"] == "hit"),
        "Misses": Counter(report["reason"] for report in reports if report["reason"]),
        "Not stored": Counter(report["not_stored"] for report in reports if report["not_stored"]),
        "Upstream": Counter(visit.action for visit in history.visits),
        "Kills": Counter(kill.function for kill in history.kills),
        "Faults": Counter(history.faults),
    }


def shortfalls(history, calls):
    counts, made = figures(history), _calls(history)
    rare = calls // _CALLS_PER_EVENT
    least = max(rare, 1)
    mishaps = {name: counts["Faults"][f"write: {name}"] for name in plan.MISHAPS}
    wanted = [
        ("calls", len(made), calls),
        ("calls that succeeded", sum(map(succeeded, made)), int(len(made) * LEAST_SUCCESS_SHARE)),
        ("hits", counts["Reads"]["hit"], int(counts["Requests"]["read"] * LEAST_HIT_SHARE)),
        ("kills", counts["Kills"].total(), 5 * least),
        *((f"misses as `{reason}`", counts["Misses"][reason], least) for reason in _MISS_REASONS),
        *((f"`{name}`", counts["Faults"][f"store: {name}"], least) for name in proxy.FAULTS),
        ("writes with a mishap", sum(mishaps.values()), 2 * least),
        *((f"`{name}`", number, rare) for name, number in mishaps.items()),
        ("hits on the code tool", counts["Hits"]["summarize"], rare),
        ("misses as `too_old`", counts["Misses"]["too_old"], rare),
    ]
    return [f"{what}: {got}, of at least {needed}" for what, got, needed in wanted if got < needed]


def report(history):
    return "\n".join(
        f"{heading}: " + ", ".join(f"{name} {number:,}" for name, number in counter.most_common())
        for heading, counter in figures(history).items()
    )


def _calls(history):
    return [each for each in history.exchanges if each.action in ("read", "write")]
