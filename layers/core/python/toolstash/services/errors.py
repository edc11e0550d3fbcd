"""Why a request is refused. A refused request has changed nothing."""

EDITS_CONTESTED = "Other edits kept getting in first. Try again."
NO_SUCH_CALL = "There is no such call."
NO_TIME_LEFT = "This call did not run, because the calls before it left it too little time. Send it again."


class Refused(Exception):
    pass


class Malformed(Refused):
    pass


class Unauthenticated(Refused):
    def __init__(self, message: str, challenge: dict[str, str] | None = None) -> None:
        """`challenge` has the parameters for `WWW-Authenticate`."""
        super().__init__(message)
        self.challenge = challenge or {}


class Forbidden(Refused):
    pass


class InsufficientScope(Forbidden):
    """A valid access token that lacks some OAuth scopes."""

    def __init__(self, scopes: list[str]) -> None:
        super().__init__(f"The token must have the scopes {', '.join(scopes)}.")
        self.scopes = scopes


class IssuerUnavailable(Refused):
    """A token can't be judged, for want of its issuer's keys."""


class NotFound(Refused):
    pass


class UnknownTool(NotFound):
    """There is no such tool, or the caller may not see it."""


class Conflict(Refused):
    pass


class Outdated(Refused):
    """The caller's ETag isn't the current one."""


class TooLarge(Refused):
    pass


class OutOfTime(Refused):
    """The call couldn't begin within this request. Nothing is wrong, and it may be sent again at once."""
