"""Identical calls cause one run."""

from itertools import pairwise

from tests.soak import agent
from tests.soak.checker.evidence import Violation, grouped, succeeded


def crowds(evidence):
    """Each crowd's calls, and its runs."""
    calls, runs = (
        grouped((each for each in records["read"] if each.tool == "get_report"), "order")
        for records in (evidence.requests, evidence.visits)
    )
    return [(crowd, runs[order]) for order, crowd in calls.items()]


def violations(evidence):
    """A further run needs a reason: a runner was killed, failed, lost the store or outlasted its lease."""
    for calls, runs in crowds(evidence):
        served = {call.reply["id"]: call for call in calls if succeeded(call)}
        sound = [
            (served[run.call], run)
            for run in runs
            if run.call in served and served[run.call].reply["cache"]["not_stored"] != "store_unavailable"
        ]
        began = min(call.sent for call in calls)
        for (leader, first), (_, second) in pairwise(sound):
            may_have_lapsed = (
                min(leader.answered, second.at) - leader.sent > agent.READS[leader.tool]["timeout"]
            )
            if not (may_have_lapsed or evidence.may_have_been_erased(leader, began, second.at)):
                yield Violation("stampede", (first, second, *calls))
