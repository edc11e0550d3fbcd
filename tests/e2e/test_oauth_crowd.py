"""Fifty callers share one connection whose tokens last seconds, while their processes are killed."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from tests.support.local import eventually
from tests.support.oauth_provider import CLIENT_SECRET, Provider, code_in
from toolstash.client import AdminClient, Client
from toolstash.local.server import LocalServer

CALLERS = 50


def test_no_refresh_token_is_spent_twice(upstream):
    provider, ended, kills_renewer = Provider(upstream), threading.Event(), threading.Event()
    provider.seconds = 3
    service = {"url": f"{provider.url}/api", "oauth": provider.settings()}
    tools = {"me": {"http": {"upstream": "service"}}}
    results, killed = [], []

    with (
        LocalServer() as server,
        AdminClient(server.url, server.admin_key) as admin,
        Client(server.url, server.admin_key, agent="crowd") as client,
        httpx.Client(trust_env=False, timeout=60) as http,
        ThreadPoolExecutor(CALLERS) as callers,
    ):

        def kill(pids):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                    killed.append(pid)

        def token(request):
            """The renewer dies when its token is spent and it has not heard of the next."""
            tokens = provider.token(request)
            if "refresh_token" in request.form and kills_renewer.is_set():
                kills_renewer.clear()
                kill(server.worker_pids("gateway", busy=True))
            return tokens

        def connect():
            asked = http.get(client.connect("service")).headers["Location"]
            client.confirm_connection("service", code_in(http.get(provider.consent(asked, "ann")).text))

        def keep_calling():
            headers = {"Authorization": f"Bearer {server.admin_key}"}
            while not ended.is_set():
                call = http.post(f"{server.url}/v1/agents/crowd/tools/me/calls", headers=headers).json()
                results.append(call.get("result") or (call.get("error") or {}).get("code"))
                time.sleep(2)

        def await_renewals(count):
            wanted = len(provider.renewals()) + count
            eventually(lambda: len(provider.renewals()) >= wanted, 60)

        upstream.on("/token", token)
        admin.apply(
            {"agent": "crowd", "secrets": {"app": {}}, "upstreams": {"service": service}, "tools": tools}
        )
        admin.request("PUT", "agents/crowd/secrets/app", json={"value": CLIENT_SECRET})
        connect()
        crowd = [callers.submit(keep_calling) for _ in range(CALLERS)]
        try:
            await_renewals(3)
            assert "not_connected" not in results
            kills_renewer.set()
            eventually(lambda: "not_connected" in results, 90)
            connect()
            await_renewals(2)
        finally:
            ended.set()
        for caller in crowd:
            caller.result()
        assert client.call("me").result == {"user": "ann"}

    assert killed
    assert provider.spent_twice == []
    assert results.count({"user": "ann"}) >= CALLERS
