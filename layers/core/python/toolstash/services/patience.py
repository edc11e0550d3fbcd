"""Waiting and trying again, always with a deadline."""

import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from toolstash.store.errors import StoreUnavailable

T = TypeVar("T")


def pause(since: float, deadline: float) -> None:
    """Sleep a fifth of the time waited so far: short waits end promptly, and long ones cost few reads."""
    now = time.time()
    seconds = min(max((now - since) / 5, 0.04), 1) * random.uniform(0.75, 1.25)
    time.sleep(max(min(seconds, deadline - now), 0))


def until(deadline: float) -> Iterator[None]:
    """Go round at least once, and again after each pause, to the deadline."""
    since = time.time()
    yield
    while time.time() < deadline:
        pause(since, deadline)
        yield


def insist(deadline: float, write: Callable[[], T]) -> T:
    for _ in until(deadline):
        try:
            return write()
        except StoreUnavailable as error:
            trouble = error
    raise trouble
