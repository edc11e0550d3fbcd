"""A turn's calls are recorded together, and each is still a call of its own in the history."""

import itertools
from random import Random

import pytest

from tests.support.tools import calling, is_finish, is_history, kept, read, served, write
from tests.support.upstream import Reply
from toolstash.services.history import statistics
from toolstash.services.history.record import CallEvent
from toolstash.services.runtime import current_runtime
from toolstash.store import dynamodb

ANN, BOB = {"account": "acme", "person": "ann"}, {"account": "acme", "person": "bob"}


@pytest.fixture(autouse=True)
def tools(stack, upstream):
    upstream.on("/read", lambda request: {"order": request.json["id"]})
    upstream.on("/broken", Reply(status=500))
    stack.apply(
        tools={
            "read": read(upstream, reads=["order:{id}"], cost=0.5),
            "long": read(upstream, reads=["order:{id}"], timeout=60),
            "discreet": read(upstream, reads=["order:{id}"], history="summary"),
            "broken": read(upstream, "/broken"),
            "parent": calling("read"),
            "write": write(upstream, writes=["order:{id}"]),
            "refund": write(upstream, approval=True),
        }
    )


def ask(tool, *ids, **more):
    return [{"tool": tool, "arguments": {"id": id}, **more} for id in ids]


def turn(stack, calls, **options):
    response = stack.gateway("POST", "/calls", {"calls": calls}, **options)
    assert response.status == 200, response.text
    return response.json["items"]


def ids(calls):
    return [call["id"] for call in calls]


def listed(stack, query="limit=1000"):
    return stack.admin("GET", f"/calls?{query}").json["items"]


def described(stack, call):
    return stack.admin("GET", f"/calls/{call['id']}").json


def history_written(requests):
    batches = (
        batch for each in filter(is_history, requests) for batch in each.parameters["RequestItems"].values()
    )
    return [change["PutRequest"]["Item"] for batch in batches for change in batch]


def size(item):
    return sum(len(name) + len(content) for name, value in item.items() for content in value.values())


@pytest.mark.parametrize(("count", "write_units"), [(1, 1), (8, 1), (25, 2)])
def test_a_turn_of_hits_is_one_small_item(stack, count, write_units):
    orders = [Random(number).randbytes(5).hex() for number in range(count)]
    for order in orders:
        stack.call("read", {"id": order})

    with stack.counting() as requests:
        turn(stack, ask("read", *orders))

    [item] = history_written(requests)
    assert size(item) <= write_units * 1024


def test_each_call_is_found_by_its_id_with_its_own_detail(stack):
    run = stack.call("read", {"id": 1})
    hit, miss, failed, parent, discreet = turn(
        stack, ask("read", 1, 2) + ask("broken", 3) + ask("parent", 4) + ask("discreet", 5)
    )

    for call, id in [(hit, 1), (miss, 2), (failed, 3), (parent, 4)]:
        assert described(stack, call).items() >= (call | {"arguments": {"id": id}}).items()
        assert stack.gateway("GET", f"/calls/{call['id']}").json == call
    assert described(stack, hit)["reused"] == run["id"]
    [child] = described(stack, parent)["children"]
    assert described(stack, child)["result"] == {"order": 4}
    assert [described(stack, discreet)[name] for name in ("arguments", "result")] == [None, None]
    assert described(stack, stack.call("read", {"id": 2}))["result"] == miss["result"]


def test_a_look_up_takes_two_reads_and_only_an_id_that_was_given_out_finds_a_call(stack):
    _, call = turn(stack, ask("read", 1, 2), **ANN)

    with stack.counting() as requests:
        described(stack, call)

    assert sum(request.touches("log#") for request in requests) == 2
    assert stack.admin("GET", f"/calls/{call['id'][:-3]}02{call['id'][-1]}").status == 404
    assert stack.gateway("GET", f"/calls/{call['id']}", **BOB).status == 404


@pytest.mark.parametrize("limit", [1, 3, 7])
def test_pages_that_end_inside_a_turn_hold_every_call_once_and_in_order(stack, limit):
    stack.call("long", {"id": 0})
    stack.sweep("log#")
    made = [
        *turn(
            stack,
            ask("read", 0, 1) + ask("long", 0) + ask("read", 2, idempotency_key="once") + ask("read", 3),
        ),
        stack.call("read", {"id": 0}),
        *turn(stack, ask("read", 0, 1) + ask("write", 1) + ask("read", 1, 2, 3) + ask("refund", 1)),
    ]

    for path in ("/calls", "/traces"):
        pages = [stack.admin("GET", f"{path}?limit={limit}").json]
        while cursor := pages[-1]["cursor"]:
            pages.append(stack.admin("GET", f"{path}?limit={limit}&cursor={cursor}").json)
        assert [id for page in pages for id in ids(page["items"])] == ids(reversed(made))


def test_filters_pick_calls_out_of_a_turn(stack):
    run = stack.call("read", {"id": 1}, **ANN)
    hit, miss, failed = turn(stack, ask("read", 1, 2) + ask("broken", 3), **ANN)
    others = turn(stack, ask("read", 1, 2), **BOB)

    assert ids(listed(stack, "cache=hit")) == ids([hit])
    assert ids(listed(stack, "status=failed")) == ids([failed])
    assert ids(listed(stack, "tool=read&person=ann")) == ids([miss, hit, run])
    assert ids(listed(stack, "person=bob")) == ids(reversed(others))


def test_a_roll_up_that_stops_inside_a_turn_counts_each_call_once(stack, monkeypatch):
    for _ in range(2):
        turn(stack, ask("read", 1, 2, 3) + ask("broken", 4) + ask("parent", 5))
    as_recorded = stack.admin("GET", "/stats").json
    monkeypatch.setattr(statistics, "_SECONDS_AT_A_TIME", 0)
    stack.advance(200)

    with stack.counting() as requests:
        stack.roll_up()

    stack.sweep("log#")
    # It ends when nothing is left: 10 rounds of five queries, and a few more.
    assert sum(each.operation == "Query" for each in requests) < 70
    assert (
        sum(each.operation == "PutItem" and "through" in each.parameters["Item"] for each in requests) == 10
    )
    assert stack.admin("GET", "/stats").json["tools"] == as_recorded["tools"]
    total = as_recorded["total"]
    assert (total["calls"], total["nested"], total["hits"], total["failed"]) == (11, 1, 4, 2)


def test_a_backtest_sees_the_same_as_of_calls_made_one_by_one(stack):
    calls = ask("read", 1, 2, 3) + ask("write", 2) + ask("read", 1, 2, 3)

    def backtest():
        total = stack.admin("POST", "/advice").json["before"]["total"]
        stack.sweep("log#")
        return total["reads"], total["hits"], total["wrong"]

    for call in calls:
        stack.call(**call, **ANN)
    one_by_one = backtest()
    turn(stack, calls, **BOB)

    assert backtest() == one_by_one == (6, 2, 0)


def test_an_erasure_takes_a_persons_turns_and_counts_their_calls(stack):
    stack.runs_worker = False
    erased, others = (turn(stack, ask("read", 1, 2, 3), **who) for who in (ANN, BOB))

    erasure = stack.admin("POST", "/erase", {"environment": "production", **ANN}).json

    assert ids(listed(stack)) == ids(reversed(others))
    assert stack.admin("GET", f"/calls/{erased[0]['id']}").status == 404
    stack.advance(7)
    stack.run_worker(stack.worker_events.pop())
    assert stack.admin("GET", f"/erase/{erasure['id']}").json["counts"]["history"] == 3
    assert not any(erased[0]["id"].startswith(item["sk"]["S"]) for item in stack.raw_items())
    stack.sweep("erase#")


def test_calls_too_large_to_share_an_item_get_their_own(stack):
    orders = [
        Random(number).randbytes(size).hex() for number, size in enumerate([9, 200_000, *[20_000] * 9, 9])
    ]

    calls = turn(stack, ask("read", *orders))

    assert ids(listed(stack)) == ids(reversed(calls))
    assert [described(stack, call)["arguments"]["id"] for call in calls] == orders


def test_hits_of_long_tools_share_an_item_in_their_own_lane(stack):
    calls = ask("long", 1, 2) + ask("read", 1, 2)
    turn(stack, calls)

    with stack.counting() as requests:
        hits = turn(stack, calls)

    assert [served(call) for call in hits] == ["hit"] * 4
    assert len(history_written(requests)) == 2
    assert ids(listed(stack, "cache=hit")) == ids(reversed(hits))
    assert [described(stack, call)["tool"] for call in hits] == ["long", "long", "read", "read"]


def test_a_call_whose_result_was_not_stored_after_all_is_listed_once_as_it_ended(stack, monkeypatch):
    monkeypatch.setattr(dynamodb, "RETRY_SECONDS", 0)
    stack.call("read", {"id": 1})
    stack.sweep("log#")

    with stack.failing(is_finish):
        hit, miss = turn(stack, ask("read", 1, 2))

    assert kept(miss) == "store_unavailable"
    assert [(call["id"], call["cache"]) for call in listed(stack)] == [
        (call["id"], call["cache"]) for call in (miss, hit)
    ]
    assert described(stack, miss)["cache"] == miss["cache"]


def test_members_that_a_later_release_adds_to_a_summary_are_kept(stack, monkeypatch):
    summary, numbers = CallEvent.summary, itertools.count()
    monkeypatch.setattr(CallEvent, "summary", lambda event: summary(event) | {"added": [next(numbers)]})

    calls = turn(stack, ask("read", 1, 2))

    store = current_runtime().store
    records = [store.history.find(store.agents.current(stack.agent).uid, call["id"]) for call in calls]
    assert [record.summary["added"] for record in records] == [[0], [1]]
