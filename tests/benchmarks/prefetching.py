"""A gateway with a worker to fetch ahead, and what a rule adds to the call that triggers it."""

import time
from contextlib import contextmanager
from statistics import median

from tests.benchmarks.contenders import Toolstash
from tests.benchmarks.rows import Row
from tests.support.environments import ROOT
from tests.support.upstream import Reply, Upstream


@contextmanager
def with_worker(gateway, on_wire=False):
    """A gateway's instance, and a function that has a worker answer the wake-ups that it has sent.

    On Lambda the two share no CPU, so here the worker doesn't start before the gateway has replied.
    """
    with Upstream() as lambdas, gateway.start(on_wire, ROOT / "functions/worker/handler.py") as worker:

        def run_worker():
            wake_ups, lambdas.requests = lambdas.requests, []
            return [worker.invoke(request.json) for request in wake_ups]

        lambdas.on("/", Reply(b"", 202))
        with gateway.start(
            on_wire, AWS_ENDPOINT_URL_LAMBDA=lambdas.url, TOOLSTASH_WORKER="worker"
        ) as instance:
            yield instance, run_worker


def cost_of_a_rule(bench):
    """On a hit whose rule asks for five calls, beside the same hit with no rule."""
    bench.backend.on("/numbers", {"ids": list(range(5))})
    rule = {"tool": "get", "arguments": "result.ids[].{id: @}"}
    tools = {"get": bench.tool("get", {"id": {}}, reuse={}), "plain": bench.tool("numbers", {}, reuse={})}
    gateway = Toolstash(bench, tools | {"ruled": tools["plain"] | {"prefetch": [rule]}})
    cpu, elapsed = {"plain": [], "ruled": []}, {"plain": [], "ruled": []}
    with with_worker(gateway) as (instance, run_worker):
        for tool in ("plain", "ruled") * 31:
            began = time.perf_counter()
            cpu[tool].append(instance.invoke(gateway.call(tool, {})).cpu_ms)
            elapsed[tool].append((time.perf_counter() - began) * 1000)
            run_worker()
    for title, times in (("What a rule adds to its call: CPU", cpu), ("  time, with moto", elapsed)):
        yield Row(title, [f"{median(times['ruled']) - median(times['plain']):.1f} ms"])
