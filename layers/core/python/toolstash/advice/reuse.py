"""Whether the history speaks for reusing a tool's results, and for how long."""

from typing import NamedTuple

from toolstash.advice.history import PastCall
from toolstash.advice.proposals import Change, Proposal
from toolstash.advice.reach import ENOUGH
from toolstash.advice.repeats import Repeat
from toolstash.definitions.effects import changes_by_itself, says_it_writes
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.models import DEFAULT_TTL, Tool
from toolstash.definitions.wording import count, span
from toolstash.rules.snapshots import Snapshot

VERIFY = 0.02
_TTLS = (5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600)
# Where a result also changes by itself, a few repeats that held could be luck.
_ENOUGH_IF_DRIFTING = 20


class Verdict(NamedTuple):
    # None where the history doesn't speak for reuse.
    ttl: int | None
    # The evidence for that ttl, or why there is none.
    why: str
    # The shortest time in which the result changed with no write to explain it.
    drift: float | None = None
    # How long the result was seen to hold, in enough repeats.
    held_for: float = 0


def why_never_reused(name: str, tool: Tool, calls: list[PastCall]) -> str | None:
    """A write gives the same result each time too, so repeats that held don't show that reuse is safe."""
    if tool.sends_mutation:
        return "It sends a GraphQL mutation, which a hit would skip."
    if tool.is_write:
        return "Shadow doesn't make it a read. Say `read_only: true` if it changes nothing."
    if tool.is_reused:
        return None
    if not (tool.read_only or tool.kind.is_composite) and says_it_writes(name, tool.description):
        return (
            "Its name or description says that it changes something. "
            "Say `read_only: false` if it does, or `read_only: true` if it doesn't."
        )
    if changes_by_itself(name):
        return "Its name says that it changes by itself."
    # By digest, since calls that 0.2.0 recorded don't say whether they were acknowledged.
    results = {call.result for call in calls if call.result}
    if results and results <= {call.result for call in calls if call.acknowledged}:
        return "Its results only acknowledge the call, as a write's do. If it is one, say `read_only: false`."
    return None


def ttl_beyond(seconds: float) -> int:
    """The next round ttl, which is never below the default."""
    return next((each for each in _TTLS if each > seconds and each >= DEFAULT_TTL), _TTLS[-1])


def judge_reuse(tool: Tool, repeats: list[Repeat], unexplained: list[Repeat]) -> Verdict:
    held = [repeat for repeat in repeats if not repeat.changed]
    drift = min((repeat.gap for repeat in unexplained), default=None)
    if not tool.reuse and (tool.approval or tool.context == "fresh"):
        setting = "approval: true" if tool.approval else "context: fresh"
        return Verdict(None, f"It has `{setting}`, so it is to run each time.", drift)
    if not held and (unexplained or len(repeats) >= ENOUGH):
        why = f"Its result differed every time, in {count(len(repeats), 'repeat')}."
        advice = (
            " If only a request ID or a timestamp differs, leave that out with `reuse.compare`, in shadow."
        )
        return Verdict(None, why + (advice if unexplained else ""), drift)
    if len(held) < ENOUGH and drift is None:
        seen = f"{count(len(held), 'repeat')} of a call gave the same result"
        return Verdict(None, f"Too little history: {seen}, and it takes {ENOUGH}.")
    held_for = sorted(repeat.age for repeat in held)[-ENOUGH:][0]
    ttl = ttl_beyond(held_for)
    same = f"Its result was the same in {len(held):,} of {count(len(repeats), 'repeat')}"
    if drift is None:
        explained = ", and a write explains each change" if len(held) < len(repeats) else ""
        return Verdict(ttl, f"{same}{explained}. It was seen to hold for {span(held_for)}.", None, held_for)
    times = count(len(unexplained), "time")
    drifts = f"It changed {times} with no write to explain it, once within {span(drift)}."
    ttl = max((each for each in _TTLS if each <= min(ttl, drift / 2)), default=0)
    if sum(repeat.gap < ttl for repeat in held) < _ENOUGH_IF_DRIFTING:
        return Verdict(None, drifts, drift)
    return Verdict(ttl, f"{same}. {drifts} The ttl is at most half of that.", drift, held_for)


def wanted_reuse(snapshot: Snapshot, name: str, verdict: Verdict) -> JsonObject | None:
    """The tool's `reuse` as it should be. What its owner wrote stays, unless the history says otherwise."""
    plan, written = snapshot.plans[name].for_reads, _written(snapshot, name)
    if written is None:
        return {"ttl": verdict.ttl} if verdict.ttl else None
    ttl = snapshot.ttl(name) or 0
    is_contradicted = verdict.drift is not None and verdict.drift < ttl
    # Other tools may need the cache that it fills, whose ttl isn't its own.
    if verdict.ttl is None or (plan.fills and is_contradicted):
        return None if is_contradicted and not plan.fills else written
    if verdict.drift is None:
        is_ttl_off = verdict.ttl > ttl and verdict.held_for >= ttl
    else:
        is_ttl_off = verdict.ttl < ttl and (is_contradicted or plan.in_shadow)
    wanted = {setting: value for setting, value in written.items() if (setting, value) != ("mode", "shadow")}
    return wanted | ({"ttl": verdict.ttl} if is_ttl_off and not plan.fills else {})


def reuse_proposal(
    snapshot: Snapshot,
    name: str,
    wanted: JsonObject | None,
    verdict: Verdict,
    needs: list[str],
    lives_longer: bool,
) -> Proposal | None:
    """`lives_longer` says that other proposals let the tool's results outlive more writes."""
    tool, place = snapshot.tools[name], ("tools", name, "reuse")
    if wanted == _written(snapshot, name):
        if wanted is None or snapshot.plans[name].for_reads.is_checked or not lives_longer:
            return None
        summary = f"Verify {VERIFY:.0%} of the hits of `{name}`"
        why = "Its results will outlive more writes, and a check shows if that is ever wrong."
        return Proposal(f"reuse:{name}", name, summary, [why], [Change(place, wanted | {"verify": VERIFY})])
    if wanted is None:
        changes = [Change(place, None)]
        if tool.read_only is None and tool.kind.why_a_write:
            changes.append(Change(("tools", name, "read_only"), True))
        return Proposal(f"reuse:{name}", name, f"Stop reusing `{name}`", [verdict.why], changes)
    return proposal_to_reuse(name, with_verify(wanted), [verdict.why], needs)


def with_verify(reuse: JsonObject) -> JsonObject:
    return reuse | {"verify": reuse.get("verify") or VERIFY}


def proposal_to_reuse(name: str, reuse: JsonObject, evidence: list[str], needs: list[str]) -> Proposal:
    lasting = f" for {span(reuse['ttl'])}" if reuse.get("ttl") else ""
    summary = f"Reuse `{name}`{lasting}, and verify {100 * reuse['verify']:g}% of its hits"
    return Proposal(
        f"reuse:{name}", name, summary, evidence, [Change(("tools", name, "reuse"), reuse)], needs
    )


def _written(snapshot: Snapshot, name: str) -> JsonObject | None:
    reuse: JsonObject | None = snapshot.document["tools"][name].get("reuse")
    return reuse
