"""Starts the local server between the proxy and the shop, and has callers work through rounds of the plan."""

import gc
import os
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.soak import agent, instances, model, plan, plants
from tests.soak.caller import Caller
from tests.soak.changes import Changes
from tests.soak.clock import Clock
from tests.soak.connecting import Connecting
from tests.soak.gateway import Gateway
from tests.soak.history import History, visits_in
from tests.soak.killer import Killer
from tests.soak.leaks import leaks_in
from tests.soak.mix import ACCOUNTS, LONG_MIX, Mix
from tests.soak.provider import Provider
from tests.soak.proxy import Proxy
from tests.soak.shop import Shop
from tests.soak.shop_front import ShopFront
from tests.soak.stdio_servers import StdioServers
from tests.soak.store import Store
from tests.support.issuers import ScriptedIssuer
from tests.support.models import OpenAi
from tests.support.upstream import Upstream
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
_CALLS_AFTER_A_MISHAP, _LAPSE_SECONDS = 100, 40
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
    mix: Mix = field(default_factory=Mix)
    # With a planted fault there is no other, so that it is quick and what is found is its doing.
    plant: str | None = None

    @classmethod
    def of_seed(cls, seed, calls):
        """Any four seeds in a row have both settings of `accounts`, with and without skew."""
        accounts, stretch = "separate" if seed % 4 in (2, 3) else "shared", min(calls // 2 + 1, 3_400)
        mix, callers = (Mix(), 4) if calls < 1_000 else (LONG_MIX, 6)
        return cls(seed, calls, stretch, accounts=accounts, skew=2 * (seed % 2), callers=callers, mix=mix)

    @classmethod
    def of_plant(cls, seed, name):
        return cls(seed, calls=16, calls_per_stretch=12, callers=2, mix=plants.PLANTS[name].mix, plant=name)


@contextmanager
def stage():
    """It takes over this process's moto, clock and environment, so give it a process of its own."""
    # A history is many small objects, which the collector would go over again and again.
    gc.set_threshold(100_000)
    with ExitStack() as running:
        yield _Stage(running)


class _Stage:
    def __init__(self, running):
        self._folder = Path(running.enter_context(TemporaryDirectory()))
        self._clock, self._store, self._history = Clock(self._folder), Store(), History()
        self._proxy, self._front = self._store, None
        self._clock.take_over()
        instances.configure(self._folder, 0, None)
        aws = running.enter_context(LoopbackServer(lambda request: self._proxy.answer(request))).url
        shop = running.enter_context(LoopbackServer(lambda request: self._front.answer(request))).url
        self._model = running.enter_context(OpenAi())
        self._model.script(model.call_the_tool, model.repeat_its_result)
        self._issuer = ScriptedIssuer(running.enter_context(Upstream()))
        self._urls = agent.Urls(shop, self._model.url, self._issuer.url)
        os.environ.update(instances.environment(self._folder) | fake_aws_environment(aws))
        os.environ["AWS_ENDPOINT_URL_LAMBDA"] = shop
        self._server = LocalServer(aws_endpoint=aws, on_log=self._read_log)
        self._server.mcp_servers = StdioServers(self._folder, shop, self._clock)
        running.enter_context(self._server)

    def soak(self, round):
        """The history of a round, on an empty table and new processes."""
        instances.configure(self._folder, round.skew, round.plant)
        Killer(self._server, History(), self._clock, 0).end_all()
        self._store.empty()
        history = self._history = History(accounts=round.accounts, skew=round.skew)
        killer, cpu_before = Killer(self._server, history, self._clock, round.seed), sum(os.times()[:4])
        with plants.sown_in_the_server(round.plant):
            self._send_traffic(round, self._set_up(round, killer), killer)
        self._proxy.faulty = False
        self._finish_erasures(killer)
        killer.end_all()
        while self._model.requests:
            history.leaks += leaks_in("a reply", self._model.requests.pop().body.decode())
        own = sum(os.times()[:4]) - cpu_before
        history.cpu_seconds = {"handlers": killer.cpu_seconds, "moto and the soak": own}
        return history

    def _set_up(self, round, killer):
        """Gives the caller, and starts the faults."""
        history, clock = self._history, self._clock
        self._proxy = Proxy(self._store, history, clock, round.seed)
        shop = Shop(history, clock, round.seed, killer.kill_busy)
        provider = Provider(shop, history, clock, round.seed, killer.kill_busy)
        self._front = ShopFront(shop, provider, history)
        gateway = Gateway(self._server, self._issuer, history)
        changes = Changes(gateway, self._urls)
        caller = Caller(gateway, changes, Connecting(gateway, provider), shop, history, clock)
        changes.set_up(round.accounts, round.mix.environments)
        for environment, account in product(round.mix.environments, ACCOUNTS):
            caller.set_secrets(environment, account, "first")
        self._proxy.faulty = provider.faulty = not round.plant
        return caller

    def _send_traffic(self, round, caller, killer):
        steps = deque(plan.steps(round.seed, round.calls, round.mix, with_mishaps=not round.plant))
        for seconds in cycle(_JUMPS):
            calls = round.calls_per_stretch
            while steps and calls > 0:
                calls -= _take_steps(round, steps, calls, caller, killer)
                self._clock.jump(_LAPSE_SECONDS)
            if not steps:
                return
            self._clock.jump(seconds)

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
                if steps[0].has_mishap:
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
