"""W3C trace context: where a call stands in its caller's trace."""

import re
from typing import NamedTuple

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
# As much as the standard asks everyone to pass on, and nothing that a header can't hold.
_TRACESTATE = re.compile(r"[\t -~]{1,512}")


class TraceContext(NamedTuple):
    traceparent: str
    tracestate: str | None = None

    @property
    def trace_id(self) -> str:
        return self.traceparent.split("-")[1]

    def as_fields(self) -> dict[str, str]:
        """For a request's headers, or MCP's `_meta`."""
        return {name: value for name, value in self._asdict().items() if value}


def read_trace_context(traceparent: object, tracestate: object) -> TraceContext | None:
    """As the standard asks, what is malformed is ignored, and a state means nothing without its parent."""
    if not (isinstance(traceparent, str) and _TRACEPARENT.fullmatch(traceparent)):
        return None
    if isinstance(tracestate, str) and _TRACESTATE.fullmatch(tracestate.strip()):
        return TraceContext(traceparent, tracestate.strip())
    return TraceContext(traceparent)
