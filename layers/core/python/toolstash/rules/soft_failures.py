"""Recognizes a failure that came as a good reply, such as `{"ok": false}` with HTTP 200."""

import re

from toolstash.definitions.jsontext import Json

_FAILED_STATUS = re.compile(
    r"err(or)?|fail(ed|ure)?|fatal|not_?ok|[45]\d\d"
    # Google's APIs.
    r"|over_(query|daily)_limit|request_denied|invalid_request|unknown_error",
    re.IGNORECASE,
)
# The word itself: "Errors: 0" and "Error-free" are good news.
_BEGINS_WITH_ERROR = re.compile(r"\s*error(?![\w-])", re.IGNORECASE)


def looks_failed(result: Json) -> bool:
    if isinstance(result, str):
        return _BEGINS_WITH_ERROR.match(result) is not None
    if not isinstance(result, dict):
        return False
    return (
        result.get("ok") is False
        or result.get("success") is False
        or result.get("isError") is True
        or result.get("errcode") not in (None, 0, "0", "")
        or any(result.get(name) for name in ("error", "errors", "error_message", "errorMessage"))
        or any(_is_failed_status(result.get(name)) for name in ("status", "statusCode", "status_code"))
    )


def _is_failed_status(status: Json) -> bool:
    return isinstance(status, str | int) and _FAILED_STATUS.fullmatch(str(status)) is not None
