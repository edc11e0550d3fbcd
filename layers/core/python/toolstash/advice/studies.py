"""A study of each read tool: its repeats, the writes that reach it, and the `reuse` that it should have."""

from collections.abc import Callable
from dataclasses import dataclass

from toolstash.advice.history import History
from toolstash.advice.links import Links
from toolstash.advice.reach import ENOUGH, Findings, learn
from toolstash.advice.repeats import Repeat, of_like_tools, repeats_by_tool
from toolstash.advice.reuse import Verdict, judge_reuse, wanted_reuse, why_never_reused
from toolstash.advice.sightings import RepeatSet, Sightings, Writes, members
from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.snapshots import Snapshot

_MOST_CALLS_NAMED = 3


@dataclass
class Study:
    name: str
    repeats: list[Repeat]
    findings: Findings
    verdict: Verdict
    # Its `reuse` once the advice is taken.
    reuse: JsonObject | None

    @property
    def is_telling(self) -> bool:
        """Where a result keeps changing by itself, the blame that writes got may be chance."""
        return bool(self.repeats) and (self.reuse is not None or self.verdict.drift is None)

    @property
    def may_always_differ(self) -> bool:
        """No repeat held. That is no sign of it where each was the reading back of a write."""
        never_held = all(repeat.changed for repeat in self.repeats)
        return never_held and self.findings.expected.bit_count() < len(self.repeats)

    def latest_calls(self, repeats: RepeatSet) -> list[str]:
        numbers = list(members(repeats))[-_MOST_CALLS_NAMED:]
        return [self.repeats[number].second.id for number in reversed(numbers)]

    def give_up_reuse(self, why: str) -> None:
        self.reuse, self.verdict = None, self.verdict._replace(ttl=None, why=why)


def study_reads(
    snapshot: Snapshot, history: History, links: Links, has_time: Callable[[], bool]
) -> dict[str, Study]:
    """Of the tools that were called, change nothing, and fill no credential. The most repeated go first."""
    writes, repeats = Writes(snapshot, history), repeats_by_tool(snapshot, history)
    borrowed = of_like_tools(snapshot, repeats)

    def study(name: str) -> Study:
        own, findings = repeats[name], Findings()
        if own and not has_time():
            verdict = Verdict(None, "There was no time to weigh it. `toolstash advise` has no such limit.")
            return Study(name, [], findings, verdict, wanted_reuse(snapshot, name, verdict))
        if len(own) >= ENOUGH or any(repeat.changed for repeat in own):
            findings = learn(name, Sightings(writes, name, own, borrowed.get(name, [])), writes, links)
        unexplained = [own[number] for number in members(findings.unexplained)]
        verdict = judge_reuse(snapshot.tools[name].as_read, own, unexplained)
        why = why_never_reused(name, snapshot.definition.tools[name].as_read, history.calls_of[name])
        if verdict.ttl and why:
            verdict = verdict._replace(ttl=None, why=why)
        return Study(name, own, findings, verdict, wanted_reuse(snapshot, name, verdict))

    called = (snapshot.plans[name].for_reads for name in snapshot.tools if history.calls_of[name])
    reads = (plan.name for plan in called if not (plan.may_write or plan.makes_credential))
    return {name: study(name) for name in sorted(reads, key=lambda name: -len(repeats[name]))}
