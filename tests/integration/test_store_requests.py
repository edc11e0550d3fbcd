"""One DynamoDB request: sent again after a stall, given up in time, and never retried once refused."""

import json
import threading
import time
from contextlib import contextmanager
from random import Random
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError, ConnectTimeoutError, ReadTimeoutError
from urllib3 import HTTPConnectionPool

from tests.support.models import point_aws_at
from tests.support.stack import WORKER
from tests.support.tools import is_bump, is_unmark, read, served, write
from tests.support.upstream import Gate, Reply, Upstream
from toolstash.services.runtime import current_runtime
from toolstash.store import dynamodb
from toolstash.store.errors import StoreRefused, store_error

DENIAL = "User: arn:aws:sts::123456789012:assumed-role/gateway is not authorized to perform: dynamodb:Query"


@pytest.fixture(autouse=True)
def agent(stack, upstream):
    stack.apply(tools={"read": read(upstream), "write": write(upstream)})
    stack.call("read", {"id": "warms the instance"})
    upstream.requests.clear()


def post(stack, tool):
    return stack.gateway("POST", f"/tools/{tool}/calls", {})


@contextmanager
def hooked(operation, hook):
    """`hook` sees each HTTP request of that operation before it is sent."""
    events = current_runtime().store.table.connection.client.meta.events

    def before_send(request, **_):
        hook(request)

    events.register(f"before-send.dynamodb.{operation}", before_send)
    try:
        yield
    finally:
        events.unregister(f"before-send.dynamodb.{operation}", before_send)


@contextmanager
def diverted(answer, operation, times=None):
    """Requests of one operation go over a real socket to a server that gives `answer`."""
    allowance = threading.Semaphore(times or 1000)

    def divert(request):
        if allowance.acquire(blocking=False):
            request.url = server.url

    with Upstream() as server, hooked(operation, divert):
        server.on("/", answer)
        yield server


def refusal(code, message, status=400):
    return Reply({"__type": f"com.amazonaws.dynamodb.v20120810#{code}", "message": message}, status)


def logged(caplog):
    return [record for record in caplog.records if record.msg.startswith("store ")]


def metrics(capsys):
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines() if '"_aws"' in line]
    return {name for line in lines for name in line if name.startswith("Store")}


@pytest.mark.parametrize("operation", ["BatchGetItem", "UpdateItem", "BatchWriteItem"])
def test_one_stall_goes_unnoticed(stack, upstream, capsys, operation):
    gate = Gate()
    with diverted(lambda request: gate.hold(), operation, times=1):
        calls = [stack.call("write"), stack.call("read"), stack.call("read")]
        gate.await_arrivals()
        gate.open()

    assert [call["result"] for call in calls] == [{"run": 1}, {"run": 2}, {"run": 2}]
    assert not metrics(capsys)


@contextmanager
def on_a_dead_connection(service):
    """The service's first request goes to a server that never answers. Gives each attempt, as it was sent."""
    events, attempts, gate = current_runtime().store.clients[service].meta.events, [], Gate()

    def divert(request, **_):
        attempts.append(request)
        if len(attempts) == 1:
            request.url = server.url

    with Upstream() as server:
        server.on("/", lambda request: gate.hold())
        events.register("before-send", divert)
        try:
            yield attempts
        finally:
            events.unregister("before-send", divert)
            gate.open()


@pytest.fixture
def timeouts(monkeypatch):
    """The read timeout of each request to AWS that met it."""
    met = []

    def noting(pool, err, url, timeout_value):
        met.append(timeout_value)
        raise_timeout(pool, err, url, timeout_value)

    raise_timeout = HTTPConnectionPool._raise_timeout
    monkeypatch.setattr(HTTPConnectionPool, "_raise_timeout", noting)
    return met


def test_a_dead_connection_to_kms_is_replaced_as_soon_as_the_tables(stack, upstream, timeouts):
    stack.apply(secrets={"key": {"per": "environment"}}, tools={"read": read(upstream)})
    stack.set_secret("key", "a-long-secret")
    stack.restart()
    with on_a_dead_connection("kms") as attempts:
        call = stack.call("read")

    assert (call["result"], len(attempts), set(timeouts)) == ({"run": 1}, 2, {dynamodb.ATTEMPT_SECONDS})


def test_so_is_one_to_s3_and_an_upload_waits_for_nothing_else(stack, upstream, timeouts):
    large = Random(0).randbytes(140_000).hex()
    upstream.on("/read", large)
    with on_a_dead_connection("s3") as attempts:
        stack.call("read")
    hit = stack.call("read")

    assert (served(hit), hit["result"], set(timeouts)) == ("hit", large, {dynamodb.ATTEMPT_SECONDS})
    assert "Expect" not in attempts[0].headers


def test_so_is_one_that_wakes_the_worker(stack, upstream, timeouts, monkeypatch):
    with Upstream() as service:
        service.on("/", Reply(b"", 202))
        point_aws_at(monkeypatch, "LAMBDA", service.url)
        # The stack stands in for the worker that it knows by name.
        monkeypatch.setenv("TOOLSTASH_WORKER", "elsewhere")
        stack.restart()
        with on_a_dead_connection("lambda"):
            erasure = stack.admin("POST", "/erase", {"environment": "production", "account": "acme"})
        stack.restart()

    assert (erasure.status, set(timeouts)) == (202, {dynamodb.ATTEMPT_SECONDS})
    assert [seen.json["action"] for seen in service.requests] == ["sweep"]
    monkeypatch.setenv("TOOLSTASH_WORKER", WORKER)


def test_a_table_that_is_only_slow_gets_longer_for_the_second_attempt(stack):
    def slowly(request):
        time.sleep(dynamodb.ATTEMPT_SECONDS + 0.1)
        return {"Responses": {}}

    with diverted(slowly, "BatchGetItem") as server:
        assert current_runtime().store.keys.find("admin", "absent") is None

    assert len(server.requests) == 2


def test_a_reply_that_is_cut_short_is_asked_for_again(stack):
    stack.call("read")
    with diverted(Reply(b'{"Responses": {"'), "BatchGetItem", times=1) as server:
        call = stack.call("read")

    assert (len(server.requests), served(call)) == (1, "hit")


def test_an_item_that_a_batch_leaves_unprocessed_is_sent_again_whole(stack):
    def leave_the_last(request):
        return {"UnprocessedItems": {name: puts[-1:] for name, puts in request.json["RequestItems"].items()}}

    turn = {"calls": [{"tool": "read", "arguments": {"id": id}} for id in (1, 2)]}
    with diverted(leave_the_last, "BatchWriteItem", times=1):
        _, second = stack.gateway("POST", "/calls", turn).json["items"]

    assert stack.admin("GET", f"/calls/{second['id']}").json["arguments"] == {"id": 2}


class Clock(threading.local):
    """Each thread's own time, which passes only while it waits for the table."""

    now = 0.0
    # The request in hand, when it was first sent, and how often.
    body, began, attempts = None, 0.0, 0

    def sleep(self, seconds):
        self.now += seconds


@pytest.mark.parametrize(("tool", "operation"), [("read", "BatchGetItem"), ("write", "UpdateItem")])
@pytest.mark.parametrize("quick_failures", [0, 4])
@pytest.mark.parametrize("connecting", ["at once", "slowly", "never"])
def test_a_silent_table_gives_503_within_3_s(
    stack, upstream, monkeypatch, tool, operation, quick_failures, connecting
):
    """The time is added up from the timeouts that botocore was given, so a busy machine changes nothing."""
    clock, stalls, unmarking = Clock(), [], Gate()
    monkeypatch.setattr(
        dynamodb, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=clock.sleep, time=time.time)
    )
    connect_timeout = current_runtime().store.table.connection.client.meta.config.connect_timeout

    def stall(request):
        if request.body != clock.body:
            clock.body, clock.began, clock.attempts = request.body, clock.now, 0
        clock.attempts += 1
        if clock.attempts > quick_failures:
            clock.sleep(0 if connecting == "at once" else connect_timeout)
            clock.sleep(0 if connecting == "never" else request.context["read_timeout"])
            stalls.append(clock.now - clock.began)
        raise (ConnectTimeoutError if connecting == "never" else ReadTimeoutError)(endpoint_url=request.url)

    def hold_unmarking(request, send):
        """A refusal waits a tenth of a second for this, at most."""
        return unmarking.hold() or {} if is_unmark(request) else send()

    with hooked(operation, stall), stack.intercepting(hold_unmarking):
        response = post(stack, tool)
        unmarking.open()

    assert (response.status, upstream.requests) == (503, [])
    assert max(stalls) < 2.9


def test_a_write_of_many_records_does_not_wait_out_a_failure_for_each(stack, upstream, monkeypatch):
    monkeypatch.setattr(dynamodb, "RETRY_SECONDS", 0)
    stack.apply(tools={"write": write(upstream, writes=[f"order:{number}" for number in range(25)])})
    with stack.failing(is_bump), stack.counting() as requests:
        assert (post(stack, "write").status, upstream.requests) == (503, [])

    assert 1 <= len(list(filter(is_bump, requests))) <= 4


@pytest.mark.parametrize("code", ["AccessDeniedException", "ResourceNotFoundException"])
def test_a_permanent_error_is_sent_once_and_not_called_try_again(stack, upstream, caplog, capsys, code):
    with diverted(refusal(code, DENIAL), "BatchGetItem") as server:
        response = post(stack, "read")

    assert (response.status, len(server.requests), upstream.requests) == (500, 1, [])
    assert f"DynamoDB: {code}" in response.json["detail"]
    assert not any(each in f"{response.text}{response.headers}" for each in ("again", "retry-after", "arn:"))
    assert [(record.levelname, record.aws_message) for record in logged(caplog)] == [("ERROR", DENIAL)]
    assert metrics(capsys) == {"StoreRefusals"}


def test_a_permanent_error_after_the_lookup_hides_no_result(stack, capsys):
    with diverted(refusal("AccessDeniedException", DENIAL), "UpdateItem"):
        call = stack.call("read")

    assert (call["result"], served(call)) == ({"run": 1}, "cold")
    assert metrics(capsys) == {"StoreRefusals"}


def test_a_transient_error_that_lasts_is_counted_apart(stack, caplog, capsys):
    with diverted(refusal("ThrottlingException", "Rate exceeded"), "BatchGetItem"):
        response = post(stack, "read")

    assert (response.status, response.headers["retry-after"]) == (503, "1")
    assert [record.aws_message for record in logged(caplog)] == ["Rate exceeded"]
    assert metrics(capsys) == {"StoreErrors"}


def aws_error(code, status, message=""):
    reply = {"Error": {"Code": code, "Message": message}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return store_error("AWS", ClientError(reply, "Operation"))


def test_which_errors_are_permanent():
    permanent = [("AccessDenied", 403), ("NoSuchBucket", 404), ("DisabledException", 400)]
    permanent += [("ValidationException", 400), ("UnrecognizedClientException", 400)]
    transient = [("ProvisionedThroughputExceededException", 400), ("RequestLimitExceeded", 400)]
    transient += [("TransactionConflictException", 400), ("RequestTimeout", 400), ("NoSuchKey", 404)]
    transient += [("TooManyRequestsException", 429), ("InternalServerError", 500), ("SlowDown", 503)]

    assert [each for each in permanent + transient if isinstance(aws_error(*each), StoreRefused)] == permanent


def test_what_aws_quotes_of_a_request_stays_out_of_the_log():
    messages = {
        "1 validation error detected: Value '{pk=private}' at 'item'": "1 validation error detected: Value …",
        "Input collection [private, private] contains duplicates.": "Input collection …",
        "It doesn't match. It should be 'POST\ntoken:private'": "It doesn't match. It should be …",
    }

    assert {each: aws_error("ValidationException", 400, each).aws_message for each in messages} == messages
