import secrets

import pytest

from tests.support.stack import outage, together
from tests.support.upstream import Gate
from toolstash.services.calls.background import QUEUED_SECONDS
from toolstash.services.calls.worker import SILENCE_SECONDS

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def tools(stack, upstream):
    stack.apply(
        tools={
            "report": {"http": {"url": upstream.url + "/report"}, "timeout": 120, "reuse": {"ttl": 600}},
            "export": {"http": {"method": "POST", "url": upstream.url + "/export"}, "timeout": 120},
        }
    )


def call_and_stop_waiting(stack, tool, **options):
    """Its reply when no worker has answered in 25 s."""
    stack.runs_worker = False

    def time_passes(request, send):
        if request.operation == "Invoke":
            stack.advance(25)
        return send()

    with stack.intercepting(time_passes):
        return stack.gateway("POST", f"/tools/{tool}/calls", **options)


def fetch(stack, call, **options):
    return stack.gateway("GET", f"/calls/{call['id']}", **options)


def test_a_slow_tool_that_ends_in_time_is_answered_at_once_and_is_then_a_hit_with_no_worker(stack):
    first, second = stack.call("report"), stack.call("report")
    assert (first["result"], first["cache"]["stored"]) == ({"run": 1}, True)
    assert (second["result"], second["cache"]["status"]) == ({"run": 1}, "hit")
    assert len(stack.worker_events) == 1


def test_a_call_that_got_202_keeps_its_whole_result_for_a_day(stack, upstream):
    large = secrets.token_hex(500_000)
    upstream.on("/export", {"rows": large})
    response = call_and_stop_waiting(stack, "export")
    assert (response.status, response.json["status"]) == (202, "running")
    stack.run_worker(stack.worker_events[0])
    stack.advance(DAY - 60)
    assert fetch(stack, response.json).json["result"] == {"rows": large}
    stack.advance(120)
    assert fetch(stack, response.json).json["truncated"] is True


def test_an_event_delivered_many_times_writes_once(stack, upstream):
    call = call_and_stop_waiting(stack, "export").json
    together(4, lambda _: stack.run_worker(stack.worker_events[0]))
    stack.run_worker(stack.worker_events[0])
    assert fetch(stack, call).json["result"] == {"run": 1}
    assert len(upstream.requests) == 1


def test_identical_slow_calls_share_one_run(stack, upstream):
    gate = Gate()
    upstream.on("/report", lambda _: gate.hold() or {"done": True})
    calls = [call_and_stop_waiting(stack, "report").json for _ in range(3)]
    workers = [stack.start(stack.run_worker, event) for event in stack.worker_events]
    gate.await_arrivals()
    gate.open()
    for worker in workers:
        worker.result()
    assert [fetch(stack, call).json["result"] for call in calls] == [{"done": True}] * 3
    assert len(upstream.requests) == 1


def test_a_call_that_no_worker_takes_fails_and_is_not_run_late(stack, upstream):
    call = call_and_stop_waiting(stack, "export").json
    stack.advance(QUEUED_SECONDS)
    stack.run_worker(stack.worker_events[0])
    assert fetch(stack, call).json["error"]["code"] == "worker_lost"
    assert upstream.requests == []


def test_a_call_whose_worker_died_ends_as_failed_and_is_not_run_again(stack, upstream):
    class Killed(BaseException):
        pass

    def die_after_the_run(request, send):
        if upstream.requests:
            raise Killed
        return send()

    call = call_and_stop_waiting(stack, "export").json
    with stack.intercepting(die_after_the_run), pytest.raises(Killed):
        stack.run_worker(stack.worker_events[0])
    assert fetch(stack, call).json["status"] == "running"

    stack.advance(SILENCE_SECONDS + 1)
    stack.run_worker(stack.worker_events[0])

    ended = fetch(stack, call)
    assert (ended.status, ended.json["status"], ended.json["error"]["code"]) == (200, "failed", "worker_lost")
    assert stack.admin("GET", "/calls").json["items"][0]["status"] == "failed"
    assert len(upstream.requests) == 1


def test_a_hand_over_that_fails_gets_503_and_its_event_runs_nothing(stack, upstream):
    stack.runs_worker = False

    def lose_the_reply(request, send):
        reply = send()
        if request.operation == "Invoke":
            raise outage()
        return reply

    with stack.intercepting(lose_the_reply):
        assert stack.gateway("POST", "/tools/export/calls").status == 503
    stack.run_worker(stack.worker_events[0])
    assert upstream.requests == []


def test_a_hand_over_that_only_seemed_to_fail_gives_the_result(stack, upstream):
    stack.runs_worker = False

    def deliver_and_lose_the_reply(request, send):
        reply = send()
        if request.operation == "Invoke":
            stack.run_worker(stack.worker_events[0])
            raise outage()
        return reply

    with stack.intercepting(deliver_and_lose_the_reply):
        assert stack.call("export")["result"] == {"run": 1}


def test_only_the_callers_own_scope_can_fetch_a_call(stack):
    key = stack.new_key(account="acme", person="*")
    call = stack.call("export", key=key, person="user-1")
    assert fetch(stack, call, key=key, person="user-1").json["result"] == {"run": 1}
    assert fetch(stack, call, key=key, person="user-2").status == 404
    assert fetch(stack, call, key=stack.new_key(person="user-1")).status == 404
