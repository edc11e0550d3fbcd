"""What a hit costs: in dollars, in requests, and in CPU on a warm instance and a cold one."""

import json
from contextlib import ExitStack, contextmanager
from statistics import median

from tests.benchmarks.contenders import Toolstash
from tests.benchmarks.instances import LAMBDAS
from tests.benchmarks.orders import KB, order, order_tool, result_for
from tests.benchmarks.rows import compared

WARM_ROUNDS = 300
COLD_ROUNDS = 31
# For figures that have no target.
FEW_COLD_ROUNDS = 5
ENGINE_ROUNDS = 60
# The first calls of an instance fill caches of Python's and botocore's own.
WARM_UP_ROUNDS = 20


def prices_and_requests(bench):
    traffic = [_miss_and_hits(bench, each) for each in bench.contenders({"get_order": order_tool(bench)})]
    misses, small, large = zip(*traffic, strict=True)
    for measure, seen, at_most in (
        ("a million hits, 1 KB result", small, 1.25),
        ("a million hits, 50 KB result", large, 4.78),
        ("a million cold misses, 1 KB result", misses, None),
    ):
        dollars = [each.total.dollars_per_million for each in seen]
        yield compared(f"DynamoDB price of {measure}", dollars, "${:.3f}", at_most)
    yield compared("DynamoDB requests per hit", [len(each.requests) for each in small], "{}", 2)
    yield compared("DynamoDB requests per cold miss", [len(each.requests) for each in misses], "{}", 4)


def warm_cpu(bench):
    contenders = bench.contenders({"get_order": order_tool(bench)})
    ours = contenders[0]
    with ours.start(on_wire=True) as instance:
        requests = watch_hit(bench, instance, ours.call("get_order", order("A"))).requests
    with ExitStack() as stack:
        instances = [stack.enter_context(each.start()) for each in contenders]
        turns = [
            (instance, each.call("get_order", order("A")))
            for instance, each in zip(instances, contenders, strict=True)
        ]
        for instance, event in turns:
            instance.invoke(event)
        bare = stack.enter_context(
            ours.start(handler=LAMBDAS / "bare.py", BARE_REQUESTS=json.dumps(requests))
        )
        with only_hits(bench):
            *figures, yardstick = median_cpu([*turns, (bare, {})], WARM_ROUNDS)
    yield compared("CPU per warm hit", figures, "{:.2f} ms")
    measure = f"  over the same requests through bare boto3 ({yardstick:.2f} ms)"
    yield compared(measure, [figures[0] / yardstick], "{:.2f} times", 1.45)


def cold_cpu(bench):
    contenders = bench.contenders({"get_order": order_tool(bench)})
    starts = [(each.start, each.call("get_order", order("A"))) for each in contenders]
    median_cold_cpu(starts, rounds=1)
    minimal = (lambda: contenders[0].start(handler=LAMBDAS / "minimal.py"), starts[0][1])
    with only_hits(bench):
        figures = median_cold_cpu(starts, FEW_COLD_ROUNDS)
        ours, yardstick = median_cold_cpu([starts[0], minimal], COLD_ROUNDS)
    yield compared("CPU from process start to first hit", figures, "{:.0f} ms")
    measure = f"  over a minimal Powertools and PynamoDB handler ({ours:.0f} / {yardstick:.0f} ms)"
    yield compared(measure, [ours / yardstick], "{:.2f} times", 1.3)


def engine_cpu(bench):
    """The whole call, so more than the start: the gateway, its store requests and the engine's process."""
    ours = Toolstash(bench, {"one": {"code": {"source": "return 1;"}}})
    with ours.start() as instance:
        figures = median_cpu([(instance, ours.call("one", {}))], ENGINE_ROUNDS)
    yield compared("CPU of calling an empty code tool", figures, "{:.1f} ms", 25)


def watch_hit(bench, instance, event):
    instance.invoke(event)
    with only_hits(bench), bench.wire.watching() as traffic:
        answer = instance.invoke(event)
    if answer.json["result"] != result_for(json.loads(event["body"])["arguments"]):
        raise RuntimeError("A hit gave another result than its run.")
    return traffic


def median_cpu(turns, rounds):
    """Instances take turns call by call, so that whatever else the machine does falls on all alike."""
    samples = [
        [instance.invoke(event).cpu_ms for instance, event in turns] for _ in range(WARM_UP_ROUNDS + rounds)
    ]
    return [median(column) for column in zip(*samples[WARM_UP_ROUNDS:], strict=True)]


def median_cold_cpu(starts, rounds):
    samples = [[_cold_cpu(start, event) for start, event in starts] for _ in range(rounds)]
    return [median(column) for column in zip(*samples, strict=True)]


@contextmanager
def only_hits(bench):
    runs = len(bench.backend.requests)
    yield
    if len(bench.backend.requests) != runs:
        raise RuntimeError("A call that was measured as a hit ran its tool.")


def _cold_cpu(start, event):
    with start() as instance:
        return instance.invoke(event).lifetime_cpu_ms


def _miss_and_hits(bench, contender):
    with contender.start(on_wire=True) as instance:
        instance.invoke(contender.call("get_order", order("warm-up")))
        with bench.wire.watching() as miss:
            instance.invoke(contender.call("get_order", order("A")))
        hits = [watch_hit(bench, instance, contender.call("get_order", order("A", n * KB))) for n in (1, 50)]
    return miss, *hits
