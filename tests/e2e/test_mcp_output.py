"""All that an MCP tool gave reaches whoever reads it: through the client, the CLI and the official SDK."""

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

from tests.support.mcp_scripted import ScriptedServer, text
from tests.support.terminal import Terminal
from tests.support.upstream import Reply, Upstream
from toolstash.runners.mcp.results import outcome_of
from toolstash.testing import local_gateway

DOCUMENT = "We meet on Friday."


class Note(BaseModel):
    id: int
    about: str | None = None


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def gateway():
    with Upstream() as upstream:
        server = ScriptedServer(upstream, "modern")
        server.on["tools/call"] = text(DOCUMENT, structuredContent={"pages": 2})
        upstream.on("/list", Reply([1, 2], headers={"Link": "</list?page=2>; rel=next"}))
        tools = {"minutes": server.tool(reuse={}), "list": {"http": {"url": f"{upstream.url}/list"}}}
        with local_gateway({"agent": "office", "tools": tools}) as running:
            yield running


def test_the_client_has_the_document_and_shows_it_to_a_model(gateway):
    client = gateway.client()
    asked = {"id": "call-1", "type": "function", "function": {"name": "minutes", "arguments": "{}"}}

    assert client.call("minutes").content == text(DOCUMENT)["content"]
    assert client.run_tool_calls([asked])[0]["content"].startswith(f'{{"pages":2}}\n\n{DOCUMENT}')


def test_the_cli_shows_the_document_and_keeps_its_output_json(gateway, tmp_path, monkeypatch, capsys):
    run = Terminal(tmp_path, monkeypatch, capsys)
    run.use(gateway.url, gateway.admin_key)
    called = run("call minutes --agent office")

    assert (called.json, DOCUMENT in called.err) == ({"pages": 2}, True)
    assert DOCUMENT in run(f"calls {gateway.client().call('minutes').id} --agent office").out


@pytest.mark.anyio
async def test_the_official_client_takes_a_notice(gateway):
    headers = {"Authorization": f"Bearer {gateway.admin.create_key('office').key}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=30) as http,
        Client(streamable_http_client(f"{gateway.url}/v1/agents/office/mcp", http_client=http)) as client,
    ):
        await client.list_tools()
        page = (await client.call_tool("list", {})).structured_content

    assert (page["result"], "more pages" in page["notice"]) == ([1, 2], True)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (str, "Friday"),
        (float, 5),
        (bool, True),
        (list[str], ["a", "1"]),
        (Note, Note(id=1)),
        (list[Note], [Note(id=1), Note(id=2)]),
        (Note | None, None),
    ],
)
async def test_what_the_official_server_says_twice_is_kept_once(kind, value):
    server = MCPServer("notes")

    @server.tool()
    def get() -> kind:
        return value

    async with Client(server) as client:
        sent = (await client.call_tool("get", {})).model_dump(mode="json", by_alias=True)
    outcome = outcome_of(sent, wants_json=False)

    assert sent["structuredContent"] is not None
    assert (outcome.result, outcome.content) == (sent["structuredContent"], None)
