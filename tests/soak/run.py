"""Starts the local server between the proxy and the shop, and has callers work through the plan."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from tests.soak import plan
from tests.soak.caller import Caller
from tests.soak.history import History, Kill
from tests.soak.proxy import Proxy
from tests.soak.shop import Shop
from toolstash.local.aws import EmbeddedAws
from toolstash.local.loopback import LoopbackServer
from toolstash.local.server import LocalServer

CALLERS = 12
# Longer than the gateway may take, so that every request is answered.
PATIENCE = 35


def soak(calls, seed, *, seconds, patience=PATIENCE, plant=None):
    """The history of a run. No step starts after `seconds`, and no request is awaited beyond `patience`."""
    history = History()

    def note_internal_error(line):
        if '"internal error"' in line:
            history.internal_errors.append(line)

    with ExitStack() as running:
        proxy = Proxy(running.enter_context(EmbeddedAws()).url, history, seed)
        proxy_url = running.enter_context(LoopbackServer(proxy.answer)).url
        server = running.enter_context(LocalServer(aws_endpoint=proxy_url, on_log=note_internal_error))
        killer = _Killer(server, history, seed)
        shop_url = running.enter_context(LoopbackServer(Shop(history, seed, killer.kill_busy).answer)).url
        caller = Caller(server, shop_url, history, patience)
        caller.set_up()
        proxy.faulty, proxy.plant = True, plant
        deadline = time.monotonic() + seconds

        def take(step):
            if time.monotonic() < deadline:
                if step.kills:
                    killer.kill_one()
                caller.take(step)

        with ThreadPoolExecutor(CALLERS) as callers:
            list(callers.map(take, plan.steps(seed, calls)))
    return history


class _Killer:
    """Kills this server's processes, by ID, while they handle an event."""

    def __init__(self, server, history, seed):
        self._server = server
        self._history = history
        self._chance = random.Random(seed)

    def kill_one(self):
        busy = [
            (function, pid) for function in ("gateway", "admin", "worker") for pid in self._busy(function)
        ]
        if busy:
            self._kill(*self._chance.choice(busy))

    def kill_busy(self, function):
        """All of them, since the upstream can't tell which one is calling it."""
        for pid in self._busy(function):
            self._kill(function, pid)

    def _busy(self, function):
        return self._server.worker_pids(function, busy=True)

    def _kill(self, function, pid):
        at = time.monotonic()
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
            self._history.kills.append(Kill(at, function))
