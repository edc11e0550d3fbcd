"""When the current request began: at the API, and so before any cold start."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The API waits no longer than this for a function, so a longer delay means that its clock isn't ours.
_LONGEST_DELAY_SECONDS = 30

_began: ContextVar[float] = ContextVar("began")


def request_began() -> float:
    """The moment from which deadlines count, by `time.time()`. Outside the handler's thread it is now."""
    return _began.get(time.time())


@contextmanager
def arrived_at(epoch_ms: float | None) -> Iterator[None]:
    """Start the clock at the API's time of arrival, or now if that is absent or can't be right."""
    now = time.time()
    arrival = now if epoch_ms is None else epoch_ms / 1000
    token = _began.set(arrival if 0 <= now - arrival <= _LONGEST_DELAY_SECONDS else now)
    try:
        yield
    finally:
        _began.reset(token)
