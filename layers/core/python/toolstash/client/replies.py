"""Typed views of the gateway's replies."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, TypeVar

_View = TypeVar("_View", "CacheReport", "CallError", "ContextEntry")


@dataclass(frozen=True)
class CacheReport:
    status: Literal["hit", "miss", "bypass"]
    reason: str | None = None
    invalidated_by: str | None = None
    stored: bool = False
    not_stored: str | None = None
    age: float | None = None


@dataclass(frozen=True)
class CallError:
    code: str
    message: str
    status: int | None = None
    retry_after: str | float | None = None
    body: str | None = None


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    status: Literal["succeeded", "failed", "denied", "running", "awaiting_approval"]
    result: Any
    error: CallError | None
    cache: CacheReport
    duration_ms: float
    cost: float
    hidden: bool
    truncated: bool
    raw: dict[str, Any] = field(repr=False)

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> Self:
        return cls(
            id=raw["id"],
            tool=raw["tool"],
            status=raw["status"],
            result=raw["result"],
            error=_view(CallError, raw["error"]) if raw["error"] else None,
            cache=_view(CacheReport, raw["cache"]),
            duration_ms=raw["duration_ms"],
            cost=raw["cost"],
            hidden=raw.get("hidden", False),
            truncated=raw.get("truncated", False),
            raw=raw,
        )

    @property
    def ok(self) -> bool:
        return self.status == "succeeded"

    @property
    def hit(self) -> bool:
        return self.cache.status == "hit"

    @property
    def pending(self) -> bool:
        return self.status in ("running", "awaiting_approval")


@dataclass(frozen=True)
class ContextEntry:
    tool: str
    arguments: dict[str, Any]
    fetched_at: str
    truncated: bool
    outdated: bool


@dataclass(frozen=True)
class Context:
    text: str
    budget: int
    dropped: int
    entries: list[ContextEntry]
    raw: dict[str, Any] = field(repr=False)

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> Self:
        entries = [_view(ContextEntry, entry) for entry in raw["entries"]]
        return cls(raw["text"], raw["budget"], raw["dropped"], entries, raw)


def _view(kind: type[_View], raw: dict[str, Any]) -> _View:
    """Members that a newer gateway has added are left to `raw`."""
    return kind(**{member.name: raw[member.name] for member in fields(kind) if member.name in raw})
