"""All of a real Gitea's tools behind the search, for the official MCP client and for the Python client."""

import asyncio
import json
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.terminal import Terminal
from toolstash.testing import local_gateway


async def find_and_call(url, key, arguments):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        listed = (await client.list_tools()).model_dump_json(exclude_none=True)
        found = await client.call_tool("find_tools", {"query": "list the issues of a repository"})
        names = [tool["name"] for tool in found.structured_content["tools"]]
        wrong = await client.call_tool("call_read_tool", {"tool": "issueListIssues"})
        right = await client.call_tool("call_read_tool", {"tool": "issueListIssues", "arguments": arguments})
        return listed, names, wrong, right


def test_an_import_of_everything_gives_a_short_list_and_a_model_finds_and_calls_a_tool(
    gitea, tmp_path, monkeypatch, capsys
):
    owner, token = gitea.new_user()
    arguments = dict(zip(("owner", "repo"), gitea.new_repository(owner, issues=1).split("/"), strict=True))
    run = Terminal(tmp_path, monkeypatch, capsys)
    said = run(f"import openapi {gitea.url}/swagger.v1.json --as gitea --reuse 60").out
    assert "find them with a search" in said

    with local_gateway(Path("agent.yaml"), secrets={"gitea_token": token}) as gateway:
        url, key = f"{gateway.url}/v1/agents/gitea/mcp", gateway.admin.create_key("gitea").key
        listed, names, wrong, right = asyncio.run(find_and_call(url, key, arguments))
        client = gateway.client()
        wanted = {"tool": "issueListIssues", "arguments": arguments}
        [answer] = client.run_tool_calls(
            [{"type": "tool_use", "id": "1", "name": "call_tool", "input": wanted}]
        )

    assert len(listed) < 5000
    assert "issueListIssues" in names
    assert wrong.is_error
    assert "inputSchema is" in wrong.content[0].text
    assert json.loads(right.content[0].text)[0]["number"] == 1
    assert "[Reused result" in answer["content"][0]["content"]
