"""Work that must not grow: statistics and searches with the call rate, and nested calls with the secrets."""

import time
from statistics import median

from tests.benchmarks.contenders import Toolstash
from tests.benchmarks.orders import order, order_tool
from tests.benchmarks.rows import Row, compared
from toolstash.store import layout
from toolstash.store.addresses import new_call_id

FEW_CALLS, MANY_CALLS = 10_000, 100_000
SECRETS, NESTED_CALLS = 300, 20


def long_history(bench):
    agents = [_with_history(bench, calls) for calls in (FEW_CALLS, MANY_CALLS)]
    (few_units, few_ms, _), (many_units, many_ms, _) = (_cost(bench, agent, "/stats") for agent in agents)
    measure = f"/stats with {MANY_CALLS:,} calls not yet rolled up, over {FEW_CALLS:,}"
    yield compared(f"{measure}: reads ({many_units:g} units)", [many_units / few_units], "{:.2f} times", 1.1)
    yield compared(f"  CPU ({many_ms:.0f} / {few_ms:.0f} ms)", [many_ms / few_ms], "{:.2f} times", 1.2)
    _, cpu_ms, page = _cost(bench, agents[1], "/calls?person=nobody")
    measure = f"Searching {MANY_CALLS:,} calls for a rare person ({cpu_ms:.0f} ms of CPU)"
    yield Row(
        measure, ["a hint" if page.get("hint") else "nothing"], "results or a hint", bool(page.get("hint"))
    )


def many_secrets(bench):
    names = [f"secret_{number}" for number in range(SECRETS)]
    tools = {name: order_tool(bench, reuse=None, read_only=True) for name in names[:NESTED_CALLS]}
    for name, tool in tools.items():
        tool["http"]["headers"]["Authorization"] = f"Bearer ${{secret:{name}}}"
    source = "".join(f"await tools.{name}({{order_id: 'A', bytes: 99}});" for name in tools)
    parent = {"code": {"source": source, "tools": list(tools)}, "timeout": 25}
    agent = Toolstash(bench, tools | {"parent": parent}, secrets={name: {} for name in names})
    with agent.start_admin() as admin:
        for name in names:
            admin.invoke(agent.admin_event("PUT", f"/secrets/{name}", {"value": f"value-of-{name}"}))
    with agent.start(on_wire=True) as instance, bench.wire.watching() as traffic:
        instance.invoke(agent.call("parent", {}))
    batches = (
        asked
        for name, sent in traffic.requests
        if name == "BatchGetItem"
        for asked in sent["RequestItems"].values()
    )
    read = sum(key["pk"]["S"].startswith(layout.SECRETS) for asked in batches for key in asked["Keys"])
    yield compared(
        f"{NESTED_CALLS} nested calls among {SECRETS} secrets, cold: secrets read", [read], "{}", SECRETS
    )
    yield compared("  KMS requests", [traffic.elsewhere.count("kms")], "{}", 3)


def _with_history(bench, calls):
    """An agent whose history has that many copies of one hit's record, all from the last minute."""
    agent = Toolstash(bench, {"get_order": order_tool(bench)})
    with agent.start(on_wire=True) as instance:
        instance.invoke(agent.call("get_order", order("A")))
        id = instance.invoke(agent.call("get_order", order("A"))).json["id"]
    record = next(item for item in agent.items(layout.HISTORY) if item["sk"]["S"] == id)
    ids = (new_call_id(time.time() - 60 * number / calls, deferred=False) for number in range(calls))
    copies = (record | {"pk": {"S": record["pk"]["S"][:-1] + id[-1]}, "sk": {"S": id}} for id in ids)
    agent.write({"PutRequest": {"Item": copy}} for copy in copies)
    return agent


def _cost(bench, agent, path):
    """Read units, milliseconds of CPU, and the reply."""
    with agent.start_admin(on_wire=True) as admin:
        cpu_ms = median(admin.invoke(agent.admin_event("GET", path)).cpu_ms for _ in range(3))
        with bench.wire.watching() as traffic:
            reply = admin.invoke(agent.admin_event("GET", path)).json
    return traffic.total.read, cpu_ms, reply
