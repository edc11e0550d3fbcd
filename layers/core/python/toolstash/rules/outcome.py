"""How a run ended."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.protocol.replies import CallError

Cause: TypeAlias = Literal["outage", "denial"]


class CallFailed(Exception):
    """Ends a call as `failed`, from anywhere in the pipeline."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.failure = CallError(code, message)

    @classmethod
    def of(cls, failure: CallError) -> Self:
        failed = cls(failure.code, failure.message)
        failed.failure = failure
        return failed


@dataclass(frozen=True)
class Outcome:
    """What a runner brings back, before it is redacted and judged."""

    result: Json = None
    error: CallError | None = None
    # An MCP tool's blocks, where they say more than its `structuredContent`.
    content: list[Json] | None = None
    # HTTP 202 or 206.
    incomplete: bool = False
    # The result is `{"file": {...}}`, made by the runner.
    is_file: bool = False
    # The result or its `content` holds an MCP block that is binary, among others.
    holds_files: bool = False
    # The runner has seen signs of a failure in a form that only its kind has.
    looks_failed: bool = False
    # The result joins pages, and `fails_when` has judged each of those in its place.
    is_joined: bool = False
    # The reply was past the limit, and the result is the start of its text.
    oversized: bool = False
    # The request may still take effect, as when no reply came.
    unsettled: bool = False
    # A `caller` tool's run has called others. The gateway saw those as calls of their own.
    called_tools: bool = False
    # The query parameters of a page that the reply has beyond those that were fetched.
    next_page: JsonObject | None = None
    # The OAuth scopes for want of which the upstream refused, as far as it names them.
    scopes_needed: list[str] | None = None
    logs: list[str] = field(default_factory=list)
    # US dollars for model tokens.
    cost: float = 0


def is_outage(error: CallError) -> bool:
    """Whether the upstream was down or busy, as opposed to having answered the question."""
    status = error.status or 0
    return error.code in ("timeout", "connection_failed", "rate_limited") or status == 429 or status >= 500


def denies_result(error: CallError) -> bool:
    """Whether the upstream says that the caller may not have this result, or that it is gone."""
    return error.status in (401, 403, 404, 410)


def cause_of(error: CallError, below: Collection[Cause | None]) -> Cause | None:
    """What lies behind a failure: by its own error, or else by those of the calls that it made."""
    if denies_result(error):
        return "denial"
    if is_outage(error):
        return "outage"
    return "outage" if "outage" in below else "denial" if "denial" in below else None
