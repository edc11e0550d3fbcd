"""An MCP result's blocks beside its `structuredContent`: kept, redacted, and shown to a model."""

import base64
import json

import pytest

from tests.integration.test_mcp import LEGACY, MODERN, Endpoint
from tests.support.mcp_scripted import ScriptedServer, answer, text
from tests.support.tools import TTL, kept, served, waiting
from tests.support.upstream import Gate, Reply
from toolstash.protocol.model_text import describe
from toolstash.protocol.replies import CallReply

ABOUT = {"name": "minutes.md", "pages": 2}
DOCUMENT = {"type": "text", "text": "# Minutes\nWe meet on Friday."}
PNG = base64.b64encode(b"\x89PNG" + bytes(range(200))).decode()
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
TOKEN = "made-up-token"


def blocks(*texts):
    return [{"type": "text", "text": each} for each in texts]


@pytest.fixture
def server(upstream):
    server = ScriptedServer(upstream, "modern")
    server.on["tools/call"] = {"content": [*blocks(json.dumps(ABOUT)), DOCUMENT], "structuredContent": ABOUT}
    return server


@pytest.fixture
def define(stack, server):
    def define(more=None, **settings):
        tools = {"read": server.tool(**{"reuse": {"ttl": TTL}, **settings}), **(more or {})}
        stack.apply(secrets={"token": {}}, tools=tools)

    define()
    return define


def output(call):
    return call["result"], call.get("content")


def test_the_document_comes_with_a_miss_a_hit_a_repeat_and_the_history(stack, define):
    once = {"Idempotency-Key": "once"}
    calls = [stack.call("read"), stack.call("read"), *(stack.call("read", headers=once) for _ in range(2))]
    in_history = [stack.admin("GET", f"/calls/{call['id']}").json for call in calls]

    assert list(map(served, calls)) == ["cold", "hit", "hit", "hit"]
    assert list(map(output, calls + in_history)) == [(ABOUT, [DOCUMENT])] * 8


def test_a_later_result_keeps_no_blocks_of_an_earlier_one(stack, server, define):
    stack.call("read")
    server.on["tools/call"] = {"content": [], "structuredContent": ABOUT}

    assert ["content" in stack.call("read", refresh=refresh) for refresh in (True, False)] == [False, False]


def test_a_stale_result_has_its_document(stack, server, define):
    define(reuse={"ttl": 60, "stale_if_error": 600})
    stack.call("read")
    stack.advance(61)
    server.on["tools/call"] = lambda request: Reply({}, 503)
    call = stack.call("read")

    assert (call["cache"]["status"], output(call)) == ("stale", (ABOUT, [DOCUMENT]))


def test_those_who_waited_get_the_block_that_tells_of_a_failure(stack, server, define):
    gate, sent = Gate(), text("Database error: database is locked", structuredContent={"rows": []})
    server.on["tools/call"] = lambda request: (gate.hold(), answer(request, sent))[1]
    first = stack.start(stack.call, "read")
    gate.await_arrivals()
    (second,) = waiting(stack, 1, "read")
    gate.open()

    assert second.result()["cache"]["joined"]
    for call in (first.result(), second.result()):
        assert (output(call), kept(call)) == (({"rows": []}, sent["content"]), "looks_failed")


def test_large_documents_are_reused_and_share_the_room_of_a_turn(stack, server, define):
    document = blocks("x" * 1_500_000)
    server.on["tools/call"] = {"content": document, "structuredContent": ABOUT}
    turn = {"calls": [{"tool": "read", "arguments": {"id": id}} for id in range(3)]}

    for expected in ("cold", "hit"):
        calls = stack.gateway("POST", "/calls", turn).json["items"]
        (left_out,) = [call for call in calls if call.get("collect")]
        assert list(map(served, calls)) == [expected] * 3
        assert output(stack.gateway("GET", f"/calls/{left_out['id']}").json) == (ABOUT, document)
    assert stack.admin("GET", f"/calls/{left_out['id']}").json["content"][0]["text"].endswith("x…[cut]")


def test_the_blocks_count_towards_the_size_of_a_result(stack, server, define):
    server.on["tools/call"] = text("x" * 2_200_000, structuredContent={"other": "y" * 2_200_000})

    assert stack.call("read")["error"]["code"] == "result_too_large"


@pytest.mark.parametrize(
    ("content", "structured"),
    [
        (blocks('{\n  "pages": 2,\n  "name": "minutes.md"\n}'), ABOUT),
        (blocks("Friday"), {"result": "Friday"}),
        (blocks("5"), {"result": 5}),
        (blocks('{"id": 1}', "two"), {"result": [{"id": 1}, "two"]}),
        (blocks("Friday", ""), {"path": "a.txt", "content": "Friday"}),
    ],
)
def test_blocks_that_only_repeat_the_result_are_left_out(stack, server, define, content, structured):
    server.on["tools/call"] = {"content": content, "structuredContent": structured}

    assert output(stack.call("read")) == (structured, None)


@pytest.mark.parametrize(("settings", "result"), [({"select": "pages"}, 2), ({"hide_output": True}, None)])
def test_select_and_hide_output_drop_the_blocks(stack, define, settings, result):
    define(**settings)
    calls = [stack.call("read", conversation="c") for _ in range(2)]
    elsewhere = stack.admin("GET", f"/calls/{calls[0]['id']}").text
    elsewhere += stack.gateway("GET", "/context", conversation="c").text

    assert list(map(output, calls)) == [(result, None)] * 2
    assert "Friday" not in elsewhere


def test_a_check_finds_a_document_that_has_changed(stack, server, define):
    define(reuse={"ttl": TTL, "mode": "shadow"}, read_only=True)
    calls = [stack.call("read"), stack.call("read")]
    server.on["tools/call"] = text("We meet on Monday.", structuredContent=ABOUT)
    calls.append(stack.call("read"))
    results = [each["result"] for each in stack.admin("GET", "/traces").json["items"]]

    assert [call["cache"].get("check") for call in calls] == [None, "same", "different"]
    assert len(set(results)) == 2


@pytest.mark.parametrize("structured", [ABOUT, None])
def test_texts_and_the_bytes_of_files_are_redacted(stack, server, define, structured):
    def content(token):
        data = base64.b64encode(b"\x89\xff" + token.encode("utf-16-le")).decode()
        return [*blocks(f"TOKEN={token}"), IMAGE | {"data": data}]

    stack.set_secret("token", TOKEN)
    server.on["tools/call"] = {"content": content(TOKEN), "structuredContent": structured}
    call = stack.call("read")

    assert (call if structured else call["result"])["content"] == content("[redacted:token]")


@pytest.mark.parametrize(
    "sent",
    [
        {"content": [*blocks("A chart."), IMAGE]},
        {"content": [*blocks("A chart."), IMAGE], "structuredContent": ABOUT},
        {"content": [*blocks("A chart."), IMAGE], "structuredContent": {"result": ["A chart.", IMAGE]}},
    ],
)
def test_an_image_is_not_reused_and_reaches_a_model_as_no_text(stack, server, define, sent):
    server.on["tools/call"] = sent
    calls = [stack.call("read", conversation="c") for _ in range(2)]
    over_mcp = Endpoint(stack, MODERN).call("read")["content"]
    context = stack.gateway("GET", "/context", conversation="c").json["text"]

    assert [(served(call), kept(call)) for call in calls] == [("cold", "file")] * 2
    assert IMAGE in over_mcp
    for told in (
        describe(CallReply.from_json(calls[0])),
        context,
        str([each.get("text") for each in over_mcp]),
    ):
        assert "A chart." in told
        assert PNG not in told


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_a_model_is_shown_the_document(stack, define, version):
    call = stack.call("read", conversation="c")
    over_mcp = Endpoint(stack, version).call("read")

    assert describe(CallReply.from_json(call)) == '{"name":"minutes.md","pages":2}\n\n' + DOCUMENT["text"]
    assert "We meet on Friday." in stack.gateway("GET", "/context", conversation="c").json["text"]
    assert (over_mcp["structuredContent"], over_mcp["content"][1]) == (ABOUT, DOCUMENT)


def test_code_can_ask_for_the_blocks(stack, define):
    code = {"source": "const about = await tools.read(); return [about, contentOf(about)]", "tools": ["read"]}
    define({"parent": {"code": code, "timeout": 25}})
    call = stack.call("parent")

    assert call["result"] == [ABOUT, [DOCUMENT]]
    assert stack.admin("GET", f"/calls/{call['id']}").json["children"][0]["content"] == [DOCUMENT]


@pytest.mark.parametrize(
    "sent",
    [
        text("Database error: database is locked"),
        {"content": [], "structuredContent": {"rows": [], "message": "Error: no such table"}},
        text("Error: no such table", structuredContent={"rows": []}),
        {"content": blocks('{"error": "busy"}', "Try later.")},
        {"content": blocks("Results:", "Error: busy")},
        {"content": [], "structuredContent": {"content": blocks("Error: busy", "Try later.")}},
    ],
)
def test_an_errors_text_is_known_in_any_block(stack, server, define, sent):
    server.on["tools/call"] = sent

    assert [(served(call), kept(call)) for call in (stack.call("read"), stack.call("read"))] == [
        ("cold", "looks_failed")
    ] * 2


def test_a_failure_keeps_its_structured_details(stack, server, define):
    server.on["tools/call"] = text("Too many.", structuredContent={"most": 5}, isError=True)

    error = stack.call("read")["error"]

    assert (error["body"], error["message"].endswith('{"most":5}')) == ("Too many.", True)
