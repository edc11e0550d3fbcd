"""A function's exception, as the gateway is told of it."""

from collections.abc import Iterator
from typing import Any

_MESSAGE_CHARACTERS = 2_000
_MOST_CAUSES = 10


def report_of(error: BaseException) -> dict[str, Any]:
    """Its `code` and `status` say whether a stale result may answer, and whether a write may yet land."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    message = text[:_MESSAGE_CHARACTERS].encode(errors="replace").decode()
    if not isinstance(error, Exception):
        return {"code": "interrupted", "message": message}
    for cause in _with_causes(error):
        # By name, since HTTP and database libraries share no base class with Python's own.
        names = " ".join(kind.__name__ for kind in type(cause).__mro__)
        status = getattr(getattr(cause, "response", None), "status_code", getattr(cause, "status_code", None))
        if isinstance(status, int) and 400 <= status <= 599:
            return {"code": "function_error", "message": message, "status": int(status)}
        if "Timeout" in names:
            return {"code": "timeout", "message": message}
        if "ConnectionError" in names or "TransportError" in names:
            return {"code": "connection_failed", "message": message}
    return {"code": "function_error", "message": message}


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    """Not what it was raised beside, which may be an exception that its caller is handling."""
    cause: BaseException | None = error
    for _ in range(_MOST_CAUSES):
        if cause is None:
            return
        yield cause
        # urllib keeps the cause as `reason`.
        reason = getattr(cause, "reason", None)
        cause = cause.__cause__ or (reason if isinstance(reason, BaseException) else None)
