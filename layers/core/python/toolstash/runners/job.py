"""What a runner is handed."""

from collections.abc import Callable, Mapping, Sequence
from ipaddress import IPv4Network, IPv6Network

from msgspec import Struct

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.models import Tool
from toolstash.definitions.scope import Scope
from toolstash.definitions.templates import Expander
from toolstash.protocol.replies import CallError
from toolstash.rules.trace_context import TraceContext


class NestedReply(Struct, frozen=True):
    """A nested call's end, as its caller may see it: redacted, and without hidden output."""

    result: Json = None
    error: CallError | None = None
    hidden: bool = False
    next_page: JsonObject | None = None
    content: list[Json] | None = None
    # For a model: why the result must not be taken for whole and current.
    notices: Sequence[str] = ()


class Job(Struct, frozen=True):
    tool: Tool
    arguments: JsonObject
    scope: Scope
    call_id: str
    # Holds the value of every reference in the tool's templates.
    expander: Expander
    # On the clock of `time.time()`. Nothing is sent, and nothing is waited for, past it.
    tool_deadline: float
    # Private addresses that may be reached all the same.
    allowed_networks: Sequence[IPv4Network | IPv6Network]
    nested_tools: Mapping[str, Tool]
    # Safe to call from several threads. Raises CallFailed where the nested call must fail its parent.
    call_tool: Callable[[str, Json], NestedReply]
    # Its result is a token, which other tools will look inside.
    makes_credential: bool = False
    # That of its upstream's connection.
    access_token: str | None = None
    # The caller's W3C trace context, to pass upstream.
    trace_context: TraceContext | None = None

    @property
    def trace_fields(self) -> dict[str, str]:
        """What puts the upstream's work in the caller's trace."""
        return self.trace_context.as_fields() if self.trace_context else {}
