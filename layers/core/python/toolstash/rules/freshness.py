"""Whether a stored result may answer a call."""

from dataclasses import dataclass
from typing import NamedTuple

from toolstash.rules.basis import Basis, changes, explain


class Provenance(NamedTuple):
    """Where a result came from."""

    run: str
    # When its run began, or the oldest nested result that it used.
    began: float
    ends: float
    duration_ms: int = 0
    cost: float = 0

    def window_end(self, ttl: int) -> float:
        """A ttl that was shortened since applies; one that was lengthened doesn't."""
        return min(self.ends, self.began + ttl)


@dataclass(frozen=True)
class CacheControl:
    """What a caller asks of a result, beyond its being right."""

    refresh: bool = False
    max_age: float | None = None
    # A run whose result, a credential, the upstream has just refused.
    rejected: str | None = None

    def accepts_age(self, age: float) -> bool:
        return self.max_age is None or max(age, 0) < self.max_age


class Miss(NamedTuple):
    reason: str
    blamed: str | None = None


def why_unusable(
    made: Provenance, then: Basis, basis: Basis, ttl: int, demand: CacheControl, now: float
) -> Miss | None:
    if made.run == demand.rejected:
        return Miss("refresh")
    # Expiry comes first, so that a write is blamed only for hits that it really cost.
    if now >= made.window_end(ttl):
        return Miss("expired")
    if changed := changes(then, basis):
        return Miss(*explain(changed))
    return None if demand.accepts_age(now - made.began) else Miss("too_old")
