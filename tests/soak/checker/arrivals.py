"""The upstream receives exactly what callers sent, and no more often than is allowed."""

from collections import defaultdict
from dataclasses import replace

from tests.soak import agent
from tests.soak.arguments import spelled
from tests.soak.checker.access import is_forbidden, may_call
from tests.soak.checker.evidence import Violation


def violations(evidence):
    calls = [
        call for call in evidence.requests["read"] + evidence.requests["write"] if not is_forbidden(call)
    ]
    asked = {_gist(each) for call in calls for each in _caused_by(call)}
    for visit in evidence.visits["read"] + evidence.visits["write"]:
        if _gist(visit) not in asked:
            yield Violation("unasked call", (visit,))
    yield from _past_a_limit(evidence.visits["read"])


def _caused_by(call):
    """The call itself or its nested ones, and what may be fetched ahead after it."""
    if call.tool in agent.NESTED:
        yield from (replace(call, tool=tool) for tool in agent.NESTED[call.tool])
        return
    yield call
    if call.tool == "list_orders" and may_call(call, "get_parcel"):
        yield from (replace(call, tool="get_parcel", order=order) for order in (call.order, agent.BUSY_ORDER))
    if call.tool == "update_profile":
        rules = agent.WRITES[call.tool]["prefetch"]
        yield from (replace(call, action="read", tool=rule["tool"], extra={}) for rule in rules)


def _gist(call):
    """What a call and its visit have in common."""
    person = "" if agent.is_shared(call.tool) else call.person
    token = call.token if call.action == "write" else None
    return call.environment, call.account, person, call.tool, call.order, token, spelled(call.extra)


def _past_a_limit(visits):
    """No window ends during a stretch of traffic, so runs that are this close together share one."""
    limit, by_account = agent.READS["get_quota"]["limit"], defaultdict(list)
    for visit in visits:
        if visit.tool == "get_quota":
            by_account[visit.environment, visit.account].append(visit)
    for runs in by_account.values():
        for first, one_too_many in zip(runs, runs[limit["runs"] :], strict=False):
            if one_too_many.at - first.at < limit["seconds"]:
                yield Violation("past its limit", (first, one_too_many))
