"""Answers for calls that end without a run."""

from toolstash.rules.outcome import Failure
from toolstash.services.call import Answer, CacheReport, Call


def refusal(call: Call, error: Failure) -> Answer:
    """A call that failed before it could be looked up."""
    if call.ttl:
        report = CacheReport("miss", "refresh" if call.demand.refresh else "cold", not_stored="failed")
    else:
        report = CacheReport("bypass", "approval" if call.tool.approval else "reuse_off")
    cost = sum(child.cost for child in call.children)
    return Answer(
        call, report, "failed", error=error, uncacheable="failed", duration_ms=call.elapsed_ms, cost=cost
    )


def invalid_arguments(call: Call, why: Exception) -> Answer:
    return refusal(call, Failure("invalid_arguments", f"The arguments for `{call.name}` are invalid: {why}"))
