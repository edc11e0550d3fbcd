"""The local server's workers, running the real handlers."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import pytest

from tests.support.local import alive, eventually, parent_of
from tests.support.models import Bedrock
from tests.support.upstream import Gate, Upstream
from toolstash.client import AdminClient, Client
from toolstash.local import pool
from toolstash.local import server as server_module
from toolstash.local.functions import TIMEOUTS
from toolstash.local.server import LocalServer


@pytest.fixture(scope="module")
def lambda_api():
    with Upstream() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def server(lambda_api):
    server = LocalServer()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL_LAMBDA", lambda_api.url)
        patch.delenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", raising=False)
        server.start()
    yield server
    server.stop()


@pytest.fixture
def gate(upstream):
    gate = Gate()
    upstream.on("/held", lambda _: gate.hold() or "released")
    yield gate
    gate.open()


def client_for(server, **tools):
    agent = f"a{uuid4().hex}"
    with AdminClient(server.url, server.admin_key) as admin:
        admin.apply({"agent": agent, "tools": tools})
        return Client(server.url, admin.create_key(agent).key, agent=agent)


def post_once(server, tool, **options):
    """Without the client, which would retry."""
    with AdminClient(server.url, server.admin_key) as admin:
        admin.apply({"agent": "once", "tools": {"t": tool}})
    headers = {"Authorization": f"Bearer {server.admin_key}", "Content-Type": "application/json"}
    url = f"{server.url}/v1/agents/once/tools/t/calls"
    return httpx.post(url, headers=headers, timeout=40, trust_env=False, **options)


def test_fifty_identical_cold_calls_cause_one_run(server, upstream, gate):
    upstream.on("/", lambda _: gate.hold() or {"state": "open"})
    tool = {"http": {"url": upstream.url}, "timeout": 25, "reuse": {}}

    with client_for(server, t=tool) as client, ThreadPoolExecutor(50) as threads:
        answers = threads.map(client.call, ["t"] * 50)
        gate.await_arrivals()
        eventually(lambda: len(server.worker_pids("gateway", busy=True)) == 50)
        gate.open()
        calls = list(answers)

    assert [call.result for call in calls] == [{"state": "open"}] * 50
    assert len(upstream.requests) == 1
    assert sum(call.hit for call in calls) == 49


def test_sixty_four_calls_run_at_once_each_in_its_own_process(server, upstream, gate):
    tool = {"http": {"url": f"{upstream.url}/held"}, "timeout": 25}

    with client_for(server, t=tool) as client, ThreadPoolExecutor(64) as threads:
        calls = threads.map(client.call, ["t"] * 64)
        gate.await_arrivals(64)
        assert len(set(server.worker_pids("gateway", busy=True))) == 64
        gate.open()
        assert [call.result for call in calls] == ["released"] * 64


def test_a_forty_second_tool_completes_by_202_and_is_then_a_hit(server, upstream):
    upstream.on("/", lambda _: time.sleep(40) or "at last")

    with client_for(
        server, t={"http": {"url": upstream.url}, "timeout": 60, "reuse": {"ttl": 300}}
    ) as client:
        started = client.call("t", wait=0)
        finished = client.get_call(started.id, wait=60)
        again = client.call("t")

    assert started.status == "running"
    assert (finished.id, finished.result, finished.cache.status) == (started.id, "at last", "miss")
    assert (again.result, again.hit) == ("at last", True)
    assert len(upstream.requests) == 1


def test_a_call_whose_worker_is_killed_ends_as_failed(server, upstream, gate):
    tool = {"http": {"method": "POST", "url": f"{upstream.url}/held"}, "timeout": 5, "approval": True}

    with client_for(server, t=tool) as client, ThreadPoolExecutor() as threads:
        asked = client.call("t", wait=0)
        with AdminClient(server.url, server.admin_key) as admin:
            threads.submit(admin.request, "POST", f"/agents/{client.agent}/calls/{asked.id}/approve")
            gate.await_arrivals()
            [pid] = server.worker_pids("worker", busy=True)
            os.kill(pid, signal.SIGKILL)
            ended = client.get_call(asked.id, wait=150)

    assert ended.status == "failed"
    assert len(upstream.requests) == 1


def test_a_killed_process_costs_only_its_own_request(server, upstream, gate):
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(post_once, server, {"http": {"url": f"{upstream.url}/held"}})
        gate.await_arrivals()
        [pid] = server.worker_pids("gateway", busy=True)
        os.kill(pid, signal.SIGKILL)

    assert reply.result().status_code == reply.result().json()["status"] == 502
    assert pid not in server.worker_pids()
    assert post_once(server, {"http": {"url": upstream.url}}).json()["status"] == "succeeded"


def test_idle_processes_and_the_template_are_replaced_unnoticed(server, upstream):
    pids = [*server.worker_pids(), parent_of(server.worker_pids("admin")[0])]
    for pid in alive(pids):
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not alive(pids))

    assert post_once(server, {"http": {"url": upstream.url}}).json()["status"] == "succeeded"


def test_a_function_that_overruns_is_killed(server, upstream, gate, monkeypatch):
    monkeypatch.setitem(TIMEOUTS, "gateway", 3)

    with ThreadPoolExecutor() as threads:
        reply = threads.submit(post_once, server, {"http": {"url": f"{upstream.url}/held"}})
        gate.await_arrivals()
        busy = server.worker_pids("gateway", busy=True)

    assert reply.result().status_code == 504
    eventually(lambda: not alive(busy))


def test_lambdas_payload_limit_holds_both_ways(server, upstream, monkeypatch):
    tool = {"http": {"url": upstream.url}}
    # Under the limit as it is sent, and over it once the event has escaped it.
    refused = post_once(server, tool, content=json.dumps({"arguments": {"text": '"' * 2_000_000}}))
    monkeypatch.setattr(pool, "PAYLOAD_BYTES", 10_000)
    upstream.on("/", "x" * 10_000)
    too_long = post_once(server, tool)

    assert (refused.status_code, too_long.status_code) == (413, 502)
    assert "6 MB" in refused.json()["detail"]
    assert "6 MB" in too_long.json()["detail"]


def test_a_lambda_tool_reaches_the_users_loopback_endpoint(server, lambda_api):
    lambda_api.on("/2015-03-31/functions/price/invocations", lambda request: {"got": request.json})
    tool = {"lambda": {"function": "price"}, "parameters": {"type": "object"}}

    with client_for(server, t=tool) as client:
        assert client.call("t", {"sku": 1}).result == {"got": {"sku": 1}}


def test_an_ai_tool_reaches_the_users_loopback_bedrock(monkeypatch):
    with Bedrock() as bedrock:
        bedrock.script("Hello.")
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", bedrock.url)
        tool = {"ai": {"instruction": "Greet.", "model": bedrock.settings}}

        with LocalServer() as server, client_for(server, t=tool) as client:
            assert client.call("t").result == "Hello."


def test_without_a_stand_in_bedrock_fails_and_says_what_to_set(server):
    tool = {"ai": {"instruction": "Greet.", "model": {"provider": "bedrock", "id": "model"}}}

    with client_for(server, t=tool) as client:
        assert "AWS_ENDPOINT_URL_BEDROCK_RUNTIME" in client.call("t").error.body


def test_the_console_is_served(server):
    page = httpx.get(server.url, follow_redirects=True, trust_env=False)

    assert (page.status_code, page.url.path) == (200, "/console/")
    assert page.headers["Content-Type"].startswith("text/html")


def test_light_traffic_keeps_one_process_and_the_rest_retire(upstream, gate, monkeypatch):
    monkeypatch.setattr(server_module, "IDLE_SECONDS", 1)

    with LocalServer() as server, client_for(server, t={"http": {"url": f"{upstream.url}/held"}}) as client:
        with ThreadPoolExecutor(4) as threads:
            threads.map(client.call, ["t"] * 4)
            gate.await_arrivals(4)
            burst = server.worker_pids("gateway")
            gate.open()

        eventually(lambda: client.call("t").ok and len(alive(burst)) == 1)
        left = server.worker_pids()

    assert not alive(left)
