"""Counts what a soak did, and says where it did too little to prove anything."""

from collections import Counter

from tests.soak import agent, plan, provider, proxy
from tests.soak.checker.access import is_forbidden
from tests.soak.checker.crowds import crowds
from tests.soak.checker.evidence import Evidence, succeeded
from tests.soak.features import FEATURES, features_of

LEAST_HIT_SHARE = 0.2
LEAST_SUCCESS_SHARE = 0.6
# Each thing that a run must show has to happen once in so many calls. Only a rare one may miss a short run.
_CALLS_PER_EVENT = 10_000
# Each feature must serve one call in so many, and one in so many must meet each kind of trouble.
_CALLS_PER_USE, _CALLS_PER_TROUBLE = 250, 50_000
_USUAL = {
    "Requests accepted": ("context", "secret"),
    "Misses": ("cold", "expired", "invalidated"),
    "Hits": ("get_order", "get_profile", "get_by_mcp"),
    "Upstream": ("write", "login", "grant"),
    "Runs per crowd": ("1",),
    "Faults": ("upstream: outage", "swept: entry", *(f"store: {name}" for name in proxy.FAULTS)),
}
_RARE = {
    "Requests accepted": (
        *("approve", "deny", "recall", "invalidate", "clear", "edit", "erase", "connect", "disconnect"),
    ),
    "Reads": ("stale",),
    "Misses": ("cleared", "edited", "refresh", "too_old", "verify", "volatile"),
    "Hits": (*(name for name in agent.READS if name != "list_orders"), "summarize", "ask_ai"),
    # The others' results expire before a change can meet them, or have no hits.
    "Misses after a change": tuple(
        name for name in agent.EDITED if name not in ("get_price", "get_rate", "list_orders")
    ),
    "Failed calls": ("rate_limited", "not_connected"),
    "Refused": ("call_read_tool", "narrow key", "expired token", "forged signature", "another's code"),
    "Upstream": ("renewal",),
    "Webhooks": ("200",),
    "Notices to readers": ("overtaken",),
    "Writes landed": tuple(agent.WRITES),
    "Context entries": ("current", "outdated"),
    "Faults": ("upstream: token revoked", "swept: stamp", *(f"write: {name}" for name in plan.MISHAPS)),
}
_RAREST = {
    "Features that met a kill": FEATURES,
    "Features that met a failing store": FEATURES,
    "Faults": tuple(f"provider: {name}" for name in provider.FAULTS),
}


def figures(history):
    """Counters by heading, which add up over rounds."""
    evidence = Evidence(history)
    calls = evidence.requests["read"] + evidence.requests["write"]
    reads = list(filter(succeeded, evidence.requests["read"]))
    reports = [read.reply["cache"] for read in reads]
    entries = [entry for context in evidence.accepted["context"] for entry in context.reply["entries"]]
    readings = filter(succeeded, evidence.accepted["read_on"])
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
        "Refused": Counter(
            each.through if each.through == "call_read_tool" and each.action == "write" else each.shows
            for each in history.exchanges
            if is_forbidden(each) and 400 <= each.status < 500
        ),
        "Features that served": _by_feature(filter(succeeded, history.exchanges)),
        "Features that met a kill": _by_feature(filter(evidence.was_killed, history.exchanges)),
        "Features that met a failing store": _by_feature(filter(_met_a_failing_store, history.exchanges)),
        "Webhooks": Counter(
            str(each.status) for each in evidence.requests["invalidate"] if each.via == "webhook"
        ),
        "Notices to readers": Counter("overtaken" if each.reply["notice"] else "none" for each in readings),
        "Reads": Counter(report["status"] for report in reports),
        "Hits": Counter(read.tool for read in reads if read.reply["cache"]["status"] == "hit"),
        "Misses": Counter(report["reason"] for report in reports if report["reason"]),
        "Misses after a change": Counter(
            read.tool
            for read in reads
            if read.reply["cache"]["reason"] in ("edited", "cleared", "invalidated")
        ),
        "Not stored": Counter(report["not_stored"] for report in reports if report["not_stored"]),
        "Upstream": Counter(visit.action for visit in history.visits),
        "Writes landed": Counter(visit.tool for visit in evidence.visits["write"]),
        "Runs per crowd": Counter(str(len(runs)) for _, runs in crowds(evidence)),
        "Context entries": Counter("outdated" if entry["outdated"] else "current" for entry in entries),
        "Kills": Counter(kill.function for kill in history.kills),
        "Faults": Counter(history.faults),
        "CPU seconds": Counter(history.cpu_seconds),
    }


def _by_feature(exchanges):
    return Counter(feature for each in exchanges for feature in features_of(each))


def _met_a_failing_store(exchange):
    return exchange.status == 503 or exchange.reply.get("cache", {}).get("not_stored") == "store_unavailable"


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
    uses = {"Features that served": FEATURES}, rare * _CALLS_PER_EVENT // _CALLS_PER_USE
    for table, least in ((_USUAL, max(rare, 1)), (_RARE, rare), (_RAREST, calls // _CALLS_PER_TROUBLE), uses):
        for heading, names in table.items():
            wanted += [(f"`{name}` in {heading}", counts[heading][name], least) for name in names]
    return [f"{what}: {got}, of at least {needed}" for what, got, needed in wanted if got < needed]


def report(counts):
    return "\n".join(
        f"{heading}: " + ", ".join(f"{name}: {number:,.0f}" for name, number in counter.most_common())
        for heading, counter in counts.items()
    )
