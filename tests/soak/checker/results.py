"""A result is its caller's own, exact, and as fresh as was promised, wherever it is shown."""

import json
from dataclasses import replace

from tests.soak import agent
from tests.soak.checker.evidence import Violation, covers, succeeded
from tests.soak.history import visits_in


def violations(evidence):
    judge, visits, accepted = _Judge(evidence), evidence.history.visits, evidence.accepted
    # A write's result is withheld where the store failed to give the secrets that it must be cleared of.
    writes = [each for each in accepted["write"] + accepted["approve"] if not _is_withheld(each.reply)]
    for call in filter(succeeded, accepted["read"] + writes):
        for tool, visit in evidence.parts(call):
            yield from judge.result(call, tool, visit)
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
        self._keys_set = {_key_of(each): each for each in evidence.requests["secret"]}

    def result(self, call, tool, visit):
        if visit is None:
            yield Violation("altered result", (call,))
        elif wrongs := list(self.sight(call, visit)):
            yield from wrongs
        elif (visit.tool, visit.order) != (tool, call.order) or call.token not in (None, visit.token):
            yield Violation("altered result", (call, visit))
        elif call.action == "read":
            yield from self.freshness(call, visit)

    def sight(self, call, visit):
        """What is wrong with this caller's seeing the visit at all."""
        if visit.account != call.account or not (agent.is_shared(visit.tool) or visit.person == call.person):
            yield Violation("another scope", (call, visit))
        for erasure in self._accepted["erase"]:
            # An account's secrets go with it, so an old key shows even in a run that is new.
            since = visit.at if erasure.person else self._key_known_since(visit)
            if covers(erasure, visit) and since < erasure.sent and erasure.answered < call.sent:
                yield Violation("erased data served", (call, visit, erasure))

    def freshness(self, call, visit):
        if call.sent - visit.at > self._window(call, visit.tool):
            yield Violation("past its window", (call, visit))
        for kind, change in self._changes_missed(visit, before=call.sent):
            yield Violation(kind, (call, visit, change))

    def _window(self, call, tool):
        if call.refresh:
            return 0
        reuse = (agent.READS | agent.CODE)[call.tool]["reuse"]
        seconds = min(reuse["ttl"], agent.READS[tool]["reuse"]["ttl"])
        if call.reply.get("cache", {}).get("status") == "stale":
            seconds += reuse.get("stale_if_error", 0)
        # One instance opens a window and another closes it, each by its own clock.
        return min(seconds, call.max_age or seconds) + self._evidence.history.skew

    def _changes_missed(self, visit, before):
        """The changes that surely came after this visit, and were surely over by `before`."""
        reaches = self._evidence.reaches

        def since(moment, action):
            return (each for each in self._accepted[action] if moment < each.sent and each.answered < before)

        # A write counts from when it lands, whatever its caller was told, and even if it was told nothing.
        for write in self._evidence.visits["write"]:
            if visit.at < write.at < before and reaches(write, visit):
                yield "behind a write", write
        for report in since(visit.at, "invalidate"):
            if reaches(report, visit):
                yield "behind an invalidation", report
        for clear in since(visit.at, "clear"):
            if clear.tool == visit.tool:
                yield "behind a clear", clear
        # The visit names its edition and its key, so an old one shows even in a run that is new.
        for edit in since(min(visit.at, self._edit_ended.get(visit.token, visit.at)), "edit"):
            if edit.tool == visit.tool and edit.token != visit.token:
                yield "behind an edit", edit
        for change in since(self._key_known_since(visit), "secret") if visit.key else ():
            if (change.tool, change.account) == ("api_key", visit.account) and _key_of(change) != visit.key:
                yield "behind a secret change", change

    def _key_known_since(self, visit):
        setting = self._keys_set.get(visit.key)
        return min(visit.at, setting.answered) if setting else visit.at


def _key_of(setting):
    return f"{setting.account}/{setting.token}/{setting.tool}"
