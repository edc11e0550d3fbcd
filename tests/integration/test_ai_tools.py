"""AI tools through the real handlers in the local server, against scripted models."""

from uuid import uuid4

import pytest

from tests.support.models import Bedrock, OpenAi, calls
from toolstash.testing import local_gateway


@pytest.fixture(scope="module")
def bedrock():
    with Bedrock() as server:
        yield server


@pytest.fixture(scope="module")
def gateway(bedrock):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", bedrock.url)
        with local_gateway() as running:
            yield running


@pytest.fixture(params=["bedrock", "openai"])
def model(request, bedrock):
    bedrock.requests.clear()
    with OpenAi() as openai:
        yield bedrock if request.param == "bedrock" else openai


@pytest.fixture
def name():
    return f"agent-{uuid4()}"


@pytest.fixture
def client(gateway, name, model, upstream):
    tools = {
        "get_order": {"http": {"url": f"{upstream.url}/order"}, "reads": ["order"], "cost": 0.5},
        "get_card": {"http": {"url": f"{upstream.url}/card"}, "hide_output": True},
        "cancel": {"http": {"method": "POST", "url": f"{upstream.url}/cancel"}, "writes": ["order"]},
    }
    settings = {**model.settings, "price": {"input": 10, "output": 50}}
    helper = {"ai": {"instruction": "Help.", "model": settings, "tools": [*tools]}, "reuse": {"ttl": 300}}
    gateway.apply({"agent": name, "tools": {**tools, "helper": helper}})
    return gateway.client()


def test_a_hit_calls_no_model_and_no_tool_and_costs_nothing(gateway, name, client, model, upstream):
    model.script(calls(("get_order", {})), "Shipped.")
    miss, hit = client.call("helper"), client.call("helper")
    assert (miss.result, miss.cost) == ("Shipped.", pytest.approx(0.5 + 2 * 0.015))
    assert (hit.hit, hit.result, hit.cost) == (True, "Shipped.", 0)
    assert (len(model.requests), len(upstream.requests)) == (2, 1)
    records = [gateway.admin.request("GET", f"agents/{name}/calls/{call.id}").json() for call in (miss, hit)]
    assert [len(record["children"]) for record in records] == [1, 0]


def test_a_write_to_what_the_model_read_makes_the_tool_miss(client, model):
    model.script(calls(("get_order", {})), "Shipped.")
    client.call("helper")
    client.call("cancel")
    assert client.call("helper").cache.reason == "invalidated"


def test_a_run_in_which_the_model_wrote_is_never_reused(client, model, upstream):
    model.script(calls(("cancel", {})), "Cancelled.")
    assert [client.call("helper").cache.not_stored for _ in range(2)] == ["wrote", "wrote"]
    assert len(upstream.seen("/cancel")) == 2


def test_the_model_never_sees_hidden_output(client, model, upstream):
    upstream.on("/card", {"number": "private-4242"})
    model.script(calls(("get_card", {})), "Found.")
    assert client.call("helper").result == "Found."
    assert len(upstream.seen("/card")) == 1
    assert not any(b"private-4242" in request.body for request in model.requests)


def test_the_model_is_told_of_arguments_that_do_not_fit_and_can_try_again(client, model, upstream):
    model.script(calls(("get_order", {"colour": "red"})), calls(("get_order", {})), "Shipped.")
    assert client.call("helper").result == "Shipped."
    assert "colour" in model.tool_answers()["call-0-0"]
    assert len(upstream.requests) == 1
