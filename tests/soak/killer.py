"""Kills the local server's processes, by ID, and counts the CPU time that they have used."""

import os
import random
import signal
import time
from contextlib import suppress
from pathlib import Path

from tests.soak.history import Kill
from toolstash.local.functions import TIMEOUTS


class Killer:
    def __init__(self, server, history, clock, seed):
        self._server = server
        self._history = history
        self._clock = clock
        self._chance = random.Random(seed)
        self._ticks = {}

    @property
    def cpu_seconds(self):
        return sum(self._ticks.values()) / os.sysconf("SC_CLK_TCK")

    def has_busy(self):
        return bool(self._busy(TIMEOUTS))

    def kill_one(self):
        # The server ends idle ones by itself.
        for pid in self._server.worker_pids():
            self._count_cpu(pid)
        if busy := self._busy(("gateway", "admin", "worker")):
            self._kill(*self._chance.choice(busy))

    def kill_busy(self, *functions):
        """All of them, since the upstream can't tell which one is calling it."""
        for function, pid in self._busy(functions):
            self._kill(function, pid)

    def end_all(self):
        pids = self._server.worker_pids()
        for pid in pids:
            self._end(pid)
        # One that is still dying could be handed the next request.
        while any(Path(f"/proc/{pid}").exists() for pid in pids):
            time.sleep(0.01)

    def _busy(self, functions):
        return [(each, pid) for each in functions for pid in self._server.worker_pids(each, busy=True)]

    def _kill(self, function, pid):
        at = self._clock.now()
        if self._end(pid):
            self._history.kills.append(Kill(at, function))

    def _end(self, pid):
        with suppress(ProcessLookupError):
            if self._count_cpu(pid):
                os.kill(pid, signal.SIGKILL)
                return True
        return False

    def _count_cpu(self, pid):
        """False if the process has gone."""
        with suppress(FileNotFoundError, ProcessLookupError):
            # Its own time and its children's, in user and system mode.
            times = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
            self._ticks[pid] = sum(map(int, times))
            return True
        return False
