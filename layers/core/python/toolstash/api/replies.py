"""What replies look like. Only OpenAPI uses these, so no call pays for building them."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Struct

from toolstash.definitions.base import described_as
from toolstash.protocol.replies import CallError, CallFields, CallReply


@dataclass(frozen=True, kw_only=True)
class Call(CallReply):
    """A call, as its caller sees it."""


class Anything(Struct):
    pass


class Finding(Struct):
    place: str
    path: list[str | int]
    message: str


class Problem(Struct):
    type: str
    title: str
    status: int
    detail: str
    request_id: str
    errors: list[Finding] = []
    resend: bool = False


class RefusedCall(Struct):
    problem: Problem


class Turn(Struct):
    items: list[Annotated[Any, described_as(Call, RefusedCall)]]


class Scope(Struct):
    environment: str
    account: str
    person: str


@dataclass(frozen=True, kw_only=True)
class CallSummary(CallFields):
    scope: Scope
    conversation: str | None
    source: Literal["live", "try", "test"]
    key_id: str
    started_at: str
    reused: str | None
    saved_ms: int
    saved_cost: float


@dataclass(frozen=True, kw_only=True)
class IdenticalCall:
    id: str
    status: str
    started_at: str


@dataclass(frozen=True, kw_only=True)
class CallDetail(CallSummary):
    arguments: Any
    result: Any
    content: list[Any] | None = None
    substituted: dict[str, Any] = field(default_factory=dict)
    logs: list[str]
    children: "list[CallDetail]"
    parent: str | None = None
    difference: dict[str, Any] | None = None
    outage: CallError | None = None
    cannot_approve: str | None = None
    identical: list[IdenticalCall] = field(default_factory=list)


class Page(Struct):
    items: list[dict[str, Any]]
    cursor: str | None = None


class CallPage(Struct):
    items: list[CallSummary]
    cursor: str | None
    hint: str | None = None


class ContextEntry(Struct):
    tool: str
    arguments: dict[str, Any] | str
    fetched_at: str
    truncated: bool
    outdated: bool


class Context(Struct):
    text: str
    budget: int
    dropped: int
    entries: list[ContextEntry]


class NewKey(Struct):
    id: str
    key: str


class Version(Struct):
    version: int
    current: bool
    applied_at: str | None
    changed: list[str]
    changes: int
    restores: int | None


class VersionPage(Struct):
    items: list[Version]
    cursor: str | None


class Rollback(Struct):
    restored: int
    definition: dict[str, Any]


class Invalidated(Struct):
    invalidated: bool
    records: list[str] | None


class CacheValue(Struct):
    empty: bool
    value: Any
    stored_at: str | None
    expires_at: str | None
    credential: bool


class Preview(Struct):
    warnings: list[Finding]
    edited: list[str]


class OfferedTool(Struct):
    name: str
    description: str
    request: str | None
    tags: list[str]
    read_only: bool
    bytes: int
    exists: bool


class SkippedTool(Struct):
    name: str
    reason: str


class ImportReport(Struct):
    imported: list[str]
    skipped: list[SkippedTool]
    read_only: list[str]
    notes: list[str]
    tools: list[OfferedTool]
    upstreams: dict[str, str | None]
    unset_secrets: list[str]
    over_limit: str | None
    applied: bool


class TestResult(Struct):
    name: str
    expect: str | None
    passed: bool
    problem: str | None
    call: Call


class TestPage(Struct):
    items: list[TestResult]
    cursor: str | None


class Figures(Struct):
    calls: int
    nested: int
    hits: int
    hit_rate: float | None
    stale: int
    failed: int
    checked: int
    wrong: int
    misses: dict[str, int]
    failed_misses: dict[str, int]
    invalidated_by: dict[str, int]
    duration_ms: int
    saved_ms: int
    cost: float
    saved_cost: float


class HourOfTool(Figures):
    tool: str
    hour: str


class Period(Figures):
    start: str


class StatsPage(Struct):
    items: list[HourOfTool]
    cursor: str | None
    tools: dict[str, Figures]
    total: Figures
    periods: list[Period]
    counted_until: str | None


class Erasure(Struct):
    id: str
    status: Literal["running", "done"]
    asked_at: str
    done_at: str | None
    counts: dict[str, int]


class BacktestFigures(Struct):
    reads: int
    hits: int
    wrong: int
    unknown: int
    saved_ms: int
    saved_cost: float


class WrongCall(Struct):
    id: str
    tool: str
    stored_by: str


class Replay(Struct):
    total: BacktestFigures
    tools: dict[str, BacktestFigures]
    wrong_calls: list[WrongCall]


class Coverage(Struct):
    calls: int
    since: str | None
    until: str | None
    complete: bool
    without_arguments: int


class Backtest(Replay):
    covered: Coverage


class Change(Struct):
    path: list[str]
    value: Any


class Proposal(Struct):
    id: str
    tool: str | None
    summary: str
    evidence: list[str]
    changes: list[Change]
    needs: list[str]


class Note(Struct):
    tool: str | None
    message: str


class Contradiction(Note):
    calls: list[str]
    records: list[str]


class Advice(Struct):
    definition: dict[str, Any]
    backtest: Replay
    before: Replay
    proposals: list[Proposal]
    contradictions: list[Contradiction]
    notes: list[Note]
    covered: Coverage
