"""How a call ended: its reply, and what its parent and the history need beside that."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import Struct, structs

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.protocol.replies import CallError, CallReply, NotStored, ResultPreview
from toolstash.rules.basis import VALUE, Basis
from toolstash.rules.freshness import Provenance
from toolstash.rules.outcome import Cause
from toolstash.store.values import CacheValue

_NOT_KEPT = "The history keeps only a summary of this call."


class Validity(Struct, frozen=True):
    """For how long, and on what grounds, a result may answer other calls."""

    # None where the call ended before any run.
    provenance: Provenance | None = None
    basis: Basis = {}
    # Why the result may never be reused, nor one that was made from it.
    uncacheable: NotStored | None = None
    # Why its basis can't vouch for it: `write_in_flight` or `superseded`.
    race: NotStored | None = None


class SideEffects(Struct, frozen=True):
    """What a call, and those below it, did beside giving a result."""

    wrote: bool = False
    # A write may still take effect.
    unsettled: bool = False
    # A `caller` tool's run has called others, so even its failure may rest on what its basis doesn't cover.
    called_tools: bool = False


class CacheUse(Struct, frozen=True):
    """What a call did with named caches. Each mapping is by cache."""

    # The values that it put there. None stands for a cache that it emptied.
    filled: Mapping[str, CacheValue | None] = {}
    substituted: Mapping[str, CacheValue] = {}
    # The arguments that the calls below it gave a credential's filler.
    filler_arguments: Mapping[str, JsonObject | None] = {}

    @property
    def substituted_basis(self) -> Basis:
        return {VALUE + cache: value.fingerprint for cache, value in self.substituted.items()}


class Notes(Struct, frozen=True):
    """What the history keeps of a run, and no reply shows."""

    logs: tuple[str, ...] = ()
    # What a backtest needs.
    trace: JsonObject = {}
    # Where a check differed from the stored result.
    difference: JsonObject | None = None
    # The failure that a stale result stood in for.
    outage: CallError | None = None
    # Its nested calls were handed hidden values, so the history shows nothing of them.
    conceals_children: bool = False
    # For a prefetch that ran, and for the first hit on its result: the tool whose rule asked for it.
    prefetched_after: str | None = None


class Shortened(Struct, frozen=True):
    """What a model gets in place of a long result."""

    result: Json
    content: list[Json] | None
    preview: ResultPreview
    # The characters that a model is spared. None are where the preview is only for a conversation.
    held_chars: int

    def applied_to(self, reply: CallReply) -> CallReply:
        return replace(reply, result=self.result, content=self.content, preview=self.preview)


@dataclass(frozen=True, kw_only=True)
class Answer(CallReply):
    """A reply, with all that is known of its call. Only the reply's own fields leave the gateway."""

    arguments: Json
    started: float
    children: tuple["Answer", ...]
    named_caches: CacheUse
    validity: Validity = field(default_factory=Validity)
    side_effects: SideEffects = field(default_factory=SideEffects)
    notes: Notes = field(default_factory=Notes)
    # What lies behind its failure.
    cause: Cause | None = None
    # The result as it is stored, so that it needn't be compressed or uploaded again.
    payload: bytes | None = None
    # The name under which a long result is kept for `read_result`, and its preview if a model is to see it.
    kept_as: str | None = None
    shortened: Shortened | None = None

    def for_model(self) -> CallReply:
        return self.shortened.applied_to(self) if self.shortened else self

    def with_report(self, **changes: Any) -> "Answer":
        return replace(self, cache=replace(self.cache, **changes))

    def with_notes(self, **changes: Any) -> "Answer":
        return replace(self, notes=structs.replace(self.notes, **changes))

    def history_fields(self, is_brief: bool = False) -> JsonObject:
        """The reply less its result, and for a hit the run that it reused."""
        shown = self._unquoting() if is_brief else self
        if self.hit and (reused := self.validity.provenance):
            savings = {"reused": reused.run, "saved_ms": reused.duration_ms, "saved_cost": reused.cost}
        else:
            savings = {"reused": None, "saved_ms": 0, "saved_cost": 0}
        if self.shortened and self.shortened.held_chars:
            savings["held_chars"] = self.shortened.held_chars
        if after := self.notes.prefetched_after:
            # The upstream has been paid all the same, only earlier.
            savings |= {"saved_cost": 0, "prefetched_after": after}
        return shown.summary() | savings

    def _unquoting(self) -> "Answer":
        """Without the parts of a reply that may quote its arguments or its result."""
        error = self.error and replace(self.error, message=_NOT_KEPT, body=None)
        dropped = self.dropped and ["some arguments"]
        return replace(self, error=error, next_page=self.next_page and {}, dropped=dropped)
