"""No request leans on one partition, or waits for one, more than it must."""

import time
from types import SimpleNamespace

import pytest

from tests.support.stack import outage
from tests.support.tools import Held, at_first, calling, is_bump, is_lookup, kept, read, served, write
from tests.support.upstream import Reply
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


def with_secrets(stack, upstream, count, per="environment", **owner):
    """An agent whose tool sends no secret, and whose upstream echoes the ID that it is asked for."""
    upstream.on("/read", lambda seen: seen.json["id"])
    names = [f"key_{number}" for number in range(count)]
    stack.apply(secrets={name: {"per": per} for name in names}, tools={"read": read(upstream)})
    for name in names:
        stack.set_secret(name, f"value-of-{name}-end", **owner)
    stack.restart()


def is_redacted(stack, text, **scope):
    return stack.call("read", {"id": text}, refresh=True, **scope)["result"].startswith("[redacted")


def secrets_read(requests):
    lookups = [each.parameters["RequestItems"] for each in requests if each.operation == "BatchGetItem"]
    keys = [key for lookup in lookups for asked in lookup.values() for key in asked["Keys"]]
    return sum(key["pk"]["S"].startswith("secret#") for key in keys)


@pytest.mark.parametrize(("count", "later"), [(3, 3), (50, 0)])
def test_a_turn_of_misses_reads_the_secrets_once_and_many_are_kept(stack, upstream, count, later):
    with_secrets(stack, upstream, count)
    for round, expected in enumerate((count, later)):
        echoes = [f"value-of-key_{number % count}-end {round} {number}" for number in range(25)]
        with stack.counting() as requests:
            calls = turn(stack, "read", echoes).json["items"]

        assert all(call["result"].startswith("[redacted") for call in calls)
        assert secrets_read(requests) == expected


def test_a_secret_is_redacted_as_soon_as_it_is_set_and_no_longer_once_it_is_unset(stack, upstream):
    with_secrets(stack, upstream, 5)
    assert not is_redacted(stack, "the-next-value")
    stack.set_secret("key_1", "the-next-value")
    assert is_redacted(stack, "the-next-value")
    assert stack.admin("DELETE", "/secrets/key_1?environment=production").status == 204
    assert not is_redacted(stack, "the-next-value")


def test_each_owners_kept_secrets_are_its_own(stack, upstream):
    with_secrets(stack, upstream, 5, "account", account="acme")

    assert not is_redacted(stack, "value-of-key_1-end", account="other")
    assert is_redacted(stack, "value-of-key_1-end", account="acme")


def is_secret_put(request):
    return request.operation == "PutItem" and request.touches("secret#")


def test_secrets_that_were_read_while_one_was_being_set_are_not_kept(stack, upstream):
    with_secrets(stack, upstream, 5)

    def read_first(send):
        assert not is_redacted(stack, "the-next-value")
        return send()

    with at_first(stack, is_secret_put, read_first):
        stack.set_secret("key_1", "the-next-value")

    assert is_redacted(stack, "the-next-value")


def test_a_secret_whose_setting_failed_and_landed_late_is_redacted(stack, upstream, pauses):
    with_secrets(stack, upstream, 5)
    late = []

    def hold_up(request, send):
        if is_secret_put(request):
            late.append(send)
            raise outage()
        return send()

    with stack.intercepting(hold_up):
        body = {"value": "the-next-value", "environment": "production"}
        assert stack.admin("PUT", "/secrets/key_1", body).status == 503
    assert not is_redacted(stack, "the-next-value")
    late[0]()

    assert is_redacted(stack, "the-next-value")


def test_a_secret_that_moved_no_stamp_is_redacted_within_a_minute(stack, upstream):
    with_secrets(stack, upstream, 5)
    assert not is_redacted(stack, "the-next-value")
    with stack.intercepting(lambda request, send: as_unsent(request) if is_bump(request) else send()):
        stack.set_secret("key_1", "the-next-value")
    stack.advance(60)

    assert is_redacted(stack, "the-next-value")


def as_unsent(request):
    return {"Attributes": request.parameters["Key"]}


ONE_ID = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}


def declared(upstream, **more):
    """Tools of which none can depend on the "any write" stamp."""
    tools = {
        "order": read(upstream, parameters=ONE_ID, reads=["order:{id}"]),
        "write": write(upstream, writes=["order:{id}"]),
    }
    return tools | more


def stamps_moved(stack, tool="write"):
    with stack.counting() as requests:
        stack.call(tool, {"id": 1})
    return len(list(filter(is_bump, requests)))


def test_a_write_moves_only_its_records_stamp_where_every_read_names_its_records(stack, upstream):
    stack.apply(tools=declared(upstream))
    for id in (1, 2):
        stack.call("order", {"id": id})

    assert stamps_moved(stack) == 1
    assert [served(stack.call("order", {"id": id})) for id in (1, 2)] == ["invalidated", "hit"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"reuse": None, "read_only": True},
        {"reads": ["other:{id}"], "parameters": ONE_ID | {"required": []}},
        {"reads": ["other:{id}"], "parameters": ONE_ID | {"properties": {"id": {"type": "array"}}}},
        {
            "reads": ["other:{id}"],
            "parameters": ONE_ID | {"properties": {"id": {"type": ["string", "null"]}}},
        },
    ],
    ids=["undeclared", "not reused", "optional", "list", "null"],
)
def test_it_moves_the_any_write_stamp_too_where_a_read_may_name_none(stack, upstream, settings):
    stack.apply(tools=declared(upstream, read=read(upstream, **settings)))

    assert stamps_moved(stack) == 2


def test_a_new_reader_stores_nothing_while_a_write_that_passed_its_stamp_by_may_land(stack, upstream):
    stack.apply(tools=declared(upstream))
    held = Held(stack, upstream, "write", {"id": 1}, reply=Reply({}, 202))
    stack.apply(tools=declared(upstream, read=read(upstream)))
    assert kept(stack.call("read")) == "write_in_flight"
    held.finish()
    stack.advance(50)
    stack.apply(tools=declared(upstream, read=read(upstream, description="Another edit ends no wait.")))
    assert kept(stack.call("read")) == "write_in_flight"
    stack.advance(26)

    assert [served(stack.call("read")) for _ in range(2)] == ["cold", "hit"]
    stack.call("write", {"id": 1})
    assert served(stack.call("read")) == "invalidated"


def test_a_write_that_may_outlast_that_wait_marks_the_stamp_in_any_case(stack, upstream):
    long = {"caller": {}, "timeout": 600, "writes": ["order:1"]}
    stack.apply(tools=declared(upstream, long=long))
    assert stack.gateway("POST", "/tools/long/calls", {"arguments": {}, "code": "v1"}).json["status"] == "run"
    stack.apply(tools=declared(upstream, long=long, read=read(upstream)))
    stack.advance(300)

    assert kept(stack.call("read")) == "write_in_flight"


def test_a_result_from_before_writes_passed_the_stamp_by_never_comes_back(stack, upstream):
    reading, writing = read(upstream), read(upstream, reuse=None)
    stack.apply(tools=declared(upstream, read=reading))
    stack.call("read")
    # To make a read a write and a read again drops none of its results.
    stack.apply(tools=declared(upstream, read=writing))
    assert stamps_moved(stack) == 1
    stack.apply(tools=declared(upstream, read=reading))
    stack.advance(80)

    assert served(stack.call("read")) == "invalidated"


@pytest.mark.parametrize("keeps_a_reader", [False, True])
def test_a_run_from_before_writes_passed_the_stamp_by_gets_no_result_that_one_overtook(
    stack, upstream, keeps_a_reader
):
    pause = read(upstream, "/pause", reads=[])
    readers = {"read": read(upstream), "pause": pause, "twice": calling("read", "pause", "read")}
    stack.apply(tools=declared(upstream, **readers))
    held = Held(stack, upstream, "twice", path="/pause")
    stack.apply(tools=declared(upstream, **({"other": read(upstream)} if keeps_a_reader else {})))
    assert stamps_moved(stack) == (2 if keeps_a_reader else 1)

    before, _, after = held.finish()["result"]

    assert after["run"] > before["run"]


def test_results_that_an_edit_keeps_still_feel_any_write(stack, upstream):
    stack.apply(tools=declared(upstream, read=read(upstream)))
    stack.call("read")
    stack.apply(keep_results=True, tools=declared(upstream, read=read(upstream, reads=["other"])))
    assert served(stack.call("read")) == "hit"
    stack.call("write", {"id": 1})
    assert served(stack.call("read")) == "invalidated"

    stack.apply(tools=declared(upstream))
    assert stamps_moved(stack) == 1


def marks_on_stamps(stack):
    return [set(item["marks"]["SS"]) for item in stack.raw_items() if "marks" in item]


@pytest.mark.parametrize("status", [202, 500])
def test_writes_of_unknown_outcome_leave_one_mark_which_lasts_as_long_as_the_last(stack, upstream, status):
    stack.sweep("stamp#")
    upstream.on("/write", Reply({}, status))
    stack.apply(tools={"read": read(upstream), "write": write(upstream)})
    for _ in range(20):
        stack.advance(1)
        stack.call("write")

    assert [len(marks) for marks in marks_on_stamps(stack)] == [1, 1]
    stack.advance(50)
    assert kept(stack.call("read")) == "write_in_flight"
    stack.advance(8)
    assert kept(stack.call("read")) == "stored"


def test_such_a_write_leaves_the_mark_of_one_that_may_land_later(stack, upstream):
    upstream.on("/", Reply({}, 202))
    upstream.on("/read", {})
    tools = {"read": read(upstream), "slow": write(upstream), "quick": write(upstream, timeout=5)}
    stack.apply(tools=tools)
    stack.call("slow")
    stack.call("quick")
    stack.advance(45)

    assert kept(stack.call("read")) == "write_in_flight"


def test_a_write_that_succeeds_leaves_the_mark_of_one_that_may_still_land(stack, upstream):
    upstream.on("/unsure", Reply({}, 202))
    stack.apply(
        tools={"read": read(upstream), "unsure": write(upstream, "/unsure"), "write": write(upstream)}
    )
    stack.call("unsure")
    stack.advance(1)
    stack.call("write")

    assert kept(stack.call("read")) == "write_in_flight"
