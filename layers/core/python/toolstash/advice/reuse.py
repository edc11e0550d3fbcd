"""Whether the history speaks for reusing a tool's results, and for how long."""

from typing import NamedTuple

from toolstash.advice.reach import ENOUGH
from toolstash.advice.repeats import Repeat
from toolstash.definitions.models import DEFAULT_TTL
from toolstash.definitions.wording import count, span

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


def judge_reuse(repeats: list[Repeat], unexplained: list[Repeat]) -> Verdict:
    held = [repeat for repeat in repeats if not repeat.changed]
    drift = min((repeat.gap for repeat in unexplained), default=None)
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
    ttl = next((each for each in _TTLS if each > held_for and each >= DEFAULT_TTL), _TTLS[-1])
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
