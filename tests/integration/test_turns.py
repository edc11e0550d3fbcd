"""A whole turn in one request."""

import threading
from random import Random

import pytest

from tests.support.tools import calling, read, served, write
from tests.support.upstream import Reply
from toolstash.services.calls import submit, turns


@pytest.fixture(autouse=True)
def tools(stack, upstream):
    defined = {
        "read": read(upstream, reads=["order:{id}"]),
        "plain": read(upstream, reuse=None, writes=[]),
        "write": write(upstream, writes=["order:{id}"]),
        "parent": calling("read"),
        "refund": write(upstream, approval=True),
        "fill": read(upstream, reuse={"cache": "latest"}, reads=["order:{id}"]),
        "use": {"http": {"url": upstream.url + "/use?order=${cache:latest}"}},
    }
    # A tool starts only if its whole timeout is left, so this one leaves a busy machine time for many steps.
    tools = {name: tool | {"timeout": 10} for name, tool in defined.items()}
    stack.apply(caches={"latest": {"description": "The latest order"}}, tools=tools)


def ask(tool, id=None, **more):
    return {"tool": tool, "arguments": {} if id is None else {"id": id}, **more}


def turn(stack, *calls, **options):
    response = stack.gateway("POST", "/calls", {"calls": calls}, **options)
    assert response.status == 200, response.text
    return response.json["items"]


def threads_started_here(monkeypatch):
    """A list that gains each thread which this one starts from now on."""
    started, start, here = [], threading.Thread.start, threading.current_thread()

    def noting(thread):
        if threading.current_thread() is here:
            started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", noting)
    return started


def test_8_hits_take_one_read_and_one_write_and_are_all_recorded(stack):
    key, calls = stack.new_key(), [ask("read", id) for id in range(8)]
    first = turn(stack, *calls, key=key)

    with stack.counting() as requests:
        again = turn(stack, *calls, key=key)

    assert [request.operation for request in requests] == ["BatchGetItem", "BatchWriteItem"]
    assert [(served(call), call["result"]) for call in again] == [("hit", call["result"]) for call in first]
    assert len(stack.admin("GET", "/calls").json["items"]) == 16


@pytest.mark.parametrize("reuse", [{}, {"verify": 0.02}], ids=["plain", "verify"])
def test_a_turn_of_hits_takes_2_requests_and_no_thread(stack, upstream, monkeypatch, reuse):
    stack.apply(tools={"read": read(upstream, reuse=reuse)})
    key, calls = stack.new_key(), [ask("read", id) for id in range(8)]
    turn(stack, *calls, key=key)
    started = threads_started_here(monkeypatch)
    monkeypatch.setattr("random.random", lambda: 0.02)

    with stack.counting() as requests:
        again = turn(stack, *calls, key=key)

    assert [served(call) for call in again] == ["hit"] * 8
    assert ([request.operation for request in requests], started) == (["BatchGetItem", "BatchWriteItem"], [])


def test_the_hits_that_are_drawn_for_a_check_run_side_by_side(stack, upstream):
    stack.apply(tools={"read": read(upstream, reuse={"verify": 1})})
    calls, together = [ask("read", id) for id in range(4)], threading.Barrier(4, timeout=20)
    upstream.on("/read", lambda request: [together.wait(), request.json["id"]][1])
    turn(stack, *calls)

    assert [call["cache"]["check"] for call in turn(stack, *calls)] == ["same"] * 4


def test_misses_run_side_by_side_and_land_in_the_conversation(stack, upstream):
    together = threading.Barrier(8, timeout=20)
    upstream.on("/read", lambda request: [together.wait(), request.json["id"]][1])

    items = turn(stack, *(ask("read", id) for id in range(8)), conversation="chat-1")

    assert [call["result"] for call in items] == list(range(8))
    assert len(stack.gateway("GET", "/context", conversation="chat-1").json["entries"]) == 8


@pytest.mark.parametrize("seed", range(4))
def test_the_answers_are_those_of_making_the_calls_one_after_another(stack, upstream, seed):
    chance, versions = Random(seed), {}
    upstream.on("/use", lambda seen: seen.target)
    upstream.on("/read", lambda seen: [seen.json.get("id"), versions.get(seen.json.get("id"), 0)])
    upstream.on(
        "/write", lambda seen: versions.update({seen.json["id"]: versions.get(seen.json["id"], 0) + 1})
    )
    names = chance.choices(["read", "read", "plain", "write", "parent", "fill", "use"], k=14)
    calls = [
        ask(name, None if name == "use" else chance.randrange(2), refresh=chance.random() < 0.1)
        for name in names
    ]

    at_once = turn(stack, *calls, person="at once")
    versions.clear()
    in_order = [
        stack.call(each["tool"], each["arguments"], refresh=each["refresh"], person="in order")
        for each in calls
    ]

    assert [call["result"] for call in at_once] == [call["result"] for call in in_order]


def test_one_bad_call_does_not_stop_the_rest(stack, upstream):
    upstream.on("/write", Reply(status=409))
    bad_arguments = {"tool": "read", "arguments": "id=1"}

    items = turn(stack, ask("missing"), bad_arguments, ask("write", 1), ask("refund"), ask("read", 1))

    outcomes = [item["problem"]["status"] if "problem" in item else item["status"] for item in items]
    assert outcomes == [404, 422, "failed", "awaiting_approval", "succeeded"]


@pytest.mark.parametrize(
    ("options", "after"),
    [
        ({}, ["succeeded", 503, 503]),
        ({"stop_early": True}, [503] * 3),
        ({"stop_early": False}, ["succeeded"] * 3),
    ],
)
def test_no_write_runs_ahead_of_a_call_that_waits_unless_the_turn_allows_it(stack, upstream, options, after):
    calls = [ask("refund"), ask("read", 1), ask("write", 1), ask("read", 1)]

    items = stack.gateway("POST", "/calls", {"calls": calls, **options}).json["items"]

    outcomes = [item["problem"]["status"] if "problem" in item else item["status"] for item in items]
    assert outcomes == ["awaiting_approval", *after]
    assert len(upstream.seen("/write")) == (after[1] == "succeeded")


def test_what_is_wrong_with_the_request_is_refused_whole(stack, upstream):
    def status(calls, **options):
        return stack.gateway("POST", "/calls", {"calls": calls}, **options).status

    assert status([ask("read")] * 26) == 422
    assert status([ask("read")] * 26, key="") == 401
    assert status([ask("read")], key=stack.new_key(can=["invalidate"])) == 403
    assert status([ask("read")], key=stack.new_key(person="*")) == 400
    assert status([ask("read")], headers={"Idempotency-Key": "k"}) == 400
    assert (turn(stack), upstream.requests) == ([], [])


def test_a_turn_that_is_sent_again_repeats_no_write_that_has_a_key(stack, upstream):
    calls = [ask("write", 1, idempotency_key="a"), ask("write", 1, idempotency_key="b")]

    assert [call["id"] for call in turn(stack, *calls)] == [call["id"] for call in turn(stack, *calls)]
    assert len(upstream.requests) == 2


def test_a_result_that_does_not_fit_is_collected_by_its_id(stack, upstream):
    upstream.on("/read", lambda request: str(request.json["id"]) * 2_500_000)

    for expected in ("cold", "hit"):
        *large, small = turn(stack, ask("read", 1), ask("read", 2), ask("read", ""), conversation=expected)

        [aside] = [call for call in large if call.get("collect")]
        assert (aside["result"], served(aside), small["result"]) == (None, expected, "")
        results = [
            call["result"] or stack.gateway("GET", f"/calls/{call['id']}").json["result"] for call in large
        ]
        assert results == ["1" * 2_500_000, "2" * 2_500_000]
    assert len(stack.admin("GET", "/calls").json["items"]) == 6


def test_a_call_for_which_no_time_is_left_says_that_it_did_not_run(stack, upstream):
    stack.apply(tools={"read": read(upstream), "write": write(upstream)})
    upstream.on("/read", lambda request: stack.advance(20))

    slow, late, after = turn(stack, ask("read", 1), ask("write", 1), ask("read", 2))

    assert slow["status"] == "succeeded"
    assert all("did not run" in item["problem"]["detail"] for item in (late, after))
    assert len(upstream.requests) == 1


def test_a_store_that_fails_midway_loses_no_answer_that_was_given(stack, upstream):
    def fails(request):
        return bool(upstream.requests) and request.operation == "BatchGetItem"

    with stack.failing(fails):
        written, unread = turn(stack, ask("write", 1), ask("read", 1))

    assert (written["status"], unread["problem"]["status"]) == ("succeeded", 503)


def test_orders_that_would_not_fit_the_reply_are_held_back(stack):
    stack.apply(tools={"own": {"parameters": {"type": "object"}, "caller": {}, "read_only": True}})

    items = turn(stack, *(ask("own", letter * 1_000_000) for letter in "abcde"))

    assert [item["status"] for item in items[:4]] == ["run"] * 4
    assert items[4]["problem"]["resend"]


def test_a_read_that_is_stuck_at_the_deadline_costs_the_others_nothing(stack, upstream, monkeypatch):
    turn(stack, ask("read", 1))
    released, answer = threading.Event(), submit.answer

    def stuck_for_2(call, may_run):
        if call.arguments["id"] == 2:
            return released.wait(60)
        return answer(call, may_run)

    def soon(futures, seconds):
        assert 0 < seconds < 29
        futures[1].result()

    monkeypatch.setattr(submit, "answer", stuck_for_2)
    monkeypatch.setattr(turns, "wait", soon)
    hit, stuck, miss, later = turn(stack, ask("read", 1), ask("read", 2), ask("read", 3), ask("write", 1))
    released.set()

    assert (served(hit), served(miss)) == ("hit", "cold")
    assert (stuck["problem"]["resend"], later["problem"]["resend"]) == (True, True)
    assert not upstream.seen("/write")
