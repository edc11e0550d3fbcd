"""Open connections, which save the next read to the same origin its handshakes.

urllib3's pools never retire an idle socket, which a NAT drops in silence while a function is frozen, and
they log URLs, which may hold secrets. httpcore's would be a second HTTP stack, whose import adds about 0.1 s
of CPU to a cold start.
"""

import atexit
import threading
import time

from toolstash.runners.net.sockets import TimedSocket

_IDLE_SECONDS = 30
_IDLE_SOCKETS = 16


class Pool:
    def __init__(self) -> None:
        self._kept: list[tuple[object, float, TimedSocket]] = []
        self._lock = threading.Lock()

    def keep(self, route: object, connection: TimedSocket) -> None:
        with self._lock:
            self._kept.append((route, time.time(), connection))
            self._close_old()

    def take(self, route: object) -> TimedSocket | None:
        with self._lock:
            self._close_old()
            found = [index for index, (kept_for, _, _) in enumerate(self._kept) if kept_for == route]
            return self._kept.pop(found[-1])[2] if found else None

    def close(self) -> None:
        while self._kept:
            self._kept.pop()[2].close()

    def _close_old(self) -> None:
        oldest = time.time() - _IDLE_SECONDS
        while self._kept and (len(self._kept) > _IDLE_SOCKETS or self._kept[0][1] < oldest):
            self._kept.pop(0)[2].close()


POOL = Pool()
atexit.register(POOL.close)
