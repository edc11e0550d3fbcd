"""No request leans on one partition, or waits for one, more than it must."""

import time
from types import SimpleNamespace

import pytest

from tests.support.tools import is_lookup, read, served
from toolstash.services.runtime import current_runtime
from toolstash.store import dynamodb


def turn(stack, tool, ids, **options):
    calls = [{"tool": tool, "arguments": {"id": id}} for id in ids]
    return stack.gateway("POST", "/calls", {"calls": calls}, **options)


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between attempts at DynamoDB. They take no time, and no other time passes."""
    made = []
    monkeypatch.setattr(dynamodb, "time", SimpleNamespace(monotonic=lambda: sum(made), sleep=made.append))
    return made


def reading_only(count):
    """Each lookup gets that many of its keys, and the rest come back unprocessed."""

    def interceptor(request, send):
        if not is_lookup(request):
            return send()
        [(table, asked)] = request.parameters["RequestItems"].items()
        asked["Keys"], rest = asked["Keys"][:count], asked["Keys"][count:]
        return send() | {"UnprocessedKeys": {table: {"Keys": rest}} if rest else {}}

    return interceptor


def test_a_partly_throttled_read_backs_off_while_it_gets_on(stack, upstream, pauses):
    stack.apply(tools={"read": read(upstream)})
    turn(stack, "read", range(20))
    pauses.clear()
    with stack.intercepting(reading_only(5)):
        calls = turn(stack, "read", range(20)).json["items"]

    assert [served(call) for call in calls] == ["hit"] * 20
    assert len(pauses) == 4
    assert pauses == sorted(pauses)
    assert pauses[-1] >= 0.08


@pytest.mark.parametrize(("records", "at_once"), [(0, 1), (20, 15)], ids=["one batch", "many batches"])
def test_a_read_that_only_trickles_gets_503_at_one_deadline(stack, upstream, pauses, records, at_once):
    def trickle(request, send):
        [(table, asked)] = request.parameters["RequestItems"].items()
        return {"Responses": {}, "UnprocessedKeys": {table: {"Keys": asked["Keys"][at_once:]}}}

    stack.apply(tools={"read": read(upstream, reads=[f"{number}:{{id}}" for number in range(records)])})
    stack.call("read", {"id": "warms the instance"})
    with stack.intercepting(trickle), stack.counting() as sent:
        response = turn(stack, "read", range(25))

    assert (response.status, len(upstream.requests)) == (503, 1)
    assert 1 < sum(pauses) <= dynamodb.PATIENCE_SECONDS
    assert len(sent) < 30


def erase(stack, person):
    asked = {"environment": "production", "account": "acme", "person": person}
    return stack.admin("POST", "/erase", asked).json["id"]


def reads_open_erasures(request):
    return request.operation == "Query" and request.touches("erase#open")


@pytest.fixture
def erasing(stack, upstream):
    stack.runs_worker = False
    stack.apply(tools={"read": read(upstream, reads=[])})
    yield
    stack.sweep("erase#")


def test_asking_for_an_erasure_or_after_it_reads_no_other(stack, erasing):
    with stack.counting() as requests:
        ids = [erase(stack, f"user-{number}") for number in range(3)]
        stack.advance(7)
        stack.worker_events.clear()
        assert stack.admin("GET", f"/erase/{ids[0]}").json["status"] == "running"

    assert not any(map(reads_open_erasures, requests))
    assert [event["action"] for event in stack.worker_events] == ["sweep"]


def test_old_erasures_are_forgotten_together_but_for_an_unfinished_one(stack, erasing):
    erase(stack, "finished")
    stack.sweep("erase#")
    erase(stack, "unfinished")
    stack.advance(10 * 86400)
    erase(stack, "new")

    assert sorted(current_runtime().store.agents.current(stack.agent).erasures.values()) == [3, 4]


def test_a_sweep_takes_a_quarter_of_a_partition_at_most(stack, erasing, monkeypatch):
    for id in range(3):
        stack.call("read", {"id": id}, account="acme", person="user")
    id, pages = erase(stack, "user"), []

    def in_full_pages(request, send):
        if request.operation != "Scan":
            return send()
        pages.append(time.time())
        # What 1 MB costs. The first three pages are of nobody's items.
        cost = {"ConsumedCapacity": {"CapacityUnits": 256}}
        if len(pages) <= 3:
            return cost | {"Items": [], "LastEvaluatedKey": {"pk": {"S": "a"}, "sk": {"S": "-"}}}
        del request.parameters["ExclusiveStartKey"]
        return send() | cost

    stack.advance(7)
    monkeypatch.setattr(time, "sleep", stack.advance)
    with stack.intercepting(in_full_pages):
        stack.run_worker(stack.worker_events.pop())

    assert stack.admin("GET", f"/erase/{id}").json["counts"]["results"] == 3
    assert 3 * 256 / (pages[3] - pages[0]) <= 3000 / 4 + 5
