"""A call on its way through the pipeline, and what it gathers there."""

import math
import random
import threading
import time
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import Struct, field

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.protocol.replies import CacheReport, CallError
from toolstash.rules.basis import VALUE, Basis
from toolstash.rules.freshness import CacheControl
from toolstash.rules.outcome import cause_of
from toolstash.rules.plans import ToolPlan
from toolstash.rules.snapshots import Snapshot
from toolstash.services.answers import Answer, CacheUse, Validity
from toolstash.services.request_context import RequestContext
from toolstash.services.scope_state import ScopeState
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store import layout
from toolstash.store.addresses import Address
from toolstash.store.items import Item
from toolstash.store.store import Store
from toolstash.store.values import CacheValue


class Inputs(NamedTuple):
    """What a call's arguments and substituted values decide."""

    # Where its result is stored: the cache key. None where reuse isn't in play.
    entry: Address | None
    dependencies: list[str]
    stamps_written: list[str]
    # All that tells it apart from the tool's other calls in its scope.
    identity: Json


class Effects:
    """What a call gathers while it runs. Its nested calls add to it from many threads."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        # Every call that it made, and those of them that its tool asked for: the rest filled caches.
        self.children: tuple[Answer, ...] = ()
        self.nested: tuple[Answer, ...] = ()
        self.filled: dict[str, CacheValue | None] = {}
        self.substituted: dict[str, CacheValue] = {}
        self.credentials_sent: dict[str, CacheValue] = {}
        # By credential, the arguments that a nested call gave its filler.
        self.filler_arguments: dict[str, JsonObject | None] = {}
        # What its credentials and nested calls depend on.
        self.inherited: Basis = {}
        # One of those had two states: it changed during the run, so no basis is right for the result.
        self.conflicted = False
        # A failure that the tool's own code may not catch.
        self.fatal: CallError | None = None
        # Named caches' values that are only viewed, and so can wait to be written with the history.
        self.viewed_values: tuple[Item, ...] = ()

    def add_filler(self, answer: Answer) -> None:
        with self._lock:
            self.children += (answer,)

    def add_nested(self, answer: Answer, depends_on: Basis, filled: Mapping[str, CacheValue | None]) -> None:
        with self._lock:
            # A value that this run put in a cache itself comes from its own inputs, and is no dependency.
            own = {VALUE + cache: value.fingerprint for cache, value in self.filled.items() if value}
            self.inherit(
                {name: state for name, state in depends_on.items() if (name, state) not in own.items()}
            )
            self.filled.update(filled)
            self.children += (answer,)
            self.nested += (answer,)

    def inherit(self, basis: Basis) -> None:
        with self._lock:
            for name, state in basis.items():
                self.conflicted |= self.inherited.setdefault(name, state) != state

    def substitute(self, cache: str, value: CacheValue) -> None:
        with self._lock:
            self.substituted[cache] = value

    def send_credential(self, cache: str, value: CacheValue) -> None:
        with self._lock:
            self.credentials_sent[cache] = value

    def choose_arguments(self, cache: str, arguments: JsonObject | None) -> None:
        with self._lock:
            self.filler_arguments[cache] = arguments

    def add_viewed_values(self, items: Iterable[Item]) -> None:
        with self._lock:
            self.viewed_values += tuple(items)

    def fail(self, error: CallError) -> None:
        with self._lock:
            self.fatal = self.fatal or error


def draw_check(plan: ToolPlan) -> bool:
    """Whether a call is one of those whose hit is to be checked by a run. In shadow all are."""
    reuse = plan.tool.reuse
    return plan.in_shadow or (reuse is not None and random.random() < reuse.verify)


class Call(Struct, frozen=True):
    context: RequestContext
    # The pipeline itself, to which its nested calls and its caches' fillers go back.
    pipeline: Callable[["Call"], Answer]
    id: str
    plan: ToolPlan
    arguments: JsonObject
    state: ScopeState
    deadline: float
    cache_control: CacheControl = CacheControl()
    # If it would be a hit, it runs all the same, and the two results are compared.
    checks_hit: bool = False
    # What a repair took out of a write's arguments.
    dropped: list[str] | None = None
    # Known ahead where they could be worked out before the opening read.
    inputs: Inputs | None = None
    depth: int = 0
    # Made by code that fills a credential. Its result is that code's alone: whole, and never kept.
    confidential: bool = False
    # Its arguments may hold a hidden value.
    concealed: bool = False
    # Made to fill an empty cache or to renew a credential, and not because a caller chose its arguments.
    on_the_spot: bool = False
    # A nested call that the model of an `ai` tool made.
    is_by_parents_model: bool = False
    # Until when it may wait for another's run. After that it is refused, to be sent again.
    waits_until: float = math.inf
    # Until when its tool may be started. Later it would have less time than in a request of its own.
    starts_by: float = math.inf
    started: float = field(default_factory=lambda: time.time())
    effects: Effects = field(default_factory=Effects)

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def is_top_level(self) -> bool:
        return self.id == self.context.id

    @property
    def prefetched_after(self) -> str | None:
        """For a prefetch itself, and not for the calls below it: the tool whose rule asked for it."""
        return self.context.requester.prefetched_after if self.is_top_level else None

    @property
    def is_by_model(self) -> bool:
        return self.context.requester.is_model if self.is_top_level else self.is_by_parents_model

    @property
    def snapshot(self) -> Snapshot:
        return self.state.at.snapshot

    @property
    def store(self) -> Store:
        return self.state.store

    @property
    def ttl(self) -> int | None:
        """None where reuse isn't in play."""
        if self.confidential or self.context.is_trial:
            return None
        return self.plan.ttl

    @property
    def handles_credential(self) -> bool:
        return self.confidential or self.plan.makes_credential

    @property
    def conceals_children(self) -> bool:
        """Whether what it passes to other tools may hold a hidden value."""
        snapshot = self.snapshot
        has_hidden = (snapshot.is_hidden(snapshot.fillers[cache]) for cache in self.effects.substituted)
        return self.plan.tool.kind.is_composite and (self.concealed or self.plan.is_hidden or any(has_hidden))

    @property
    def is_too_late_to_start(self) -> bool:
        return time.time() > self.starts_by

    @property
    def elapsed_ms(self) -> int:
        return max(round((time.time() - self.started) * 1000), 0)

    @property
    def before_lookup(self) -> CacheReport:
        """What the cache has to say of the call before it has been looked up."""
        if self.ttl and self.plan.in_shadow:
            return CacheReport("bypass", "shadow")
        if self.ttl:
            return CacheReport("miss", "refresh" if self.cache_control.refresh else "cold")
        if self.plan.lacks_person:
            return CacheReport("bypass", "no_person")
        if self.plan.tool.approval:
            return CacheReport("bypass", "approval")
        if self.plan.is_volatile:
            return CacheReport("bypass", "volatile")
        return CacheReport("bypass", "write" if self.plan.both else "reuse_off")

    def learn_of_erasures(self) -> None:
        """Have the store refuse what a slow call would bring back. The sweep finds a quick one's."""
        context = self.context
        if context.erasures.is_due:
            context.erasures.note_read()
            with tolerating_store_trouble("looking for an erasure"):
                context.write_in_time(lambda: self.store.agents.current(self.snapshot.name))

    def child(self, name: str, arguments: JsonObject, deadline: float, **more: Any) -> "Call":
        """A call in the same scope that reads for itself, so that it sees this run's own writes."""
        pinned = ChainMap(self.effects.filled, self.state.pinned_values)  # type: ignore[arg-type]
        chosen = ChainMap({}, self.effects.filler_arguments, self.state.pinned_arguments)
        at = self.state.at
        # Secrets are read once a request, but for those that a run may replace.
        saved = {at.secret(name) for name in self.snapshot.saved_secrets}
        reads = self.state.reads.copy(
            lambda address: address.pk.startswith(layout.SECRETS) and address not in saved
        )
        state = ScopeState(self.store, at, reads, pinned, chosen, self.state.first_values)
        plan = self.snapshot.plans[name]
        return Call(
            context=self.context,
            pipeline=self.pipeline,
            id=f"{self.context.id}-{self.context.descendants.next_number()}",
            plan=plan,
            arguments=arguments,
            state=state,
            deadline=deadline,
            checks_hit=draw_check(plan),
            **more,
        )

    def answer_child(self, child: "Call") -> Answer:
        answer = self.pipeline(child)
        self.effects.add_viewed_values(child.effects.viewed_values)
        return answer

    def answer(
        self,
        cache: CacheReport,
        error: CallError | None = None,
        filled: Mapping[str, CacheValue | None] | None = None,
        **more: Any,
    ) -> Answer:
        """The call's answer, with all that it has gathered so far. Hidden output is marked here.

        `filled` is for an answer from another's run: what that run left in named caches.
        """
        effects = self.effects
        if filled is None:
            filled = dict(effects.filled)
        defaults: dict[str, Any] = {
            "status": "failed" if error else "succeeded",
            "cause": error and cause_of(error, [child.cause for child in effects.children]),
            "cost": round(sum(child.cost for child in effects.children), 9),
        }
        return Answer(
            id=self.id,
            tool=self.name,
            hidden=self.plan.is_hidden,
            dropped=self.dropped,
            reason=None if self.depth else self.context.requester.approval.get("reason"),
            error=error,
            cache=cache,
            arguments=self.arguments,
            started=self.started,
            duration_ms=self.elapsed_ms,
            children=effects.children,
            named_caches=CacheUse(filled, effects.substituted, effects.filler_arguments),
            **defaults | more,
        )

    def refusal(self, error: CallError) -> Answer:
        """The answer to a call that failed before it could be looked up."""
        report = replace(self.before_lookup, not_stored="failed" if self.ttl else None)
        return self.answer(report, error, validity=Validity(uncacheable="failed"))
