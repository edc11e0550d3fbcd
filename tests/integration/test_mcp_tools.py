"""Tools of the `mcp` kind against a scripted server: sessions, credentials, results and failures."""

import base64
import json
import subprocess
import sys

import pytest

from tests.support.mcp_scripted import ScriptedServer, answer, error, events, text
from tests.support.stack import together
from tests.support.tools import TTL, kept
from tests.support.upstream import HANG_UP, Gate, Reply
from toolstash.definitions import limits
from toolstash.protocol import mcp
from toolstash.protocol.model_text import result_text

HANDSHAKE = ["initialize", "notifications/initialized"]
PNG = base64.b64encode(b"\x89PNG").decode()
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
in_each_era = pytest.mark.parametrize("era", ["modern", "legacy"])
in_the_legacy_era = pytest.mark.parametrize("era", ["legacy"])


@pytest.fixture
def era():
    return "modern"


@pytest.fixture
def server(stack, upstream, era):
    server = ScriptedServer(upstream, era)
    stack.apply(tools={"read": server.tool(reuse={"ttl": TTL}), "write": server.tool()})
    return server


def failure(call):
    return call["error"]["code"], call["error"].get("status")


@pytest.mark.parametrize(
    ("era", "first", "later"),
    [
        ("modern", ["tools/call"], ["tools/call"]),
        ("legacy", [*HANDSHAKE, "tools/call", "DELETE"], [*HANDSHAKE, "tools/call", "DELETE"]),
        ("stateless", [*HANDSHAKE, "tools/call"], ["tools/call"]),
    ],
)
def test_a_server_is_probed_once_and_a_hit_sends_nothing(stack, server, first, later):
    calls = [stack.call(tool, {"id": 1}) for tool in ("read", "read", "write", "read")]

    assert [call["result"]["run"] for call in calls] == [1, 1, 2, 3]
    assert server.methods == ["server/discover", *first, *later, *later]
    assert server.calls[0].json["params"]["arguments"] == {"id": 1}


@in_the_legacy_era
@pytest.mark.parametrize(
    "script",
    [
        {"supportedVersions": [mcp.LEGACY[0]]},
        lambda request: error(request, mcp.UNKNOWN_METHOD),
        lambda request: Reply(b"", 202),
        lambda request: Reply(b"", 401),
        lambda request: Reply(b"", 500),
        lambda request: HANG_UP,
    ],
)
def test_a_legacy_server_may_take_the_probe_in_any_way(stack, server, script):
    server.on["server/discover"] = script

    assert stack.call("write")["result"] == {"run": 1}


@in_each_era
def test_a_server_that_does_not_answer_the_probe_is_still_called_in_time(stack, server):
    stack.apply(tools={"write": server.tool(timeout=4)})
    gate = Gate()
    server.on["server/discover"] = lambda request: server.on.pop("server/discover") and gate.hold()

    call = stack.call("write")
    gate.open()

    assert call["result"] == {"run": 1}


def test_request_ids_are_integers_of_32_bits_and_may_come_back_as_text(stack, server):
    server.on["tools/call"] = lambda request: answer(request, text("Done.")) | {"id": str(request.json["id"])}

    assert stack.call("write")["result"] == "Done."
    assert all(0 < request.json["id"] < 2**31 for request in server.seen())


def test_a_modern_server_that_is_down_at_the_probe_is_reported_as_down(stack, server):
    server.on["server/discover"] = lambda request: Reply(b"", 503)

    assert (failure(stack.call("write")), server.calls) == (("http_status", 503), [])


@in_the_legacy_era
def test_calls_at_once_share_no_session_and_no_request_id(stack, server):
    gate = Gate()

    def echo(request):
        gate.hold()
        return events(answer(request, text(request.json["params"]["arguments"]["id"])))

    server.on["tools/call"] = echo
    calls = stack.start(together, 4, lambda number: stack.call("read", {"id": f"of {number}"}))
    gate.await_arrivals(4)
    gate.open()

    assert [call["result"] for call in calls.result()] == [f"of {number}" for number in range(4)]
    assert len({request.headers["Mcp-Session-Id"] for request in server.calls}) == 4
    assert len({request.json["id"] for request in server.calls}) == 4
    assert {request.headers["MCP-Protocol-Version"] for request in server.calls} == {mcp.LEGACY[1]}
    assert server.open_sessions == set()


@pytest.mark.parametrize(
    ("era", "then"), [("modern", "legacy"), ("legacy", "modern"), ("stateless", "legacy")]
)
def test_a_server_that_changes_its_era_fails_no_call_and_runs_none_twice(stack, server, then):
    ran = []
    server.on["tools/call"] = lambda request: ran.append(request) or answer(request, text("done"))
    stack.call("write")
    server.era = then

    assert (stack.call("write")["result"], len(ran)) == ("done", 2)


@in_the_legacy_era
def test_a_session_that_ends_before_the_call_is_opened_again(stack, server):
    def restart(request):
        server.open_sessions.clear()
        del server.on["notifications/initialized"]
        return Reply(b"", 202)

    server.on["notifications/initialized"] = restart

    assert stack.call("write")["status"] == "succeeded"
    assert len(server.seen("initialize")) == 2


def test_a_write_that_is_refused_for_its_arguments_is_not_sent_again(stack, server):
    stack.call("write")
    server.on["tools/call"] = lambda request: Reply(error(request, mcp.INVALID_PARAMS, "Too many."), 400)

    call = stack.call("write")

    assert (failure(call), len(server.calls)) == (("http_status", 400), 2)
    assert "Too many." in call["error"]["body"]


def test_a_modern_request_repeats_its_method_tool_and_marked_arguments_in_headers(stack, server):
    marked = {name: {"type": kind, "x-mcp-header": name} for name, kind in MARKED.items()}
    settings = {"url": server.url, "tool": "größe"}
    stack.apply(tools={"it": {"parameters": {"type": "object", "properties": marked}, "mcp": settings}})

    stack.call("it", {"Region": "a\r\nb", "Dry": False, "Count": 3})

    assert {name: value for name, value in server.calls[0].headers.items() if name.startswith("Mcp-")} == {
        "Mcp-Method": "tools/call",
        "Mcp-Name": "=?base64?Z3LDtsOfZQ==?=",
        "Mcp-Param-Region": "=?base64?YQ0KYg==?=",
        "Mcp-Param-Dry": "false",
        "Mcp-Param-Count": "3",
    }


MARKED = {"Region": "string", "Dry": "boolean", "Count": "integer", "Absent": "string"}


@in_each_era
def test_each_person_sends_their_own_secret_which_no_reply_shows(stack, server):
    upstreams = {"notes": {"url": server.url, "headers": {"Authorization": "Bearer ${secret:token}"}}}
    tool = {"mcp": {"upstream": "notes", "tool": "it"}, "reuse": {"ttl": TTL}}
    stack.apply(secrets={"token": {"per": "person"}}, upstreams=upstreams, tools={"read": tool})
    calls = []

    for person, failed in (("user-1", False), ("user-2", True)):
        stack.set_secret("token", f"token-of-{person}", account="default", person=person)
        server.on["tools/call"] = text(f"You are token-of-{person}.", isError=failed)
        before = len(server.seen())
        calls.append(stack.call("read", person=person))
        assert {each.headers["Authorization"] for each in server.seen()[before:]} == {
            f"Bearer token-of-{person}"
        }

    assert [call["status"] for call in calls] == ["succeeded", "failed"]
    assert json.dumps(calls).count("You are ") == 2
    assert "token-of" not in json.dumps(calls)


def with_credential(stack, upstream, server):
    upstream.on("/token", lambda request: {"access_token": f"access-token-{len(upstream.seen('/token'))}"})
    settings = {"url": server.url, "tool": "it", "headers": {"Authorization": "${cache:token/access_token}"}}
    log_in = {"http": {"url": f"{upstream.url}/token"}, "reuse": {"cache": "token"}}
    caches = {"token": {"description": "An access token", "credential": True}}
    stack.apply(caches=caches, tools={"log_in": log_in, "write": server.tool(mcp=settings)})


@pytest.mark.parametrize(
    ("era", "refused"),
    [
        ("modern", "server/discover"),
        ("modern", "tools/call"),
        ("legacy", "initialize"),
        ("legacy", "tools/call"),
    ],
)
def test_a_401_at_any_step_renews_the_credential(stack, upstream, server, refused):
    with_credential(stack, upstream, server)
    server.on[refused] = lambda request: server.on.pop(refused) and Reply({}, 401)

    assert stack.call("write")["status"] == "succeeded"
    assert server.calls[-1].headers["Authorization"] == "access-token-2"
    assert server.open_sessions == set()


@in_the_legacy_era
@pytest.mark.parametrize(
    ("begun", "later"),
    [
        (lambda request: events(b"id: 1\nretry: 1\ndata:\n\n"), "GET"),
        ({"task": {"taskId": "1"}}, "tasks/result"),
    ],
)
def test_a_401_after_a_write_has_begun_does_not_send_it_again(stack, upstream, server, begun, later):
    with_credential(stack, upstream, server)
    server.on |= {"tools/call": begun, later: lambda request: Reply({}, 401)}

    assert "may have taken effect" in stack.call("write")["error"]["message"]
    assert (len(server.calls), len(server.seen(later))) == (1, 1)


def test_a_private_address_is_refused(stack, server, monkeypatch):
    monkeypatch.delenv("TOOLSTASH_ALLOWED_NETWORKS")
    stack.restart()
    call = stack.call("read")
    monkeypatch.undo()
    stack.restart()

    assert (failure(call), server.seen()) == (("address_refused", None), [])


def test_only_a_redirect_within_the_origin_is_followed(stack, upstream, server):
    elsewhere = server.url.replace("127.0.0.1", "localhost")
    upstream.on("/near", Reply(b"", 307, {"Location": server.url}))
    upstream.on("/far", Reply(b"", 307, {"Location": elsewhere}))
    stack.apply(
        tools={name: {"mcp": {"url": f"{upstream.url}/{name}", "tool": "it"}} for name in ("near", "far")}
    )

    assert (failure(stack.call("far")), server.seen()) == (("http_status", 307), [])
    assert stack.call("near")["result"] == {"run": 1}


def test_results_take_their_documented_shapes(stack, server):
    blob = {"type": "resource", "resource": {"uri": "file:///a/..%2Fb%20c.pdf?v=1", "blob": f"{PNG}\n"}}
    link = {"type": "resource_link", "uri": "notes://1", "name": "One"}
    several = [*text("Look:")["content"], IMAGE]
    shapes = [
        (text("Two.", structuredContent={"count": 2}), {"count": 2}, "stored"),
        (text("None.", structuredContent=[]), [], "stored"),
        (text('{"count": 2}'), '{"count": 2}', "stored"),
        ({"content": [IMAGE]}, {"file": {"media_type": "image/png", "name": None, "base64": PNG}}, "file"),
        (
            {"content": [blob]},
            {"file": {"media_type": "application/octet-stream", "name": "b c.pdf", "base64": PNG}},
            "file",
        ),
        ({"content": several}, {"content": several}, "file"),
        ({"content": [link]}, {"content": [link]}, "stored"),
        ({"content": []}, {"content": []}, "stored"),
    ]

    for number, (sent, result, fate) in enumerate(shapes):
        server.on["tools/call"] = sent
        call = stack.call("read", {"id": number})
        assert (call["result"], kept(call)) == (result, fate)


def test_an_error_that_is_not_marked_as_one_is_returned_but_not_stored(stack, server):
    unmarked = [
        text('{"error": "Rate limited"}'),
        text("Error: down", structuredContent={"result": "Error: down"}),
        text("", structuredContent={"result": '{"ok": false}'}),
        {"content": [*text("Error: down")["content"], *text("Try later.")["content"]]},
    ]

    for sent in unmarked:
        server.on["tools/call"] = sent
        call = stack.call("read")
        assert (call["status"], kept(call)) == ("succeeded", "looks_failed")


def test_a_model_is_told_of_an_image_among_texts_without_its_base64():
    told = result_text({"content": [*text("Look:")["content"], IMAGE]})

    assert told == 'Look:\n{"file":{"name":null,"media_type":"image/png"}}'


def test_select_reads_a_text_that_is_json(stack, server):
    stack.apply(tools={"read": server.tool(select="count", read_only=True)})
    server.on["tools/call"] = text('{"count": 2}')

    assert stack.call("read")["result"] == 2


def test_select_never_quietly_finds_nothing_in_a_text(stack, server):
    stack.apply(
        tools={"read": server.tool(select="count", read_only=True), "write": server.tool(select="count")}
    )
    server.on["tools/call"] = text("Two.")

    assert (failure(stack.call("read")), stack.call("write")["result"]) == (("bad_reply", None), "Two.")


def test_a_tool_whose_text_is_json_can_fill_a_credential(stack, upstream, server):
    server.on["tools/call"] = text('{"access_token": "access-token-1"}')
    read = {
        "http": {"url": f"{upstream.url}/api", "headers": {"Authorization": "${cache:token/access_token}"}}
    }
    caches = {"token": {"description": "An access token", "credential": True}}
    stack.apply(caches=caches, tools={"log_in": server.tool(reuse={"cache": "token"}), "read": read})

    stack.call("read")

    assert upstream.seen("/api")[0].headers["Authorization"] == "access-token-1"


def test_a_tools_error_is_a_failure_and_is_not_stored(stack, server):
    server.on["tools/call"] = text("No such note.", isError=True, structuredContent={"found": False})

    calls = [stack.call("read") for _ in range(2)]

    assert [(call["error"]["code"], call["error"]["body"]) for call in calls] == [
        ("tool_error", "No such note.")
    ] * 2
    assert len(server.calls) == 2


@in_the_legacy_era
def test_all_else_in_a_stream_is_passed_over_and_the_servers_requests_are_answered(stack, server):
    def chatter(request):
        return events(
            b": comment\n\nid: 1\ndata:\n\ndata: not JSON\n\n",
            {"jsonrpc": "2.0", "method": "notifications/message", "params": {}},
            {"jsonrpc": "2.0", "id": 1, "result": text("somebody else's")},
            {"jsonrpc": "2.0", "id": request.json["id"], "method": "ping"},
            {"jsonrpc": "2.0", "id": 2, "method": "elicitation/create", "params": {}},
            answer(request, text("mine")),
            cut=True,
        )

    server.on["tools/call"] = chatter

    assert stack.call("read")["result"] == "mine"
    pong, refusal = (request.json for request in server.seen("answer"))
    assert (pong["result"], refusal["id"], refusal["error"]["code"]) == ({}, 2, mcp.UNKNOWN_METHOD)


@in_the_legacy_era
def test_a_broken_stream_is_resumed_without_a_second_call(stack, server):
    server.on["tools/call"] = lambda request: events(b"id: 7\nretry: 1\ndata:\n\nid: 8\ndata: {", cut=True)
    server.on["GET"] = lambda request: events(answer(server.calls[0], text("done")))

    assert (stack.call("write")["result"], len(server.calls)) == ("done", 1)
    assert server.seen("GET")[0].headers["Last-Event-ID"] == "7"


def test_a_modern_tool_may_take_several_rounds_but_can_ask_nobody(stack, server):
    def in_two_rounds(request):
        state = request.json["params"].get("requestState")
        return answer(
            request, text(state) if state else {"resultType": "input_required", "requestState": "half"}
        )

    server.on["tools/call"] = in_two_rounds
    assert stack.call("write")["result"] == "half"

    server.on["tools/call"] = {"resultType": "input_required", "inputRequests": {"name": {}}}
    assert failure(stack.call("read")) == ("mcp_error", None)


UNKNOWN_OUTCOMES = {
    "hang-up": (lambda request: HANG_UP, "connection_failed"),
    "cut stream": (lambda request: events(b'data: {"jsonrpc"', cut=True), "connection_failed"),
    "empty stream": (lambda request: events(), "connection_failed"),
    "cut JSON": (lambda request: Reply(b'{"jsonrpc"', headers={"Content-Length": 99}), "bad_reply"),
    "500": (lambda request: Reply(b"", 500), "http_status"),
    "bridge gave up": (lambda request: error(request, -32001, "Request timed out"), "mcp_error"),
}


@in_each_era
@pytest.mark.parametrize(("script", "code"), UNKNOWN_OUTCOMES.values(), ids=UNKNOWN_OUTCOMES)
def test_a_write_with_an_unknown_outcome_is_sent_once_and_holds_back_reuse(stack, server, script, code):
    stack.call("read")
    server.on["tools/call"] = script

    call = stack.call("write")
    server.on.clear()

    assert (call["error"]["code"], len(server.calls)) == (code, 2)
    assert "may have taken effect" in call["error"]["message"]
    assert kept(stack.call("read")) == "write_in_flight"


@in_the_legacy_era
@pytest.mark.parametrize(
    "script", [{"initialize": lambda request: HANG_UP}, {"tools/call": text("No.", isError=True)}]
)
def test_a_write_that_never_went_out_or_has_ended_holds_nothing_back(stack, server, script):
    server.on |= script

    assert "may have" not in stack.call("write")["error"]["message"]
    server.on.clear()
    assert kept(stack.call("read")) == "stored"


@in_the_legacy_era
@pytest.mark.parametrize("step", ["initialize", "tools/call"])
def test_the_timeout_covers_every_step(stack, server, step):
    stack.apply(tools={"read": server.tool(timeout=1, read_only=True)})
    gate = Gate()
    server.on[step] = lambda request: gate.hold()

    call = stack.call("read")
    gate.open()

    assert (failure(call), server.open_sessions) == (("timeout", None), set())


@in_the_legacy_era
@pytest.mark.parametrize("step", ["initialize", "tools/call"])
def test_an_outage_at_any_step_is_answered_stale_and_a_tools_own_error_is_not(stack, server, step):
    stack.apply(tools={"read": server.tool(reuse={"ttl": 60, "stale_if_error": 600})})
    stack.call("read")
    stack.advance(61)

    for outage in (HANG_UP, Reply(b"", 503), Reply(b"", 429, {"Retry-After": "7"})):
        server.on[step] = lambda request, outage=outage: outage
        call = stack.call("read")
        assert (call["cache"]["status"], call["result"]) == ("stale", {"run": 1})
    assert stack.call("read", {"id": "never stored"})["error"]["retry_after"] == 7

    server.on = {"tools/call": text("No such note.", isError=True)}
    assert failure(stack.call("read")) == ("tool_error", None)


def test_a_reply_past_the_limit_fails_a_read_and_is_cut_for_a_write(stack, server):
    server.on["tools/call"] = lambda request: events(answer(request, text("a" * 3 * limits.RESULT_BYTES)))

    assert failure(stack.call("read")) == ("result_too_large", None)
    written = stack.call("write")
    assert (written["status"], written["truncated"]) == ("succeeded", True)


def test_a_url_that_is_no_mcp_endpoint_says_so(stack, upstream):
    upstream.on("/", Reply(b"<html>", headers={"Content-Type": "text/html"}))
    stack.apply(tools={"read": {"mcp": {"url": upstream.url, "tool": "it"}}})

    assert "Streamable HTTP endpoint" in stack.call("read")["error"]["message"]


def marked(schema):
    return {"parameters": {"type": "object", "properties": {"a": schema}}}


@pytest.mark.parametrize(
    ("settings", "more", "complaint"),
    [
        ({"url": ""}, {}, "is required, unless the tool names an `upstream`"),
        ({"headers": {"mcp-session-id": "1"}}, {}, "is set by the gateway for each call"),
        (
            {},
            marked({"type": "number", "x-mcp-header": "A"}),
            "is only for a string, an integer or a boolean",
        ),
        ({}, marked({"type": "string", "x-mcp-header": "A: b"}), "must be a header's name"),
        ({}, marked({"items": {"type": "string", "x-mcp-header": "A"}}), "through `properties` alone"),
    ],
)
def test_mistakes_are_refused_when_applied(stack, settings, more, complaint):
    tool = {"mcp": {"url": "https://notes.example/mcp", "tool": "it"} | settings, **more}

    [finding] = stack.admin("PUT", "", {"tools": {"it": tool}}).json["errors"]

    assert complaint in finding["message"]


def test_a_cold_start_loads_neither_the_client_nor_an_importer():
    script = "import sys, functions.gateway.handler; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    later = ("toolstash.runners.mcp", "toolstash.definitions.checks.mcp", "toolstash.importers", "mcp")
    assert [module for module in loaded if module.startswith(later)] == []
