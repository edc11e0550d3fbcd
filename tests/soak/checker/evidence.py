"""A history, arranged for the checks."""

from collections import defaultdict
from typing import NamedTuple

from tests.soak import agent
from tests.soak.arguments import spelled
from tests.soak.history import CUT

# A process may be handed its next request between being chosen and dying.
_DYING_SECONDS = 1


class Violation(NamedTuple):
    kind: str
    evidence: tuple


class Evidence:
    def __init__(self, history):
        self.history = history
        self.requests = grouped(history.exchanges, "action")
        self.accepted = grouped((each for each in history.exchanges if each.status < 300), "action")
        self.visits = grouped(history.visits, "action")
        self.landings = grouped(self.visits["write"], "token")

    def parts(self, call):
        """Each tool that the call's result comes from, with its part and the visit that is exactly that."""
        result, visits = call.reply["result"], self.history.visits
        tools = agent.NESTED.get(call.tool, [call.tool])
        parts = result if isinstance(result, list) and len(result) == len(tools) else [result] * len(tools)
        matches = _is_preview_of if call.reply.get("preview") else _is_exactly
        for tool, part in zip(tools, parts, strict=True):
            # What is left of the echo is for the search for secrets to judge.
            record = {name: part[name] for name in part if name != "echo"} if isinstance(part, dict) else {}
            visit = visits[record["number"]] if record.get("number") in range(len(visits)) else None
            yield tool, visit if visit and matches(record, vars(visit)) else None

    def reaches(self, change, visit):
        """Whether a write that has landed, or an invalidation, makes that read miss."""
        if change.environment != visit.environment:
            return False
        if self.history.accounts == "separate" and change.account != visit.account:
            return False
        is_declared = change.action == "invalidate" or "writes" in agent.WRITES[change.tool]
        reads = agent.READS[visit.tool].get("reads")
        return reads is None or (reads != [] and (not is_declared or change.order in (None, visit.order)))

    def may_have_been_erased(self, whose, since, until):
        """Also by an erasure that failed, since it may have failed after taking effect."""
        erasures = self.requests["erase"]
        return any(covers(each, whose) and each.sent < until and since < each.answered for each in erasures)

    def was_killed(self, exchange):
        """The front's 502 for a dead process, at a time when the soak killed one."""
        died = exchange.status == 502 and "process ended before it replied" in exchange.reply.get(
            "detail", ""
        )
        kills = self.history.kills
        return died and any(exchange.sent - _DYING_SECONDS < kill.at < exchange.answered for kill in kills)


def _is_exactly(record, sent):
    return spelled(record) == spelled(sent)


def _is_preview_of(record, sent):
    """All that it doesn't mark as cut is as it was sent."""
    whole = (name for name in record if CUT not in f"{name}{record[name]}")
    return all(name in sent and _is_exactly(record[name], sent[name]) for name in whole)


def covers(erasure, whose):
    return is_same_account(erasure, whose) and erasure.person in (None, whose.person)


def is_same_account(one, other):
    return (one.environment, one.account) == (other.environment, other.account)


def succeeded(exchange):
    return exchange.reply.get("status") == "succeeded"


def grouped(records, field):
    groups = defaultdict(list)
    for record in records:
        groups[getattr(record, field)].append(record)
    return groups
