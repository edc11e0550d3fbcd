"""A turn of eight calls: in one request to toolstash, and in one for each tool to its peers."""

import io
import json
import time
from contextlib import ExitStack, redirect_stderr
from math import ceil
from statistics import median

from tests.benchmarks.contenders import Toolstash
from tests.benchmarks.hits import WARM_UP_ROUNDS, only_hits
from tests.benchmarks.orders import ARGUMENTS, order, order_tool, result_for
from tests.benchmarks.rows import compared
from toolstash.testing import local_gateway

CALLS = 8
ROUNDS = 150
MISS_ROUNDS = 7
# The targets: the most that a turn of hits may take of Powertools' CPU, and of any peer's price.
CPU_SHARE, PRICE_SHARE = 0.7, 0.5
# List prices of a million: requests to the HTTP API and to Lambda, and milliseconds at 1 GB on arm64.
REQUEST_DOLLARS, MILLISECOND_DOLLARS = 1.00 + 0.20, 0.0133334
# Assumed, since moto's time says nothing of DynamoDB's.
STORE_WAIT_MS = 5
# Long enough that requests which are sent together overlap at the proxy.
OVERLAP_SECONDS = 0.25


def turn_of_hits(bench):
    ours, powertools, fastmcp = bench.contenders({"get_order": order_tool(bench)})
    arguments = [order(str(number)) for number in range(CALLS)]
    body = {"calls": [{"tool": "get_order", "arguments": each} for each in arguments]}
    turns = [
        (ours, [ours.post("/calls", body)]),
        *((peer, [peer.call("get_order", each) for each in arguments]) for peer in (powertools, fastmcp)),
        (powertools, [powertools.post("/calls", body)]),
    ]
    traffic = [_watched(bench, contender, events, arguments) for contender, events in turns]
    cpu = _median_cpu(bench, turns)
    requests = [len(each.requests) for each in traffic]
    dollars = [
        seen.total.dollars_per_million
        + len(events) * REQUEST_DOLLARS
        + ceil(cpu_ms + len(seen.requests) * STORE_WAIT_MS) * MILLISECOND_DOLLARS
        for seen, cpu_ms, (_, events) in zip(traffic, cpu, turns, strict=True)
    ]
    yield compared(f"A turn of {CALLS} warm hits: DynamoDB requests", requests[:3], "{}", 2)
    yield compared("  write units", [traffic[0].total.write], "{:g}", 2)
    yield compared("  CPU", cpu[:3], "{:.1f} ms", cpu[1] * CPU_SHARE)
    yield compared("  whole list price of a million", dollars[:3], "${:.2f}", min(dollars[1:3]) * PRICE_SHARE)
    looping = "  against one Powertools handler that loops"
    yield compared(f"{looping}: requests", requests[::3], "{}")
    yield compared(f"{looping}: CPU", cpu[::3], "{:.1f} ms", cpu[3] * CPU_SHARE)
    yield compared(f"{looping}: price", dollars[::3], "${:.2f}", dollars[3] * PRICE_SHARE)


def turn_of_misses(bench):
    """By the clock, through the client and the local server."""
    definition = {"agent": "bench", "tools": {"get_order": order_tool(bench)}}
    with redirect_stderr(io.StringIO()), local_gateway(definition) as gateway:
        client = gateway.client()

        def seconds(count, round):
            slow = (order(f"{round}-{count}-{number}") | {"wait_ms": 300} for number in range(count))
            functions = [{"name": "get_order", "arguments": json.dumps(each)} for each in slow]
            calls = [
                {"id": str(number), "type": "function", "function": each}
                for number, each in enumerate(functions)
            ]
            runs, began = len(bench.backend.requests), time.perf_counter()
            client.run_tool_calls(calls)
            if len(bench.backend.requests) != runs + count:
                raise RuntimeError("A call that was measured as a miss did not run.")
            return time.perf_counter() - began

        samples = [(seconds(1, round), seconds(CALLS, round)) for round in range(1 + MISS_ROUNDS)]
    one, turn = (median(column) * 1000 for column in zip(*samples[1:], strict=True))
    measure = f"A turn of {CALLS} misses of 300 ms, over one ({turn:.0f} / {one:.0f} ms)"
    yield compared(measure, [turn / one], "{:.2f} times", 1.5)


def round_trips(bench):
    cancel = bench.tool("get_order", ARGUMENTS, writes=["order:{order_id}"])
    ours = Toolstash(bench, {"get_order": order_tool(bench), "cancel": cancel})
    with ours.start(on_wire=True) as instance:
        instance.invoke(ours.call("get_order", order("A")))
        for what, tool, id, at_most in (
            ("hit", "get_order", "A", 2),
            ("cold miss", "get_order", "B", 3),
            ("write", "cancel", "A", 3),
        ):
            with bench.wire.watching(delay=OVERLAP_SECONDS) as traffic:
                instance.invoke(ours.call(tool, order(id)))
            yield compared(
                f"DynamoDB round trips that follow one another: {what}", [traffic.round_trips], "{}", at_most
            )


def _watched(bench, contender, events, arguments):
    with contender.start(on_wire=True) as instance:
        # One by one, as results come to be stored. The IDs of runs that went side by side compress better.
        for each in arguments:
            instance.invoke(contender.call("get_order", each))
        with only_hits(bench), bench.wire.watching() as traffic:
            replies = [instance.invoke(event).json for event in events]
    results = [call["result"] for reply in replies for call in reply.get("items", [reply])]
    if results != list(map(result_for, arguments)):
        raise RuntimeError("A turn gave other results than its runs.")
    return traffic


def _median_cpu(bench, turns):
    with ExitStack() as stack, only_hits(bench):
        started = [(stack.enter_context(contender.start()), events) for contender, events in turns]
        samples = [
            [sum(instance.invoke(event).cpu_ms for event in events) for instance, events in started]
            for _ in range(WARM_UP_ROUNDS + ROUNDS)
        ]
    return [median(column) for column in zip(*samples[WARM_UP_ROUNDS:], strict=True)]
