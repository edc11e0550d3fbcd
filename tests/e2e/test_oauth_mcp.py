"""Connecting to MCP servers and providers that others wrote."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import httpx2
import pytest
import yaml
from mcp import Client, types
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from tests.support import mcp_servers
from tests.support.front import client_of
from tests.support.issuers import log_in, real_issuer
from tests.support.oauth_provider import code_in
from tests.support.terminal import Terminal
from toolstash.testing import local_gateway

GET_ME = {"mcp": {"upstream": "tracker", "tool": "get_me"}, "reuse": {}}


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as running:
        yield running


@pytest.fixture(scope="module")
def node():
    return mcp_servers.install_node_peers()


def browse(url):
    return httpx.get(url, follow_redirects=True, trust_env=False, timeout=30).text


@pytest.mark.anyio
async def test_the_official_client_signs_in_is_sent_to_connect_and_then_gets_a_hit(gateway, tmp_path):
    endpoint, codes = f"{gateway.url}/v1/agents/support/mcp", []

    async def open_link(_, asked):
        codes.append(code_in(await asyncio.to_thread(log_in, asked.url, "alice-at-tracker")))
        return types.ElicitResult(action="accept")

    with real_issuer(tmp_path) as issuer, mcp_servers.guarded_server(issuer) as server:
        gateway.apply(
            {
                "agent": "support",
                "sign_in": {"staff": {"issuer": issuer, "audience": endpoint, "scopes": ["tools"]}},
                "upstreams": {"tracker": {"url": server.url, "oauth": {}}},
                "tools": {"get_me": GET_ME},
            }
        )
        async with asyncio.TaskGroup() as browser:

            async def open_url(url):
                browser.create_task(asyncio.to_thread(log_in, url, "alice"))

            async with (
                httpx2.AsyncClient(auth=BrowserAuth("tests", open_url=open_url), timeout=30) as http,
                Client(
                    streamable_http_client(endpoint, http_client=http), elicitation_callback=open_link
                ) as client,
            ):
                unconfirmed = await client.call_tool("get_me", {})
                confirmed = await client.call_tool(
                    "confirm_connection", {"upstream": "tracker", "code": codes[0]}
                )
                calls = [await client.call_tool("get_me", {}) for _ in range(2)]

    assert (unconfirmed.is_error, len(codes)) == (True, 1)
    # It has a refresh token, which oidc-provider gives only to a client that asks in the right way.
    assert (confirmed.structured_content["state"], confirmed.structured_content["expires_at"]) == (
        "connected",
        None,
    )
    assert [call.meta["toolstash/cache"]["status"] for call in calls] == ["miss", "hit"]
    assert calls[1].structured_content == {"subject": "alice-at-tracker"}


def test_oidc_provider_renews_a_token_for_the_same_server(stack, tmp_path):
    with (
        real_issuer(tmp_path) as issuer,
        mcp_servers.guarded_server(issuer) as server,
        client_of(stack) as client,
    ):
        stack.apply(upstreams={"tracker": {"url": server.url, "oauth": {}}}, tools={"get_me": GET_ME})
        client.confirm_connection("tracker", code_in(log_in(client.connect("tracker"), "alice")))
        for _ in range(2):
            stack.advance(3600)
            assert client.call("get_me").result == {"subject": "alice"}


def test_an_import_logs_in_and_the_terminal_connects(gateway, tmp_path, monkeypatch, capsys):
    toolstash, typed = Terminal(tmp_path, monkeypatch, capsys), []
    toolstash.use(gateway.url, gateway.admin_key)
    with mcp_servers.guarded_server() as server, ThreadPoolExecutor(1) as browser:
        monkeypatch.setattr("webbrowser.open", lambda url: browser.submit(browse, url))
        toolstash(f"import mcp {server.url} --as tracker --reuse 60")
        written = yaml.safe_load(Path("agent.yaml").read_text())
        assert (written["upstreams"]["tracker"]["oauth"], "secrets" in written) == ({}, False)
        toolstash("apply agent.yaml")
        assert "/v1/oauth/connect?" in toolstash("call get_me -a tracker", code=1).err

        unfinished = toolstash("connect tracker -a tracker --no-open", code=1)
        assert "--code CODE" in unfinished.err
        toolstash(f"connect tracker -a tracker --code {code_in(browse(unfinished.out.strip()))}")
        assert toolstash("call get_me -a tracker").json == {"subject": None}
        assert toolstash("disconnect tracker -a tracker").err == ""
        assert "not connected" in toolstash("connections -a tracker").out

        def open_and_type(url):
            typed.extend(["a typo\n", f"{code_in(browse(url))}\n"])
            monkeypatch.setattr("sys.stdin.readline", lambda: typed.pop(0))

        monkeypatch.setattr("webbrowser.open", open_and_type)
        assert "not the code" in toolstash("connect tracker -a tracker").err
        assert toolstash("connections -a tracker --json").json[0]["state"] == "connected"


# `basic-cimd` wants a client document at the suite's own https:// URL. The two for 2025-03-26 have no
# metadata, or metadata of another issuer, which later revisions refuse. The rest have no person.
@pytest.mark.parametrize(
    "scenario",
    [
        "metadata-default",
        "metadata-var1",
        "metadata-var2",
        "metadata-var3",
        "scope-from-www-authenticate",
        "scope-from-scopes-supported",
        "scope-omitted-when-undefined",
        "scope-step-up",
        "scope-retry-limit",
        "token-endpoint-auth-basic",
        "token-endpoint-auth-post",
        "token-endpoint-auth-none",
        "resource-mismatch",
        "pre-registration",
        "offline-access-scope",
        "offline-access-not-supported",
    ],
)
def test_the_conformance_suites_authorization_scenario_passes(gateway, node, monkeypatch, scenario):
    monkeypatch.setenv("TOOLSTASH_URL", gateway.url)
    monkeypatch.setenv("TOOLSTASH_KEY", gateway.admin_key)
    ran = mcp_servers.run_conformance(node, f"auth/{scenario}", "conformance_oauth.py")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert re.search(r"Passed: ([1-9]\d*)/\1, 0 failed", ran.stdout + ran.stderr)
