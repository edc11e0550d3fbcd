"""Waiting and trying again, always with a deadline."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from toolstash.store.errors import StoreUnavailable

T = TypeVar("T")
# With S3 and the table both silent, and every retry made.
_SLOWEST_WRITE_SECONDS = 20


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


def write_by(cutoff: float, write: Callable[[], T]) -> T:
    """Near the cutoff a write is left to itself, since waiting for it could cost the caller its reply."""
    seconds = cutoff - time.time()
    if seconds > _SLOWEST_WRITE_SECONDS:
        return write()
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(write).result(max(seconds, 0))
    except TimeoutError:
        raise StoreUnavailable("no answer before the reply was due") from None
    finally:
        pool.shutdown(wait=False)


def retry_until(deadline: float, write: Callable[[], T]) -> T:
    for _ in until(deadline):
        try:
            return write()
        except StoreUnavailable as error:
            trouble = error
    raise trouble
