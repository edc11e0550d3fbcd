"""A call is never answered with a result past its window, or older than its caller accepts."""

import time

import pytest

from tests.support.tools import TTL, Held, Killed, calling, clear, is_finish, kept, killed_at, read, served
from tests.support.upstream import Reply

DAY = 24 * 3600


def test_a_miss_and_then_a_hit_each_say_how_they_were_served(stack, upstream):
    stack.apply(tools={"read": read(upstream, cost=0.25)})
    miss = stack.call("read")
    stack.advance(100)
    hit = stack.call("read")

    assert (miss["cache"]["status"], served(miss), kept(miss), miss["cost"]) == (
        "miss",
        "cold",
        "stored",
        0.25,
    )
    assert hit["cache"] == {
        "status": "hit",
        "reason": None,
        "stored": False,
        "not_stored": None,
        "invalidated_by": None,
        "age": pytest.approx(110, abs=10),
    }
    assert (hit["result"], hit["cost"]) == (miss["result"], 0)
    assert hit["id"] != miss["id"]


def test_reuse_is_off_by_default(stack, upstream):
    stack.apply(tools={"read": {"http": {"url": upstream.url}}})
    calls = [stack.call("read"), stack.call("read")]

    assert [call["result"] for call in calls] == [{"run": 1}, {"run": 2}]
    assert {(call["cache"]["status"], served(call), kept(call)) for call in calls} == {
        ("bypass", "reuse_off", None)
    }


@pytest.mark.parametrize(
    ("reuse", "seconds"), [({}, 60), ({"ttl": 7 * DAY}, 7 * DAY), ({"cache": "orders"}, 1000)]
)
def test_a_result_ends_with_its_window_though_hit_and_never_swept(stack, upstream, reuse, seconds):
    caches = {"orders": {"description": "Orders", "ttl": 1000}}
    stack.apply(caches=caches, tools={"read": read(upstream, reuse=reuse)})
    stack.call("read")
    stack.advance(seconds - 20)
    assert served(stack.call("read")) == "hit"

    stack.advance(20)
    late = stack.call("read")

    assert (served(late), kept(late), late["result"]) == ("expired", "stored", {"run": 2})
    assert served(stack.call("read")) == "hit"


def test_the_window_opens_when_the_run_begins(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    held = Held(stack, upstream, "read")
    stack.advance(10)
    held.finish()

    assert stack.call("read")["cache"]["age"] >= 10
    stack.advance(TTL - 10)
    assert served(stack.call("read")) == "expired"


def test_dynamodb_may_sweep_no_result_early_and_no_stamp_before_any_result(stack, upstream):
    stack.apply(tools={"read": read(upstream, reuse={"ttl": 7 * DAY})})
    stack.sweep("entry#")
    stack.call("read")
    stack.gateway("POST", "/invalidate", {})
    now = time.time()

    ends = {item["pk"]["S"][:5]: int(item["ttl"]["N"]) for item in stack.raw_items() if "ttl" in item}

    assert now + 7 * DAY < ends["entry"] < ends["stamp"] <= now + 8 * DAY


def test_max_age_refuses_an_older_result_and_stores_the_new_one(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    stack.advance(100)
    assert served(stack.call("read", max_age=130)) == "hit"

    strict = stack.call("read", max_age=99.5)

    assert (served(strict), kept(strict)) == ("too_old", "stored")
    assert stack.call("read")["result"] == strict["result"] == {"run": 2}
    assert served(stack.call("read", max_age=0)) == "too_old"


def test_max_age_never_lengthens_the_window(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    stack.advance(TTL)

    assert served(stack.call("read", max_age=10 * TTL)) == "expired"


def test_a_clock_that_runs_behind_gives_no_negative_age_and_no_hit_for_max_age_zero(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    stack.advance(-30)

    assert stack.call("read")["cache"]["age"] == 0
    assert served(stack.call("read", max_age=0)) == "too_old"


@pytest.mark.parametrize("asked", [{"refresh": True}, {"arguments": {"_refresh": True}}])
def test_refresh_runs_the_tool_and_replaces_the_result(stack, upstream, asked):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")

    fresh = stack.call("read", **asked)

    assert (served(fresh), kept(fresh)) == ("refresh", "stored")
    assert stack.call("read", {"_refresh": False})["result"] == {"run": 2}
    assert upstream.requests[1].json == {}


@pytest.mark.parametrize("status", [404, 500])
def test_a_refresh_retires_the_stored_result_whatever_its_own_outcome(stack, upstream, status):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    upstream.on("/read", Reply(status=status))

    assert stack.call("read", refresh=True)["status"] == "failed"
    assert stack.call("read")["error"]["status"] == status


@pytest.mark.parametrize(
    ("status", "after"), [(401, "cold"), (403, "cold"), (404, "cold"), (410, "cold"), (500, "hit")]
)
def test_any_run_that_is_denied_the_result_retires_it(stack, upstream, status, after):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    upstream.on("/read", Reply(status=status))

    assert served(stack.call("read", max_age=0)) == "too_old"
    assert served(stack.call("read")) == after


def test_a_refresh_that_dies_still_retires_the_result(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    with killed_at(stack, is_finish), pytest.raises(Killed):
        stack.call("read", refresh=True)
    stack.advance(30)

    assert stack.call("read")["result"] == {"run": 3}


@pytest.mark.parametrize("path", ["/tools/read/clear", "/caches/orders/clear"])
def test_a_clear_reaches_every_input_and_scope_and_leaves_the_settings(stack, upstream, path):
    definition = stack.apply(
        environments={"production": {}, "staging": {}},
        caches={"orders": {"description": "Orders", "ttl": TTL}},
        tools={"read": read(upstream, reuse={"cache": "orders"}, reads=[])},
    )
    callers = [{}, {"arguments": {"id": 1}}, {"account": "account-2"}, {"environment": "staging"}]

    def serve_all():
        return {served(stack.call("read", **caller)) for caller in callers}

    assert serve_all() == {"cold"}
    for _ in range(2):
        assert stack.admin("POST", path).status == 200
        assert serve_all() == {"cleared"}
    assert serve_all() == {"hit"}
    assert stack.admin("GET", "").json == definition


def test_a_clear_outlasts_a_later_edit(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    clear(stack, "read")
    stack.apply(keep_results=True, tools={"read": read(upstream, description="New words")})

    assert served(stack.call("read")) == "cleared"


def test_clearing_a_nested_tool_clears_what_was_made_from_it(stack, upstream):
    stack.apply(tools={"read": read(upstream), "parent": calling("read")})
    stack.call("parent")
    clear(stack, "read")
    again = stack.call("parent")

    assert (served(again), again["result"]) == ("cleared", [{"run": 2}])


def test_a_parents_window_opens_with_the_oldest_result_that_it_used(stack, upstream):
    stack.apply(tools={"read": read(upstream, reuse={"ttl": 10 * TTL}), "parent": calling("read")})
    stack.call("read")
    stack.advance(TTL - 60)
    assert stack.call("parent")["cache"]["age"] >= TTL - 60

    stack.advance(60)
    late = stack.call("parent")

    assert (served(late), late["result"]) == ("expired", [{"run": 2}])


@pytest.mark.parametrize("asked", [{"refresh": True}, {"max_age": 50}])
def test_refresh_and_max_age_reach_nested_calls(stack, upstream, asked):
    stack.apply(tools={"read": read(upstream), "parent": calling("read")})
    stack.call("parent")
    stack.advance(100)

    assert stack.call("parent", **asked)["result"] == [{"run": 2}]
