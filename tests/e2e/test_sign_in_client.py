"""The official MCP client signs in through a real OpenID provider, and calls the local gateway."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth, ClientCredentialsAuth
from mcp.client.streamable_http import streamable_http_client

from tests.support.issuers import log_in, real_issuer
from toolstash.testing import local_gateway

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with real_issuer(tmp_path_factory.mktemp("issuer")) as url:
        yield url


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as running:
        yield running


@pytest.fixture
def endpoint(gateway, issuer, upstream):
    url = f"{gateway.url}/v1/agents/support/mcp"
    upstream.on("/me", lambda request: {"person": request.query["person"]})
    me = {"http": {"url": upstream.url + "/me?person=${scope:person}"}, "reuse": {}}
    staff = {"issuer": issuer, "audience": url, "scopes": ["tools"], "tools": ["get_*"]}
    gateway.apply({"agent": "support", "sign_in": {"staff": staff}, "tools": {"get_me": me, "other": me}})
    return url


@asynccontextmanager
async def connected(url, auth, mode="auto"):
    async with (
        httpx2.AsyncClient(auth=auth, timeout=30) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


@pytest.mark.parametrize(("person", "mode"), [("alice", "auto"), ("bob", "legacy")])
async def test_a_person_signs_in_and_calls_as_themselves(endpoint, upstream, person, mode):
    async with asyncio.TaskGroup() as browser:

        async def open_url(url):
            browser.create_task(asyncio.to_thread(log_in, url, person))

        async with connected(endpoint, BrowserAuth("tests", open_url=open_url), mode) as client:
            listed = await client.list_tools()
            calls = [await client.call_tool("get_me", {}) for _ in range(2)]

    assert [tool.name for tool in listed.tools] == ["get_me", "get_call_result"]
    assert [call.meta["toolstash/cache"]["status"] for call in calls] == ["miss", "hit"]
    assert calls[1].structured_content == {"person": f"staff:{person}"}
    assert "Authorization" not in upstream.requests[0].headers


async def test_a_service_signs_in_with_its_client_credentials(endpoint, issuer):
    auth = ClientCredentialsAuth(
        endpoint, issuer=issuer, client_id="nightly", client_secret="a-made-up-secret", scopes=["tools"]
    )
    async with connected(endpoint, auth) as client:
        assert (await client.call_tool("get_me", {})).structured_content == {"person": "staff:nightly"}
