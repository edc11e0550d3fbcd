import random
import time
from collections import Counter
from datetime import datetime, timedelta, timezone
from urllib.parse import urlencode

import pytest

from tests.support.stack import together
from tests.support.tools import calling, read
from tests.support.upstream import Gate, Reply
from toolstash.services.history import statistics

HOUR = 3600


@pytest.fixture(autouse=True)
def tools(stack, upstream):
    post = {"http": {"method": "POST", "url": upstream.url}, "cost": 2}
    get = {"http": {"url": upstream.url}, "reuse": {"ttl": 1800}, "cost": 0.5}
    stack.apply(tools={"get": get, "post": post, "held": {**post, "approval": True}})


def counted_from_history(stack):
    page = stack.admin("GET", "/calls?limit=1000").json
    counts = Counter()
    for call in page["items"]:
        row, cache = (call["tool"], call["started_at"][:13]), call["cache"]
        counts[*row, "calls"] += 1
        counts[*row, "failed"] += call["status"] == "failed"
        counts[*row, "hits"] += cache["status"] == "hit"
        counts[*row, "misses", cache["reason"]] += cache["status"] == "miss"
        counts[*row, "invalidated_by", cache["invalidated_by"]] += cache["invalidated_by"] is not None
        for figure in ("duration_ms", "saved_ms", "cost", "saved_cost"):
            counts[*row, figure] += call[figure]
    return +counts


def reported(stack, hours=200):
    counts = Counter()
    for item in stack.admin("GET", f"/stats?hours={hours}").json["items"]:
        row = (item.pop("tool"), item.pop("hour")[:13])
        assert (*row, "calls") not in counts
        del item["hit_rate"]
        for figure in ("misses", "failed_misses", "invalidated_by", "prefetched_after", "used_after"):
            counts.update({(*row, figure, name): number for name, number in item.pop(figure).items()})
        counts.update({(*row, figure): number for figure, number in item.items()})
    return +counts


@pytest.mark.parametrize("seed", range(3))
def test_statistics_equal_a_count_of_the_history_whenever_the_roll_up_runs(stack, seed):
    chance, waiting = random.Random(seed), []
    steps = [
        *[lambda: stack.call("get")] * 5,
        lambda: stack.call("post"),
        lambda: waiting.append(stack.call("held")),
        lambda: waiting and stack.admin("POST", f"/calls/{waiting.pop(0)['id']}/approve"),
        lambda: stack.advance(chance.choice([30, 200, 2000, 2 * HOUR])),
        lambda: stack.advance(200),
        stack.roll_up,
        lambda: together(2, lambda _: stack.roll_up()),
    ]
    for number in range(60):
        chance.choice(steps)()
        if number % 6 == 5:
            assert reported(stack) == counted_from_history(stack)
    stack.advance(25 * HOUR)
    stack.roll_up()
    assert reported(stack) == counted_from_history(stack) != Counter()


def test_a_roll_up_that_is_overtaken_by_a_later_one_changes_nothing(stack):
    stack.call("get")
    stack.advance(200)
    gate, held = Gate(), []

    def hold_the_first(request, send):
        if request.operation == "PutItem" and not held:
            held.append(request)
            gate.hold()
        return send()

    with stack.intercepting(hold_the_first):
        slow = stack.start(stack.roll_up)
        gate.await_arrivals()
        for _ in range(2):
            stack.call("get")
            stack.advance(HOUR)
        stack.roll_up()
        gate.open()
        slow.result()
    assert reported(stack) == counted_from_history(stack)


def test_rolled_up_history_is_not_read_again(stack):
    def records_read():
        read = []

        def watch(request, send):
            reply = send()
            read.extend(reply.get("Items", ()) if request.touches("log#") else ())
            return reply

        with stack.intercepting(watch):
            stack.admin("GET", "/stats")
        return len(read)

    stack.call("held")
    for _ in range(30):
        stack.call("get")
    assert records_read() == 31
    stack.advance(200)
    stack.roll_up()
    # The call that still waits, and the one that marks where counting stopped.
    assert records_read() == 2


def test_hours_limits_the_report(stack):
    stack.call("get")
    stack.advance(3 * HOUR)
    stack.roll_up()
    stack.call("post")
    assert {key[0] for key in reported(stack, hours=2)} == {"post"}
    assert {key[0] for key in reported(stack, hours=5)} == {"get", "post"}


def test_statistics_span_midnight_and_several_days(stack):
    zone = timezone(timedelta(hours=-5))
    midnight = datetime.now(zone).replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=2)
    for minutes, calls in [(-10, 2), (10, 3), (23 * 60 + 30, 1), (3 * 24 * 60 + 5, 4)]:
        stack.advance((midnight + timedelta(minutes=minutes)).timestamp() - time.time())
        stack.roll_up()
        for _ in range(calls):
            stack.call("get")

    query = urlencode({"hours": 7 * 24, "step": 24 * HOUR, "origin": midnight.isoformat()})
    counted = stack.admin("GET", f"/stats?{query}").json

    days = [
        ((datetime.fromisoformat(each["start"]) - midnight).days, each["calls"])
        for each in counted["periods"]
    ]
    assert days == [(-1, 2), (0, 4), (3, 4)]
    assert (counted["total"]["calls"], counted["total"]["hits"], counted["total"]["hit_rate"]) == (10, 7, 0.7)
    assert stack.admin("GET", "/stats?step=90").status == 400


def test_nested_calls_count_once_with_what_they_saved(stack, upstream):
    stack.apply(
        tools={"lookup": read(upstream, cost=0.5), "report": calling("lookup", reuse=None, cost=0.25)}
    )
    for _ in range(10):
        stack.call("report")

    for _ in ("as recorded", "as rolled up"):
        counted = stack.admin("GET", "/stats").json
        lookup = counted["tools"]["lookup"]
        assert (lookup["calls"], lookup["nested"], lookup["hits"]) == (10, 10, 9)
        assert (counted["total"]["cost"], counted["total"]["saved_cost"]) == (3, 4.5)
        stack.advance(200)
        stack.roll_up()


def test_failures_are_told_apart_from_first_calls(stack, upstream):
    upstream.on("/", Reply(status=500))
    for _ in range(3):
        stack.call("get")

    total = stack.admin("GET", "/stats").json["total"]

    assert (total["failed"], total["failed_misses"]) == (3, {"cold": 3})


def test_a_report_reads_a_bounded_number_of_calls_and_says_where_it_stopped(stack, monkeypatch):
    monkeypatch.setattr(statistics, "_MOST_UNROLLED", 3)
    for _ in range(5):
        stack.call("get")

    counted = stack.admin("GET", "/stats").json
    assert (counted["total"]["calls"], bool(counted["counted_until"])) == (3, True)
    stack.advance(200)
    stack.roll_up()
    counted = stack.admin("GET", "/stats").json
    assert (counted["total"]["calls"], counted["counted_until"]) == (5, None)
