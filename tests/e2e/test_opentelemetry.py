"""With the OpenTelemetry SDK, an agent's span, its client's and the upstream's request share one trace."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tests.support.environments import ROOT
from tests.support.upstream import Reply, Upstream
from toolstash.testing import local_gateway

BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}}


@pytest.fixture(scope="module")
def run():
    with Upstream() as upstream, local_gateway() as gateway:
        upstream.on("/broken", Reply("private-words", 500))
        tools = {
            "look": {
                "parameters": BY_ID,
                "http": {"url": upstream.url + "/look/{id}"},
                "reuse": {"ttl": 600},
            },
            "broken": {"http": {"url": upstream.url + "/broken"}},
            "held": {"http": {"method": "POST", "url": upstream.url}, "approval": True},
            "own": {"parameters": BY_ID, "caller": {}, "reuse": {"ttl": 600}},
        }
        gateway.apply({"agent": "traced", "tools": tools})
        command = [sys.executable, "-m", "tests.support.traced_agent", gateway.url, gateway.admin_key]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        yield SimpleNamespace(scenes=json.loads(done.stdout), upstream=upstream, gateway=gateway)


def named(spans, name):
    return [span for span in spans if span["name"] == name]


def told(spans, attribute):
    return [span["attributes"].get(attribute) for span in spans if span["name"].startswith("execute_tool")]


@pytest.mark.parametrize(
    ("scene", "argument", "sender"),
    [
        ("rest", "private-words", "execute_tool look"),
        ("turn", "turn", "toolstash turn"),
        ("tool_call", "model", "execute_tool look"),
        ("cancelled", "async", "execute_tool look"),
        ("over_mcp", "mcp", "tools/call look"),
    ],
)
def test_the_upstreams_parent_is_the_clients_span_and_that_ones_is_the_agents(run, scene, argument, sender):
    spans = run.scenes[scene]
    [agent], client = named(spans, "agent"), next(span for span in spans if span["name"].endswith(sender))
    [request] = run.upstream.seen(f"/look/{argument}")

    parent = get_current_span(TraceContextTextMapPropagator().extract(request.headers)).get_span_context()

    assert f"0x{parent.trace_id:032x}" == agent["context"]["trace_id"]
    assert f"0x{parent.span_id:016x}" == client["context"]["span_id"]
    assert client["parent_id"] == agent["context"]["span_id"]
    wanted = {"trace_id": f"{parent.trace_id:032x}", "tool": "look"}
    assert run.gateway.admin.request("GET", "/agents/traced/calls", params=wanted).json()["items"]


def test_a_span_follows_the_conventions_and_says_what_the_cache_did(run):
    miss, hit = (span["attributes"] for span in named(run.scenes["rest"], "execute_tool look"))

    assert run.gateway.admin.request(
        "GET", f"/agents/traced/calls/{miss.pop('toolstash.call.id')}"
    ).is_success
    assert miss == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "look",
        "toolstash.cache.status": "miss",
        "toolstash.cache.reason": "cold",
    }
    assert hit["toolstash.cache.status"] == "hit"
    assert told(run.scenes["function"], "toolstash.cache.status") == ["miss", "hit", "miss"]


def test_a_failure_is_told_by_its_kind_and_nothing_private_is(run):
    assert set(told(run.scenes["turn"], "error.type")) == {None, "http_status", "404"}
    assert told(run.scenes["function"], "error.type") == [None, None, "ValueError"]
    assert [span["status"]["status_code"] for span in run.scenes["refused"]] == ["ERROR", "UNSET"]
    assert "private-words" not in json.dumps(run.scenes)


def test_the_client_works_without_opentelemetry(run):
    program = """
import sys
sys.modules["opentelemetry"] = None
from toolstash.client import Client
client = Client(*sys.argv[1:], agent="traced")
assert client.call("look", {"id": "plain"}).ok and client.call_many([("look", {"id": "plain"})])[0].hit
"""
    subprocess.run([sys.executable, "-c", program, run.gateway.url, run.gateway.admin_key], check=True)
    assert "traceparent" not in run.upstream.seen("/look/plain")[0].headers
