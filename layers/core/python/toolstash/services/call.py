"""A call on its way through the pipeline, and the answer that it ends in."""

import itertools
import time
from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.models import Tool
from toolstash.rules.basis import VALUE, Basis
from toolstash.rules.freshness import CacheControl, Provenance
from toolstash.rules.outcome import Failure
from toolstash.rules.snapshots import Snapshot
from toolstash.services.runtime import Runtime
from toolstash.services.scope_state import ScopeState, Value
from toolstash.store.items import Address, Item
from toolstash.store.store import Store


@dataclass
class CacheReport:
    status: str
    reason: str | None = None
    stored: bool = False
    not_stored: str | None = None
    age: float | None = None
    invalidated_by: str | None = None


@dataclass
class Answer:
    call: "Call"
    cache: CacheReport
    status: str = "succeeded"
    result: Json = None
    error: Failure | None = None
    truncated: bool = False
    # Why the result may never be reused, nor one that was made from it.
    uncacheable: str | None = None
    made: Provenance | None = None
    # The result as it is stored, so that a named cache needn't compress or upload it again.
    payload: bytes | None = None
    basis: Basis = field(default_factory=dict)
    # Its basis can't vouch for it: `write_in_flight` or `superseded`.
    race: str | None = None
    wrote: bool = False
    # For a hit: the values that the run's nested calls put in named caches.
    left: dict[str, Value] = field(default_factory=dict)
    logs: list[str] = field(default_factory=list)
    duration_ms: int = 0
    cost: float = 0

    @property
    def is_hit(self) -> bool:
        return self.cache.status == "hit"


@dataclass
class RequestContext:
    """What a top-level call shares with every call below it."""

    runtime: Runtime
    id: str
    deadline: float
    # The pipeline itself, for nested calls and for filling caches.
    answer: Callable[["Call"], Answer]
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    nested_calls: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    # Writes that can wait to go in one request with the history record.
    closing_writes: dict[Address, Item] = field(default_factory=dict)

    @property
    def reply_deadline(self) -> float:
        """A run may last until the deadline. What is written after it has until this."""
        return self.deadline + 1.5


@dataclass
class Call:
    tree: RequestContext
    id: str
    name: str
    arguments: JsonObject
    facts: ScopeState
    deadline: float
    demand: CacheControl = field(default_factory=CacheControl)
    depth: int = 0
    started: float = field(default_factory=lambda: time.time())
    # Made by code that fills a credential. Its result is that code's alone: whole, and never kept.
    confidential: bool = False
    # Gathered while it runs.
    children: list[Answer] = field(default_factory=list)
    nested: list[Answer] = field(default_factory=list)
    filled: dict[str, Value | None] = field(default_factory=dict)
    substituted_values: dict[str, Value] = field(default_factory=dict)
    # What its credentials and nested calls rest on.
    inherited: Basis = field(default_factory=dict)
    conflicted: bool = False
    fatal: Failure | None = None

    @property
    def snapshot(self) -> Snapshot:
        return self.facts.snapshot

    @property
    def store(self) -> Store:
        return self.facts.store

    @property
    def tool(self) -> Tool:
        return self.snapshot.tools[self.name]

    @property
    def ttl(self) -> int | None:
        """None where reuse isn't in play."""
        return None if self.tool.approval or self.confidential else self.snapshot.ttl(self.name)

    @property
    def handles_credential(self) -> bool:
        return self.confidential or self.snapshot.makes_credential(self.name)

    @property
    def substituted(self) -> Basis:
        return {VALUE + cache: value.fingerprint for cache, value in self.substituted_values.items()}

    @property
    def elapsed_ms(self) -> int:
        return max(round((time.time() - self.started) * 1000), 0)

    def child(self, name: str, deadline: float, demand: CacheControl, depth: int) -> "Call":
        """A call in the same scope that reads for itself, so that it sees this run's own writes."""
        facts = self.facts
        known = ChainMap(self.filled, facts.known_values)  # type: ignore[arg-type]
        view = ScopeState(
            self.store, self.snapshot, facts.scope, facts.conversation, self.store.new_read_set(), known
        )
        return Call(
            self.tree, f"{self.tree.id}-{next(self.tree.numbers)}", name, {}, view, deadline, demand, depth
        )

    def inherit(self, basis: Basis) -> None:
        for name, state in basis.items():
            # Two states of one thing: it changed during the run, and no basis is right for the result.
            if self.inherited.setdefault(name, state) != state:
                self.conflicted = True
