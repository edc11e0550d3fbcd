"""Code tools and nested calls, through the real handlers."""

import subprocess
import sys

import pytest

from tests.support.tools import kept, served
from tests.support.upstream import Gate, Reply
from toolstash.definitions import limits

BY_ID = {"type": "object", "properties": {"id": {"type": "integer"}}}
REUSED = {"reuse": {"ttl": 300}}


def code(source, *tools, **settings):
    return {"parameters": BY_ID, "code": {"source": source, "tools": list(tools)}, **settings}


@pytest.fixture
def define(stack, upstream):
    def define(**tools):
        read = {
            "http": {"url": upstream.url + "/orders/{id}"},
            "reads": ["order:{id}"],
            "cost": 0.5,
            **REUSED,
        }
        write = {"http": {"method": "POST", "url": upstream.url + "/cancel/{id}"}, "writes": ["order:{id}"]}
        shop = {"get_order": {"parameters": BY_ID, **read}, "cancel": {"parameters": BY_ID, **write}}
        stack.apply(tools=shop | tools)

    return define


@pytest.fixture
def record(stack):
    return lambda call: stack.admin("GET", f"/calls/{call['id']}").json


def test_a_hit_runs_nothing_has_no_children_and_costs_nothing(stack, define, record, upstream):
    source = "console.log('ran'); return [Math.random(), await tools.get_order(args)]"
    define(parent=code(source, "get_order", cost=0.25, **REUSED))
    miss, hit = stack.call("parent", {"id": 1}), stack.call("parent", {"id": 1})
    assert (miss["cost"], record(miss)["logs"], len(record(miss)["children"])) == (0.75, ["ran"], 1)
    assert (served(hit), hit["result"], hit["cost"]) == ("hit", miss["result"], 0)
    assert record(hit)["children"] == []
    assert len(upstream.requests) == 1


def test_history_holds_the_tree_of_calls(stack, define, record):
    define(
        outer=code("await tools.get_order(args); return tools.inner(args)", "get_order", "inner"),
        inner=code("return tools.get_order(args)", "get_order"),
    )
    first, inner = record(stack.call("outer", {"id": 1}))["children"]
    (second,) = inner["children"]
    assert [(call["tool"], call["cache"]["status"]) for call in (first, inner, second)] == [
        ("get_order", "miss"),
        ("inner", "bypass"),
        ("get_order", "hit"),
    ]


@pytest.mark.parametrize("nested_read_is_a_hit", [False, True])
def test_a_write_to_a_record_that_a_nested_read_used_makes_the_parent_miss(
    stack, define, nested_read_is_a_hit
):
    define(
        outer=code("return tools.inner(args)", "inner", **REUSED),
        inner=code("return tools.get_order(args)", "get_order", **REUSED),
    )
    if nested_read_is_a_hit:
        stack.call("inner", {"id": 1})
    before = stack.call("outer", {"id": 1})
    stack.call("cancel", {"id": 2})
    assert served(stack.call("outer", {"id": 1})) == "hit"
    stack.call("cancel", {"id": 1})
    after = stack.call("outer", {"id": 1})
    assert (served(after), after["cache"]["invalidated_by"]) == ("invalidated", "cancel")
    assert after["result"] != before["result"]


@pytest.mark.parametrize("source", ["return tools.cancel(args)", "tools.cancel(args); return 1"])
def test_a_run_that_wrote_is_never_reused(stack, define, upstream, source):
    define(parent=code(source, "cancel", **REUSED))
    assert [kept(stack.call("parent", {"id": 1})) for _ in range(2)] == ["wrote", "wrote"]
    assert len(upstream.seen("/cancel")) == 2


def test_a_run_that_caught_a_failure_is_not_reused(stack, define, upstream):
    upstream.on("/orders", Reply({}, 503))
    define(parent=code("return tools.get_order(args).catch(e => e.status)", "get_order", **REUSED))
    call = stack.call("parent", {"id": 1})
    assert (call["result"], call["cache"]["stored"]) == (503, False)


def test_a_parent_is_as_old_as_the_nested_result_that_it_used(stack, define, upstream):
    define(parent=code("return tools.get_order(args)", "get_order", **REUSED))
    stack.call("get_order", {"id": 1})
    stack.advance(1.1)
    stack.call("parent", {"id": 1})
    assert stack.call("parent", {"id": 1})["cache"]["age"] >= 1
    assert stack.call("parent", {"id": 1}, max_age=1)["result"] == {"run": 2}
    assert stack.call("parent", {"id": 1}, refresh=True)["result"] == {"run": 3}


def test_promise_all_has_its_requests_in_flight_together(stack, define, upstream):
    gate = Gate()

    def answer(request):
        if len(upstream.requests) == 3:
            gate.open()
        gate.hold()
        return request.path

    upstream.on("/orders", answer)
    define(parent=code("return Promise.all([1, 2, 3].map(id => tools.get_order({id})))", "get_order"))
    assert stack.call("parent")["result"] == ["/orders/1", "/orders/2", "/orders/3"]


def test_a_nested_call_that_needs_approval_fails_its_parent(stack, define, upstream):
    define(
        refund={"http": {"method": "POST", "url": upstream.url}, "approval": True},
        parent=code("try { await tools.refund() } catch {} return 1", "refund"),
    )
    call = stack.call("parent")
    assert (call["status"], upstream.requests) == ("failed", [])
    assert "approval" in call["error"]["message"]


@pytest.mark.parametrize(("count", "status"), [(200, "succeeded"), (201, "failed")])
def test_a_call_may_make_200_nested_calls_at_all_levels_together(stack, define, upstream, count, status):
    define(
        leaf={"http": {"url": upstream.url}},
        inner=code("for (let n = 1; n < args.id; n++) await tools.leaf()", "leaf", timeout=25),
        outer=code("await tools.inner(args)", "inner", timeout=25),
    )
    assert stack.call("outer", {"id": count})["status"] == status
    assert len(upstream.requests) == 199


def chain(depth):
    links = {f"level{n}": code(f"return tools.level{n + 1}()", f"level{n + 1}") for n in range(depth)}
    return links | {f"level{depth}": code("return 'bottom'")}


def test_calls_nest_8_deep_and_no_deeper(stack, define):
    define(**chain(8))
    assert stack.call("level0")["result"] == "bottom"
    refusal = stack.admin("PUT", "", {"tools": chain(9)})
    assert refusal.status == 422
    assert "deep" in refusal.json["errors"][0]["message"]


@pytest.mark.parametrize(
    "source",
    [
        "for (;;) {}",
        "for (;;) await null",
        "for (;;) { new Promise(() => { for (;;) {} }) }",
        "Array.prototype.reverse.call({length: 2 ** 53 - 1})",
        "const a = []; for (;;) a.push(new Array(1e6).fill(1))",
        "await new Promise(() => {})",
    ],
)
def test_runaway_code_fails_in_time_and_the_next_call_works(stack, define, source):
    define(runaway=code(source, timeout=1), plain=code("return 1"))
    call = stack.call("runaway")
    assert call["status"] == "failed"
    assert call["duration_ms"] < 3000
    assert stack.call("plain")["result"] == 1


def test_a_syntax_error_is_caught_when_the_tool_is_defined(stack):
    refusal = stack.admin("PUT", "", {"tools": {"broken": code("let a;\nlet b = ;")}})
    [error] = refusal.json["errors"]
    assert (refusal.status, error["place"]) == (422, "tools.broken.code.source")
    assert "line 2" in error["message"]


def test_the_gateway_starts_without_the_engine_or_a_model_client():
    script = "import sys, functions.gateway.handler; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    costly = ("_quickjs", "toolstash.runners.code.engine", "toolstash.runners.ai", "toolstash.runners.aws")
    assert [module for module in loaded.split() if module.startswith(costly)] == []


def test_the_limit_on_calls_that_a_child_meets_is_every_parents_failure(stack, define, monkeypatch):
    monkeypatch.setattr(limits, "NESTED_CALLS", 4)
    define(
        child=code("for (;;) await tools.get_order({id: 1})", "get_order"),
        parent=code("return await tools.child()", "child"),
        forgiving=code("try { await tools.parent() } catch { return 'fine' }", "parent"),
    )
    assert [stack.call(tool)["error"]["code"] for tool in ("parent", "forgiving")] == ["nested_limit"] * 2


def test_a_call_to_a_tool_that_is_not_listed_names_it(stack, define):
    define(parent=code("return await tools.get_order(args)"), asking=code("return typeof tools.get_order"))
    assert "add get_order to `code.tools`" in stack.call("parent")["error"]["message"]
    assert stack.call("asking")["result"] == "undefined"
