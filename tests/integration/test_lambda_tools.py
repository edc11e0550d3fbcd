"""Lambda tools through the real handlers, against a server that speaks Invoke."""

import base64
import json

import pytest

from tests.support.models import point_aws_at
from tests.support.tools import kept, served
from tests.support.upstream import Reply


@pytest.fixture(autouse=True)
def _lambda_tools(stack, upstream, monkeypatch):
    point_aws_at(monkeypatch, "LAMBDA", upstream.url)
    parameters = {"type": "object", "properties": {"id": {"type": "integer", "default": 1}}}
    tools = {
        "get_order": {"parameters": parameters, "lambda": {"function": "orders-${var:stage}"}, "reuse": {}},
        "cancel": {"lambda": {"function": "cancel"}},
    }
    stack.apply(environments={"live": {"stage": "v1"}}, tools=tools)


def test_a_function_gets_the_arguments_and_scope_and_its_result_is_reused(stack, upstream):
    scope = {"account": "account-1", "person": "user-1"}
    miss, hit = stack.call("get_order", **scope), stack.call("get_order", **scope)
    assert (miss["result"], hit["result"], served(hit)) == ({"run": 1}, {"run": 1}, "hit")
    (seen,) = upstream.requests
    assert (seen.path, seen.json) == ("/2015-03-31/functions/orders-v1/invocations", {"id": 1})
    custom = json.loads(base64.b64decode(seen.headers["X-Amz-Client-Context"]))["custom"]
    assert custom == {"environment": "live", **scope, "call_id": miss["id"]}


def test_a_function_is_a_write_unless_it_says_otherwise(stack):
    stack.call("get_order")
    stack.call("cancel")
    assert stack.call("get_order")["cache"]["invalidated_by"] == "cancel"


def test_a_function_error_fails_the_call_and_is_not_stored(stack, upstream):
    upstream.on("/", Reply({"errorMessage": "no order"}, headers={"X-Amz-Function-Error": "Unhandled"}))
    call = stack.call("get_order")
    assert (call["error"]["code"], kept(call)) == ("function_error", "failed")


def test_a_write_that_lambda_may_have_run_is_not_retried_and_holds_off_storing(stack, upstream):
    upstream.on("/", lambda request: Reply({}, 500) if "cancel" in request.path else {})
    assert (stack.call("cancel")["status"], len(upstream.requests)) == ("failed", 1)
    assert kept(stack.call("get_order")) == "write_in_flight"
