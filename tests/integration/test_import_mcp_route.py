"""Importing a running MCP server into a stored agent, by the admin route and the builder's tool."""

import json

import pytest

from tests.support.mcp_scripted import ScriptedServer
from tests.support.tools import served

TOKEN = "a-token-for-the-notes"


def listing(is_hinted):
    get_note = {"name": "get_note", "inputSchema": {}, "annotations": {"readOnlyHint": is_hinted}}
    return {"tools": [get_note, {"name": "add_note", "inputSchema": {}}]}


@pytest.fixture
def server(upstream):
    server = ScriptedServer(upstream, "legacy")
    server.on["tools/list"] = listing(is_hinted=True)
    return server


def by_route(stack, **body):
    return stack.admin("POST", "/import", {"kind": "mcp", "as": "notes", "reuse": 60, **body}).json


def by_builder(stack, **body):
    arguments = {"agent": stack.agent, "kind": "mcp", "as": "notes", "reuse": 60, **body}
    params = {"name": "import_tools", "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return stack.request("POST", "/admin/v1/mcp", message).json["result"]["structuredContent"]


@pytest.mark.parametrize("send", [by_route, by_builder])
def test_the_tools_are_reused_once_the_secret_is_set(stack, server, send):
    stack.apply()
    report = send(stack, source=f"{server.url}?api_key={TOKEN}")
    assert (report["read_only"], report["unset_secrets"]) == (["get_note"], ["notes_api_key"])
    assert TOKEN not in json.dumps(report) + stack.admin("GET", "").text

    stack.set_secret("notes_api_key", TOKEN)
    reads = [stack.call(tool) for tool in ("get_note", "get_note", "add_note", "get_note")]

    assert [read["result"]["run"] for read in reads] == [1, 1, 2, 3]
    assert {request.query["api_key"] for request in server.seen()} == {TOKEN}


def test_the_servers_hints_are_kept_and_passed_on(stack, server):
    def listed_after(**hints):
        server.on["tools/list"] = {"tools": [{"name": "drop_note", "inputSchema": {}, "annotations": hints}]}
        by_route(stack, source=server.url, replace=True)
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        return stack.gateway("POST", "/mcp", message).json["result"]["tools"][0]["annotations"]

    hints = {"destructiveHint": True, "idempotentHint": False, "openWorldHint": False}
    assert listed_after(readOnlyHint=True, **hints) == {"readOnlyHint": False, **hints}
    assert listed_after(destructiveHint="yes", title="Drop") == {"readOnlyHint": False}


def test_credentials_with_like_names_get_a_secret_each(stack, server):
    values = {"notes_token": "the-first-value", "notes_token_2": "the-second-value", "notes_token_3": TOKEN}
    headers = {"Authorization": "Bearer the-first-value", "X-Token": "the-second-value"}
    report = by_route(stack, source=f"{server.url}?token={TOKEN}", headers=headers)
    assert report["unset_secrets"] == list(values)

    for secret, value in values.items():
        stack.set_secret(secret, value)
    stack.call("get_note")

    sent = server.seen()[-1]
    assert ({name: sent.headers[name] for name in headers}, sent.query["token"]) == (headers, TOKEN)


def test_calls_go_to_the_url_that_is_given_beside_the_source(stack, server):
    report = by_route(stack, source=server.url, url="https://notes.example/mcp", dry_run=True)

    assert report["upstreams"] == {"notes": "https://notes.example/mcp"}


def test_a_tool_that_loses_its_hint_loses_its_reuse(stack, server):
    by_route(stack, source=server.url)
    stack.call("get_note")
    server.on["tools/list"] = listing(is_hinted=False)

    report = by_route(stack, source=server.url, replace=True)

    assert "its reuse is now off" in report["notes"][-1]
    assert served(stack.call("get_note")) == "reuse_off"


def test_empty_objects_may_be_written_as_php_does(stack, server):
    inner = {"type": "object", "properties": {"any": [], "filter": {"type": "object", "properties": []}}}
    schemas = {"ping": {"type": "object", "properties": []}, "find": inner}
    server.on["tools/list"] = {"tools": [{"name": name, "inputSchema": schemas[name]} for name in schemas]}
    stack.apply()

    assert by_route(stack, source=server.url)["skipped"] == []
    assert stack.call("ping")["result"] == {"run": 1}
    assert stack.call("find", {"any": 1, "filter": {"a": 2}})["result"] == {"run": 2}


def test_a_saved_list_can_be_imported_for_a_stdio_server_that_the_agent_names(stack):
    stack.apply(upstreams={"notes": {"server": "notes"}})
    document = listing(is_hinted=True)

    assert "the stdio server `notes`" in by_route(stack, document=document, url="https://a.example")["detail"]
    assert by_route(stack, document=document, url="https://a.example", dry_run=True)["applied"] is False
    assert by_route(stack, document=document)["imported"] == ["get_note", "add_note"]
