"""The official MCP client, in its new and its legacy mode, against the local gateway."""

import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.support.manual import blocks, page
from toolstash.definitions import limits
from toolstash.testing import local_gateway

BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
VERSIONS = {"auto": "2026-07-28", "legacy": "2025-11-25"}


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as running:
        yield running


@pytest.fixture(params=VERSIONS)
def mode(request):
    return request.param


@pytest.fixture
def agent(gateway, upstream):
    name = f"agent_{uuid4().hex}"
    tools = {
        "get": {"parameters": BY_ID, "http": {"url": upstream.url}, "reuse": {"ttl": 300}},
        "refund": {"http": {"method": "POST", "url": upstream.url}, "approval": True},
    }
    gateway.apply({"agent": name, "tools": tools})
    return name


@asynccontextmanager
async def connected(url, key, mode):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=30) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        assert client.protocol_version == VERSIONS[mode]
        yield client


@pytest.fixture
async def client(gateway, agent, mode):
    key = gateway.admin.create_key(agent).key
    async with connected(f"{gateway.url}/v1/agents/{agent}/mcp", key, mode) as client:
        yield client


def cache(result):
    return result.meta["toolstash/cache"]


@pytest.mark.anyio
async def test_it_lists_calls_gets_a_hit_and_forces_a_refresh(client):
    tools = (await client.list_tools()).tools
    results = [await client.call_tool("get", {"id": "1", **more}) for more in ({}, {}, {"_refresh": True})]

    hints = {tool.name: tool.annotations.read_only_hint for tool in tools}
    assert hints == {"get": True, "refund": False, "get_call_result": True}
    assert [cache(each)["status"] for each in results] == ["miss", "hit", "miss"]
    assert [each.structured_content["run"] for each in results] == [1, 1, 2]


@pytest.mark.anyio
async def test_rest_and_mcp_share_one_cache(client, gateway, agent):
    rest = gateway.client(agent)
    rest.call("get", {"id": "by-rest"})
    await client.call_tool("get", {"id": "by-mcp"})

    assert cache(await client.call_tool("get", {"id": "by-rest"}))["status"] == "hit"
    assert rest.call("get", {"id": "by-mcp"}).hit


@pytest.mark.anyio
async def test_it_collects_an_approved_call(client, gateway, agent, upstream):
    call_id = (await client.call_tool("refund")).structured_content["id"]
    assert not upstream.requests
    gateway.admin.request("POST", f"/agents/{agent}/calls/{call_id}/approve")

    assert (await client.call_tool("get_call_result", {"id": call_id})).structured_content == {"run": 1}


@pytest.mark.anyio
async def test_it_is_told_why_a_call_is_refused_and_can_go_on(client):
    with pytest.raises(MCPError, match="no tool 'nothing'"):
        await client.call_tool("nothing")
    with pytest.raises(MCPError, match="another person"):
        await client.call_tool("get", {"id": "1"}, meta={"toolstash/person": "user-2"})

    assert (await client.call_tool("get", {"id": 1})).is_error
    assert not (await client.call_tool("get", {"id": "1"})).is_error


@pytest.mark.anyio
async def test_it_receives_four_megabytes_of_quotes(client, upstream):
    result = {"text": '"' * (limits.RESULT_BYTES // 2 - 10)}
    upstream.on("/", result)

    assert (await client.call_tool("get", {"id": "1"})).structured_content == result


@pytest.mark.anyio
async def test_a_builder_creates_a_tool_turns_reuse_on_tries_it_and_clears_it(gateway, agent, upstream, mode):
    async with connected(f"{gateway.url}/admin/v1/mcp", gateway.admin_key, mode) as builder:

        async def use(name, **arguments):
            result = await builder.call_tool(name, {"agent": agent, "tool": "stock", **arguments})
            assert not result.is_error, result
            return result.structured_content

        assert "create_tool" in [tool.name for tool in (await builder.list_tools()).tools]
        await use("create_tool", definition={"http": {"url": upstream.url}})
        tries = [await use("try_tool")]
        await use("set_reuse", enabled=True, ttl=300)
        tries += [await use("try_tool"), await use("try_tool")]
        await use("clear")
        tries += [await use("try_tool")]

    assert [each["cache"]["reason"] for each in tries] == ["reuse_off", "cold", None, "cleared"]
    assert [each["result"]["run"] for each in tries] == [1, 2, 2, 3]


def first_example(name, language):
    return blocks(page(name), language)[0]


@pytest.fixture
def run_example(gateway, tmp_path):
    def run(name):
        key = gateway.admin.create_key("shop", person="*").key
        environment = os.environ | {"TOOLSTASH_URL": gateway.url, "TOOLSTASH_KEY": key}
        command = [sys.executable, "-c", first_example(name, "python")]
        return subprocess.check_output(command, env=environment, text=True)

    (tmp_path / "agent.yaml").write_text(first_example("local.md", "yaml"))
    gateway.apply(tmp_path / "agent.yaml")
    gateway.admin.request("POST", "/agents/shop/tools/quote/clear")
    return run


def test_the_documented_client_serves_two_people_on_one_connection(run_example):
    lines = [line.split(" {'total': 36} ") for line in run_example("mcp.md").splitlines()]

    assert lines == [["user-1", "miss"], ["user-1", "hit"], ["user-2", "miss"]]


def test_the_documented_context_is_what_its_example_prints(run_example):
    printed, shown = run_example("conversations.md"), first_example("conversations.md", "text")

    assert re.sub(r"\d{4}-\S+Z", "", printed) == re.sub(r"\d{4}-\S+Z", "", shown)
