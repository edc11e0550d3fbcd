"""Typed views of the gateway's replies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from toolstash.protocol.replies import CallReply, from_known


@dataclass(frozen=True, kw_only=True)
class Call(CallReply):
    """A call. `raw` is the JSON that it came as, with any members that a newer gateway has added."""

    raw: dict[str, Any] = field(repr=False)

    @classmethod
    def from_json(cls, raw: Mapping[str, Any], **more: Any) -> Self:
        return from_known(cls, vars(CallReply.from_json(raw)) | {"raw": raw, **more})


@dataclass(frozen=True)
class Part:
    """A part of a call's result."""

    result: Any
    # Where the next part begins. None if nothing follows.
    next_offset: int | None
    # Why the result must not be taken for whole and current.
    notice: str | None = None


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
        entries = [from_known(ContextEntry, entry) for entry in raw["entries"]]
        return cls(raw["text"], raw["budget"], raw["dropped"], entries, raw)


@dataclass(frozen=True)
class Connection:
    """A scope's connection to an upstream that has `oauth`."""

    upstream: str
    per: Literal["environment", "account", "person"]
    state: Literal["connected", "expired", "not_connected"]
    scopes: list[str]
    connected_at: str | None
    # Set where the provider gave no refresh token, so that the person must then connect again.
    expires_at: str | None
