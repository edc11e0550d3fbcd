"""MCP servers that others wrote, imported and then called through our own endpoint by the official client."""

import base64
import gzip
import json
import re
import subprocess
from contextlib import ExitStack, asynccontextmanager
from types import SimpleNamespace

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support import mcp_servers
from tests.support.local import TOOLSTASH, serving
from tests.support.terminal import Terminal
from toolstash.definitions.files import read_agent_file
from toolstash.protocol import mcp
from toolstash.testing import local_gateway

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def node():
    return mcp_servers.install_node_peers()


@pytest.fixture(scope="module")
def peers(node, tmp_path_factory):
    with ExitStack() as running:
        yield SimpleNamespace(
            memory=running.enter_context(mcp_servers.memory_server(node, tmp_path_factory.mktemp("memory"))),
            everything=running.enter_context(mcp_servers.everything_server(node)),
            notes=running.enter_context(mcp_servers.notes_server()),
        )


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as running:
        yield running


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    return Terminal(tmp_path, monkeypatch, capsys)


@asynccontextmanager
async def connected(url, agent, key):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=30) as http,
        Client(streamable_http_client(f"{url}/v1/agents/{agent}/mcp", http_client=http)) as client,
    ):
        yield client


def status(result):
    return result.meta["toolstash/cache"]["status"]


async def test_two_commands_cache_the_memory_server_from_an_empty_folder(peers, tmp_path):
    importing = [*TOOLSTASH, "import", "mcp", peers.memory.url, "--as", "memory", "--reuse", "60", "--json"]
    imported = json.loads(subprocess.check_output(importing, cwd=tmp_path))
    ada = {"name": "Ada", "entityType": "person", "observations": ["Wrote the first program"]}

    with serving(tmp_path, "dev", "agent.yaml", "--json") as dev:
        async with connected(dev.url, "memory", dev.key) as memory:
            listed = [tool.name for tool in (await memory.list_tools()).tools]
            reads = [await memory.call_tool("read_graph") for _ in range(2)]
            await memory.call_tool("create_entities", {"entities": [ada]})
            reads.append(await memory.call_tool("read_graph"))

    assert (len(imported["imported"]), imported["skipped"]) == (9, [])
    assert imported["read_only"] == ["read_graph", "search_nodes", "open_nodes"]
    assert set(listed) == {*imported["imported"], "read_result", "get_call_result"}
    assert [status(read) for read in reads] == ["miss", "hit", "miss"]
    assert [read.structured_content["entities"] for read in reads] == [[], [], [ada]]


@pytest.fixture
async def notes(peers, gateway, run, monkeypatch, tmp_path):
    """A FastMCP server, with a token for each of two people."""
    monkeypatch.setenv("TOKEN", "token-for-the-import")
    run(f"import mcp {peers.notes.url} --as notes --reuse 60 --header 'Authorization: Bearer $TOKEN'")
    definition = read_agent_file(tmp_path / "agent.yaml").document
    definition["secrets"]["notes_token"]["per"] = "person"
    gateway.apply(definition)
    for person in ("ada", "bob"):
        scope = {"environment": "production", "account": "default", "person": person}
        gateway.admin.set_secret("notes", "notes_token", f"token-of-{person}", **scope)
    async with connected(gateway.url, "notes", gateway.admin.create_key("notes", person="*").key) as client:
        yield lambda tool, person="ada", **arguments: client.call_tool(
            tool, arguments, meta={"toolstash/person": person}
        )


async def test_a_fastmcp_server_is_cached_for_each_person(notes):
    reads = [await notes("list_notes") for _ in range(2)]
    await notes("add_note", text="Buy milk")
    reads += [await notes("list_notes"), await notes("list_notes", "bob")]

    assert [status(read) for read in reads] == ["miss", "hit", "miss", "miss"]
    assert [read.structured_content["notes"] for read in reads] == [[], [], ["Buy milk"], []]


async def test_fastmcp_accepts_our_modern_requests_and_its_results_keep_their_kinds(notes):
    region = await notes("get_region", region="Zürich")
    logo, refused, asking = await notes("get_logo"), await notes("add_note", text=""), await notes("ask_name")

    assert region.structured_content == {"header": "=?base64?WsO8cmljaA==?=", "version": mcp.MODERN}
    assert base64.b64decode(logo.content[0].data) == b"\x89PNG logo"
    assert re.search("tool_error.*A note needs some text", refused.content[0].text)
    assert (refused.is_error, asking.is_error) == (True, True)


# For each tool, its arguments and a part of what a model is then told.
EVERYTHING = {
    "echo": ({"message": "héllo"}, "Echo: héllo"),
    "get-annotated-message": ({"messageType": "success", "includeImage": True}, "completed successfully"),
    "get-env": ({}, "GZIP_ALLOWED_DOMAINS"),
    "get-resource-links": ({"count": 2}, "demo://resource/dynamic/text/2"),
    "get-resource-reference": ({}, "This is a plaintext resource"),
    "get-structured-content": ({"location": "Chicago"}, "humidity"),
    "get-sum": ({"a": 2, "b": 3}, "is 5"),
    "get-tiny-image": ({}, "MCP logo"),
    "gzip-file-as-resource": ({"data": "data:,hello", "name": "a.gz", "outputType": "resource"}, "a.gz"),
    "toggle-simulated-logging": ({}, "Started"),
    "toggle-subscriber-updates": ({}, "Started"),
    "trigger-long-running-operation": ({"duration": 0.2, "steps": 2}, "completed"),
    "simulate-research-query": ({"topic": "caches"}, "Research Report: caches"),
}


async def test_every_tool_of_server_everything_returns_something_usable(peers, gateway, run):
    imported = run(f"import mcp {peers.everything.url} --as everything --json").json
    gateway.apply("agent.yaml")

    async with connected(gateway.url, "everything", gateway.admin.create_key("everything").key) as client:
        results = {name: await client.call_tool(name, EVERYTHING[name][0]) for name in imported["imported"]}

    assert (results.keys(), imported["skipped"]) == (EVERYTHING.keys(), [])
    for name, result in results.items():
        told = " ".join(block.text for block in result.content if block.type == "text")
        assert (result.is_error, EVERYTHING[name][1] in told) == (False, True), (name, told)
    assert (
        gzip.decompress(base64.b64decode(results["gzip-file-as-resource"].content[0].resource.blob))
        == b"hello"
    )
    assert [block.type for block in results["get-tiny-image"].content] == ["text", "image", "text"]


# Those about OAuth are in test_oauth_mcp.py. toolstash doesn't offer a server elicitation.
@pytest.mark.parametrize("scenario", ["initialize", "tools_call", "sse-retry"])
def test_the_conformance_suites_client_scenario_passes(node, scenario):
    ran = mcp_servers.run_conformance(node, scenario)

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert re.search(r"Passed: ([1-9]\d*)/\1, 0 failed", ran.stdout + ran.stderr)
