"""What a top-level call shares with every call below it."""

import itertools
import time
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct, field

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.trace_context import TraceContext
from toolstash.services.credentials.sensitive_values import SensitiveValues
from toolstash.services.retries import within
from toolstash.services.runtime import Runtime
from toolstash.store.history import CallRecord

T = TypeVar("T")
PREFETCH = "prefetch"
# A run may last until the deadline. What is written after it has this much longer.
_REPLY_SECONDS = 1.5
# With S3 and the table both silent, and every retry made.
_SLOWEST_WRITE_SECONDS = 20
_OF_A_DECISION = ("decided_by", "decided_by_key_id", "decided_at", "reason")


class Requester(Struct, frozen=True):
    """Who asked for a call: a principal's ID, and `live`, `try`, `test` or `prefetch`."""

    key_id: str
    source: str = "live"
    # If a person approved the call: those members of its summary that say who, when and why.
    approval: JsonObject = {}
    # Where they reach the gateway, for the links that they are given.
    origin: str = ""
    # The reply goes to a model.
    is_model: bool = False
    # For a prefetch, the tool whose rule asked for it.
    prefetched_after: str | None = None

    @classmethod
    def of(cls, record: CallRecord, origin: str = "") -> "Requester":
        summary = record.summary
        approval = {name: summary[name] for name in _OF_A_DECISION if name in summary}
        is_model = "by_model" in summary.get("trace", ())
        return cls(summary["key_id"], summary["source"], approval, origin, is_model=is_model)


class Descendants:
    """Numbers the calls below a top-level call, and holds the nested ones to their limit. Thread-safe."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._nested = itertools.count(1)

    def next_number(self) -> int:
        return next(self._numbers)

    def admit_nested(self) -> bool:
        """Count one more call that a tool has asked for. False if it is one too many."""
        return next(self._nested) <= limits.NESTED_CALLS


class ErasureWatch:
    """Knows when a call must read its agent's head again, to learn of an erasure."""

    def __init__(self, head_read_at: float | None = None) -> None:
        self._head_read_at = head_read_at or time.time()

    @property
    def is_due(self) -> bool:
        return time.time() - self._head_read_at > limits.ERASURE_NOTICE_SECONDS

    def note_read(self) -> None:
        self._head_read_at = time.time()


class RequestContext(Struct, frozen=True):
    runtime: Runtime
    # The top-level call's.
    id: str
    deadline: float
    requester: Requester
    trace_context: TraceContext | None = None
    # It tries a definition that hasn't been applied, so nothing is looked up or stored.
    is_trial: bool = False
    # No later than the read of the head that its definition came from.
    head_read_at: float = 0
    sensitive: SensitiveValues = field(default_factory=SensitiveValues)
    descendants: Descendants = field(default_factory=Descendants)
    erasures: ErasureWatch = field(default_factory=ErasureWatch)

    @property
    def is_prefetch(self) -> bool:
        return self.requester.source == PREFETCH

    @property
    def reply_deadline(self) -> float:
        return self.deadline + _REPLY_SECONDS

    def write_in_time(self, write: Callable[[], T]) -> T:
        """Near the deadline a write is left to itself, since waiting could cost the caller its reply."""
        seconds = self.reply_deadline - time.time()
        if seconds > _SLOWEST_WRITE_SECONDS:
            return write()
        return within(seconds, write)
