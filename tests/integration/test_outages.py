"""`stale_if_error`: a result that has only run out of time answers for an upstream that is down."""

import pytest

from tests.support.tools import TTL, Held, calling, clear, read, served, waiting, write
from tests.support.upstream import HANG_UP, Reply

DOWN = Reply(status=503)


@pytest.fixture(autouse=True)
def agent(stack, upstream):
    reuse = {"ttl": TTL, "stale_if_error": 600}
    tools = {
        "read": read(upstream, "/read?key=${secret:key}", reuse=reuse),
        "write": write(upstream),
        "parent": calling("read", reuse={"ttl": 3600}),
    }
    stack.apply(secrets={"key": {}}, tools=tools)
    stack.set_secret("key", "first-value")
    stack.call("read")
    stack.advance(TTL + 60)
    return {"secrets": {"key": {}}, "tools": tools}


@pytest.mark.parametrize("outage", [DOWN, Reply(status=429), HANG_UP], ids=["503", "429", "no reply"])
def test_an_expired_result_answers_an_outage_and_says_how_old_it_is(stack, upstream, outage):
    upstream.on("/read", outage)
    call = stack.call("read")

    assert (call["status"], call["result"], call["cache"]["status"]) == ("succeeded", {"run": 1}, "stale")
    assert TTL + 60 <= call["cache"]["age"] < TTL + 120
    assert stack.admin("GET", f"/calls/{call['id']}").json["outage"]["code"]
    assert stack.admin("GET", "/stats").json["total"]["stale"] == 1
    upstream.on("/read", "back")
    assert stack.call("read")["result"] == "back"


@pytest.mark.parametrize("why", ["write", "clear", "edit", "refresh", "secret", "gone", "time"])
def test_a_result_that_is_overtaken_too_is_never_served(stack, upstream, agent, why):
    upstream.on("/read", Reply(status=404) if why == "gone" else DOWN)
    agent["tools"]["read"]["select"] = "@"
    {
        "write": lambda: stack.call("write"),
        "clear": lambda: clear(stack, "read"),
        "edit": lambda: stack.apply(**agent),
        "refresh": lambda: stack.call("read", refresh=True),
        "secret": lambda: stack.set_secret("key", "second-value"),
        "gone": lambda: stack.call("read"),
        "time": lambda: stack.advance(600),
    }[why]()
    upstream.on("/read", DOWN)

    assert stack.call("read")["status"] == "failed"


def test_a_caller_may_refuse_it_and_an_ordinary_failure_is_no_outage(stack, upstream):
    upstream.on("/read", Reply(status=400))
    assert stack.call("read")["status"] == "failed"
    upstream.on("/read", DOWN)
    assert stack.call("read", max_age=TTL)["status"] == "failed"
    assert stack.call("read", max_age=2 * TTL)["cache"]["status"] == "stale"


@pytest.mark.parametrize("change", ["write", "clear", "edit"])
def test_a_change_during_the_failing_run_counts(stack, upstream, agent, change):
    failing = Held(stack, upstream, "read", reply=DOWN)
    agent["tools"]["read"]["select"] = "@"
    {
        "write": lambda: stack.call("write"),
        "clear": lambda: clear(stack, "read"),
        "edit": lambda: stack.apply(**agent),
    }[change]()

    assert failing.finish()["status"] == "failed"


@pytest.mark.parametrize(("token_ends", "expected"), [(True, "stale"), (False, "miss")])
def test_a_login_that_is_down_is_an_outage_unless_the_upstream_has_refused(
    stack, upstream, token_ends, expected
):
    upstream.on("/login", {"access_token": "a-long-token", "expires_in": TTL if token_ends else 3000})
    tools = {
        "login": read(upstream, "/login", reuse={"cache": "token"}),
        "read": read(
            upstream, "/read?t=${cache:token/access_token}", reuse={"ttl": TTL, "stale_if_error": 600}
        ),
    }
    stack.apply(caches={"token": {"description": "A token", "ttl": 3600, "credential": True}}, tools=tools)
    stack.call("read")
    stack.advance(TTL + 60)
    upstream.on("/read", Reply(status=401))
    upstream.on("/login", DOWN)

    call = stack.call("read")

    assert (call["cache"]["status"], call["result"] is not None) == (expected, token_ends)
    assert token_ends or (call["error"]["status"], stack.call("read")["status"]) == (401, "failed")


def test_waiters_get_the_same_stale_answer(stack, upstream):
    failing = Held(stack, upstream, "read", reply=DOWN)
    waiters = waiting(stack, 4, "read")
    calls = [failing.finish(), *(waiter.result() for waiter in waiters)]

    assert [(call["cache"]["status"], call["result"]) for call in calls] == [("stale", {"run": 1})] * 5
    assert len(upstream.requests) == 2


def test_a_parent_is_not_stored_with_a_stale_part(stack, upstream):
    upstream.on("/read", DOWN)
    assert stack.call("parent")["result"] == [{"run": 1}]

    upstream.on("/read", "back")
    call = stack.call("parent")

    assert (served(call), call["result"]) == ("cold", ["back"])


def test_a_result_with_a_stale_part_is_marked_for_all_who_get_it(stack, upstream):
    failing = Held(stack, upstream, "parent", path="/read", reply=DOWN)
    waiters = waiting(stack, 2, "parent")
    calls = [failing.finish(), *(waiter.result() for waiter in waiters)]

    assert [(call["cache"]["status"], call["result"]) for call in calls] == [("stale", [{"run": 1}])] * 3
    assert all(call["cache"]["age"] >= TTL + 60 for call in calls)


@pytest.fixture
def expired_parent(stack, upstream):
    parent = calling("read", reuse={"ttl": TTL, "stale_if_error": 600})
    stack.apply(tools={"read": read(upstream), "parent": parent})
    result = stack.call("parent")["result"]
    stack.advance(TTL + 60)
    return result


def test_waiters_get_the_stale_answer_where_the_outage_is_a_nested_calls(stack, upstream, expired_parent):
    failing = Held(stack, upstream, "parent", path="/read", reply=DOWN)
    waiters = waiting(stack, 2, "parent")
    calls = [failing.finish(), *(waiter.result() for waiter in waiters)]

    assert [(call["cache"]["status"], call["result"]) for call in calls] == [("stale", expired_parent)] * 3


def test_a_parent_that_failed_as_its_part_is_gone_is_not_served_stale_later(stack, upstream, expired_parent):
    upstream.on("/read", Reply(status=404))
    stack.call("parent")
    upstream.on("/read", DOWN)

    assert stack.call("parent")["status"] == "failed"
