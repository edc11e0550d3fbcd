"""What the agents' routes answer with. The services build these, and OpenAPI describes them."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from toolstash.definitions.base import described_as
from toolstash.protocol.replies import CallReply


@dataclass(frozen=True, kw_only=True)
class Call(CallReply):
    """A call, as its caller sees it."""


class ResultPart(TypedDict):
    result: Any
    next_offset: int | None
    notice: NotRequired[str]


class PlacedFinding(TypedDict):
    place: str
    path: list[str | int]
    message: str


class Problem(TypedDict):
    type: str
    title: str
    status: int
    detail: str
    request_id: str
    errors: NotRequired[list[PlacedFinding]]
    resend: NotRequired[bool]


class RefusedCall(TypedDict):
    problem: Problem


class Turn(TypedDict):
    items: list[Annotated[Any, described_as(Call, RefusedCall)]]


class Page(TypedDict):
    items: list[dict[str, Any]]
    cursor: str | None


class ContextEntry(TypedDict):
    tool: str
    arguments: dict[str, Any] | str
    fetched_at: str
    truncated: bool
    outdated: bool


class Context(TypedDict):
    text: str
    budget: int
    dropped: int
    entries: list[ContextEntry]


class Invalidated(TypedDict):
    invalidated: bool
    records: list[str] | None


class Figures(TypedDict):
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
    prefetched: int
    prefetches_used: int
    # The same two, by the tool whose rule asked for them.
    prefetched_after: dict[str, int]
    used_after: dict[str, int]
    duration_ms: int
    saved_ms: int
    cost: float
    saved_cost: float
    previews: int
    held_chars: int
    read_chars: int
    saved_chars: int


class ConnectLink(TypedDict):
    url: str


class ConnectionState(TypedDict):
    upstream: str
    per: Literal["environment", "account", "person"]
    state: Literal["connected", "expired", "not_connected"]
    scopes: list[str]
    connected_at: str | None
    # Set where the provider gave no refresh token, so that the person must then connect again.
    expires_at: str | None


class Connections(TypedDict):
    items: list[ConnectionState]
    cursor: None


class Disconnected(TypedDict):
    # Whether the provider has confirmed that the tokens are revoked.
    revoked: bool
