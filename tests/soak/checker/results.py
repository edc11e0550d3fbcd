"""A result is its caller's own, exact, and as fresh as was promised, wherever it is shown."""

import json
from bisect import bisect
from dataclasses import replace
from operator import attrgetter

from tests.soak import agent
from tests.soak.arguments import VOLATILE, spelled
from tests.soak.checker.evidence import Violation, covers, is_same_account, succeeded
from tests.soak.history import visits_in


def violations(evidence):
    judge, visits, accepted = _Judge(evidence), evidence.history.visits, evidence.accepted
    # A write's result is withheld where the store failed to give the secrets that it must be cleared of.
    writes = [each for each in accepted["write"] + accepted["approve"] if not _is_withheld(each.reply)]
    for call in filter(succeeded, accepted["read"] + writes):
        for tool, visit in evidence.parts(call):
            yield from judge.result(call, tool, visit)
        if call.reply.get("cache", {}).get("check") == "different":
            yield Violation("checked and different", (call,))
    calls = {call.reply["id"]: call for call in filter(succeeded, accepted["read"])}
    for reading in filter(succeeded, accepted["read_on"]):
        yield from judge.reading(reading, calls[reading.about])
    for recall in accepted["recall"]:
        for number in visits_in(json.dumps(recall.reply)):
            yield from judge.sight(recall, visits[number])
    for context in accepted["context"]:
        for entry in context.reply["entries"]:
            shown = replace(context, tool=entry["tool"], reply=entry)
            for visit in (visits[number] for number in entry["visits"]):
                yield from judge.sight(shown, visit)
                if visit.action == "read" and not entry["outdated"]:
                    yield from judge.freshness(shown, visit)
    for erasure in accepted["erase"]:
        for key, numbers in evidence.history.remains.items():
            for visit in (visits[number] for number in numbers):
                if covers(erasure, visit) and visit.at < erasure.sent:
                    yield Violation("erased data kept", (key, visit, erasure))


def _is_withheld(reply):
    return reply.get("withheld") and reply["result"] is None


class _Judge:
    def __init__(self, evidence):
        self._evidence, self._accepted = evidence, evidence.accepted
        self._edit_ended = {edit.token: edit.answered for edit in evidence.requests["edit"]}
        self._edit_ended[agent.FIRST_EDITION] = float("-inf")
        self._keys_set = {
            each.key: each for each in evidence.requests["secret"] + evidence.requests["connect"]
        }

    def result(self, call, tool, visit):
        if visit is None:
            yield Violation("altered result", (call,))
        elif wrongs := list(self.sight(call, visit)):
            yield from wrongs
        elif (visit.tool, visit.order) != (tool, call.order) or call.token not in (None, visit.token):
            yield Violation("altered result", (call, visit))
        elif spelled(visit.extra) != spelled(call.extra):
            yield Violation("altered arguments", (call, visit))
        elif call.action == "read":
            yield from self.freshness(call, visit)

    def reading(self, reading, call):
        """It gives the very result that the call gave, and says so if a write has overtaken that."""
        [(_, visit)], [(_, given)] = self._evidence.parts(reading), self._evidence.parts(call)
        if reading.scope != call.scope:
            yield Violation("another scope", (reading, call))
        elif visit is None or visit is not given:
            yield Violation("altered result", (reading, call))
        else:
            yield from self.sight(reading, visit)
            if "overtaken" not in (reading.reply["notice"] or ""):
                for kind, change in self._writes_missed(visit, before=reading.sent):
                    yield Violation(kind, (reading, visit, change))

    def sight(self, call, visit):
        """What is wrong with this caller's seeing the visit at all."""
        if not (
            is_same_account(visit, call) and (agent.is_shared(visit.tool) or visit.person == call.person)
        ):
            yield Violation("another scope", (call, visit))
        for erasure in self._accepted["erase"]:
            # Their secrets and connections go with them, so an old key shows even in a run that is new.
            takes_key = not erasure.person or visit.tool.endswith("_by_connection")
            since = self._key_known_since(visit) if takes_key else visit.at
            if covers(erasure, visit) and since < erasure.sent and erasure.answered < call.sent:
                yield Violation("erased data served", (call, visit, erasure))

    def freshness(self, call, visit):
        if call.sent - visit.at > self._window(call, visit.tool):
            yield Violation("past its window", (call, visit))
        for kind, change in self._changes_missed(visit, before=call.sent):
            yield Violation(kind, (call, visit, change))

    def _window(self, call, tool):
        if call.refresh or call.extra.get("statement") == VOLATILE:
            return 0
        reuse = agent.TOOLS[call.tool]["reuse"]
        seconds = min(reuse["ttl"], agent.READS[tool]["reuse"]["ttl"])
        if call.reply.get("cache", {}).get("status") == "stale":
            seconds += reuse.get("stale_if_error", 0)
        # One instance opens a window and another closes it, each by its own clock.
        return min(seconds, call.max_age or seconds) + self._evidence.history.skew

    def _changes_missed(self, visit, before):
        """The changes that surely came after this visit, and were surely over by `before`."""
        yield from self._writes_missed(visit, before)
        for clear in self._between(visit.at, before, "clear"):
            if clear.tool == visit.tool:
                yield "behind a clear", clear
        # The visit names its edition and its key, so an old one shows even in a run that is new.
        for edit in self._between(min(visit.at, self._edit_ended.get(visit.token, visit.at)), before, "edit"):
            if edit.tool == visit.tool and edit.token != visit.token:
                yield "behind an edit", edit
        for change in self._between(self._key_known_since(visit), before, "secret", "connect", "disconnect"):
            if _sets_the_same(change.key, visit.key) and change.key != visit.key:
                yield "behind a secret change", change

    def _writes_missed(self, visit, before):
        # A write counts from when it lands, whatever its caller was told, and even if it was told nothing.
        landings, reaches = self._evidence.visits["write"], self._evidence.reaches
        first, last = (bisect(landings, moment, key=attrgetter("at")) for moment in (visit.at, before))
        for write in landings[first:last]:
            if reaches(write, visit):
                yield "behind a write", write
        for report in self._between(visit.at, before, "invalidate"):
            if reaches(report, visit):
                yield "behind an invalidation", report

    def _between(self, moment, before, *actions):
        changes = (each for action in actions for each in self._accepted[action])
        return (each for each in changes if moment < each.sent and each.answered < before)

    def _key_known_since(self, visit):
        setting = self._keys_set.get(visit.key)
        return min(visit.at, setting.answered) if setting else visit.at


def _sets_the_same(key, other):
    """Whether two keys' names have the same owner and secret."""
    parts, others = key.split("/"), other.split("/")
    return (parts[:3], parts[-1]) == (others[:3], others[-1])
