import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def every(seconds: float, action: Callable[[], object]) -> Iterator[None]:
    """Repeats `action` on a thread of its own for as long as the `with` block lasts."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(min(seconds, threading.TIMEOUT_MAX)):
            action()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
