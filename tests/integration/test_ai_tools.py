"""AI tools through the real handlers, against scripted models."""

import pytest

from tests.support.models import Bedrock, OpenAi, calls, point_aws_at
from tests.support.tools import kept, served


@pytest.fixture(params=[Bedrock, OpenAi])
def model(request, stack, upstream, monkeypatch):
    """The model behind the tool `assist`."""
    tools = {
        "get_order": {"http": {"url": f"{upstream.url}/order"}, "reads": ["order"], "cost": 0.5},
        "get_card": {"http": {"url": f"{upstream.url}/card"}, "hide_output": True},
        "cancel": {"http": {"method": "POST", "url": f"{upstream.url}/cancel"}, "writes": ["order"]},
    }
    with request.param() as server:
        point_aws_at(monkeypatch, "BEDROCK_RUNTIME", server.url)
        settings = {**server.settings, "price": {"input": 10, "output": 50}}
        ai = {"instruction": "Help.", "model": settings, "tools": [*tools]}
        stack.apply(tools={**tools, "assist": {"ai": ai, "reuse": {"ttl": 300}}})
        yield server


def test_a_hit_calls_no_model_and_no_tool_and_costs_nothing(stack, model, upstream):
    model.script(calls(("get_order", {})), "Shipped.")
    miss, hit = stack.call("assist"), stack.call("assist")
    assert (miss["result"], miss["cost"]) == ("Shipped.", pytest.approx(0.5 + 2 * 0.015))
    assert (served(hit), hit["result"], hit["cost"]) == ("hit", "Shipped.", 0)
    assert (len(model.requests), len(upstream.requests)) == (2, 1)
    records = [stack.admin("GET", f"/calls/{call['id']}").json for call in (miss, hit)]
    assert [len(record["children"]) for record in records] == [1, 0]


def test_a_write_to_what_the_model_read_makes_the_tool_miss(stack, model):
    model.script(calls(("get_order", {})), "Shipped.")
    stack.call("assist")
    stack.call("cancel")
    assert served(stack.call("assist")) == "invalidated"


def test_a_run_in_which_the_model_wrote_is_never_reused(stack, model, upstream):
    model.script(calls(("cancel", {})), "Cancelled.")
    assert [kept(stack.call("assist")) for _ in range(2)] == ["wrote", "wrote"]
    assert len(upstream.seen("/cancel")) == 2


def test_the_model_never_sees_hidden_output(stack, model, upstream):
    upstream.on("/card", {"number": "private-4242"})
    model.script(calls(("get_card", {})), "Found.")
    assert stack.call("assist")["result"] == "Found."
    assert len(upstream.seen("/card")) == 1
    assert not any(b"private-4242" in request.body for request in model.requests)


def test_the_model_is_told_of_arguments_that_do_not_fit_and_can_try_again(stack, model, upstream):
    model.script(calls(("get_order", {"colour": "red"})), calls(("get_order", {})), "Shipped.")
    assert stack.call("assist")["result"] == "Shipped."
    assert "colour" in model.tool_answers()["call-0-0"]
    assert len(upstream.requests) == 1
