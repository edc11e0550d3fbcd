"""Holds the engines that run at once to a share of their Lambda instance, so that they can't kill it.

An engine can't wait for room, since those that hold it may be waiting for this one.
"""

import mmap
import threading
import time
from pathlib import Path
from typing import Protocol

from toolstash.definitions import limits

# Lambda allows 1,024 processes and threads, and as many open files. An engine takes three and two.
MOST_ENGINES = 100
SHARED_BYTES = 400 * limits.MEBIBYTE
_PAUSE_SECONDS = 0.01


class Member(Protocol):
    pid: int

    def crowd_out(self) -> None: ...


class Crowd:
    def __init__(self) -> None:
        self._members: set[Member] = set()
        self._lock = threading.Lock()
        self._is_watched = False
        self.places = threading.Semaphore(MOST_ENGINES)

    def join(self, member: Member) -> None:
        with self._lock:
            self._members.add(member)
            if len(self._members) > 1 and not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._watch, daemon=True).start()

    def leave(self, member: Member) -> None:
        with self._lock:
            self._members.discard(member)

    def _watch(self) -> None:
        """An engine that is alone has its own limit."""
        while True:
            time.sleep(_PAUSE_SECONDS)
            with self._lock:
                if len(self._members) < 2:
                    self._is_watched = False
                    return
                sizes = {member: _own_memory(member.pid) for member in self._members}
            while sum(sizes.values()) > SHARED_BYTES:
                largest = max(sizes, key=sizes.__getitem__)
                largest.crowd_out()
                del sizes[largest]


def _own_memory(pid: int) -> int:
    """0 for a process that has ended, and where there is no /proc."""
    try:
        _, resident, shared, *_ = Path(f"/proc/{pid}/statm").read_bytes().split()
    except OSError:
        return 0
    return (int(resident) - int(shared)) * mmap.PAGESIZE


crowd = Crowd()
