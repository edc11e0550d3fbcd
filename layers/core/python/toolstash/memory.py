"""Makes calls that run side by side wait for room for large results, so that they fit in memory together.

4 MB of JSON can take 200 MB while it is parsed, redacted and stored.
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

_BUDGET_BYTES = 96 * 1024 * 1024
NEGLIGIBLE_BYTES = 32 * 1024
_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES = -3, 1024 * 1024


@dataclass(eq=False)
class _Share:
    deadline: float
    size: int = 0


_changed = threading.Condition()
# The shares of the threads that have made room and are at work.
_working: set[_Share] = set()
_thread = threading.local()


@contextmanager
def sharing_room(deadline: float) -> Iterator[None]:
    """In this block, `make_room` counts, and waits until the deadline at most. Keep no result beyond it."""
    _thread.share = _Share(deadline)
    try:
        yield
    finally:
        step_aside()
        del _thread.share


def make_room(data: bytes | bytearray | str) -> None:
    """Before a result is read, waits while others are at work and all would not fit."""
    share: _Share | None = getattr(_thread, "share", None)
    if share is None or len(data) < NEGLIGIBLE_BYTES:
        return
    _return_large_blocks()
    step_aside()
    share.size += _size_in_use(data.encode() if isinstance(data, str) else data)
    with _changed:
        _changed.wait_for(
            lambda: not _working or share.size + sum(other.size for other in _working) <= _BUDGET_BYTES,
            timeout=share.deadline - time.time(),
        )
        _working.add(share)


def step_aside() -> None:
    """Before waiting for nested calls, which might otherwise wait for this one."""
    if (share := getattr(_thread, "share", None)) in _working:
        with _changed:
            _working.remove(share)
            _changed.notify_all()


@cache
def _return_large_blocks() -> None:
    """glibc keeps what a thread has freed for that thread, so that each would go on holding its own peak."""
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)


def _size_in_use(data: bytes | bytearray) -> int:
    """A rough guess at its copies as text, which one emoji makes four times as wide, and at its objects."""
    is_narrow = data.isascii() and b"\\u" not in data
    containers = data.count(b"{") + data.count(b"[")
    return len(data) * (6 if is_narrow else 20) + containers * 150 + data.count(b",") * 50
