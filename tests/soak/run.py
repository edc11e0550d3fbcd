"""Starts the local server between the proxy and the shop, and has callers work through rounds of the plan."""

import os
import random
import signal
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.soak import instances, plan
from tests.soak.caller import Caller
from tests.soak.clock import Clock
from tests.soak.history import History, Kill, visits_in
from tests.soak.leaks import leaks_in
from tests.soak.plants import PLANTS
from tests.soak.proxy import Proxy
from tests.soak.shop import Shop
from tests.soak.store import Store
from toolstash.local.aws import fake_aws_environment
from toolstash.local.functions import TIMEOUTS
from toolstash.local.loopback import LoopbackServer
from toolstash.local.pool import InvocationFailed
from toolstash.local.server import LocalServer
from toolstash.store import layout

_HOUR, _DAY = 3600, 24 * 3600
# Between a round's stretches, time jumps past entries' time to live, or past stamps' too.
_JUMPS = (2 * _HOUR, 9 * _DAY)
# A write's mishap stops storing for over 30 s. So that hits go on, time jumps past that soon after.
_CALLS_AFTER_A_MISHAP, _LAPSE_SECONDS = 150, 40
_STEPS_PER_KILL = 50
_ATTEMPTS_TO_SWEEP = 10
# When no step has ended for this long, all are waiting for something to lapse, so time jumps.
_STALLED_SECONDS = 6


@dataclass(frozen=True)
class Round:
    seed: int
    calls: int
    calls_per_stretch: int
    accounts: str = "shared"
    skew: float = 0
    callers: int = 4
    mix: plan.Mix = field(default_factory=plan.Mix)
    # With a planted fault there is no other, so that it is quick and what is found is its doing.
    plant: str | None = None

    @classmethod
    def of_seed(cls, seed, calls):
        """Any four seeds in a row have both settings of `accounts`, with and without skew."""
        accounts, stretch = "separate" if seed % 4 in (2, 3) else "shared", min(calls // 2 + 1, 1_700)
        mix = plan.Mix() if calls < 1_000 else plan.LONG_MIX
        return cls(seed, calls, stretch, accounts=accounts, skew=2 * (seed % 2), mix=mix)

    @classmethod
    def of_plant(cls, seed, name):
        return cls(seed, calls=16, calls_per_stretch=12, callers=2, mix=PLANTS[name].mix, plant=name)


@contextmanager
def stage():
    """It takes over this process's moto, clock and environment, so give it a process of its own."""
    with ExitStack() as running:
        yield _Stage(running)


class _Stage:
    def __init__(self, running):
        self._folder = Path(running.enter_context(TemporaryDirectory()))
        self._clock, self._store, self._history = Clock(self._folder), Store(), History()
        self._proxy = self._store
        self._clock.take_over()
        instances.configure(self._folder, 0, None)
        url = running.enter_context(LoopbackServer(lambda request: self._proxy.answer(request))).url
        os.environ.update(instances.environment(self._folder) | fake_aws_environment(url))
        self._server = running.enter_context(LocalServer(aws_endpoint=url, on_log=self._read_log))

    def soak(self, round):
        """The history of a round, on an empty table and new processes."""
        instances.configure(self._folder, round.skew, round.plant)
        _Killer(self._server, History(), self._clock, 0).end_all()
        self._store.empty()
        history = self._history = History(accounts=round.accounts, skew=round.skew)
        self._proxy = Proxy(self._store, history, self._clock, round.seed)
        killer, cpu_before = _Killer(self._server, history, self._clock, round.seed), time.process_time()
        shop = Shop(history, self._clock, round.seed, killer.kill_busy)
        with LoopbackServer(shop.answer) as upstream:
            caller = Caller(self._server, shop, upstream.url, history, self._clock)
            caller.set_up()
            self._proxy.faulty = not round.plant
            steps = deque(plan.steps(round.seed, round.calls, round.mix, with_mishaps=not round.plant))
            for seconds in cycle(_JUMPS):
                calls = round.calls_per_stretch
                while steps and calls > 0:
                    calls -= _take_steps(round, steps, calls, caller, killer)
                    self._clock.jump(_LAPSE_SECONDS)
                if not steps:
                    break
                self._clock.jump(seconds)
        self._proxy.faulty = False
        self._finish_erasures(killer)
        killer.end_all()
        history.cpu_seconds["moto and the soak"] = time.process_time() - cpu_before
        return history

    def _finish_erasures(self, killer):
        """On a busy machine moto's scan can time out. The sweep is then resumed, as the schedule would."""
        if not any(each.action == "erase" for each in self._history.exchanges):
            return
        for _ in range(_ATTEMPTS_TO_SWEEP):
            killer.kill_busy(*TIMEOUTS)
            self._clock.jump(_HOUR)
            with suppress(InvocationFailed):
                self._server.invoke("worker", {"action": "sweep"})
            contents = self._store.contents()
            if not any(key.startswith(f"{layout.ERASURES}open") for key in contents):
                break
        found = {key: visits_in(text) for key, text in contents.items()}
        self._history.remains = {key: numbers for key, numbers in found.items() if numbers}

    def _read_log(self, line):
        self._history.leaks += leaks_in("the log", line)
        if '"internal error"' in line:
            self._history.internal_errors.append(line)


def _take_steps(round, steps, calls, caller, killer):
    """Makes up to about that many calls, and leaves nothing running. Returns how many it made."""
    made, running = 0, set()
    with ThreadPoolExecutor(round.callers) as callers:
        while True:
            while steps and made < calls and len(running) < round.callers:
                if len(steps) % _STEPS_PER_KILL == _STEPS_PER_KILL // 4 and not round.plant:
                    killer.kill_one()
                made += steps[0].calls
                if any(request.mishap for request in steps[0].requests):
                    calls = min(calls, made + _CALLS_AFTER_A_MISHAP)
                running.add(callers.submit(caller.take, steps.popleft()))
            ended, running = wait(running, _STALLED_SECONDS, FIRST_COMPLETED)
            if not [each.result() for each in ended]:
                break
        while wait(running, 0.5).not_done or killer.has_busy():
            killer.kill_busy(*TIMEOUTS)
            time.sleep(0.05)
    for each in running:
        each.result()
    return made


class _Killer:
    """Kills this server's processes, by ID."""

    def __init__(self, server, history, clock, seed):
        self._server = server
        self._history = history
        self._clock = clock
        self._chance = random.Random(seed)

    def has_busy(self):
        return bool(self._busy(TIMEOUTS))

    def kill_one(self):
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
        with suppress(FileNotFoundError, ProcessLookupError):
            # Its own time and its children's, in user and system mode.
            ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
            os.kill(pid, signal.SIGKILL)
            cpu = self._history.cpu_seconds
            cpu["handlers"] = cpu.get("handlers", 0) + ticks / os.sysconf("SC_CLK_TCK")
            return True
        return False
