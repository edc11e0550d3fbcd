"""What can't be recorded first doesn't run. Once a tool has run, no store failure hides its result."""

import random
from contextlib import suppress

import pytest
from botocore.exceptions import ClientError

from tests.support.stack import outage
from tests.support.tools import (
    TIMEOUT,
    Held,
    at_first,
    calling,
    clear,
    invalidate,
    is_bump,
    is_claim,
    is_finish,
    is_history,
    is_lookup,
    is_unmark,
    kept,
    read,
    served,
    waiting,
    write,
)
from toolstash.store import dynamodb

LARGE = random.Random(0).randbytes(300_000).hex()


@pytest.fixture(autouse=True)
def agent(stack, upstream):
    stack.apply(tools={"read": read(upstream), "write": write(upstream), "parent": calling("write", "read")})


@pytest.fixture
def impatient(monkeypatch):
    """A failure that lasts needn't be retried for the test to see its effect."""
    monkeypatch.setattr(dynamodb, "RETRY_SECONDS", 0)


def post(stack, tool):
    return stack.gateway("POST", f"/tools/{tool}/calls", {})


def is_s3(request):
    return request.service == "s3"


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("tool", ["read", "write"])
@pytest.mark.parametrize("is_warm", [True, False])
def test_when_the_opening_read_fails_nothing_runs(stack, upstream, tool, is_warm):
    stack.call("read")
    if not is_warm:
        stack.restart()
    with stack.failing():
        response = post(stack, tool)

    assert (response.status, response.headers["content-type"]) == (503, "application/problem+json")
    assert len(upstream.requests) == 1


def test_a_table_that_keeps_throttling_is_given_up_after_a_few_tries(stack, upstream):
    def throttle(request, send):
        raise ClientError({"Error": {"Code": "ThrottlingException"}}, request.operation)

    with stack.intercepting(throttle), stack.counting() as attempts:
        response = post(stack, "read")

    assert (response.status, upstream.requests) == (503, [])
    assert "ThrottlingException" in response.json["detail"]
    assert 2 <= len(attempts) <= 7


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("landed", [False, True])
def test_a_write_that_cant_mark_every_stamp_does_not_run_and_leaves_no_mark(stack, upstream, landed):
    def fail(send):
        if landed:
            send()
        raise outage()

    stack.sweep("stamp#")
    with at_first(stack, is_bump, fail):
        response = post(stack, "write")

    assert (response.status, upstream.requests) == (503, [])
    assert not any("marks" in item for item in stack.raw_items())


@pytest.mark.usefixtures("impatient")
def test_a_clear_or_invalidate_that_wasnt_recorded_says_so(stack):
    with stack.failing(lambda request: request.operation == "UpdateItem"):
        assert stack.admin("POST", "/tools/read/clear").status == 503
        assert stack.gateway("POST", "/invalidate", {}).status == 503


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("step", "expected"),
    [(is_claim, "store_unavailable"), (is_finish, "store_unavailable"), (is_history, "stored")],
)
def test_a_later_failure_leaves_a_reads_result_intact(stack, step, expected):
    with stack.failing(step):
        call = stack.call("read")

    assert (call["status"], call["result"], kept(call)) == ("succeeded", {"run": 1}, expected)


@pytest.mark.usefixtures("impatient")
def test_the_history_of_a_turn_says_that_its_results_could_not_be_stored(stack):
    turn = {"calls": [{"tool": "read", "arguments": {"id": id}} for id in (1, 2)]}
    with stack.failing(is_finish):
        calls = stack.gateway("POST", "/calls", turn).json["items"]

    recorded = stack.admin("GET", "/calls").json["items"]

    assert [kept(call) for call in calls] == ["store_unavailable"] * 2
    assert {call["id"]: call["cache"] for call in recorded} == {call["id"]: call["cache"] for call in calls}


@pytest.mark.usefixtures("impatient")
def test_a_hit_needs_no_write(stack):
    stack.call("read")
    with stack.failing(lambda request: not is_lookup(request)):
        assert served(stack.call("read")) == "hit"


@pytest.mark.usefixtures("impatient")
def test_a_store_that_goes_down_during_a_write_hides_no_result_and_repeats_nothing(stack, upstream):
    stack.call("read")
    with stack.failing(lambda request: bool(upstream.seen("/write"))):
        call = stack.call("write")

    assert (call["status"], call["result"]) == ("succeeded", {"run": 2})
    assert len(upstream.seen("/write")) == 1
    assert kept(stack.call("read")) == "write_in_flight"
    stack.advance(TIMEOUT + 33)
    assert kept(stack.call("read")) == "stored"


@pytest.mark.usefixtures("impatient")
def test_a_parent_that_has_written_gets_no_503_which_would_invite_a_retry(stack, upstream):
    with stack.failing(lambda request: bool(upstream.requests)):
        response = post(stack, "parent")

    assert (response.status, response.json["status"]) == (200, "failed")
    assert "`read` did not run: the store is unavailable" in response.json["error"]["message"]
    assert [request.path for request in upstream.requests] == ["/write"]


@pytest.mark.usefixtures("impatient")
def test_a_waiter_that_cant_look_again_runs_for_itself(stack, upstream):
    leader = Held(stack, upstream, "read")
    [waiter] = waiting(stack, 1, "read")
    with stack.failing(is_lookup):
        call = waiter.result()

    assert (call["result"], kept(call)) == ({"run": 2}, "store_unavailable")
    assert kept(leader.finish()) == "stored"


def test_a_failed_upload_leaves_the_result_intact_and_nobody_waiting(stack, upstream):
    upstream.on("/read", LARGE)
    with stack.failing(is_s3):
        call = stack.call("read")
    with stack.counting() as requests:
        assert kept(stack.call("read")) == "stored"

    assert (call["result"] == LARGE, kept(call)) == (True, "store_unavailable")
    assert len(list(filter(is_lookup, requests))) == 1


def test_a_secret_that_cant_be_opened_gives_503_and_leaves_nobody_waiting(stack, upstream):
    stack.apply(secrets={"key": {}}, tools={"read": read(upstream, "/?key=${secret:key}")})
    stack.set_secret("key", "first-value")
    stack.restart()
    with stack.failing(lambda request: request.service == "kms"):
        assert (post(stack, "read").status, upstream.requests) == (503, [])
    with stack.counting() as requests:
        assert kept(stack.call("read")) == "stored"

    assert len(list(filter(is_lookup, requests))) == 1


def test_a_result_that_cant_be_downloaded_is_made_again(stack, upstream):
    upstream.on("/read", LARGE)
    stack.call("read")
    with stack.failing(lambda request: request.operation == "GetObject"):
        call = stack.call("read")

    assert (call["result"] == LARGE, served(call), kept(call)) == (True, "cold", "stored")


def story(stack, upstream):
    """Reads and changes, with how each read was served."""
    changes = [
        lambda: None,
        lambda: stack.call("write"),
        lambda: invalidate(stack),
        lambda: clear(stack, "read"),
        lambda: stack.apply(tools={"read": read(upstream, "/edited")}),
    ]
    calls = []
    for change in changes:
        change()
        calls += [stack.call("read"), stack.call("read")]
    assert [served(call) for call in calls[::2]] == [
        "cold",
        "invalidated",
        "invalidated",
        "cleared",
        "edited",
    ]
    assert [served(call) for call in calls[1::2]] == ["hit"] * 5
    assert len(upstream.requests) == 6
    assert len(stack.admin("GET", "/calls").json["items"]) == 11


def test_every_store_request_may_be_sent_twice(stack, upstream):
    def twice(request, send):
        with suppress(ClientError):
            send()
        return send()

    with stack.intercepting(twice):
        story(stack, upstream)


@pytest.mark.parametrize("step", [is_lookup, is_claim, is_finish, is_bump, is_unmark, is_history])
def test_one_lost_reply_goes_unnoticed(stack, upstream, step):
    def lose_reply(send):
        send()
        raise outage()

    with at_first(stack, step, lose_reply):
        calls = [stack.call("write"), stack.call("read"), stack.call("read")]

    assert [call["result"] for call in calls] == [{"run": 1}, {"run": 2}, {"run": 2}]
    assert len(stack.admin("GET", "/calls").json["items"]) == 3


def leaving_unprocessed(is_left):
    """Batch reads leave the keys unread for which `is_left(key, keys)` holds."""

    def interceptor(request, send):
        if request.operation != "BatchGetItem":
            return send()
        [(name, asked)] = request.parameters["RequestItems"].items()
        left = [key for key in asked["Keys"] if is_left(key, asked["Keys"])]
        items = send()["Responses"][name]
        return {
            "Responses": {name: [item for item in items if {"pk": item["pk"], "sk": item["sk"]} not in left]},
            "UnprocessedKeys": {name: {"Keys": left}} if left else {},
        }

    return interceptor


def test_unprocessed_keys_are_asked_for_again(stack, upstream):
    with stack.intercepting(leaving_unprocessed(lambda key, keys: key not in keys[:2])):
        story(stack, upstream)


def test_a_stamp_that_stays_unread_is_not_taken_for_absent(stack, upstream):
    stack.call("read")
    stack.call("write")
    with stack.intercepting(leaving_unprocessed(lambda key, keys: key["pk"]["S"].startswith("stamp#"))):
        assert post(stack, "read").status == 503

    assert len(upstream.requests) == 2


def test_an_unprocessed_write_is_sent_again(stack):
    def leave_all(request, send):
        if is_history(request) and not left:
            left.append(request)
            return {"UnprocessedItems": request.parameters["RequestItems"]}
        return send()

    left = []
    with stack.intercepting(leave_all):
        call = stack.call("read")

    assert left
    assert stack.admin("GET", f"/calls/{call['id']}").status == 200
