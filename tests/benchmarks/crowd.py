"""Identical calls that arrive at once, each on a warm instance of its own, with nothing stored."""

from tests.benchmarks.orders import order, order_tool, result_for
from tests.benchmarks.rows import Row

CALLERS = 50
TOOL_MS = 300


def identical_calls(bench):
    outcomes = [_runs_and_errors(bench, each) for each in bench.contenders({"get_order": order_tool(bench)})]
    yield Row(
        f"{CALLERS} identical cold calls: runs, errors",
        [f"{runs}, {errors}" for runs, errors in outcomes],
        "1, 0",
        outcomes[0] == (1, 0),
    )


def _runs_and_errors(bench, contender):
    arguments = order(contender.name) | {"wait_ms": TOOL_MS}
    warm_ups = [contender.call("get_order", order("warm-up"))] * CALLERS
    with contender.start() as instance:
        answers = instance.invoke_together(warm_ups, contender.call("get_order", arguments))
    runs = sum(request.json == arguments for request in bench.backend.seen("/get_order"))
    return runs, sum(each.is_error or each.json["result"] != result_for(arguments) for each in answers)
