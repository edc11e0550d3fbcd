"""Fetching ahead: what a rule fetches, for whom, and what can't go wrong by it."""

import json
import threading

import pytest

from tests.support.issuers import ScriptedIssuer
from tests.support.stack import WORKER
from tests.support.tools import (
    before_first,
    calling,
    clear,
    invalidate,
    is_claim,
    is_history,
    read,
    served,
    waiting,
    write,
)
from tests.support.upstream import Gate, Reply
from toolstash.definitions import limits

EACH = {"tool": "get", "arguments": "result.ids[].{id: @}"}


@pytest.fixture
def apply(stack, upstream):
    """The tool `list` gives the IDs that it is sent, and a rule gets each. Events wait for `work`."""
    stack.runs_worker = False
    upstream.on("/list", lambda request: {"ids": request.json.get("ids", [1, 2, 3])})

    def apply(get=None, rule=None, listing=None, tools=None, **agent):
        own = {
            "list": read(upstream, "/list", prefetch=[EACH | (rule or {})]) | (listing or {}),
            "get": read(upstream, "/get") | (get or {}),
            "write": write(upstream),
        }
        return stack.apply(tools=own | (tools or {}), **agent)

    yield apply
    stack.sweep("lock#")


def work(stack):
    while stack.worker_events:
        stack.run_worker(stack.worker_events.pop(0))


def fetched(upstream):
    return sorted(request.json["id"] for request in upstream.seen("/get"))


def figures(stack, tool="get"):
    return stack.admin("GET", "/stats").json["tools"][tool]


def prefetches(stack):
    return [call for call in stack.admin("GET", "/calls").json["items"] if call["source"] == "prefetch"]


class HeldPrefetch:
    """A worker whose first fetches wait at the upstream until `finish`."""

    def __init__(self, stack, upstream, reply="prefetched", arrivals=1):
        self._gate, first = Gate(), threading.Semaphore(arrivals)

        def answer(request):
            if not first.acquire(blocking=False):
                return "later"
            self._gate.hold()
            return reply

        upstream.on("/get", answer)
        self._worker = stack.start(work, stack)
        self._gate.await_arrivals(arrivals)

    def finish(self):
        self._gate.open()
        self._worker.result()


def test_the_next_calls_are_ready_and_the_reply_does_not_wait_for_them(stack, upstream, apply):
    apply()
    assert stack.call("list", person="ann")["result"] == {"ids": [1, 2, 3]}
    assert fetched(upstream) == []
    work(stack)
    ready = stack.call("get", {"id": 2}, person="ann")
    assert (served(ready), ready["cache"]["prefetched"], fetched(upstream)) == ("hit", True, [1, 2, 3])
    assert served(stack.call("get", {"id": 2}, person="bob")) == "cold"
    assert "prefetched" not in stack.call("get", {"id": 2}, person="bob")["cache"]
    assert {(each["scope"]["person"], each["prefetched_after"]) for each in prefetches(stack)} == {
        ("ann", "list")
    }


def test_a_hit_prefetches_too_but_only_what_is_not_fresh(stack, upstream, apply):
    apply(get={"reads": ["item:{id}"]}, listing={"reads": []})
    stack.call("list")
    work(stack)
    invalidate(stack, {"records": ["item:2"]})
    assert served(stack.call("list")) == "hit"
    work(stack)
    assert (fetched(upstream), len(prefetches(stack))) == ([1, 2, 2, 3], 4)


def test_a_turn_wakes_the_worker_once_after_its_writes(stack, upstream, apply):
    apply(rule={"max": 2})
    calls = [{"tool": "list", "arguments": {"ids": ids}} for ids in ([1, 1, 2, 3], [2, 4])]
    assert stack.gateway("POST", "/calls", {"calls": [*calls, {"tool": "write"}]}).status == 200
    assert len(stack.worker_events) == 1
    work(stack)
    assert (fetched(upstream), served(stack.call("get", {"id": 4}))) == ([1, 2, 4], "hit")


def test_adding_a_rule_drops_no_result_and_a_tool_without_one_wakes_nobody(stack, upstream, apply):
    apply(listing={"prefetch": []})
    stack.call("list")
    assert stack.worker_events == []
    apply()
    assert served(stack.call("list")) == "hit"


@pytest.mark.parametrize(
    "result", [Reply({"ids": [1]}, 500), {"ids": []}, {"ids": "text"}, {"ids": [None]}, 7]
)
def test_a_failure_or_a_result_that_does_not_fit_wakes_nobody(stack, upstream, apply, result):
    apply()
    upstream.on("/list", result)
    stack.call("list")
    assert stack.worker_events == []


def test_a_write_prefetches_what_it_has_changed(stack, upstream, apply):
    apply(tools={"write": write(upstream, prefetch=[{"tool": "get", "arguments": "{id: arguments.id}"}])})
    stack.call("write", {"id": 7})
    work(stack)
    assert served(stack.call("get", {"id": 7})) == "hit"


@pytest.mark.parametrize("setting", [{"timeout": 60}, {"approval": True}])
def test_a_long_or_approved_call_prefetches_when_it_ends(stack, upstream, apply, setting):
    apply(listing=setting)
    stack.runs_worker = "timeout" in setting
    call = stack.call("list")
    if "approval" in setting:
        assert fetched(upstream) == []
        stack.runs_worker = True
        assert stack.admin("POST", f"/calls/{call['id']}/approve").status in (200, 202)
    stack.finish_started()
    assert fetched(upstream) == [1, 2, 3]


def test_a_caller_tool_prefetches_when_its_result_comes(stack, upstream, apply):
    apply(tools={"list": {"caller": {}, "read_only": True, "prefetch": [EACH]}})
    call = stack.call("list")
    assert (call["status"], stack.worker_events) == ("run", [])
    assert stack.gateway("POST", f"/calls/{call['id']}/result", {"result": {"ids": [5]}}).status == 200
    work(stack)
    assert fetched(upstream) == [5]


def test_a_prefetch_starts_no_other_and_enters_no_conversation(stack, upstream, apply):
    apply(get={"prefetch": [{"tool": "get", "arguments": "{id: 'next'}"}]})
    stack.call("list", conversation="talk")
    work(stack)
    context = stack.gateway("GET", "/context", conversation="talk").json
    assert (fetched(upstream), [entry["tool"] for entry in context["entries"]]) == ([1, 2, 3], ["list"])


def test_a_prefetch_changes_no_current_value_until_a_caller_uses_it(stack, upstream, apply):
    upstream.on("/pick", lambda request: request.json["id"])
    tools = {
        "pick": read(upstream, "/pick", reuse={"cache": "picked"}),
        "use": write(upstream, "/use?picked=${cache:picked}", writes=[]),
        "get": calling("pick"),
    }
    apply(tools=tools, caches={"picked": {"description": "The item.", "ttl": 300}})
    stack.call("pick", {"id": 9})
    for _ in ("runs", "finds them fresh"):
        stack.call("list")
        work(stack)
        stack.call("use")
    assert served(stack.call("get", {"id": 2})) == "hit"
    stack.call("use")
    assert [request.query["picked"] for request in upstream.seen("/use")] == ["9", "9", "2"]


def test_a_prefetch_logs_in_where_it_must(stack, upstream, apply):
    upstream.on("/login", {"token": "a-long-enough-token"})
    login = {"http": {"method": "POST", "url": upstream.url + "/login"}, "reuse": {"cache": "token"}}
    tools = {"login": login, "get": read(upstream, "/get?token=${cache:token/token}")}
    apply(tools=tools, caches={"token": {"description": "A token.", "credential": True}})
    stack.call("list")
    work(stack)
    assert (served(stack.call("get", {"id": 1})), served(stack.call("get", {"id": 4}))) == ("hit", "cold")
    assert len(upstream.seen("/login")) == 1


def test_a_result_cannot_force_a_run_or_send_a_cache(stack, upstream, apply):
    cache_id = "11111111-2222-3333-4444-555555555555"
    caches = {"private": {"description": "Private.", "id": cache_id}}
    tools = {"fill": read(upstream, "/fill", reuse={"cache": "private"})}
    apply({"accepts_caches": ["private"]}, {"arguments": "result.ids"}, tools=tools, caches=caches)
    stack.call("fill")
    stack.call("get", {"id": 1})
    upstream.on("/list", {"ids": [{"id": 1, "_refresh": True}, {"id": cache_id}, {"id": 2, "tool": "write"}]})
    stack.call("list")
    work(stack)
    assert (fetched(upstream), upstream.seen("/write")) == ([1, 2], [])


def test_of_a_tool_that_does_both_only_calls_that_read_are_fetched(stack, upstream, apply):
    apply(get={"read_only": {"sql": "id", "dialect": "postgres"}, "approval": True})
    upstream.on(
        "/list", {"ids": ["DELETE FROM orders", "SELECT now()", "SELECT 1", "SELECT 1; DROP TABLE t"]}
    )
    stack.call("list")
    work(stack)
    assert (fetched(upstream), served(stack.call("get", {"id": "SELECT 1"}))) == (["SELECT 1"], "hit")


def test_arguments_that_do_not_fit_are_passed_over_and_long_numbers_keep_their_digits(stack, upstream, apply):
    apply(get={"parameters": {"type": "object", "properties": {"id": {"type": "number"}}}})
    upstream.on("/list", Reply(b'{"ids": ["word", 0.12345678901234567890123]}'))
    stack.call("list")
    work(stack)
    assert [request.body for request in upstream.seen("/get")] == [b'{"id":0.12345678901234567890123}']


def test_the_history_keeps_no_argument_that_came_from_a_summarized_call(stack, upstream, apply):
    apply(listing={"history": "summary"})
    upstream.on("/list", {"ids": ["private-id"]})
    stack.call("list")
    work(stack)
    [prefetch] = prefetches(stack)
    assert "private-id" not in stack.admin("GET", f"/calls/{prefetch['id']}").text


class TestStatistics:
    def test_prefetches_are_no_calls_and_their_first_use_saves_no_cost(self, stack, upstream, apply):
        apply(get={"cost": 0.5})
        stack.call("list")
        work(stack)
        for each in (1, 1, 1, 2):
            assert stack.call("get", {"id": each})["cache"]["prefetched"]
        wanted = {"calls": 4, "hits": 4, "misses": {}, "prefetched": 3, "prefetches_used": 2}
        wanted |= {"prefetched_after": {"list": 3}, "used_after": {"list": 2}, "cost": 1.5, "saved_cost": 1}
        assert figures(stack).items() >= wanted.items()
        stack.advance(200)
        stack.roll_up()
        assert figures(stack).items() >= wanted.items()

    def test_a_result_that_is_fetched_again_can_be_used_again(self, stack, upstream, apply):
        apply()
        for _ in range(2):
            stack.call("write")
            stack.call("list", {"ids": [1]})
            work(stack)
            stack.call("get", {"id": 1})
        assert figures(stack)["prefetches_used"] == 2

    def test_of_hits_that_come_together_one_is_the_first(self, stack, upstream, apply):
        apply()
        stack.call("list")
        work(stack)
        gate = Gate()

        def hold_uses(request, send):
            if request.operation == "UpdateItem":
                gate.hold()
            return send()

        with stack.intercepting(hold_uses):
            hits = [stack.start(stack.call, "get", {"id": 1}) for _ in range(3)]
            gate.await_arrivals(3)
            gate.open()
            assert [served(each.result()) for each in hits] == ["hit"] * 3
        assert figures(stack)["prefetches_used"] == 1

    def test_a_hit_is_served_though_its_use_cannot_be_noted(self, stack, upstream, apply):
        apply()
        stack.call("list")
        work(stack)
        with stack.failing(lambda request: request.operation == "UpdateItem"):
            assert served(stack.call("get", {"id": 1})) == "hit"


class TestWakeUps:
    @pytest.mark.parametrize(
        "fails",
        [lambda request: request.parameters.get("FunctionName") == WORKER, lambda r: r.touches("lock#")],
        ids=["invoking", "taking a slot"],
    )
    def test_one_that_fails_harms_no_call_and_keeps_no_slot(self, stack, upstream, apply, fails):
        apply()
        with stack.failing(fails):
            assert stack.call("list")["status"] == "succeeded"
            stack.finish_started()
        assert not [item for item in stack.raw_items() if item["pk"]["S"].startswith("lock#")]

    def test_one_that_hangs_does_not_hold_the_reply(self, stack, upstream, apply):
        apply()
        gate = Gate()
        with before_first(stack, lambda request: request.service == "lambda", gate.hold):
            assert stack.call("list")["status"] == "succeeded"
            gate.await_arrivals()
            assert stack.worker_events == []
            gate.open()

    def test_a_fault_in_one_fails_no_call(self, stack, upstream, apply):
        apply()
        with before_first(stack, lambda request: request.service == "lambda", lambda: 1 / 0):
            assert stack.call("list")["status"] == "succeeded"

    def test_none_is_made_at_the_end_of_a_requests_time(self, stack, upstream, apply):
        apply()
        with before_first(stack, is_history, lambda: stack.advance(27)):
            assert stack.call("list")["status"] == "succeeded"
        assert stack.worker_events == []

    def test_one_that_comes_twice_fetches_once(self, stack, upstream, apply):
        apply()
        stack.call("list")
        [event] = stack.worker_events
        work(stack)
        stack.call("write")
        stack.run_worker(event)
        assert fetched(upstream) == [1, 2, 3]

    def test_one_that_comes_late_is_dropped(self, stack, upstream, apply):
        apply()
        stack.call("list")
        stack.advance(11)
        work(stack)
        assert fetched(upstream) == []

    def test_no_more_workers_are_woken_than_there_are_slots(self, stack, upstream, apply):
        apply(tools={"long": read(upstream, "/long", timeout=60)})
        for number in range(10):
            stack.call("list", {"ids": [number]})
        assert len(stack.worker_events) == limits.PREFETCH_WORKERS < 10 / 2
        held = HeldPrefetch(stack, upstream)
        stack.call("list", {"ids": [10]})
        assert len(stack.worker_events) == limits.PREFETCH_WORKERS - 1
        stack.runs_worker = True
        assert stack.call("long")["status"] == "succeeded"
        stack.runs_worker = False
        held.finish()
        stack.call("list", {"ids": [11]})
        assert len(stack.worker_events) == 1

    def test_the_slot_of_one_that_was_lost_comes_free(self, stack, upstream, apply):
        apply()
        for _ in range(limits.PREFETCH_WORKERS):
            stack.call("list")
        stack.worker_events.clear()
        stack.advance(11)
        stack.call("list")
        work(stack)
        assert fetched(upstream) == [1, 2, 3]

    def test_nothing_runs_where_its_result_could_not_be_stored(self, stack, upstream, apply):
        apply()
        stack.call("list")
        with stack.failing(is_claim):
            work(stack)
        assert fetched(upstream) == []


class TestKeys:
    def test_only_what_the_key_may_call_is_fetched(self, stack, upstream, apply):
        apply()
        stack.call("list", key=stack.new_key(environment="production", tools=["list"]))
        assert stack.worker_events == []
        stack.call("list", key=stack.new_key(environment="production", tools=["list", "g*"]))
        work(stack)
        assert fetched(upstream) == [1, 2, 3]

    def test_nor_after_a_long_call(self, stack, upstream, apply):
        apply(listing={"timeout": 60})
        stack.runs_worker = True
        stack.call("list", key=stack.new_key(environment="production", tools=["list"]))
        stack.finish_started()
        assert fetched(upstream) == []

    @pytest.mark.parametrize(("tools", "ahead"), [(["list", "get"], [1, 2, 3]), (["list"], [])])
    def test_a_sign_in_counts_as_a_key(self, stack, upstream, apply, tools, ahead):
        issuer = ScriptedIssuer(upstream)
        apply(sign_in={"staff": {"issuer": issuer.url, "audience": "toolstash", "tools": tools}})
        stack.call("list", key=issuer.token())
        work(stack)
        assert fetched(upstream) == ahead
        assert {call["scope"]["person"] for call in prefetches(stack)} <= {"staff:alice"}

    def test_a_revoked_key_starts_no_more_fetches(self, stack, upstream, apply):
        apply()
        key = stack.new_key(environment="production")
        stack.call("list", {"ids": list(range(10))}, key=key)
        held = HeldPrefetch(stack, upstream, arrivals=4)
        assert stack.admin("DELETE", f"/keys/{key.split('_')[2]}").status == 204
        held.finish()
        assert fetched(upstream) == [0, 1, 2, 3]


class TestUpstreams:
    @pytest.mark.parametrize(("runs", "ahead"), [(1, 0), (5, 2), (6, 3)])
    def test_the_last_half_of_a_limit_is_left_to_callers(self, stack, upstream, apply, runs, ahead):
        apply(get={"limit": {"runs": runs, "seconds": 600}})
        stack.call("list", {"ids": list(range(10))})
        work(stack)
        assert (len(fetched(upstream)), figures(stack)["prefetched"]) == (ahead, ahead)
        later = [stack.call("get", {"id": 20 + number})["status"] for number in range(runs - ahead + 1)]
        assert later == ["succeeded"] * (runs - ahead) + ["failed"]

    @pytest.mark.parametrize(("status", "counts"), [(429, range(1, 5)), (503, range(1, 5)), (404, [10])])
    def test_it_stops_at_a_429_or_an_outage_and_fails_nobody(self, stack, upstream, apply, status, counts):
        apply()
        stack.call("list", {"ids": list(range(10))})
        upstream.on("/get", Reply({}, status))
        work(stack)
        assert len(fetched(upstream)) in counts
        assert figures(stack).items() >= {"calls": 0, "failed": 0}.items()


class TestDuringAPrefetch:
    @pytest.fixture(autouse=True)
    def begun(self, stack, upstream, apply):
        apply(tools={"get": read(upstream, "/get?key=${secret:key}")}, secrets={"key": {}})
        stack.set_secret("key", "first-value")
        stack.call("list", {"ids": [1]}, person="ann")

    def get(self, stack):
        return stack.call("get", {"id": 1}, person="ann")

    def test_a_caller_waits_for_its_run(self, stack, upstream):
        held = HeldPrefetch(stack, upstream)
        [caller] = waiting(stack, 1, "get", {"id": 1}, person="ann")
        held.finish()
        assert (caller.result()["result"], caller.result()["cache"]["prefetched"]) == ("prefetched", True)
        assert fetched(upstream) == [1]

    @pytest.mark.parametrize("status", [404, 500])
    def test_callers_do_not_share_its_failure(self, stack, upstream, status):
        held = HeldPrefetch(stack, upstream, Reply({}, status))
        callers = waiting(stack, 2, "get", {"id": 1}, person="ann")
        held.finish()
        assert ([each.result()["result"] for each in callers], fetched(upstream)) == (["later"] * 2, [1, 1])

    @pytest.mark.parametrize(
        "change",
        [
            lambda stack: stack.call("write"),
            invalidate,
            lambda stack: clear(stack, "get"),
            lambda stack: stack.set_secret("key", "second-value"),
        ],
        ids=["write", "invalidate", "clear", "secret"],
    )
    def test_a_change_is_never_hidden_by_its_result(self, stack, upstream, change):
        held = HeldPrefetch(stack, upstream)
        change(stack)
        held.finish()
        assert self.get(stack)["result"] == "later"

    def test_it_leaves_a_callers_own_run_alone(self, stack, upstream):
        gate = Gate()
        upstream.on("/get", lambda request: gate.hold())
        caller = stack.start(self.get, stack)
        gate.await_arrivals()
        work(stack)
        gate.open()
        assert (served(caller.result()), fetched(upstream)) == ("cold", [1])

    def test_it_does_not_run_under_a_write(self, stack, upstream):
        gate = Gate()
        upstream.on("/write", lambda request: gate.hold())
        writer = stack.start(stack.call, "write")
        gate.await_arrivals()
        work(stack)
        gate.open()
        assert (writer.result()["status"], fetched(upstream)) == ("succeeded", [])

    def erase(self, stack):
        """Gives the sweep's event."""
        who = {"environment": "production", "account": "default", "person": "ann"}
        assert stack.admin("POST", "/erase", who).status == 202
        return stack.worker_events.pop()

    def test_an_erasure_before_it_ends_it(self, stack, upstream):
        self.erase(stack)
        work(stack)
        assert (fetched(upstream), prefetches(stack)) == ([], [])

    def test_an_erasure_leaves_nothing_of_it(self, stack, upstream):
        held = HeldPrefetch(stack, upstream)
        [tag] = {item["whose"]["S"] for item in items_of_people(stack)}
        sweep = self.erase(stack)
        stack.advance(7)
        stack.restart()
        stack.run_worker(sweep)
        held.finish()
        assert [item for item in items_of_people(stack) if item["whose"]["S"] == tag] == []
        assert self.get(stack)["result"] == "later"


def items_of_people(stack):
    uid = next(item["uid"]["S"] for item in stack.raw_items() if item["pk"]["S"] == f"def#head#{stack.agent}")
    return [item for item in stack.raw_items() if uid in item["pk"]["S"] and "/" in repr(item.get("whose"))]


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ({"tool": "gte"}, "gte"),
        ({"tool": "write"}, "it is a write"),
        ({"tool": "parent"}, "it may call `write`, which is a write"),
        ({"tool": "plain"}, "it has no `reuse`"),
        ({"tool": "own"}, "its caller's own process"),
        ({"tool": "asked"}, "it needs approval"),
        ({"tool": "fill"}, "it fills the cache `kept`"),
        ({"arguments": "result.ids["}, "is not valid JMESPath"),
        ({"max": 26}, "at most 25"),
    ],
)
def test_a_rule_that_could_do_harm_is_refused(stack, upstream, rule, why):
    tools = {
        "list": read(upstream, prefetch=[EACH | rule]),
        "get": read(upstream),
        "write": write(upstream),
        "parent": calling("write"),
        "plain": write(upstream, read_only=True),
        "own": {"caller": {}, "reuse": {}},
        "asked": read(upstream, approval=True),
        "fill": read(upstream, reuse={"cache": "kept"}),
    }
    refused = stack.admin("PUT", "", {"tools": tools, "caches": {"kept": {"description": "Kept."}}})
    [error] = refused.json["errors"]
    assert (refused.status, error["path"][:4]) == (422, ["tools", "list", "prefetch", 0])
    assert why in error["message"]


def test_a_rule_cannot_bring_hidden_output_into_the_history(stack, upstream, apply):
    hidden = read(upstream, "/list", hide_output=True, prefetch=[EACH])
    refused = stack.admin("PUT", "", {"tools": {"list": hidden, "get": read(upstream)}})
    assert "which is hidden" in refused.text
    apply(listing={"hide_output": True}, rule={"arguments": "{id: to_string(@)}"})
    stack.call("list")
    work(stack)
    assert json.loads(fetched(upstream)[0]) == {"arguments": {}, "result": None}
