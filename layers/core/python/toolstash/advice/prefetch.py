"""Advice on fetching ahead: the rules that a backtest finds worth their load, and those that it doesn't."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from toolstash.advice.backtest import Backtest, PastFetch, backtest, snapshot_of
from toolstash.advice.history import History
from toolstash.advice.patterns import LEAST_ASKERS, LONGEST_GAP, find_patterns
from toolstash.advice.proposals import Change, Note, Proposal, applied
from toolstash.advice.reuse import proposal_to_reuse, ttl_beyond, why_never_reused, with_verify
from toolstash.advice.studies import Study
from toolstash.definitions import limits
from toolstash.definitions.checks.prefetch import why_not_prefetched
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.models import DEFAULT_MOST_PREFETCHES
from toolstash.definitions.wording import count, listed

# The share of its fetches that must be used for a rule to be proposed, and below which one should go.
_WORTH_ADDING, _WORTH_KEEPING = 0.3, 0.15
_LEAST_USES = 5
_MOST_NOTES = 3
_LEAST_FETCHES_TO_REMOVE = 10
# The share of a rule's uses that its ttl must be long enough for.
_USES_COVERED = 0.9


@dataclass(eq=False)
class _Candidate:
    after: str
    rule: JsonObject
    fetches: list[PastFetch]

    @property
    def tool(self) -> str:
        return str(self.rule["tool"])

    @property
    def used(self) -> list[PastFetch]:
        return [fetch for fetch in self.fetches if fetch.used_by]

    @property
    def share(self) -> float:
        return len(self.used) / max(len(self.fetches), 1)

    @property
    def askers(self) -> int:
        return len({fetch.used_by.asker for fetch in self.fetches if fetch.used_by})


class PrefetchAdviser:
    """It comes after the other advice, since the records and ttls decide which fetches would last."""

    def __init__(self, advised: JsonObject, history: History, studies: Mapping[str, Study]) -> None:
        self._advised, self._history, self._studies = advised, history, studies
        self._snapshot = snapshot_of(advised)
        self._candidates: list[_Candidate] = []
        # By target, the ttl that its new rules need.
        self._ttls: dict[str, int] = {}
        self._wasteful: list[_Candidate] = []
        self._ran_out_of_time = False

    def propose(
        self, earlier: list[Proposal], so_far: Backtest, needs: list[str], has_time: Callable[[], bool]
    ) -> list[Proposal]:
        """The earlier proposals with its own. `needs` has those without which no new reuse is safe."""
        self._learn(so_far, has_time)
        proposals = {each.id: each for each in earlier}
        for tool in self._ttls:
            if proposal := self._reuse_proposal(tool, proposals.get(f"reuse:{tool}"), needs):
                proposals[proposal.id] = proposal
        for after, trigger in self._snapshot.tools.items():
            for rule in trigger.prefetch:
                # A rule whose target has no `reuse` can't be applied.
                if not self._snapshot.tools[rule.tool].reuse:
                    proposals[f"reuse:{rule.tool}"].needs.append(f"prefetch:{after}")
        rules = (self._rules_proposal(after, so_far, proposals) for after in self._snapshot.tools)
        return [*proposals.values(), *filter(None, rules)]

    def notes(self) -> Iterator[Note]:
        if self._ran_out_of_time:
            yield Note(
                None, "There was no time to weigh `prefetch` rules. `toolstash advise` has no such limit."
            )
        for each in sorted(self._wasteful, key=lambda each: -each.share)[:_MOST_NOTES]:
            use = f"{_use(len(each.used), len(each.fetches))} would have been used"
            yield Note(each.after, f"Fetching `{each.tool}` ahead isn't worth its load: {use}.")

    def _learn(self, so_far: Backtest, has_time: Callable[[], bool]) -> None:
        room = {
            name: limits.PREFETCH_RULES - len(tool.prefetch) for name, tool in self._snapshot.tools.items()
        }
        for after, rule in find_patterns(self._snapshot, self._history, set(self._targets())):
            is_new = all(each.tool != rule["tool"] for each in self._snapshot.tools[after].prefetch)
            if is_new and room[after] > 0 and not self._uses_hidden_result(after, rule):
                room[after] -= 1
                self._candidates.append(_Candidate(after, rule, []))
        if not self._candidates:
            return
        # With ttls that cut nothing short, the first backtest shows how far and how long to fetch ahead.
        self._ttls = {each.tool: LONGEST_GAP for each in self._candidates}
        self._try()
        for candidate in self._candidates:
            _shorten(candidate)
        while self._candidates and has_time():
            self._ttls = self._needed_ttls()
            if not self._drop_the_worst(self._try(), so_far):
                return
        self._ran_out_of_time = bool(self._candidates)
        self._candidates, self._ttls = [], {}

    def _targets(self) -> Iterator[str]:
        """The reads that a rule may fetch. They are reused, or lack only the repeats to prove that safe."""
        for name, study in self._studies.items():
            tool = self._snapshot.tools[name]
            if why_not_prefetched(self._snapshot, name) or tool.internal or tool.context == "fresh":
                continue
            is_doubtful = study.may_always_differ or study.verdict.drift is not None
            written = self._snapshot.definition.tools[name].as_read
            is_ruled_out = is_doubtful or why_never_reused(name, written, self._history.calls_of[name])
            if tool.is_reused or not is_ruled_out:
                yield name

    def _uses_hidden_result(self, after: str, rule: JsonObject) -> bool:
        """The history may have results from before their tool was hidden, but no rule may use them."""
        return self._snapshot.is_hidden(after) and "result" in rule["arguments"] + rule.get("with", "")

    def _try(self) -> Backtest:
        """A backtest with every candidate, each of which is told what it fetched."""
        changes = [Change(("tools", tool, "reuse"), self._reuse(tool)) for tool in self._ttls]
        for after in {each.after for each in self._candidates}:
            rules = [*self._written_rules(after), *(each.rule for each in self._new_rules(after))]
            changes.append(Change(("tools", after, "prefetch"), rules))
        definition = applied(self._advised, [Proposal("trial", None, "", [], changes)])
        found = backtest(snapshot_of(definition), self._history)
        for candidate in self._candidates:
            candidate.fetches = found.fetches[candidate.after, candidate.tool]
        return found

    def _needed_ttls(self) -> dict[str, int]:
        ages: dict[str, list[float]] = defaultdict(list)
        for candidate in self._candidates:
            ages[candidate.tool] += [
                each.used_by.began - each.began for each in candidate.fetches if each.used_by
            ]
        ttls = {}
        for tool, seconds in ages.items():
            age = sorted(seconds)[int(len(seconds) * _USES_COVERED)] if seconds else 0
            ttls[tool] = ttl_beyond(age)
        return ttls

    def _drop_the_worst(self, found: Backtest, so_far: Backtest) -> bool:
        """Of each target's rules that fail, one goes, since the others may then do better."""
        worst: dict[str, _Candidate] = {}
        for candidate in sorted(self._candidates, key=lambda each: -each.share):
            is_wrong = found.tools[candidate.tool].wrong > so_far.tools[candidate.tool].wrong
            is_rare = len(candidate.used) < _LEAST_USES or candidate.askers < LEAST_ASKERS
            if is_wrong or is_rare or candidate.share < _WORTH_ADDING:
                worst[candidate.tool] = candidate
        for candidate in worst.values():
            self._candidates.remove(candidate)
            if candidate.share < _WORTH_ADDING and len(candidate.fetches) >= _LEAST_FETCHES_TO_REMOVE:
                self._wasteful.append(candidate)
        return bool(worst)

    def _reuse(self, tool: str) -> JsonObject:
        """A target's `reuse`, with a ttl that is long enough where nothing speaks against that."""
        written = dict(self._advised["tools"][tool].get("reuse") or {})
        is_long_enough = self._ttls[tool] <= (self._snapshot.ttl(tool) or 0)
        drifts = self._studies[tool].verdict.drift is not None
        if self._snapshot.tools[tool].is_reused and (is_long_enough or drifts):
            return written
        written.pop("mode", None)
        return with_verify(written | {"ttl": self._ttls[tool]})

    def _reuse_proposal(self, tool: str, earlier: Proposal | None, needs: list[str]) -> Proposal | None:
        reuse = self._reuse(tool)
        if reuse == self._advised["tools"][tool].get("reuse"):
            return None
        evidence = [
            *(earlier.evidence if earlier else ()),
            "A result must last that long to be used after it is fetched ahead.",
        ]
        if self._studies[tool].verdict.held_for < reuse["ttl"]:
            evidence.append(
                "The history has too few repeats to show that it holds so long: only you can know."
            )
        return proposal_to_reuse(tool, reuse, evidence, needs)

    def _rules_proposal(
        self, after: str, so_far: Backtest, others: Mapping[str, Proposal]
    ) -> Proposal | None:
        written, new = self._written_rules(after), self._new_rules(after)
        removed = {
            rule["tool"]: why for rule in written if (why := self._why_remove(after, rule["tool"], so_far))
        }
        if not (new or removed):
            return None
        aims = []
        if new:
            aims.append(f"fetch {listed([f'`{each.tool}`' for each in new])} ahead")
        if removed:
            aims.append(f"stop fetching {listed([f'`{tool}`' for tool in removed])} ahead")
        rules = [*(rule for rule in written if rule["tool"] not in removed), *(each.rule for each in new)]
        return Proposal(
            f"prefetch:{after}",
            after,
            f"After `{after}`, {', and '.join(aims)}",
            [*(sentence for each in new for sentence in self._evidence(each)), *removed.values()],
            [Change(("tools", after, "prefetch"), rules or None)],
            [f"reuse:{each.tool}" for each in new if f"reuse:{each.tool}" in others],
        )

    def _evidence(self, candidate: _Candidate) -> Iterator[str]:
        used, fetched = len(candidate.used), len(candidate.fetches)
        calls = sum(call.tool == candidate.tool for call in self._history.calls)
        askers = f"{candidate.askers:,} people or conversations"
        yield f"For `{candidate.tool}`, {_use(used, fetched)} would have been used, by {askers}."
        yield (
            f"That has {used:,} of its {count(calls, 'call')} ready, "
            f"and adds {count(fetched - used, 'request')} to its upstream's load."
        )

    def _why_remove(self, after: str, tool: str, so_far: Backtest) -> str | None:
        if not self._snapshot.tools[tool].reuse:
            return f"`{tool}` is no longer to be reused."
        fetches = so_far.fetches[after, tool]
        used, fetched = sum(bool(each.used_by) for each in fetches), len(fetches)
        if not fetches:
            # A backtest needs the results. Where the history doesn't keep them, it still has what happened.
            own = [call for call in self._history.calls_of[tool] if call.prefetched_after == after]
            fetched = sum(call.is_prefetch for call in own)
            used = len(own) - fetched
        if fetched >= _LEAST_FETCHES_TO_REMOVE and used / fetched < _WORTH_KEEPING:
            return f"For `{tool}`, only {_use(used, fetched)} were used."
        return None

    def _written_rules(self, after: str) -> list[JsonObject]:
        return list(self._advised["tools"][after].get("prefetch") or ())

    def _new_rules(self, after: str) -> list[_Candidate]:
        return [each for each in self._candidates if each.after == after]


def _shorten(candidate: _Candidate) -> None:
    """Stop where the rest of a list is too seldom opened to be worth keeping."""
    fetched = Counter(each.place for each in candidate.fetches)
    used = Counter(each.place for each in candidate.used)
    worthwhile = [place for place in fetched if used[place] / fetched[place] >= _WORTH_KEEPING]
    most = max(worthwhile, default=DEFAULT_MOST_PREFETCHES) + 1
    if most <= max(fetched, default=0):
        candidate.rule["max"] = most


def _use(used: int, fetched: int) -> str:
    return f"{used:,} of {fetched:,} fetches ({used / fetched:.0%})"
