import base64
import json
import socket

import pytest

from tests.support.models import point_aws_at
from tests.support.upstream import HANG_UP, Gate, Reply
from tests.unit.runners.jobs import job_for
from toolstash.definitions import limits
from toolstash.runners import run


@pytest.fixture
def invoke(upstream, monkeypatch):
    point_aws_at(monkeypatch, "LAMBDA", upstream.url)

    def invoke(answer, function="orders-${var:stage}", read_only=False, **job):
        upstream.on("/", answer)
        tool = {"lambda": {"function": function}, "read_only": read_only}
        return run(job_for(tool, {"id": 2**70}, references={"var:stage": "live"}, **job))

    return invoke


def test_the_function_gets_the_arguments_and_the_scope(invoke, upstream):
    assert repr(invoke({"b": 2.0, "a": None}).result) == "{'b': 2.0, 'a': None}"
    (seen,) = upstream.requests
    assert (seen.path, seen.json) == ("/2015-03-31/functions/orders-live/invocations", {"id": 2**70})
    assert json.loads(base64.b64decode(seen.headers["X-Amz-Client-Context"])) == {
        "custom": {
            "environment": "production",
            "account": "account-1",
            "person": "user-1",
            "call_id": "call-1",
        }
    }


def test_an_arn_is_invoked_in_its_own_region(invoke, upstream):
    invoke(None, "arn:aws:lambda:eu-west-1:123456789012:function:orders")
    assert "/eu-west-1/lambda/" in upstream.requests[0].headers["Authorization"]


def test_a_function_error_is_a_failure(invoke):
    error = invoke(Reply({"errorMessage": "no order"}, headers={"X-Amz-Function-Error": "Unhandled"})).error
    assert (error.code, error.message) == ("function_error", "The function failed: no order")


def test_a_function_that_is_not_allowed_names_the_setting(invoke):
    error = invoke(Reply({"message": "Not you."}, 403, {"x-amzn-ErrorType": "AccessDeniedException"})).error
    assert "lambdaFunctions" in error.message
    assert error.body == "Not you."


@pytest.mark.parametrize(
    ("answer", "unsettled"),
    [
        (Reply({}, 429, {"x-amzn-ErrorType": "TooManyRequestsException"}), False),
        (Reply({}, 500), True),
        (HANG_UP, True),
    ],
)
def test_nothing_is_retried(invoke, upstream, answer, unsettled):
    outcome = invoke(answer)
    assert (bool(outcome.error), outcome.unsettled, len(upstream.requests)) == (True, unsettled, 1)


def test_a_timeout_is_unsettled(invoke):
    gate = Gate()
    outcome = invoke(lambda request: gate.hold(), seconds=1)
    gate.open()
    assert (outcome.error.code, outcome.unsettled) == ("timeout", True)


def test_a_refused_connection_is_settled(invoke, monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        point_aws_at(monkeypatch, "LAMBDA", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        outcome = invoke(None)
    assert (outcome.error.code, outcome.unsettled) == ("connection_failed", False)


def test_unusable_json_fails_a_read_but_not_a_write(invoke):
    assert invoke(Reply(b"[NaN]"), read_only=True).error.code == "bad_reply"
    assert invoke(Reply(b"[NaN]")).result == "[NaN]"


def test_a_reply_past_the_limit_is_cut(invoke):
    outcome = invoke("x" * limits.RESULT_BYTES)
    assert (outcome.oversized, len(outcome.result)) == (True, limits.RESULT_BYTES)
