"""Why a request is refused. A refused request has changed nothing."""


class Refused(Exception):
    pass


class Malformed(Refused):
    pass


class Unauthenticated(Refused):
    pass


class Forbidden(Refused):
    pass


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
