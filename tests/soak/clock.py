"""A clock that all of a soak's processes share, and that can jump ahead while nothing is under way."""

import mmap
import threading
import time
from contextlib import contextmanager


class Clock:
    def __init__(self, folder):
        with (folder / "clock").open("a+b") as file:
            file.truncate(8)
            self._ahead = memoryview(mmap.mmap(file.fileno(), 8)).cast("d")
        self._hurry = threading.Event()
        self._changed = threading.Condition()
        self._under_way = 0

    def take_over(self, skew=0):
        """Makes this process's `time.time` follow the jumps."""
        real = time.time
        time.time = lambda: real() + self._ahead[0] + skew

    def now(self):
        """For the history: it never goes back, and has no skew."""
        return time.monotonic() + self._ahead[0]

    def sleep(self, seconds):
        """A jump cuts it short."""
        self._hurry.wait(seconds)

    @contextmanager
    def holding(self):
        """Around what a jump must wait for, or it would land days late."""
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def jump(self, seconds):
        self._hurry.set()
        with self._changed:
            self._changed.wait_for(lambda: not self._under_way)
            self._ahead[0] += seconds
        self._hurry.clear()

    def _count(self, change):
        with self._changed:
            self._under_way += change
            self._changed.notify_all()
