"""What replies look like. Only OpenAPI uses these, so no call pays for building them."""

from typing import Any, Literal

from pydantic import BaseModel, RootModel


class Anything(RootModel[dict[str, Any]]):
    pass


class Finding(BaseModel):
    place: str
    path: list[str | int]
    message: str


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str
    errors: list[Finding] = []


class CallError(BaseModel):
    code: str
    message: str
    status: int | None = None
    retry_after: float | None = None
    body: str | None = None


class CacheReport(BaseModel):
    status: Literal["hit", "miss", "bypass"]
    reason: (
        Literal[
            "cold",
            "expired",
            "cleared",
            "edited",
            "invalidated",
            "refresh",
            "too_old",
            "reuse_off",
            "approval",
        ]
        | None
    )
    stored: bool
    not_stored: (
        Literal[
            "failed",
            "looks_failed",
            "incomplete",
            "file",
            "expiring_link",
            "wrote",
            "write_in_flight",
            "superseded",
            "store_unavailable",
        ]
        | None
    )
    age: float | None
    invalidated_by: str | None


class _CallFields(BaseModel):
    id: str
    tool: str
    status: Literal["succeeded", "failed", "denied", "running", "awaiting_approval"]
    hidden: bool = False
    truncated: bool = False
    error: CallError | None
    cache: CacheReport
    duration_ms: int
    cost: float


class Call(_CallFields):
    result: Any


class Scope(BaseModel):
    environment: str
    account: str
    person: str


class CallSummary(_CallFields):
    scope: Scope
    conversation: str | None
    source: Literal["live", "try", "test"]
    key_id: str
    started_at: str
    reused: str | None
    saved_ms: int
    saved_cost: float


class CallDetail(CallSummary):
    arguments: Any
    result: Any
    substituted: dict[str, Any] = {}
    logs: list[str]
    children: "list[CallDetail]"


class Page(BaseModel):
    items: list[dict[str, Any]]
    cursor: str | None = None


class CallPage(BaseModel):
    items: list[CallSummary]
    cursor: str | None


class ContextEntry(BaseModel):
    tool: str
    arguments: dict[str, Any] | str
    fetched_at: str
    truncated: bool
    outdated: bool


class Context(BaseModel):
    text: str
    budget: int
    dropped: int
    entries: list[ContextEntry]


class NewKey(BaseModel):
    id: str
    key: str


class CacheValue(BaseModel):
    empty: bool
    value: Any
    stored_at: str | None
    expires_at: str | None
    credential: bool


class Preview(BaseModel):
    warnings: list[Finding]
    edited: list[str]


class TestResult(BaseModel):
    name: str
    passed: bool
    call: Call


class TestPage(BaseModel):
    items: list[TestResult]
    cursor: str | None


class HourOfTool(BaseModel):
    tool: str
    hour: str
    calls: int
    hits: int
    misses: dict[str, int]
    invalidated_by: dict[str, int]
    duration_ms: int
    saved_ms: int
    cost: float
    saved_cost: float


class StatsPage(BaseModel):
    items: list[HourOfTool]
    cursor: str | None
