"""Waiting and trying again, always with a deadline."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from toolstash.store.errors import StoreRefused, StoreUnavailable, Unreadable

T = TypeVar("T")


def backoff(since: float, deadline: float) -> None:
    """Sleep a fifth of the time waited so far: short waits end promptly, and long ones cost few reads."""
    now = time.time()
    seconds = min(max((now - since) / 5, 0.04), 1) * random.uniform(0.75, 1.25)
    time.sleep(max(min(seconds, deadline - now), 0))


def until(deadline: float) -> Iterator[None]:
    """Go round at least once, and again after each pause, to the deadline."""
    since = time.time()
    yield
    while time.time() < deadline:
        backoff(since, deadline)
        yield


def within(seconds: float, write: Callable[[], T]) -> T:
    """Wait no longer than this for a write. It may land all the same."""
    try:
        return in_background(write).result(max(seconds, 0))
    except TimeoutError:
        raise StoreUnavailable("no answer before the reply was due") from None


def in_background(work: Callable[[], T]) -> Future[T]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(copy_context().run, work)
    pool.shutdown(wait=False)
    return future


def retry_until(deadline: float, write: Callable[[], T]) -> T:
    """Retry while the store is unavailable."""
    for _ in until(deadline):
        try:
            return write()
        except (StoreRefused, Unreadable):
            raise
        except StoreUnavailable as error:
            trouble = error
    raise trouble
