"""Whether a stored result may answer a call."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from toolstash.protocol.replies import Reason
from toolstash.rules.basis import Basis, changes, explain


class Provenance(NamedTuple):
    """The run that made a result, and the window in which it may be reused."""

    run: str
    # When its run began, or the oldest nested result that it used.
    began: float
    ends: float
    duration_ms: int = 0
    cost: float = 0
    # The tool whose `prefetch` rule asked for the run.
    prefetched_after: str | None = None

    @classmethod
    def from_json(cls, members: Sequence[Any]) -> "Provenance":
        """Members that a newer release has added are passed over."""
        return cls(*members[: len(cls._fields)])

    def window_end(self, ttl: int) -> float:
        """A ttl that was shortened since applies; one that was lengthened doesn't."""
        return min(self.ends, self.began + ttl)


class CacheControl(Struct, frozen=True):
    """What a caller asks of a stored result, beyond its being right."""

    refresh: bool = False
    max_age: float | None = None
    # A run whose result, a credential, the upstream has just refused.
    rejected: str | None = None

    def accepts_age(self, age: float) -> bool:
        return self.max_age is None or max(age, 0) < self.max_age

    def for_nested(self, parent_ttl: int | None, refresh: bool) -> "CacheControl":
        """A nested call accepts nothing older than its parent's caller would, or than its parent may be."""
        ages = [age for age in (self.max_age, parent_ttl) if age is not None]
        return CacheControl(self.refresh or refresh, min(ages, default=None))


class Miss(Struct, frozen=True):
    """Why no stored result answers a call."""

    reason: Reason
    # The dependency that moved.
    blamed: str | None = None


def why_unusable(
    provenance: Provenance, then: Basis, basis: Basis, ttl: int, control: CacheControl, now: float
) -> Miss | None:
    """Why a result that was stored with the basis `then` can't answer a call; None if it can."""
    if provenance.run == control.rejected:
        return Miss("refresh")
    # Expiry comes first, so that a write is blamed only for hits that it really cost.
    if now >= provenance.window_end(ttl):
        return Miss("expired")
    if then != basis and (changed := changes(then, basis)):
        return Miss(*explain(changed))
    if not control.accepts_age(now - provenance.began):
        return Miss("too_old")
    return None


def may_serve_stale(
    provenance: Provenance, then: Basis, basis: Basis, until: float, control: CacheControl, now: float
) -> bool:
    """Whether a result has only run out of time, and may answer for an upstream that is down until then."""
    is_wanted = not control.refresh and control.accepts_age(now - provenance.began)
    return is_wanted and now < until and not changes(then, basis)
