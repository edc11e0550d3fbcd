"""Reads a history and finds broken promises. It imports nothing of toolstash, and believes no `cache` report.

Every result is the upstream's own record of a visit, so it says for whom and when it was fetched.
"""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import NamedTuple

from tests.soak import agent

KINDS = (
    "another scope",
    "altered result",
    "behind a write",
    "behind an invalidation",
    "behind a clear",
    "behind an edit",
    "past its window",
    "repeated write",
    "skipped write",
    "refused write ran",
    "server error",
)
_KILLED = "process ended before it replied"
# A process may be handed its next request between being chosen and dying.
_DYING_SECONDS = 1


class Violation(NamedTuple):
    kind: str
    evidence: tuple


def check(history):
    changes = _Changes(history)
    found = [*_server_errors(history), *_miscounted_writes(history)]
    for call in filter(succeeded, history.exchanges):
        result = call.reply["result"]
        parts = agent.CODE[call.tool]["code"]["tools"] if call.tool in agent.CODE else [call.tool]
        results = result if isinstance(result, list) and len(result) == len(parts) else [result] * len(parts)
        for tool, part in zip(parts, results, strict=True):
            found += _judge(call, tool, part, history.visits, changes)
    return found


def succeeded(exchange):
    return exchange.reply.get("status") == "succeeded"


def _judge(call, tool, result, visits, changes):
    number = result.get("number") if isinstance(result, dict) else None
    if number not in range(len(visits)) or result != asdict(visit := visits[number]):
        yield Violation("altered result", (call,))
        return
    shared = agent.READS.get(tool, {}).get("reuse", {}).get("share") == "account"
    if visit.account != call.account or not (shared or visit.person == call.person):
        yield Violation("another scope", (call, visit))
    elif (visit.tool, visit.order) != (tool, call.order) or call.token not in (None, visit.token):
        yield Violation("altered result", (call, visit))
    elif call.action == "read":
        if call.sent - visit.at > _window(call, tool):
            yield Violation("past its window", (call, visit))
        for kind, change in changes.missed_by(visit, before=call.sent):
            yield Violation(kind, (call, visit, change))


def _window(call, tool):
    tools = agent.READS | agent.CODE
    limits = [tools[call.tool]["reuse"]["ttl"], tools[tool]["reuse"]["ttl"], call.max_age]
    return 0 if call.refresh else min(limit for limit in limits if limit is not None)


class _Changes:
    def __init__(self, history):
        self._writes = _grouped((each for each in history.visits if each.action == "write"), "account")
        self._done = _grouped((each for each in history.exchanges if each.status == 200), "action")
        edits = (each for each in history.exchanges if each.action == "edit")
        self._edit_ended = {edit.token: edit.answered for edit in edits if edit.status}
        self._edit_ended[agent.FIRST_EDITION] = float("-inf")

    def missed_by(self, visit, before):
        """The changes that surely came after this visit, and were surely over by `before`."""
        # A write counts from when it lands, whatever its caller was told, and even if it was told nothing.
        for write in self._writes[visit.account]:
            order = write.order if "writes" in agent.WRITES[write.tool] else None
            if visit.at < write.at < before and _reaches(order, visit):
                yield "behind a write", write
        for report in self._done["invalidate"]:
            between = visit.at < report.sent and report.answered < before
            if between and report.account == visit.account and _reaches(report.order, visit):
                yield "behind an invalidation", report
        for clear in self._done["clear"]:
            if visit.at < clear.sent and clear.answered < before and clear.tool == visit.tool:
                yield "behind a clear", clear
        # The visit's URL names its edition, so an old definition shows even in a run that is new.
        known_since = min(visit.at, self._edit_ended.get(visit.token, visit.at))
        for edit in self._done["edit"]:
            later = known_since < edit.sent and edit.token != visit.token
            if later and edit.answered < before and edit.tool == visit.tool:
                yield "behind an edit", edit


def _reaches(order, visit):
    """Whether a write to that order, or with None one that declares nothing, makes the read miss."""
    reads = agent.READS[visit.tool].get("reads")
    return reads is None or (reads != [] and order in (None, visit.order))


def _miscounted_writes(history):
    landings = Counter(visit.token for visit in history.visits if visit.action == "write")
    writes = _grouped((each for each in history.exchanges if each.action == "write"), "token")
    for token, requests in writes.items():
        if landings[token] > 1:
            yield Violation("repeated write", tuple(requests))
        if not landings[token] and any(map(succeeded, requests)):
            yield Violation("skipped write", tuple(requests))
        if landings[token] and all(request.status == 503 for request in requests):
            yield Violation("refused write ran", tuple(requests))


def _server_errors(history):
    """Every request is valid, so a 4xx is as wrong as a 500."""
    for exchange in history.exchanges:
        internal = (exchange.reply.get("error") or {}).get("code") == "internal_error"
        if internal or not (exchange.status in (None, 200, 202, 503) or _was_killed(exchange, history.kills)):
            yield Violation("server error", (exchange,))
    for line in history.internal_errors:
        yield Violation("server error", (line,))


def _was_killed(exchange, kills):
    """The front's 502 for a dead process, at a time when the soak killed one."""
    died = exchange.status == 502 and _KILLED in exchange.reply.get("detail", "")
    return died and any(exchange.sent - _DYING_SECONDS < kill.at < exchange.answered for kill in kills)


def _grouped(records, field):
    groups = defaultdict(list)
    for record in records:
        groups[getattr(record, field)].append(record)
    return groups
