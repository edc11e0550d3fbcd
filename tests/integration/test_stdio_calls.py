"""Tools of a stdio server through the real handlers, with the relay in this process."""

import io
import json

import pytest

from tests.support.stdio_scripted import COMMAND
from tests.support.tools import TIMEOUT, TTL, calling, read, served
from toolstash.stdio.servers import Servers

PREFIX = "stack-mcp-"
SELECT = {"query": "SELECT * FROM orders"}
QUERY = {
    "parameters": {"type": "object", "properties": {"query": {}}, "additionalProperties": True},
    "mcp": {"server": "db", "tool": "it"},
    "timeout": TIMEOUT,
    "read_only": {"sql": "query", "dialect": "postgres"},
    "reuse": {"ttl": TTL},
}


@pytest.fixture(autouse=True)
def servers(stack, tmp_path, monkeypatch):
    entry = {"command": COMMAND[0], "args": [*COMMAND[1:], "legacy"], "env": {"TOKEN": ""}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"db": entry}}))
    monkeypatch.setenv("TOOLSTASH_MCP_FUNCTIONS", PREFIX)

    def relay(request, send):
        if request.parameters.get("FunctionName") != f"{PREFIX}db":
            return send()
        reply = servers.answer("db", json.loads(request.parameters["Payload"]))
        return {"Payload": io.BytesIO(json.dumps(reply).encode())}

    with Servers() as servers, stack.intercepting(relay):
        servers.use(tmp_path / "mcp.json")
        yield


def test_a_deploy_that_changes_a_server_drops_all_that_was_made_of_its_results(stack, upstream, monkeypatch):
    stack.apply(tools={"query": QUERY, "outer": calling("query"), "other": read(upstream)})

    def calls_under(build):
        monkeypatch.setenv("TOOLSTASH_MCP_BUILD", build)
        return [served(stack.call(tool, SELECT)) for tool in ("query", "outer", "other")]

    assert calls_under("first") == ["cold", "cold", "cold"]
    stack.call("query", SELECT, conversation="chat")
    assert calls_under("first") == ["hit", "hit", "hit"]
    assert calls_under("second") == ["edited", "edited", "hit"]
    [entry] = stack.gateway("GET", "/context", conversation="chat").json["entries"]
    assert entry["outdated"]
