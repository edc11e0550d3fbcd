"""AI tools through the real handlers, against scripted models."""

import pytest

from tests.support.mcp_scripted import ScriptedServer
from tests.support.models import Bedrock, OpenAi, Says, calls, point_aws_at
from tests.support.tools import kept, served
from tests.support.upstream import Reply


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


def test_the_model_is_told_of_pages_that_it_did_not_get(stack, model, upstream):
    upstream.on("/order", Reply([1], headers={"Link": '<?page=2>; rel="next"'}))
    model.script(calls(("get_order", {})), "Some.")
    stack.call("assist")
    assert "there are more pages" in str(model.requests[-1])


def test_the_model_is_shown_an_mcp_tools_document_and_no_base64(stack, model, upstream):
    server, image = (
        ScriptedServer(upstream, "modern"),
        {"type": "image", "data": "iQAA" * 20, "mimeType": "image/png"},
    )
    server.on["tools/call"] = {
        "content": [{"type": "text", "text": "We meet on Friday."}, image],
        "structuredContent": {"pages": 2},
    }
    upstream.on("/file", Reply(b"\x89\0\0" * 20, headers={"Content-Type": "image/png"}))
    apply_assist(stack, model, {"minutes": server.tool(), "file": {"http": {"url": f"{upstream.url}/file"}}})
    model.script(calls(("minutes", {}), ("file", {})), "Friday.")
    stack.call("assist")

    assert list(model.tool_answers().values()) == [
        '{"pages":2}\nWe meet on Friday.\n{"file":{"name":null,"media_type":"image/png"}}',
        '{"file":{"media_type":"image/png","name":null}}',
    ]


def test_the_model_is_told_that_a_result_is_stale(stack, model, upstream):
    stock = {"http": {"url": f"{upstream.url}/stock"}, "reuse": {"ttl": 60, "stale_if_error": 600}}
    apply_assist(stack, model, {"stock": stock})
    stack.call("stock")
    stack.advance(61)
    upstream.on("/stock", Reply({}, 503))
    model.script(calls(("stock", {})), "Perhaps.")
    stack.call("assist")

    assert "may be out of date" in model.tool_answers()["call-0-0"]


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


def apply_assist(stack, model, tools=None, options=None, **ai):
    settings = model.settings | {"options": options or {}}
    ai = {"instruction": "Help.", "model": settings, "tools": [*(tools or ())], **ai}
    return stack.admin("PUT", "", {"tools": {**(tools or {}), "assist": {"ai": ai}}})


def test_the_model_gets_its_tools_as_the_tool_list_gives_them(stack, model, upstream):
    choice = [{"required": ["ids"]}, {"required": ["all"]}]
    parameters = {"type": "object", "properties": {"ids": {"type": "array"}, "all": {}}, "anyOf": choice}
    apply_assist(stack, model, {"find": {"parameters": parameters, "http": {"url": upstream.url}}})
    model.script("Done.")
    stack.call("assist")

    request = model.requests[0].json
    listed = stack.gateway("GET", f"/tools?format={model.settings['provider']}").json["items"]
    assert request.get("toolConfig", request)["tools"] == listed[:1]
    assert b'"anyOf"' not in model.requests[0].body


@pytest.mark.parametrize(
    ("said", "output", "result"),
    [
        ("<thinking>The user\nwants it.</thinking>\n\nShipped.", None, "Shipped."),
        (
            ' <thinking>{"a": 0}</thinking> <think></think>\n```json\n{"a": 1}\n```',
            {"type": "object"},
            {"a": 1},
        ),
        ("Wrap it in <thinking>tags</thinking>.", None, "Wrap it in <thinking>tags</thinking>."),
    ],
)
def test_thoughts_before_the_answer_are_no_part_of_it(stack, model, said, output, result):
    apply_assist(stack, model, output=output)
    model.script(said)
    assert (stack.call("assist")["result"], len(model.requests)) == (result, 1)


def test_a_model_that_only_thinks_is_asked_again(stack, model):
    model.script(
        "<thinking>First I should", Says("<thinking>Look.</thinking>", [("get_order", {})]), "Shipped."
    )
    assert stack.call("assist")["result"] == "Shipped."


def test_reasoning_content_goes_back_with_its_turn(stack):
    call = {"id": "1", "type": "function", "function": {"name": "other", "arguments": "{}"}}
    message = {"role": "assistant", "content": None, "tool_calls": [call], "reasoning_content": "Look first."}
    with OpenAi() as model:
        model.script({"choices": [{"message": message, "finish_reason": "tool_calls"}]}, "Done.")
        apply_assist(stack, model)
        assert (stack.call("assist")["result"], model.messages[2]) == ("Done.", message)


def test_options_reach_the_provider_as_they_are(stack, model):
    options = {"reasoning_effort": "none", "stop": ["${var:x}", "{y}"]}
    if isinstance(model, Bedrock):
        options = {"inferenceConfig": {"maxTokens": 8000, "stopSequences": options["stop"]}}
    apply_assist(stack, model, options=options)
    model.script("Done.")

    assert stack.call("assist")["result"] == "Done."
    assert options.items() <= model.requests[0].json.items()
    assert "options.messages" in apply_assist(stack, model, options={"messages": []}).json["detail"]


@pytest.mark.parametrize("model", [Bedrock], indirect=True)
def test_an_option_that_converse_lacks_is_named(stack, model):
    apply_assist(stack, model, options={"reasoning_effort": "low"})
    error = stack.call("assist")["error"]
    assert ("model.options" in error["message"], "reasoning_effort" in error["body"]) == (True, True)


def test_results_past_8_mb_in_all_are_not_sent_to_the_model(stack, model, upstream):
    upstream.on("/order", "a" * 3_000_000)
    model.script(calls(*[("get_order", {})] * 3), "Done.")

    assert stack.call("assist")["result"] == "Done."
    told = sorted(model.tool_answers().values(), key=len)
    assert ("8 MB in all" in told[0], [len(text) for text in told[1:]]) == (True, [3_000_002] * 2)
