"""A turn's calls share a request's time, a reply's size and a tool's `limit`. None may lose by that."""

import threading
from random import Random

import pytest

from tests.integration.test_turns import ask, turn
from tests.support.front import client_of
from tests.support.tools import calling, is_history, read, served, write
from toolstash.definitions import limits
from toolstash.services.pipeline import run

LARGE = 1_500_000


def taking(stack, seconds):
    return lambda request: stack.advance(seconds) or request.json


def outcomes(items):
    return ["resend" if item.get("problem", {}).get("resend") else item["status"] for item in items]


@pytest.mark.parametrize("second", [write, read])
def test_a_call_that_would_have_less_than_its_timeout_is_refused_unsent(stack, upstream, second):
    stack.apply(tools={"first": write(upstream), "second": second(upstream, "/second")})
    upstream.on("/write", taking(stack, 15))
    calls = [ask("first"), ask("second", idempotency_key="k"), ask("first")]

    assert outcomes(turn(stack, *calls)) == ["succeeded", "resend", "resend"]
    assert upstream.seen("/second") == []
    assert outcomes(turn(stack, calls[1])) == ["succeeded"]


def test_the_client_goes_on_in_a_new_request_and_each_write_has_its_whole_timeout(
    stack, upstream, monkeypatch
):
    stack.apply(tools={"write": write(upstream)})
    upstream.on("/write", taking(stack, 15))
    seconds_given, start = [], run._start
    monkeypatch.setattr(
        run, "_start", lambda job: seconds_given.append(job.tool_deadline - run.time.time()) or start(job)
    )

    with client_of(stack) as client:
        calls = client.call_many([("write", {"id": id}) for id in range(3)])

    assert [call.result for call in calls] == [seen.json for seen in upstream.requests]
    assert [call.result["id"] for call in calls] == [0, 1, 2]
    assert min(seconds_given) > 24


def test_an_ordinary_turn_with_default_timeouts_takes_one_request(stack, upstream):
    stack.apply(tools={"write": write(upstream, timeout=None), "read": read(upstream, timeout=None)})
    upstream.on("/write", taking(stack, 6))

    items = turn(stack, ask("write", 1), ask("write", 2), ask("read", 1), ask("read", 2))

    assert outcomes(items) == ["succeeded"] * 4


def test_what_needs_none_of_the_requests_time_is_not_refused(stack, upstream):
    tools = {
        "slow": write(upstream, writes=[]),
        "read": read(upstream, reads=[]),
        "refund": write(upstream, approval=True),
        "own": {"caller": {}, "read_only": False, "timeout": 25},
    }
    stack.apply(tools=tools)
    stack.call("read")
    upstream.on("/write", taking(stack, 20))

    calls = [ask("slow"), ask("read"), ask("refund"), ask("own")]
    items = stack.gateway("POST", "/calls", {"calls": calls, "stop_early": False}).json["items"]

    assert outcomes(items) == ["succeeded", "succeeded", "awaiting_approval", "run"]
    assert served(items[1]) == "hit"


def test_a_login_that_may_come_first_needs_its_time_too(stack, upstream):
    login = {"http": {"url": upstream.url + "/login"}, "reuse": {"cache": "token"}}
    http = {"method": "POST", "url": upstream.url + "/pay", "headers": {"X-Token": "${cache:token}"}}
    tools = {"slow": write(upstream), "login": login, "pay": {"http": http}}
    stack.apply(caches={"token": {"description": "A token", "credential": True}}, tools=tools)
    upstream.on("/write", taking(stack, 12))

    assert outcomes(turn(stack, ask("slow"), ask("pay"))) == ["succeeded", "resend"]


def test_so_does_the_login_that_such_a_login_needs(stack, upstream):
    def sending(cache, path):
        return {"url": upstream.url + path, "headers": {"X-Token": f"${{cache:{cache}}}"}}

    tools = {
        "slow": write(upstream),
        "login": {"http": {"url": upstream.url + "/login"}, "reuse": {"cache": "session"}, "timeout": 8},
        "exchange": {"http": sending("session", "/exchange"), "reuse": {"cache": "token"}, "timeout": 8},
        "pay": {"http": {"method": "POST", **sending("token", "/pay")}, "timeout": 8},
    }
    caches = {name: {"description": "A token", "credential": True} for name in ("session", "token")}
    stack.apply(caches=caches, tools=tools)
    upstream.on("/write", taking(stack, 8))

    assert outcomes(turn(stack, ask("slow"), ask("pay"))) == ["succeeded", "resend"]


def is_s3(request):
    return request.service == "s3"


@pytest.mark.parametrize("tool", ["read", "write"])
@pytest.mark.parametrize("fails", [is_s3, is_history])
def test_the_client_gets_every_large_result_whole_while_the_store_fails(stack, upstream, tool, fails):
    stack.apply(tools={"read": read(upstream), "write": write(upstream)})
    noise = random_text()
    upstream.on("/", lambda request: f"{request.json['id']}{noise}")

    with stack.failing(fails), client_of(stack) as client:
        calls = client.call_many([(tool, {"id": id}) for id in range(3)])

    assert [call.result == f"{id}{noise}" for id, call in enumerate(calls)] == [True] * 3
    assert tool == "read" or len(upstream.requests) == 3


def test_a_result_that_can_neither_be_sent_nor_kept_is_never_passed_off_as_whole(stack, upstream):
    stack.apply(tools={"read": read(upstream), "write": write(upstream)})
    upstream.on("/", random_text())

    with stack.failing(is_s3):
        reads = turn(stack, *(ask("read", id) for id in range(3)))
        *_, written = turn(stack, *(ask("write", id) for id in range(3)))

    assert sorted(outcomes(reads)) == ["resend", "succeeded", "succeeded"]
    assert (written["status"], written["result"], written["withheld"]) == ("succeeded", None, True)
    assert not written.get("collect")


def random_text():
    """It doesn't compress into an item."""
    return Random(0).randbytes(LARGE // 2).hex()


@pytest.mark.parametrize("tool", ["read", "parent"])
def test_a_limit_goes_to_the_first_calls_of_a_turn(stack, upstream, tool):
    limited = read(upstream, limit={"runs": 5, "seconds": 600})
    stack.apply(tools={"read": limited, "parent": calling("read", timeout=None)})

    items = turn(stack, *(ask(tool, id) for id in range(limits.TURN_CALLS)))

    assert outcomes(items) == ["succeeded"] * 5 + ["failed"] * 20
    assert sorted(seen.json["id"] for seen in upstream.requests) == [0, 1, 2, 3, 4]


def test_a_call_that_is_past_the_limit_is_told_so_however_little_time_is_left(stack, upstream):
    stack.apply(tools={"read": read(upstream, limit={"runs": 1, "seconds": 600})})
    upstream.on("/read", taking(stack, 15))

    _, refused = turn(stack, ask("read", 1), ask("read", 2))

    assert refused["error"]["code"] == "rate_limited"


def test_calls_within_a_limit_still_go_side_by_side_and_hits_take_none_of_it(stack, upstream):
    shop = {"url": upstream.url, "limit": {"runs": 5, "seconds": 600}}
    tools = {
        name: read(upstream, http={"upstream": "shop", "method": "POST", "url": "/read"}) for name in "ab"
    }
    stack.apply(upstreams={"shop": shop}, tools=tools)
    turn(stack, ask("a", 0), ask("b", 1))
    together = threading.Barrier(3, timeout=20)
    upstream.on("/read", lambda _: together.wait())

    items = turn(stack, *(ask("ab"[id % 2], id) for id in range(8)))

    assert outcomes(items) == ["succeeded"] * 5 + ["failed"] * 3
