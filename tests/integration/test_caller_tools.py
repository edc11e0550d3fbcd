"""`caller` tools through the real handlers, with the test in the part of the caller's process."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.stack import http_event, together
from tests.support.tools import TTL, at_first, calling, kept, read, served, waiting, write

BY_ID = {"type": "object", "properties": {"id": {"type": "integer", "default": 1}}}
CAN_RUN = ["call", "run"]
TIMEOUT = 20


def get(**reuse):
    return {"parameters": BY_ID, "caller": {}, "timeout": TIMEOUT, "reuse": {"ttl": TTL, **reuse}}


def put(**settings):
    return {"parameters": BY_ID, "caller": {}, "timeout": TIMEOUT, "read_only": False, **settings}


def report(stack, call, body, **options):
    return stack.gateway("POST", f"/calls/{call['id']}/result", body, **options)


def end(stack, call, result="mine", **options):
    response = report(stack, call, {"result": result}, **options)
    assert response.status == 200, response.text
    return response.json


def run(stack, tool="get", arguments=None, result="mine", **options):
    """A whole call: its hit, or its run with that result."""
    call = stack.call(tool, arguments, **options)
    return end(stack, call, result, **options) if call["status"] == "run" else call


def poll(stack, call, runner="", **options):
    return stack.gateway("GET", f"/calls/{call['id']}", headers={"Toolstash-Runner": runner}, **options).json


def turn(stack, *calls):
    body = {"calls": [{"tool": tool, "arguments": {"id": id}} for tool, id in calls]}
    items = stack.gateway("POST", "/calls", body).json["items"]
    return items, [item.get("status") or item["problem"]["status"] for item in items]


@pytest.fixture
def shop(stack):
    stack.apply(tools={"get": get(), "put": put()})
    return stack


def test_a_miss_is_the_callers_to_run_and_then_it_hits_in_two_store_requests(shop):
    response = shop.gateway("POST", "/tools/get/calls", {}, conversation="talk")
    call = response.json

    assert (response.status, call["status"], served(call)) == (202, "run", "cold")
    assert call["run"] == {"arguments": {"id": 1}, "read_only": True, "heartbeat_seconds": TIMEOUT / 2}
    assert shop.admin("GET", "/calls?status=run").json["items"][0]["id"] == call["id"]
    assert kept(end(shop, call, {"total": 2.0})) == "stored"
    with shop.counting() as requests:
        hit = shop.call("get", {"id": 1})
    assert (served(hit), repr(hit["result"]), len(requests)) == ("hit", "{'total': 2.0}", 2)
    assert poll(shop, call)["result"] == {"total": 2.0}
    assert "total" in shop.gateway("GET", "/context", conversation="talk").json["text"]
    detail = shop.admin("GET", f"/calls/{call['id']}").json
    assert (detail["status"], detail["arguments"]) == ("succeeded", {"id": 1})
    total = shop.admin("GET", "/stats").json["total"]
    assert (total["calls"], total["hits"]) == (2, 1)


def test_a_call_ends_once(shop):
    call = shop.call("get")

    replies = together(4, lambda number: report(shop, call, {"result": number}))

    assert sorted(reply.status for reply in replies) == [200, 409, 409, 409]
    [winner] = [reply.json["result"] for reply in replies if reply.status == 200]
    assert shop.call("get")["result"] == winner


@pytest.mark.parametrize("body", [{}, {"result": 1, "error": "No."}, {"error": 5}, {"results": 1}, []])
def test_a_bad_report_leaves_the_call_open(shop, body):
    call = shop.call("get")

    assert report(shop, call, body).status == 422
    assert end(shop, call, None)["status"] == "succeeded"


def test_waiters_get_the_one_runs_result_or_its_failure(shop):
    for id, body in enumerate([{"result": "mine"}, {"error": "KeyError: 7"}]):
        call = shop.call("get", {"id": id})
        others = waiting(shop, 3, "get", {"id": id})
        ended = report(shop, call, body).json

        assert [(each.result()["result"], each.result()["error"]) for each in others] == [
            (ended["result"], ended["error"])
        ] * 3
    assert ended["error"] == {"code": "function_error", "message": "KeyError: 7"}


def test_a_waiter_whose_request_runs_out_is_told_to_send_again_and_takes_over_from_a_silent_caller(stack):
    stack.apply(tools={"get": get() | {"timeout": 100}})
    stack.call("get")

    def near_the_end(send):
        stack.advance(26)
        return send()

    with at_first(stack, lambda request: request.touches("entry#"), near_the_end):
        refused = stack.gateway("POST", "/tools/get/calls", {}, headers={"Idempotency-Key": "k"})

    assert (refused.status, refused.json["resend"]) == (503, True)
    stack.advance(80)
    assert kept(run(stack, headers={"Idempotency-Key": "k"})) == "stored"
    assert not stack.worker_events


def test_other_code_is_another_input(stack, upstream):
    stack.apply(tools={"get": {"caller": {}, "reuse": {"share": "account"}}, "read": read(upstream)})

    def call(code, tool="get"):
        return stack.gateway("POST", f"/tools/{tool}/calls", {"arguments": {"any": 1}, "code": code})

    end(stack, call("one").json)

    assert [call(code).json["status"] for code in ("one", "two")] == ["succeeded", "run"]
    assert (call("one", "read").status, upstream.requests) == (409, [])


def test_only_a_key_that_can_run_and_reaches_the_scope_ends_a_call(shop):
    call = shop.call("get", account="acme", person="one")
    own = {"account": "acme", "person": "one"}
    grants = [
        (own, 403),
        (own | {"person": "two", "can": CAN_RUN}, 404),
        ({"account": "other", "person": "*", "can": CAN_RUN}, 404),
        (own | {"can": CAN_RUN, "tools": ["put"]}, 404),
    ]

    for grant, status in grants:
        key = shop.new_key(**grant)
        assert report(shop, call, {"result": "planted"}, key=key).status == status
        assert shop.gateway("POST", f"/calls/{call['id']}/heartbeat", key=key).status == status
    assert shop.gateway("POST", "/tools/get/calls", {}, key=shop.new_key(**own)).status == 403
    assert end(shop, call, key=shop.new_key(**own, can=CAN_RUN))["result"] == "mine"


@pytest.mark.parametrize(
    ("grant", "shared_with"),
    [
        ({"account": "acme", "person": "one"}, []),
        ({"account": "*", "person": "one"}, []),
        ({"account": "acme", "person": "*"}, ["acme"]),
        ({"account": "*", "person": "*"}, ["acme", "other"]),
    ],
)
def test_a_result_is_shared_no_wider_than_the_key_that_supplied_it(stack, grant, shared_with):
    stack.apply(tools={"get": get(share="environment")})
    key = stack.new_key(**grant, can=CAN_RUN)
    run(stack, result="planted", key=key, account="acme", person="one")

    got = set()
    for account in ("acme", "other"):
        for reach in ((account, "two"), (account, "*"), ("*", "*")):
            theirs = stack.new_key(account=reach[0], person=reach[1], can=CAN_RUN)
            if run(stack, key=theirs, account=account, person="two")["result"] == "planted":
                got.add(account)

    assert sorted(got) == shared_with
    assert served(stack.call("get", key=key, account="acme", person="one")) == "hit"


def test_a_narrow_key_cannot_end_a_call_whose_result_is_shared_widely(stack):
    stack.apply(tools={"get": get(share="environment")})
    call = stack.call("get")

    assert report(stack, call, {"result": "planted"}, key=stack.new_key(can=CAN_RUN)).status == 403


def test_a_write_is_marked_from_its_beginning_to_its_result(shop):
    run(shop)
    early = shop.call("get", {"id": 2})
    writing = shop.call("put")
    end(shop, early, "before")

    assert writing["run"]["read_only"] is False
    assert kept(run(shop)) == "write_in_flight"
    end(shop, writing)
    assert [kept(run(shop, "get", {"id": id})) for id in (1, 2)] == ["stored"] * 2


@pytest.mark.parametrize(
    ("error", "then"),
    [
        ({"message": "ValueError"}, "stored"),
        ({"message": "No.", "status": 404}, "stored"),
        ({"message": "No.", "status": 502}, "write_in_flight"),
        ({"message": "No.", "code": "timeout"}, "write_in_flight"),
        ({"message": "No.", "code": "interrupted"}, "write_in_flight"),
    ],
)
def test_a_write_of_unknown_outcome_keeps_its_marks(shop, error, then):
    report(shop, shop.call("put"), {"error": error})

    assert kept(run(shop)) == then


def test_a_silent_writer_is_lost_and_its_late_result_still_drops_what_was_stored(shop):
    writing = shop.call("put")
    shop.advance(TIMEOUT + 33)

    assert poll(shop, writing)["error"]["code"] == "caller_lost"
    assert kept(run(shop)) == "stored"
    assert report(shop, writing, {"result": "late"}).status == 409
    again = run(shop)
    assert (served(again), kept(again)) == ("invalidated", "stored")


def test_heartbeats_keep_a_long_write_marked_and_open(shop):
    writing = shop.call("put")
    for _ in range(3):
        shop.advance(TIMEOUT + 10)
        assert shop.gateway("POST", f"/calls/{writing['id']}/heartbeat").status == 204

    assert kept(run(shop)) == "write_in_flight"
    end(shop, writing)
    assert kept(run(shop)) == "stored"


def test_a_run_that_could_not_be_recorded_is_undone(shop):
    with shop.failing(lambda request: request.operation == "PutItem" and request.touches("log#")):
        refused = [shop.gateway("POST", f"/tools/{tool}/calls", {}).status for tool in ("get", "put")]

    assert refused == [503, 503]
    assert kept(run(shop)) == "stored"


def test_under_one_idempotency_key_only_its_first_runner_is_told_to_run(shop):
    def repeat(runner):
        return shop.call("put", headers={"Idempotency-Key": "k", "Toolstash-Runner": runner})

    first = repeat("a")
    other = shop.start(repeat, "b")

    assert repeat("a") | {"duration_ms": 0} == first | {"duration_ms": 0}
    assert [poll(shop, first, runner)["status"] for runner in ("a", "b", "")] == ["run", "running", "running"]
    end(shop, first)
    assert other.result()["result"] == repeat("a")["result"] == "mine"


def test_an_approved_call_is_begun_once_by_a_caller_that_can_run(stack):
    stack.apply(tools={"get": get(), "put": put(approval=True)})
    run(stack)
    asked = stack.call("put", {"id": 5})
    assert report(stack, asked, {"result": "unapproved"}).status == 409

    assert stack.admin("POST", f"/calls/{asked['id']}/approve").json["status"] == "running"

    assert report(stack, asked, {"result": "unmarked"}).status == 409
    assert poll(stack, asked, key=stack.new_key())["status"] == "running"
    assert served(run(stack)) == "hit"
    polls = together(4, lambda number: poll(stack, asked, f"runner-{number}"))
    [told] = [each["run"] for each in polls if each["status"] == "run"]
    assert (told["arguments"], told["read_only"]) == ({"id": 5}, False)
    assert kept(run(stack)) == "write_in_flight"
    assert end(stack, asked)["status"] == "succeeded"
    assert not stack.worker_events


def test_an_edit_after_the_approval_stops_the_run(stack):
    stack.apply(tools={"put": put(approval=True)})
    asked = stack.call("put")
    stack.admin("POST", f"/calls/{asked['id']}/approve")
    stack.apply(tools={"put": put(approval=True, select="a")})

    assert poll(stack, asked)["error"]["code"] == "edited"


@pytest.mark.parametrize(
    ("edit", "status"),
    [({"select": "@"}, "succeeded"), ({"reuse": None}, "succeeded"), ({"caller": None}, "failed")],
)
def test_a_run_that_an_edit_overtook_is_never_served(shop, edit, status):
    call = shop.call("get")
    code = {"code": {"source": "return 1"}} if "caller" in edit else {}
    shop.apply(tools={"get": get() | edit | code})

    assert end(shop, call, "old")["status"] == status
    shop.apply(tools={"get": get()})
    assert run(shop)["result"] == "mine"


def test_a_limit_counts_runs_and_a_stale_result_answers_an_outage(stack):
    stack.apply(tools={"get": get(stale_if_error=600) | {"limit": {"runs": 3, "seconds": 3600}}})
    run(stack, result="old")
    stack.advance(TTL + 1)

    own = report(stack, stack.call("get"), {"error": "KeyError"}).json
    down = report(stack, stack.call("get"), {"error": {"message": "No.", "code": "timeout"}}).json

    assert (own["status"], down["cache"]["status"], down["result"]) == ("failed", "stale", "old")
    assert stack.call("get")["cache"]["status"] == "stale"
    assert stack.call("get", {"id": 2})["error"]["code"] == "rate_limited"


@pytest.mark.parametrize("checking", [{"mode": "shadow"}, {"verify": 1}])
def test_would_be_hits_are_compared(stack, checking):
    stack.apply(tools={"get": get(**checking, compare="total") | {"read_only": True}})

    calls = [run(stack, result={"total": total, "at": at}) for at, total in enumerate((1, 1, 2))]

    assert [call["cache"].get("check") for call in calls] == [None, "same", "different"]


def test_a_turn_stops_at_what_its_caller_must_run_and_never_waits_for_another_turn(stack, upstream):
    stack.apply(tools={"get": get(), "write": write(upstream)})

    first, statuses = turn(stack, ("get", 1), ("get", 2), ("write", 1))
    assert (statuses, upstream.requests) == (["run", "run", 503], [])
    assert turn(stack, ("get", 3), ("get", 2), ("write", 1))[1] == ["run", 503, 503]
    for call in first[:2]:
        end(stack, call)
    assert turn(stack, ("get", 1), ("get", 2), ("write", 1))[1] == ["succeeded"] * 3


def test_it_is_offered_only_where_it_can_be_run(shop):
    def mcp(method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return shop.gateway("POST", "/mcp", message).json

    def listed(key):
        return [tool["name"] for tool in shop.gateway("GET", "/tools", key=key).json["items"]]

    assert (listed(shop.new_key(can=CAN_RUN)), listed(shop.new_key())) == (["get", "put"], [])
    assert [tool["name"] for tool in mcp("tools/list")["result"]["tools"]] == ["get_call_result"]
    assert "error" in mcp("tools/call", name="put")
    assert shop.gateway("POST", "/tools/put/calls", {"source": "try"}).status == 409
    assert shop.admin("GET", "/calls").json["items"] == []


@pytest.mark.parametrize(
    ("tools", "place"),
    [
        ({"get": get(), "outer": calling("get")}, "tools.outer.code.tools"),
        ({"get": get() | {"accepts_caches": ["token"]}}, "tools.get.accepts_caches"),
        ({"get": get(ttl=None, cache="other")}, "tools.get.reuse.cache"),
        ({"get": get() | {"reads": ["${cache:token}"]}}, "tools.get.reads"),
        ({"get": get() | {"reads": ["${secret:key}"]}}, "tools.get.reads"),
        ({"get": get() | {"hide_output": True}}, "tools.get.hide_output"),
    ],
)
def test_no_tool_calls_it_and_it_is_handed_no_cache_or_secret(stack, tools, place):
    filler = {"code": {"source": "return 1"}, "reuse": {"cache": "token"}}
    caches = {"token": {"description": "A token"}, "other": {"description": "Another"}}

    refused = stack.admin(
        "PUT", "", {"secrets": {"key": {}}, "caches": caches, "tools": tools | {"f": filler}}
    )

    assert [error["place"].startswith(place) for error in refused.json["errors"]] == [True]


def test_a_secret_in_its_result_is_redacted_and_a_summary_history_keeps_no_arguments(stack):
    stack.apply(secrets={"key": {}}, history="summary", tools={"get": get()})
    stack.set_secret("key", "a-made-up-value")

    call = run(stack, result="it is a-made-up-value")

    assert "made-up" not in call["result"] + stack.call("get")["result"]
    assert stack.admin("GET", f"/calls/{call['id']}").json["arguments"] is None


def test_a_run_in_flight_brings_nothing_back_after_an_erasure(shop):
    call = shop.call("get", person="one")
    erasure = {"environment": "production", "account": "default", "person": "one"}
    assert shop.admin("POST", "/erase", erasure).status == 202

    assert report(shop, call, {"result": "erased"}, person="one").status == 404
    assert run(shop, person="one")["result"] == "mine"


COLD_START = """
import json, sys, types
from functions.gateway.handler import handler
context = types.SimpleNamespace(aws_request_id="id", get_remaining_time_in_millis=lambda: 30_000)
print(json.dumps([json.loads(handler(json.loads(sys.argv[1]), context)["body"]), list(sys.modules)]))
"""


def test_a_cold_instance_answers_a_hit_without_loading_what_a_run_needs(shop):
    run(shop)
    headers = {"Authorization": f"Bearer {shop.admin_key}"}
    event = http_event("POST", f"/v1/agents/{shop.agent}/tools/get/calls", headers, "{}")

    on_lambda = os.environ | {"AWS_LAMBDA_INITIALIZATION_TYPE": "on-demand"}
    command = [sys.executable, "-c", COLD_START, json.dumps(event)]
    output = subprocess.check_output(command, env=on_lambda, text=True)

    call, modules = json.loads(output.splitlines()[-1])
    unneeded = ("runners.http", "runners.code", "importers", "client", "local", "admin_models")
    assert served(call) == "hit"
    assert not {f"toolstash.{name}" for name in unneeded} & set(modules)


def test_its_end_does_not_name_a_write_that_the_key_may_not_see(shop):
    key = shop.new_key(environment="production", can=CAN_RUN, tools=["get"])
    run(shop, key=key)
    run(shop, "put")

    call = run(shop, key=key)

    assert (served(call), call["cache"]["invalidated_by"]) == ("invalidated", None)


@pytest.mark.parametrize("outcome", [{"error": "Ann's limit is spent."}, {"result": {"of": "Ann"}}])
def test_the_failure_of_a_run_that_called_tools_is_its_callers_alone(stack, outcome):
    stack.apply(tools={"get": get(share="account") | {"fails_when": "of"}})
    leader = stack.call("get", person="ann")
    [waiter] = waiting(stack, 1, "get", person="bob")

    assert report(stack, leader, outcome | {"called_tools": True}, person="ann").json["status"] == "failed"
    assert waiter.result()["status"] == "run"


def test_a_backtest_expects_no_hits_of_a_run_that_called_tools_while_it_counted_as_a_write(stack):
    stack.apply(tools={"get": {"parameters": BY_ID, "caller": {}}})
    for _ in range(2):
        report(stack, stack.call("get"), {"result": "mine", "called_tools": True})
    definition = stack.admin("GET", "").json | {"tools": {"get": get()}}

    total = stack.admin("POST", "/backtest", {"definition": definition}).json["total"]
    assert (total["reads"], total["hits"]) == (2, 0)


def put_as(stack, runner):
    headers = {"Idempotency-Key": "once", "Toolstash-Runner": runner}
    return stack.gateway("POST", "/tools/put/calls", {}, headers=headers).json


def claim(stack, call, runner):
    return stack.gateway(
        "POST", f"/calls/{call['id']}/heartbeat", headers={"Toolstash-Runner": runner}
    ).status


def test_of_the_runners_that_are_offered_a_write_one_claims_it(shop):
    call = put_as(shop, "claims-0")
    assert put_as(shop, "claims-1")["run"] == call["run"]
    assert poll(shop, call, "plain")["status"] == "running"

    statuses = together(4, lambda number: claim(shop, call, f"claims-{number}"))

    assert sorted(statuses) == [204, 409, 409, 409]
    assert claim(shop, call, f"claims-{statuses.index(204)}") == 204
    assert poll(shop, call, "claims-9")["status"] == "running"


@pytest.mark.parametrize(
    ("is_claimed", "code", "then"), [(False, "not_claimed", "run"), (True, "caller_lost", "failed")]
)
def test_a_late_retry_runs_a_write_only_if_nobody_claimed_it(shop, is_claimed, code, then):
    call = put_as(shop, "claims-0")
    if is_claimed:
        claim(shop, call, "claims-0")
    shop.advance(TIMEOUT + 33)

    assert poll(shop, call)["error"]["code"] == code
    assert put_as(shop, "claims-1")["status"] == then
