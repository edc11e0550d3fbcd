"""Lambda tools through the real handlers in the local server, against a server that speaks Invoke."""

import base64
import json
from uuid import uuid4

import pytest

from tests.support.upstream import Reply, Upstream
from toolstash.testing import local_gateway


@pytest.fixture(scope="module")
def functions():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="module")
def gateway(functions):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL_LAMBDA", functions.url)
        with local_gateway() as running:
            yield running


@pytest.fixture
def client(gateway, functions):
    functions.requests.clear()
    functions.on("/", lambda request: {"run": len(functions.requests)})
    parameters = {"type": "object", "properties": {"id": {"type": "integer", "default": 1}}}
    tools = {
        "get_order": {"parameters": parameters, "lambda": {"function": "orders-${var:stage}"}, "reuse": {}},
        "cancel": {"lambda": {"function": "cancel"}},
    }
    gateway.apply({"agent": f"agent-{uuid4()}", "environments": {"live": {"stage": "v1"}}, "tools": tools})
    return gateway.client(account="account-1", person="user-1")


def test_a_function_gets_the_arguments_and_scope_and_its_result_is_reused(client, functions):
    miss, hit = client.call("get_order"), client.call("get_order")
    assert (miss.result, hit.result, hit.hit) == ({"run": 1}, {"run": 1}, True)
    (seen,) = functions.requests
    assert (seen.path, seen.json) == ("/2015-03-31/functions/orders-v1/invocations", {"id": 1})
    custom = json.loads(base64.b64decode(seen.headers["X-Amz-Client-Context"]))["custom"]
    assert custom == {"environment": "live", "account": "account-1", "person": "user-1", "call_id": miss.id}


def test_a_function_is_a_write_unless_it_says_otherwise(client):
    client.call("get_order")
    client.call("cancel")
    assert client.call("get_order").cache.invalidated_by == "cancel"


def test_a_function_error_fails_the_call_and_is_not_stored(client, functions):
    functions.on("/", Reply({"errorMessage": "no order"}, headers={"X-Amz-Function-Error": "Unhandled"}))
    call = client.call("get_order")
    assert (call.error.code, call.cache.not_stored) == ("function_error", "failed")


def test_a_write_that_lambda_may_have_run_is_not_retried_and_holds_off_storing(client, functions):
    functions.on("/", lambda request: Reply({}, 500) if "cancel" in request.path else {})
    assert (client.call("cancel").status, len(functions.requests)) == ("failed", 1)
    assert client.call("get_order").cache.not_stored == "write_in_flight"
