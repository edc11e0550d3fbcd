"""The ways in which a request to an MCP server fails, and what each says about whether it was carried out."""

from dataclasses import dataclass

from toolstash.definitions.jsontext import Json, as_text
from toolstash.protocol import mcp
from toolstash.protocol.replies import CallError
from toolstash.rules.challenges import scopes_lacking
from toolstash.runners.http.reply import status_failure
from toolstash.runners.net.transport import Reply

# Any other code may be a bridge's, which has given up on a tool that still runs.
_FINAL_CODES = (
    *(mcp.PARSE_ERROR, mcp.INVALID_REQUEST, mcp.UNKNOWN_METHOD, mcp.INVALID_PARAMS),
    *(mcp.HEADER_MISMATCH, mcp.MISSING_CAPABILITY, mcp.UNSUPPORTED_VERSION),
)


@dataclass
class RequestFailed(Exception):
    error: CallError
    # The server may have carried the request out, or may yet.
    unsettled: bool = False
    # The start of a result that was too large to read.
    oversized_start: str | None = None
    scopes_needed: list[str] | None = None

    @property
    def may_mean_legacy(self) -> bool:
        """Of a probe. A legacy server may refuse it in any way, fail on it and hang up, or ignore it."""
        was_ignored = self.error.code in ("connection_failed", "timeout") and self.unsettled
        was_answered = self.error.code in ("http_status", "bad_reply", "mcp_error")
        return was_ignored or (was_answered and self.error.status != 429)

    @property
    def turned_away(self) -> bool:
        """The server refused the request without running it, perhaps for its version or its session."""
        return self.error.status in (400, 404, 405)


def bad_reply(message: str, status: int | None = None, body: str | None = None) -> RequestFailed:
    return RequestFailed(CallError("bad_reply", message, status, body=body or None), unsettled=True)


def mcp_error(message: str) -> RequestFailed:
    return RequestFailed(CallError("mcp_error", message))


def refused_by_status(reply: Reply) -> RequestFailed:
    scopes = scopes_lacking(reply.status, reply.headers)
    return RequestFailed(status_failure(reply), unsettled=reply.status >= 500, scopes_needed=scopes)


def refused_by_error(error: Json) -> RequestFailed:
    """The server's words go in the body, which a tool with hidden output doesn't show."""
    code = error.get("code") if isinstance(error, dict) else None
    number = f" {code}" if isinstance(code, int) else ""
    failure = CallError("mcp_error", f"The server answered with the error{number}.", body=as_text(error))
    return RequestFailed(failure, unsettled=code not in _FINAL_CODES)
