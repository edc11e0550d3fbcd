"""Whether a hit gets dearer with ten times the tools, results and history."""

from statistics import median

from tests.benchmarks.contenders import Toolstash
from tests.benchmarks.hits import (
    FEW_COLD_ROUNDS,
    WARM_ROUNDS,
    median_cold_cpu,
    median_cpu,
    only_hits,
    watch_hit,
)
from tests.benchmarks.orders import order, order_tool
from tests.benchmarks.rows import Row, compared

SMALL, LARGE = 50, 500


def ten_times(bench):
    agents = [_grown(bench, SMALL), _grown(bench, LARGE)]
    events = [agent.call("tool_0", order("0")) for agent in agents]
    small, large = (_shape_of_hit(bench, agent, event) for agent, event in zip(agents, events, strict=True))
    yield Row(
        f"A hit with {LARGE} tools and results, against {SMALL}: requests",
        ["the same" if small == large else f"{large}, against {small}"],
        "the same",
        small == large,
    )
    with only_hits(bench), agents[0].start() as first, agents[1].start() as second:
        small, large = median_cpu([(first, events[0]), (second, events[1])], WARM_ROUNDS)
    yield compared(f"  CPU, warm ({large:.2f} against {small:.2f} ms)", [large / small], "{:.2f} times", 1.2)
    with only_hits(bench):
        starts = [(agent.start, event) for agent, event in zip(agents, events, strict=True)]
        small, large = median_cold_cpu(starts, FEW_COLD_ROUNDS)
    yield compared(f"  CPU, cold ({large:.0f} against {small:.0f} ms)", [large / small], "{:.2f} times")
    yield _counting(agents[1])


def _grown(bench, size):
    """An agent with that many tools, each with a stored result and two calls in the history."""
    agent = Toolstash(bench, {f"tool_{n}": order_tool(bench, f"tool_{n}") for n in range(size)})
    with agent.start() as instance:
        for number in [*range(size)] * 2:
            instance.invoke(agent.call(f"tool_{number}", order(str(number))))
    return agent


def _counting(agent):
    """/stats counts what isn't rolled up yet as the roll-up would, so this is the roll-up's pace too."""
    with agent.start_admin() as admin:
        answers = [admin.invoke(agent.admin_event("GET", "/stats")) for _ in range(3)]
    calls = sum(item["calls"] for item in answers[0].json["items"])
    cpu_ms = median(answer.cpu_ms for answer in answers)
    return compared("CPU of counting 1,000 calls for the statistics", [cpu_ms / calls * 1000], "{:.0f} ms")


def _shape_of_hit(bench, agent, event):
    with agent.start(on_wire=True) as instance:
        traffic = watch_hit(bench, instance, event)
    return [operation for operation, _ in traffic.requests], traffic.total
