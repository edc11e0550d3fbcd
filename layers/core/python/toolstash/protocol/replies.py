"""The reply to a call: one definition, for the services, OpenAPI and the client."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, TypeVar

Status: TypeAlias = Literal["succeeded", "failed", "denied", "running", "awaiting_approval", "run"]
CacheStatus: TypeAlias = Literal["hit", "miss", "bypass", "stale"]
# Why the tool ran.
Reason: TypeAlias = Literal[
    "cold",
    "expired",
    "cleared",
    "edited",
    "invalidated",
    "refresh",
    "too_old",
    "reuse_off",
    "no_person",
    "approval",
    "write",
    "volatile",
    "shadow",
    "verify",
]
# Why its result wasn't stored.
NotStored: TypeAlias = Literal[
    "failed",
    "looks_failed",
    "incomplete",
    "file",
    "expiring_link",
    "wrote",
    "called_tools",
    "volatile",
    "write_in_flight",
    "superseded",
    "store_unavailable",
]
# How a run's result compared with the stored one that a hit would have given.
Check: TypeAlias = Literal["same", "different"]
# In `invalidated_by`, where a tool's name would stand. Neither can be one.
REPORTED_CHANGE, ANOTHER_ACCOUNT = "/invalidate", "/another-account"
# A `Toolstash-Runner` that begins so runs a write only after a heartbeat has claimed it. Until then the write
# has surely not run, so it can be offered again to whoever repeats the call.
CLAIMING_RUNNER = "claims-"
# An `Idempotency-Key` that begins so is for a call that its sender can't judge. A read doesn't use it up.
KEY_IF_WRITE = "if-write-"
# The code of a failure that connecting an account would mend. The call has changed nothing.
NOT_CONNECTED = "not_connected"
PENDING = ("running", "awaiting_approval", "run")

T = TypeVar("T")
# Members that the JSON has only where they are set.
_OPTIONAL_IN_REPORT = frozenset({"prefetched", "joined", "check"})
_OPTIONAL_IN_CALL = frozenset(
    {"hidden", "truncated", "withheld", "collect", "next_page", "dropped", "reason"}
)


@dataclass(frozen=True)
class CacheReport:
    """What the cache did for a call."""

    status: CacheStatus
    reason: Reason | None = None
    stored: bool = False
    not_stored: NotStored | None = None
    # Seconds since the result's run began.
    age: float | None = None
    invalidated_by: str | None = None
    # The call waited for another's run, which stored nothing, and shares its outcome.
    joined: bool = False
    check: Check | None = None
    # The hit's result was fetched ahead, by a `prefetch` rule.
    prefetched: bool = False

    def as_json(self) -> dict[str, Any]:
        return _members(self, vars(self), _OPTIONAL_IN_REPORT)


@dataclass(frozen=True)
class CallError:
    """Why a call failed. `status`, `retry_after` and `body` are the upstream's."""

    code: str
    message: str
    status: int | None = None
    retry_after: float | None = None
    # Runners give the body whole. It is cut after redaction, since a cut could split a secret.
    body: str | None = None
    # Where the person can connect the account that the call needs.
    connect_url: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class RunOrder:
    """What a caller needs to run a `caller` tool in its own process."""

    # With their defaults and repairs.
    arguments: dict[str, Any]
    # It changes nothing and needs no approval, so it could also run without the gateway.
    read_only: bool
    # How often to send a heartbeat while it runs.
    heartbeat_seconds: float


@dataclass(frozen=True)
class ResultPreview:
    """Says that a reply's `result` is only a preview, for a model."""

    # The length of the whole.
    chars: int
    # What the model must be told with it.
    notice: str


@dataclass(frozen=True, kw_only=True)
class CallFields:
    """What a reply shares with the call's line in the history."""

    id: str
    tool: str
    status: Status
    hidden: bool = False
    truncated: bool = False
    # A write succeeded, but its result couldn't be redacted and so is null.
    withheld: bool = False
    # The result didn't fit a turn's reply, and is to be fetched by the call's ID.
    collect: bool = False
    # The query parameters of the next page, where the upstream has more than was fetched. May be empty.
    next_page: dict[str, Any] | None = None
    # A write's arguments that were null or empty where its schema doesn't allow that, and so weren't sent.
    dropped: list[str] | None = None
    # What the person who approved or denied the call said of it.
    reason: str | None = None
    error: CallError | None = None
    cache: CacheReport
    duration_ms: int = 0
    cost: float = 0

    def summary(self) -> dict[str, Any]:
        return _members(self, CallFields.__dataclass_fields__, _OPTIONAL_IN_CALL) | {
            "error": self.error and self.error.as_json(),
            "cache": self.cache.as_json(),
        }


@dataclass(frozen=True, kw_only=True)
class CallReply(CallFields):
    """A call, as its caller sees it."""

    result: Any = None
    # An MCP tool's blocks, where they say more than the `structuredContent` that is its result.
    content: list[Any] | None = None
    # Set where the status is `run`.
    run: RunOrder | None = None
    preview: ResultPreview | None = None

    @classmethod
    def from_json(cls, raw: Mapping[str, Any], **more: Any) -> Self:
        """Members that a newer release has added are passed over."""
        parts = {
            "error": raw["error"] and from_known(CallError, raw["error"]),
            "cache": from_known(CacheReport, raw["cache"]),
            "run": raw.get("run") and from_known(RunOrder, raw["run"]),
            "preview": raw.get("preview") and from_known(ResultPreview, raw["preview"]),
        }
        return from_known(cls, {**raw, **parts, **more})

    def as_json(self) -> dict[str, Any]:
        """Every reply passes through here, so hidden output can't leave by another way."""
        head = {"id": self.id, "tool": self.tool, "status": self.status}
        run = {"run": vars(self.run)} if self.run else {}
        output = {"result": None} if self.hidden else self.output
        preview = {"preview": vars(self.preview)} if self.preview else {}
        return head | output | self.summary() | run | preview

    @property
    def output(self) -> dict[str, Any]:
        """All that the tool gave: `result`, and `content` if there is any."""
        if self.content:
            return {"result": self.result, "content": self.content}
        return {"result": self.result}

    @property
    def ok(self) -> bool:
        return self.status == "succeeded"

    @property
    def hit(self) -> bool:
        return self.cache.status == "hit"

    @property
    def pending(self) -> bool:
        return self.status in PENDING


def _members(holder: object, names: Iterable[str], optional: frozenset[str]) -> dict[str, Any]:
    values = vars(holder)
    return {
        name: value
        for name in names
        if ((value := values[name]) is not None and value is not False) or name not in optional
    }


def from_known(kind: type[T], raw: Mapping[str, Any]) -> T:
    """Build a dataclass from those members of a JSON object that it has fields for."""
    names = kind.__dataclass_fields__  # type: ignore[attr-defined]
    return kind(**{name: raw[name] for name in names if name in raw})
