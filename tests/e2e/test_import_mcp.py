"""`toolstash import mcp`, against a scripted server and saved lists."""

import json
from pathlib import Path

import pytest

from tests.support.manual import blocks, page
from tests.support.mcp_scripted import ScriptedServer, answer
from tests.support.terminal import Terminal
from tests.support.upstream import HANG_UP, Reply
from toolstash.definitions.files import read_agent_file

READ_ONLY = {"readOnlyHint": True}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    return Terminal(tmp_path, monkeypatch, capsys)


@pytest.fixture
def server(upstream):
    server = ScriptedServer(upstream, "legacy")
    server.on["tools/list"] = {"tools": [listed("get_note", annotations=READ_ONLY)]}
    return server


def listed(name, properties=None, **more):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties or {}}, **more}


def agent():
    return read_agent_file(Path("agent.yaml")).document


def import_tools(run, *tools):
    Path("tools.json").write_text(json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}}))
    return run("import mcp tools.json --as notes --url https://notes.example/mcp --reuse 60 --json").json


def test_all_pages_are_read_in_one_session_and_no_tool_is_called(run, server):
    pages = {None: {"tools": [listed("a")], "nextCursor": ""}, "": {"tools": [listed("a"), listed("b")]}}
    server.on["tools/list"] = lambda request: answer(request, pages[request.json["params"].get("cursor")])

    assert run(f"import mcp {server.url} --as notes --json").json["imported"] == ["a", "b"]
    assert server.methods[1:] == ["initialize", "notifications/initialized", *["tools/list"] * 2, "DELETE"]
    assert agent()["upstreams"] == {"notes": {"url": server.url, "timeout": 25}}


@pytest.mark.parametrize(("era", "is_said"), [("legacy", True), ("modern", False)])
def test_it_says_that_no_session_outlasts_a_call(run, upstream, era, is_said):
    server = ScriptedServer(upstream, era)
    server.on["tools/list"] = {"tools": [listed("get_note")]}

    notes = run(f"import mcp {server.url} --as notes --json").json["notes"]

    assert any("each call gets a new one" in note for note in notes) == is_said


def test_only_a_hinted_tool_without_a_verb_of_change_is_reused(run):
    hinted = [listed(name, annotations=READ_ONLY) for name in ("notes/get", "delete_note")]

    import_tools(run, *hinted, listed("list_notes"), listed("find", annotations={"readOnlyHint": "false"}))

    tools = agent()["tools"]
    assert [name for name, tool in tools.items() if tool["read_only"] or "reuse" in tool] == ["notes_get"]
    assert tools["notes_get"]["mcp"] == {"upstream": "notes", "tool": "notes/get"}


def test_a_bad_tool_costs_only_itself(run):
    report = import_tools(
        run,
        "no tool",
        listed("bad_type", {"a": {"type": "text"}}),
        listed("bad_header", {"a": {"type": "number", "x-mcp-header": "A"}}),
        listed("remote", {"a": {"$ref": "https://notes.example/a.json"}}),
        listed("odd_pattern", {"a": {"type": "string", "pattern": "(?|a"}}),
        {"name": "bare", "title": "Costs ${secret:all} {a}."},
        {"name": "from_go", "inputSchema": {"type": "object", "properties": None, "required": None}},
    )

    assert report["imported"] == ["odd_pattern", "bare", "from_go"]
    assert [each["name"] for each in report["skipped"]] == ["unnamed", "bad_type", "bad_header", "remote"]
    assert agent()["tools"]["bare"]["description"] == "Costs ${secret:all} {a}."


def test_a_default_is_sent_only_where_it_can_change_nothing(run):
    properties = {
        "limit": {"type": "integer", "default": 10},
        "title": {"type": "string", "default": None},
        "misfit": {"type": "integer", "default": "all"},
        "default": {
            "type": "object",
            "properties": {"done": {"description": "Is it done?", "default": False}},
        },
    }

    import_tools(run, listed("find", properties, annotations=READ_ONLY), listed("edit", properties))

    of_read, of_write = (tool["parameters"]["properties"] for tool in agent()["tools"].values())
    assert of_read == {
        "limit": {"type": "integer", "default": 10},
        "title": {"type": "string"},
        "misfit": {"type": "integer", "description": 'Default: "all".'},
        "default": {
            "type": "object",
            "properties": {"done": {"description": "Is it done? Default: false."}},
        },
    }
    assert of_write == of_read | {"limit": {"type": "integer", "description": "Default: 10."}}


def test_credentials_reach_the_server_and_become_secrets(run, server, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-private-token")
    url = f"{server.url}?tools=all&notesApiKey="

    ran = run(f"import mcp {url}a-private-key --as notes --header 'Authorization: Bearer $TOKEN'")

    assert {request.headers["Authorization"] for request in server.seen()} == {"Bearer a-private-token"}
    assert {request.query["notesApiKey"] for request in server.seen()} == {"a-private-key"}
    assert agent()["upstreams"]["notes"]["url"] == url + "${secret:notes_api_key}"
    assert agent()["upstreams"]["notes"]["headers"] == {"Authorization": "Bearer ${secret:notes_token}"}
    assert "a-private" not in ran.out + ran.err + "".join(map(Path.read_text, Path().glob("*.yaml")))


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Reply(b"a-private-token has expired", 401), "Give it a token"),
        (Reply(b"", 405), "Streamable HTTP endpoint"),
        (Reply(b"<html>", headers={"Content-Type": "text/html"}), "Streamable HTTP endpoint"),
        (Reply(b"Name a tenant.", 400), "Name a tenant."),
        (HANG_UP, "The connection ended"),
    ],
)
def test_a_server_that_gives_no_list_is_explained_and_nothing_is_written(
    run, upstream, monkeypatch, reply, advice
):
    monkeypatch.setenv("TOKEN", "a-private-token")
    upstream.on("/", reply)

    ran = run(f"import mcp {upstream.url} --as notes --header X-Key=TOKEN", code=1)

    assert (advice in " ".join(ran.err.split()), "a-private" in ran.err) == (True, False)
    assert list(Path().glob("*.yaml")) == []


def test_a_source_that_is_no_server_and_no_list_is_explained(run):
    Path("tools.json").write_text('{"mcpServers": {}}')

    assert "use --command" in run("import mcp 'npx server-memory' --as notes", code=1).err
    assert "no result of `tools/list`" in run("import mcp tools.json --as notes", code=1).err


def test_the_manuals_agent_passes_a_strict_check(run):
    [text] = blocks(page("mcp-servers.md"), "yaml")
    Path("agent.yaml").write_text(text)

    assert "is valid" in run("check --strict").out
