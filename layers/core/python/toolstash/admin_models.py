"""What the admin routes answer with, beside the models that they share with the agents' routes."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from toolstash.definitions.base import described_as
from toolstash.protocol.replies import CallError, CallFields
from toolstash.reply_models import Call, Figures, PlacedFinding


class Scope(TypedDict):
    environment: str
    account: str
    person: str


@dataclass(frozen=True, kw_only=True)
class CallSummary(CallFields):
    """A call, as the history lists it."""

    # The stored JSON is passed on as it is, with whatever a newer release has added.
    scope: Scope
    conversation: str | None
    source: Literal["live", "try", "test", "prefetch"]
    key_id: str
    started_at: str
    reused: str | None
    saved_ms: int
    saved_cost: float
    # On a prefetch that ran, and on the first hit on its result: the tool whose rule asked for it.
    prefetched_after: str | None = None
    # Of a call that was approved or denied: the name of the key that did so, or its ID if it has none.
    decided_by: str | None = None
    decided_by_key_id: str | None = None
    decided_at: str | None = None
    # Of a call that came with a `traceparent`.
    trace_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class IdenticalCall:
    id: str
    status: str
    started_at: str


@dataclass(frozen=True, kw_only=True)
class CallDetail(CallSummary):
    arguments: Any
    result: Any
    key_name: str | None = None
    content: list[Any] | None = None
    substituted: dict[str, Any] = field(default_factory=dict)
    logs: list[str]
    children: "list[CallDetail]"
    parent: str | None = None
    difference: dict[str, Any] | None = None
    outage: CallError | None = None
    cannot_approve: str | None = None
    identical: list[IdenticalCall] = field(default_factory=list)


class CallPage(TypedDict):
    items: list[Annotated[Any, described_as(CallSummary)]]
    cursor: str | None
    hint: NotRequired[str]


class NewKey(TypedDict):
    id: str
    key: str


class Version(TypedDict):
    version: int
    current: bool
    applied_at: str | None
    applied_by: str | None
    applied_by_key_id: str | None
    changed: list[str]
    changes: int
    restores: int | None


class VersionPage(TypedDict):
    items: list[Version]
    cursor: str | None


class Rollback(TypedDict):
    restored: int
    definition: dict[str, Any]


class CacheValue(TypedDict):
    empty: bool
    value: Any
    stored_at: str | None
    expires_at: str | None
    credential: bool


class Preview(TypedDict):
    warnings: list[PlacedFinding]
    edited: list[str]
    may_write: list[str]


class OfferedTool(TypedDict):
    name: str
    description: str
    request: str | None
    tags: list[str]
    read_only: bool
    bytes: int
    exists: bool


class SkippedTool(TypedDict):
    name: str
    reason: str


class Selected(TypedDict):
    imported: list[str]
    skipped: list[SkippedTool]
    read_only: list[str]
    notes: list[str]


class ImportReport(Selected):
    tools: list[OfferedTool]
    upstreams: dict[str, str | None]
    unset_secrets: list[str]
    over_limit: str | None
    applied: bool


class TestResult(TypedDict):
    name: str
    expect: str | None
    passed: bool
    problem: str | None
    call: Annotated[Any, described_as(Call)]


class TestPage(TypedDict):
    items: list[TestResult]
    cursor: str | None


class HourOfTool(Figures):
    tool: str
    hour: str


class Period(Figures):
    start: str


class StatsPage(TypedDict):
    items: list[HourOfTool]
    cursor: str | None
    tools: dict[str, Figures]
    total: Figures
    periods: list[Period]
    counted_until: str | None
    last_erased_at: str | None


class Erasure(TypedDict):
    id: str
    status: Literal["running", "done"]
    asked_at: str
    done_at: str | None
    counts: dict[str, int]


class PlannedFetch(TypedDict):
    arguments: dict[str, Any]
    # Why the call would not be made.
    problem: str | None


class PrefetchPreview(TypedDict):
    """What a rule would fetch after a recorded call. Of a long result it has only the short values."""

    call: str
    arguments: dict[str, Any]
    result: Any
    truncated: bool
    items: list[PlannedFetch]


class BacktestFigures(TypedDict):
    reads: int
    hits: int
    wrong: int
    unknown: int
    saved_ms: int
    saved_cost: float
    prefetched: int
    prefetches_used: int


class WrongCall(TypedDict):
    id: str
    tool: str
    stored_by: str


class Replay(TypedDict):
    total: BacktestFigures
    tools: dict[str, BacktestFigures]
    wrong_calls: list[WrongCall]


class Coverage(TypedDict):
    calls: int
    since: str | None
    until: str | None
    complete: bool
    without_arguments: int


class Backtest(Replay):
    covered: Coverage


class Change(TypedDict):
    path: list[str]
    value: Any


class Proposal(TypedDict):
    id: str
    tool: str | None
    summary: str
    evidence: list[str]
    changes: list[Change]
    needs: list[str]


class Note(TypedDict):
    tool: str | None
    message: str


class Contradiction(Note):
    calls: list[str]
    records: list[str]


class Proposed(TypedDict):
    definition: dict[str, Any]
    backtest: Replay
    before: Replay
    proposals: list[Proposal]
    contradictions: list[Contradiction]
    notes: list[Note]


class Advice(Proposed):
    covered: Coverage
