"""Fetching ahead on the airline trace: how many reads are ready, at what load, and how long the agent waits.

The backend is the replay's. It answers each request by its records' versions at that moment, so a prefetch
that a write overtakes is wrong. Beside the versions it gives the recorded result, for the rules to read.
"""

import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from statistics import median

import urllib3

from tests.benchmarks.advice import past_calls_of
from tests.benchmarks.contenders import AGENT, FastMcp, Powertools, Toolstash
from tests.benchmarks.replay import Airline, Trace, as_received, declared_tools
from tests.benchmarks.rows import Row, compared
from tests.support.environments import ROOT
from tests.support.made_traces import undeclared_tools
from tests.support.upstream import Reply, Upstream
from toolstash.advice.advise import advise
from toolstash.advice.backtest import snapshot_of
from toolstash.advice.history import History

RULES = {
    "get_user_details": [
        {"tool": "get_reservation_details", "arguments": "result.data.reservations[].{reservation_id: @}"}
    ],
    "get_reservation_details": [{"tool": "get_user_details", "arguments": "{user_id: result.data.user_id}"}],
}
LEAST_READY, LEAST_READY_ADVISED, MOST_LOAD, MOST_WAIT = 0.5, 0.4, 1.3, 0.6
BACKEND_SECONDS, PAUSE_SECONDS = 0.3, 1.5
# The waiting benchmark runs in real time, so it takes one conversation in so many.
EVERY = 10


class Backend:
    def __init__(self, server, trace, seconds=0):
        self._airline, self._seconds, self._lock = Airline(trace), seconds, threading.Lock()
        self._recorded = {}
        for call in reversed(trace.calls):
            if not call["error"] and call["result"].startswith(("{", "[")):
                self._recorded[_asked(call)] = json.loads(call["result"])
        # The agent's latest call, which says whether a write is to fail.
        self.call = None
        self.reads = 0
        server.on("/", self._answer)

    def right_answer(self, call):
        return self._airline.right_answer(call) | {"data": self._recorded.get(_asked(call))}

    def _answer(self, request):
        tool = request.path.removeprefix("/")
        call = {"tool": tool, "writes": False} | as_received(request)
        if self.call["writes"] and tool == self.call["tool"]:
            call = self.call
        with self._lock:
            self._airline.run(call)
            self.reads += not call["writes"]
            answer = self.right_answer(call)
        time.sleep(self._seconds)
        return answer


def _asked(call):
    return call["tool"], json.dumps(call["arguments"], sort_keys=True)


@contextmanager
def with_worker(gateway):
    """A gateway's instance whose wake-ups reach a worker's, and a function that waits until that is idle."""
    handler = ROOT / "functions/worker/handler.py"
    with Upstream() as lambdas, gateway.start(handler=handler) as worker, ThreadPoolExecutor(1) as queue:
        sent = []

        def invoke(request):
            sent.append(queue.submit(worker.invoke, request.json))
            return Reply(b"", 202)

        def settle():
            while sent:
                sent.pop().result()

        lambdas.on("/", invoke)
        with gateway.start(AWS_ENDPOINT_URL_LAMBDA=lambdas.url, TOOLSTASH_WORKER="worker") as instance:
            yield instance, settle
            settle()


def _replay(bench, trace, gateway, whole):
    """The model thinks for as long as the worker takes."""
    backend, score = Backend(bench.backend, whole), Counter()
    with with_worker(gateway) as (instance, settle):
        for call in trace.calls:
            backend.call = call
            event = gateway.call(call["tool"], call["arguments"], call["run"], call["person"])
            reply = instance.invoke(event).json
            score["wrong"] += reply["result"] != backend.right_answer(call)
            score["reads"] += not call["writes"]
            score["ready"] += reply["cache"]["status"] == "hit"
            settle()
    score["requests"] = backend.reads
    return score


def _rows(title, score, least_ready, most_load):
    ready, load = score["ready"] / score["reads"], score["requests"] / score["reads"]
    yield Row(f"{title}: wrong answers", [str(score["wrong"])], "0", score["wrong"] == 0)
    figure = f"{score['ready']} ({ready:.1%})"
    yield Row(
        f"  reads ready, of {score['reads']}", [figure], f"at least {least_ready:.0%}", ready >= least_ready
    )
    yield compared("  upstream requests a read", [load], "{:.2f}", most_load)


def _with_rules(tools):
    return tools | {name: tools[name] | {"prefetch": rules} for name, rules in RULES.items()}


def airline_prefetch(bench, trace):
    gateway = Toolstash(bench, _with_rules(declared_tools(bench, trace)))
    score = _replay(bench, trace, gateway, trace)
    yield from _rows("Airline replay with `prefetch` rules", score, LEAST_READY, MOST_LOAD)


def halves(trace):
    """The calls of every other customer, and those of the rest."""
    people = sorted({call["person"] for call in trace.calls})
    return [
        Trace([call for call in trace.calls if call["person"] in half], trace.records)
        for half in (people[::2], people[1::2])
    ]


def airline_prefetch_advised(bench, trace):
    """Each half of the customers gets all that was advised from the other: reuse, records and rules."""
    score, (one, other) = Counter(), halves(trace)
    for recorded, unseen in ((one, other), (other, one)):
        tools = undeclared_tools(trace, bench.tool)
        gateway = Toolstash(bench, tools)
        _replay(bench, recorded, gateway, trace)
        with gateway.start_admin() as admin:
            history = History(past_calls_of(gateway, admin))
            advice = advise(snapshot_of({"agent": AGENT, "tools": tools}), history)
            admin.invoke(gateway.admin_event("PUT", "", advice.definition))
        score.update(_replay(bench, unseen, gateway, trace))
    yield from _rows("Airline customers, each half advised by the other", score, LEAST_READY_ADVISED, None)


def waiting_in_any_conversation(bench, trace):
    return _waiting(bench, trace, "Any conversation", _conversations(trace)[::EVERY])


def waiting_in_a_list(bench, trace):
    """The conversations that rules are for: those that open three or more reservations."""
    chosen = [
        calls
        for calls in _conversations(trace)
        if sum(call["tool"] == "get_reservation_details" for call in calls) >= 3
    ]
    return _waiting(bench, trace, "Those that go through a list", chosen[:: EVERY // 2])


def _conversations(trace):
    return [list(calls) for _, calls in groupby(trace.calls, itemgetter("run", "conversation"))]


def _waiting(bench, trace, which, conversations):
    calls = [call for conversation in conversations for call in conversation]
    direct, direct_load = _waits(bench, trace, calls, None)
    measured = [_waits(bench, trace, calls, each) for each in (Toolstash, Powertools, FastMcp)]
    title = f"{which}: waiting for {len(direct)} reads of a {BACKEND_SECONDS * 1000:.0f} ms backend"
    yield compared(title, [sum(waits) for waits, _ in measured], "{:.1f} s")
    yield Row("  with no cache", [f"{sum(direct):.1f} s"])
    yield compared(
        "  as a share of that", [sum(waits) / sum(direct) for waits, _ in measured], "{:.2f}", MOST_WAIT
    )
    yield compared("  upstream requests a read", [load / direct_load for _, load in measured], "{:.2f}")


def _waits(bench, trace, calls, contender):
    """The seconds that each read took, and how many reads the backend got."""
    with Upstream() as server:
        backend, waits = Backend(server, trace, BACKEND_SECONDS), []
        with _caller(replace(bench, backend=server), trace, contender) as make:
            # No cold start counts, of the gateway or of the worker.
            backend.call = warm_up = next(call for call in calls if call["tool"] == "get_user_details")
            make(warm_up | {"run": "warm-up"})
            time.sleep(3 * PAUSE_SECONDS)
            backend.reads = 0
            for call in calls:
                backend.call, began = call, time.perf_counter()
                make(call)
                if not call["writes"]:
                    waits.append(time.perf_counter() - began)
                if contender is Toolstash:
                    # Nothing else has any use for the model's pause.
                    time.sleep(PAUSE_SECONDS)
        return waits, backend.reads


@contextmanager
def _caller(bench, trace, contender):
    def through(gateway, instance):
        return lambda call: instance.invoke(
            gateway.call(*itemgetter("tool", "arguments", "run", "person")(call))
        )

    def directly(call):
        headers = {"Account": call["run"], "Person": call["person"]}
        urllib3.request(
            "POST", f"{bench.backend.url}/{call['tool']}", json=call["arguments"], headers=headers
        )

    if contender is None:
        yield directly
    elif contender is Toolstash:
        gateway = Toolstash(bench, _with_rules(declared_tools(bench, trace)))
        with with_worker(gateway) as (instance, _):
            yield through(gateway, instance)
    else:
        peer = contender(bench, declared_tools(bench, trace))
        with peer.start() as instance:
            yield through(peer, instance)


def cost_of_a_rule(bench):
    """On a hit whose rule asks for five calls, beside the same hit with no rule."""
    bench.backend.on("/numbers", {"ids": list(range(5))})
    rule = {"tool": "get", "arguments": "result.ids[].{id: @}"}
    tools = {"get": bench.tool("get", {"id": {}}, reuse={}), "plain": bench.tool("numbers", {}, reuse={})}
    gateway = Toolstash(bench, tools | {"ruled": tools["plain"] | {"prefetch": [rule]}})
    cpu, elapsed = {"plain": [], "ruled": []}, {"plain": [], "ruled": []}
    with with_worker(gateway) as (instance, settle):
        for tool in ("plain", "ruled") * 31:
            began = time.perf_counter()
            cpu[tool].append(instance.invoke(gateway.call(tool, {})).cpu_ms)
            elapsed[tool].append((time.perf_counter() - began) * 1000)
            settle()
    for title, times in (("What a rule adds to its call: CPU", cpu), ("  time, with moto", elapsed)):
        yield Row(title, [f"{median(times['ruled']) - median(times['plain']):.1f} ms"])
