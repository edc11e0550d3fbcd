from contextlib import suppress

import pytest
from botocore.exceptions import ClientError

from tests.support.stack import outage, together
from tests.support.upstream import Gate, Reply

DAY = 24 * 3600
KEY = {"Idempotency-Key": "order-7"}


@pytest.fixture(autouse=True)
def tools(stack, upstream):
    pay = {
        "parameters": {"type": "object", "properties": {"cents": {"type": "integer", "default": 100}}},
        "http": {"method": "POST", "url": upstream.url + "/pay"},
    }
    stack.apply(tools={"pay": pay, "slow_pay": {**pay, "timeout": 60}, "held_pay": {**pay, "approval": True}})


@pytest.mark.parametrize("tool", ["pay", "slow_pay"])
def test_eight_requests_at_once_cause_one_run_and_get_the_same_call(stack, upstream, tool):
    calls = together(8, lambda _: stack.call(tool, headers=KEY))
    assert calls == [calls[0]] * 8
    assert calls[0]["result"] == {"run": 1}
    assert len(upstream.requests) == len(stack.admin("GET", "/calls").json["items"]) == 1


def test_a_repeat_waits_for_a_first_request_that_is_still_running(stack, upstream):
    gate = Gate()
    upstream.on("/pay", lambda _: gate.hold() or {"paid": True})
    first = stack.start(stack.call, "pay", headers=KEY)
    gate.await_arrivals()

    def open_once_it_waits(request, send):
        reply = send()
        if request.touches("log#"):
            gate.open()
        return reply

    with stack.intercepting(open_once_it_waits):
        assert stack.call("pay", headers=KEY) == first.result()


def test_a_repeated_request_for_approval_is_one_request(stack):
    assert stack.call("held_pay", headers=KEY)["id"] == stack.call("held_pay", headers=KEY)["id"]
    assert len(stack.admin("GET", "/calls").json["items"]) == 1


def test_without_a_key_two_writes_are_two_writes(stack):
    assert [stack.call("pay")["result"] for _ in range(2)] == [{"run": 1}, {"run": 2}]


def test_the_key_is_for_one_tool_and_one_input(stack):
    first = stack.call("pay", headers=KEY)
    assert stack.call("pay", {"cents": 100.0}, headers=KEY) == first
    assert stack.gateway("POST", "/tools/pay/calls", {"arguments": {"cents": 5}}, headers=KEY).status == 409
    assert stack.gateway("POST", "/tools/slow_pay/calls", headers=KEY).status == 409


def test_the_key_is_per_scope_and_lasts_a_day(stack):
    assert stack.call("pay", headers=KEY, person="user-1")["result"] == {"run": 1}
    assert stack.call("pay", headers=KEY, person="user-2")["result"] == {"run": 2}
    stack.advance(DAY - 10)
    assert stack.call("pay", headers=KEY, person="user-1")["result"] == {"run": 1}
    stack.advance(20)
    assert stack.call("pay", headers=KEY, person="user-1")["result"] == {"run": 3}


def test_a_failed_call_is_not_run_again(stack, upstream):
    upstream.on("/pay", Reply({"why": "declined"}, 500))
    first = stack.call("pay", headers=KEY)
    assert (first["status"], stack.call("pay", headers=KEY)) == ("failed", first)
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("lands", [False, True])
@pytest.mark.parametrize("prefix", ["once#", "log#", "stamp#"])
def test_a_request_that_was_refused_leaves_its_key_free(stack, upstream, prefix, lands):
    def fail(request, send):
        if request.operation in ("PutItem", "UpdateItem") and request.touches(prefix):
            if lands:
                with suppress(ClientError):
                    send()
            raise outage()
        return send()

    with stack.intercepting(fail):
        assert stack.gateway("POST", "/tools/pay/calls", headers=KEY).status == 503
    assert upstream.requests == []
    assert stack.call("pay", headers=KEY)["result"] == {"run": 1}


class Killed(BaseException):
    pass


def die_at(stack, prefix, operation):
    def die(request, send):
        if request.operation == operation and request.touches(prefix):
            raise Killed
        return send()

    with stack.intercepting(die), pytest.raises(Killed):
        stack.call("pay", headers=KEY)
    stack.advance(40)


def test_a_request_that_died_before_it_could_run_is_taken_over(stack):
    die_at(stack, "log#", "PutItem")
    assert stack.call("pay", headers=KEY)["result"] == {"run": 1}


def test_a_request_that_died_after_its_write_is_not_repeated(stack, upstream):
    die_at(stack, "reply#", "BatchWriteItem")
    assert stack.call("pay", headers=KEY)["error"]["code"] == "worker_lost"
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("key", ["", "k" * 257, "clé"])
def test_a_malformed_key_is_refused(stack, upstream, key):
    assert stack.gateway("POST", "/tools/pay/calls", headers={"Idempotency-Key": key}).status == 400
    assert upstream.requests == []
