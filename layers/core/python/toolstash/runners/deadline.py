"""Holds blocking work to a job's `stop`."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def seconds_left(stop: float) -> float:
    """Raises TimeoutError once there are none."""
    left = stop - time.time()
    if left <= 0:
        raise TimeoutError
    return left


def finish_by(stop: float, work: Callable[[], T]) -> T:
    """Run work that has no total timeout of its own. At `stop` it is abandoned, with a TimeoutError."""
    left = seconds_left(stop)
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(left)
