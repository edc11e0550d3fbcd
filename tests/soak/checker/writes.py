"""A write runs once, in its turn, and only if it was let."""

from itertools import combinations

from tests.soak import agent
from tests.soak.checker.evidence import Violation, grouped, succeeded


def violations(evidence):
    decisions = grouped(evidence.requests["approve"] + evidence.requests["deny"], "token")
    for token, requests in grouped(evidence.requests["write"], "token").items():
        landings = evidence.landings[token]
        yield from _miscounted(requests, decisions[token], landings)
        if agent.WRITES.get(requests[0].tool, {}).get("approval"):
            yield from _misdecided(decisions[token], landings)
    for turn, calls in grouped(filter(succeeded, evidence.history.exchanges), "turn").items():
        if turn and any(call.action == "write" for call in calls):
            yield from _out_of_turn(evidence, calls)


def _miscounted(requests, decisions, landings):
    if landings[1:]:
        yield Violation("repeated write", (*requests, *landings))
    if not landings and any(map(succeeded, requests + decisions)):
        yield Violation("skipped write", (*requests, *decisions))
    if landings and all(request.status == 503 and not request.ran_in_caller for request in requests):
        yield Violation("refused write ran", (*requests, *landings))


def _misdecided(decisions, landings):
    accepted = [each for each in decisions if each.status < 300]
    if len(accepted) > 1:
        yield Violation("decided twice", tuple(accepted))
    # One that got 502 may have been carried out before its process died.
    approvals = [each for each in decisions if each.action == "approve" and each.status in (200, 202, 502)]
    for landing in landings:
        is_denied = any(each.action == "deny" for each in accepted)
        if is_denied or not any(approval.sent < landing.at for approval in approvals):
            yield Violation("ran unapproved", (landing, *decisions))


def _out_of_turn(evidence, calls):
    """A write comes after all that is before it in its turn, and a read after the writes that reach it."""
    calls = [call for call in calls if call.action != "find"]
    visits = [(call, visit) for call in calls for _, visit in evidence.parts(call) if visit]
    for (call, visit), (later_call, later) in combinations(visits, 2):
        is_ordered = later.action == "write" or (visit.action == "write" and evidence.reaches(visit, later))
        if is_ordered and later.at < visit.at:
            yield Violation("out of turn", (call, later_call))
