"""Spoilt messages, turns, results, deliveries and tokens through the real handlers: none is our fault."""

import base64
import hmac
import json
import time
from collections import Counter
from functools import partial

import pytest
from joserfc import jws

from tests.support.issuers import RSA_KEY, ScriptedIssuer
from tests.support.mutations import cases, expression, mutated, odd_text, spoilt
from toolstash.api.mcp.builder_tools import TOOLS
from toolstash.protocol import mcp
from toolstash.services import telemetry

SECRET = "a-signing-secret"
PARAMETERS = {"type": "object", "properties": {"id": {"type": "integer"}, "tags": {"type": "array"}}}
ARGUMENTS = {"id": 1, "tags": ["a"]}
# No definition that a mutation makes can name a host, so none sends anything.
CODE = {
    "parameters": PARAMETERS,
    "code": {"source": "return args;"},
    "reuse": {"ttl": 60},
    "reads": ["a:{id}"],
}
CHANGES = {"reuse": {"ttl": 5, "verify": 0.5}, "tests": [{"name": "a", "arguments": ARGUMENTS}]}
BUILDER_ARGUMENTS = {
    "create_tool": {"tool": "new", "definition": CODE},
    "edit_tool": {"tool": "echo", "changes": CHANGES, "etag": None},
    "import_tools": {"kind": "mcp", "as": "a", "document": [{"name": "a"}], "only": ["*"], "dry_run": True},
    "set_reuse": {"tool": "echo", "enabled": True, "ttl": 9, "share": "account"},
    "create_cache": {"cache": "new", "definition": {"description": "New", "ttl": 5}},
    "edit_cache": {"cache": "spare", "changes": {"ttl": 5}},
    "rollback": {"version": 1},
    "invalidate": {"environment": "production", "account": "a", "records": ["a:1"]},
    "try_tool": {"tool": "echo", "arguments": ARGUMENTS, "person": "a"},
    "run_tests": {"tool": "echo", "changes": CHANGES, "environment": "production"},
    "list_calls": {"tool": "echo", "status": "failed", "limit": 5, "cursor": "0" * 28},
    "get_call": {"id": "a"},
    "preview_prefetch": {"tool": "echo", "rule": {"tool": "echo", "arguments": "result", "max": 2}},
    "backtest": {"changes": {"tools": {"echo": CHANGES}}},
    **{name: {"tool": "echo"} for name in ("get_tool", "clear")},
}


@pytest.fixture(autouse=True)
def issuer(stack, upstream):
    issuer = ScriptedIssuer(upstream)
    stack.apply(
        secrets={"hook": {}},
        caches={"spare": {"description": "Spare"}},
        sign_in={"staff": {"issuer": issuer.url, "audience": "toolstash", "account": {"claim": "org"}}},
        webhooks={"shop": {"signature": "github", "secret": "hook", "records": ["a:{/order/id}"]}},
        tools={"echo": CODE, "own": {"parameters": PARAMETERS, "caller": {}, "reuse": {}}},
    )
    return issuer


@pytest.fixture
def fuzz(monkeypatch):
    """Sends the requests, and gives the count of each status."""
    faults = []
    monkeypatch.setattr(telemetry, "report_fault", faults.append)

    def run(count, send):
        statuses = Counter()
        for random in cases(count):
            reply = send(random)
            if faults:
                raise faults[0]
            assert reply.status < 500, reply.text
            assert reply.status < 400 or reply.json.get("detail") or reply.json["error"]["message"]
            statuses[reply.status] += 1
        assert statuses[200]
        return statuses

    return run


def header(random):
    """As API Gateway would hand it on."""
    return odd_text(random).encode(errors="replace").decode()


def rpc(random, method, params):
    """A message and its headers, in either era."""
    meta, headers = {"toolstash/person": "a", "toolstash/conversation": "b"}, {}
    if random.random() < 0.5:
        meta |= {mcp.VERSION_KEY: mcp.MODERN, mcp.CAPABILITIES_KEY: {}}
        headers = {
            "Mcp-Protocol-Version": mcp.MODERN,
            "Mcp-Method": method,
            "Mcp-Name": params.get("name", ""),
        }
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}, headers


@pytest.mark.parametrize("endpoint", ["/v1/agents/{}/mcp", "/admin/v1/mcp"])
def test_mcp_messages(stack, fuzz, endpoint):
    requests = [
        ("initialize", {"protocolVersion": mcp.LEGACY[0], "capabilities": {}}),
        ("server/discover", {}),
        ("tools/list", {"cursor": "a"}),
        ("tools/call", {"name": "echo", "arguments": ARGUMENTS}),
        ("tools/call", {"name": "get_call_result", "arguments": {"id": "a"}}),
        ("tools/call", {"name": "get_tool", "arguments": {"agent": stack.agent, "tool": "echo"}}),
    ]

    def send(random):
        message, headers = rpc(random, *random.choice(requests))
        if random.random() < 0.2:
            names = ["Mcp-Protocol-Version", "Mcp-Name", "Idempotency-Key", "Toolstash-Account", "Origin"]
            headers[random.choice(names)] = header(random)
        target = endpoint.format(stack.agent)
        reply = stack.request("POST", target, body=spoilt(random, message), headers=headers)
        assert reply.status == 202 or len(reply.json.keys() & {"result", "error"}) == 1
        return reply

    assert fuzz(80, send)[400]


def test_the_builders_arguments(stack, fuzz):
    def send(random):
        name = random.choice(list(TOOLS))
        arguments = mutated(random, BUILDER_ARGUMENTS.get(name, {}))
        arguments = {"agent": stack.agent, **arguments} if isinstance(arguments, dict) else arguments
        message, headers = rpc(random, "tools/call", {"name": name, "arguments": arguments})
        return stack.request("POST", "/admin/v1/mcp", message, headers=headers)

    fuzz(60, send)


def test_turns(stack, fuzz):
    call = {"tool": "echo", "arguments": ARGUMENTS, "refresh": False, "max_age": 60}
    turn = {"calls": [call, {"tool": "echo", "idempotency_key": "a"}], "stop_early": False}

    def send(random):
        body = spoilt(random, turn)
        reply = stack.gateway("POST", "/calls", body=body, conversation="a")
        assert reply.status != 200 or len(reply.json["items"]) == len(json.loads(body)["calls"])
        return reply

    assert fuzz(50, send)[422]


def test_a_callers_results(stack, fuzz):
    reports = [{"result": ARGUMENTS}, {"error": {"message": "No.", "code": "timeout", "status": 503}}]
    waiting = []

    def send(random):
        if not waiting:
            waiting.append(stack.call("own", {"id": random.randrange(10**9)}, conversation="a")["id"])
        body = spoilt(random, random.choice(reports))
        reply = stack.gateway("POST", f"/calls/{waiting[0]}/result", body=body)
        assert reply.status in (200, 400, 422), "a report that was refused must leave its call open"
        if reply.status == 200:
            waiting.clear()
        return reply

    assert fuzz(40, send)[422]


FOR_MODELS = {
    "for_models": {"result_chars": 500, "tools": "search", "always": ["e*"]},
    "tools": {
        "echo": CODE | {"prefetch": [{"tool": "both", "arguments": "result.tags[].{id: `1`}", "max": 2}]},
        "both": CODE | {"read_only": {"when": "id == `1`"}, "result_chars": None},
        "pay": {"parameters": PARAMETERS, "code": CODE["code"], "approval": True},
    },
}


def test_definitions_for_models(stack, fuzz):
    stack.runs_worker = False

    def send(random):
        applied = stack.admin("PUT", "", body=spoilt(random, FOR_MODELS))
        if applied.status == 200:
            assert stack.gateway("GET", "/tools?format=responses").status == 200
            for name, arguments in [("find_tools", {"query": "echo"}), ("echo", ARGUMENTS)]:
                message = {"name": name, "arguments": arguments}
                assert stack.gateway("POST", "/mcp", rpc(random, "tools/call", message)[0]).status < 500
        return applied

    assert fuzz(40, send)[422]


def test_the_built_in_tools_and_their_routes(stack, fuzz):
    stack.runs_worker = False
    stack.apply(**FOR_MODELS)
    call_id = stack.call("echo", {"id": 1, "tags": [ARGUMENTS] * 100})["id"]
    reading = {"select": "tags", "find": "a", "offset": 1, "chars": 100}
    built_in = {
        "read_result": {"id": call_id, **reading},
        "find_tools": {"query": "echo both"},
        "call_tool": {"tool": "both", "arguments": ARGUMENTS},
        "call_read_tool": {"tool": "echo", "arguments": ARGUMENTS},
    }

    def send(random):
        name = random.choice(list(built_in))
        arguments = mutated(random, built_in[name])
        match random.randrange(5):
            case 0:
                return stack.gateway("POST", f"/calls/{call_id}/read", body=spoilt(random, reading))
            case 1:
                rule = {"tool": "both", "arguments": expression(random), "with": "{id: result.id}"}
                body = random.choice([json.dumps, partial(spoilt, random)])({"rule": rule})
                return stack.admin("POST", "/tools/echo/prefetch/preview", body=body)
            case 2:
                return stack.gateway("POST", "/calls", {"calls": [{"tool": name, "arguments": arguments}]})
        message, headers = rpc(random, "tools/call", {"name": name, "arguments": arguments})
        return stack.gateway("POST", "/mcp", message, headers=headers)

    assert fuzz(120, send)[422]


def test_a_refusal_may_quote_half_of_a_character(stack):
    reply = stack.admin("PUT", "", {"tools": {"echo": CODE | {"select": 'id == "\\ud800"'}}})

    assert (reply.status, "\\ud800" in reply.json["detail"]) == (422, True)


def test_decisions(stack, fuzz):
    stack.runs_worker = False
    stack.apply(**FOR_MODELS)
    waiting = []

    def send(random):
        if not waiting:
            waiting.append(stack.call("pay", conversation="a")["id"])
        reply = stack.admin("POST", f"/calls/{waiting[0]}/deny", body=spoilt(random, {"reason": "No."}))
        if reply.status == 200:
            assert stack.gateway("GET", f"/calls/{waiting.pop()}").json["status"] == "denied"
        return reply

    assert fuzz(25, send)[422]


@pytest.mark.parametrize(("length", "status"), [(1_000, 200), (1_001, 422), (5_000_000, 422)])
def test_a_reason_at_its_limit(stack, length, status):
    stack.apply(**FOR_MODELS)

    reply = stack.admin("POST", f"/calls/{stack.call('pay')['id']}/deny", {"reason": "a" * length})

    assert (reply.status, len(reply.text) < 3_000) == (status, True)


TRACE = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "tracestate": "a=b"}


def traced(stack, fields):
    """The reply to a call with those fields in its `_meta`."""
    params = {"name": "get", "_meta": fields}
    return stack.gateway(
        "POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    )


def test_trace_contexts(stack, fuzz, upstream):
    stack.apply(tools={"get": {"http": {"url": f"{upstream.url}/get"}}})

    fuzz(30, lambda random: traced(stack, mutated(random, TRACE)))

    assert {each.headers["traceparent"] for each in upstream.seen("/get")} == {TRACE["traceparent"], None}


@pytest.mark.parametrize(("length", "is_sent"), [(512, True), (513, False), (5_000_000, False)])
def test_a_trace_state_at_its_limit(stack, upstream, length, is_sent):
    stack.apply(tools={"get": {"http": {"url": f"{upstream.url}/get"}}})

    traced(stack, TRACE | {"tracestate": "a" * length})

    assert ["tracestate" in each.headers for each in upstream.seen("/get")] == [is_sent]


def signature_of(body):
    return {"X-Hub-Signature-256": "sha256=" + hmac.new(SECRET.encode(), body, "sha256").hexdigest()}


def test_deliveries(stack, fuzz):
    stack.set_secret("hook", SECRET)

    def send(random):
        body = spoilt(random, {"order": {"id": 1}})
        query = random.choice(["", "", f"?{random.choice(['account', 'environment'])}={header(random)}"])
        headers = signature_of(body)
        reply = stack.gateway("POST", f"/webhooks/shop{query}", key="", body=body, headers=headers)
        assert reply.status == 200 or query
        return reply

    fuzz(30, send)


def test_tokens(stack, fuzz, issuer):
    head = {"alg": "RS256", "typ": "at+jwt", "kid": RSA_KEY.kid}
    now = int(time.time())
    claims = {"iss": issuer.url, "aud": ["toolstash"], "sub": "a", "org": 1, "exp": now + 3600, "nbf": now}

    def signed(payload):
        return jws.serialize_compact(head, payload, RSA_KEY)

    good = signed(json.dumps(claims).encode())

    def send(random):
        is_forged = random.random() < 0.4
        if is_forged:
            forged = spoilt(random, head | {"crit": ["a"], "b64": True} if random.random() < 0.3 else head)
            token = base64.urlsafe_b64encode(forged + b" ").decode().rstrip("=") + good[good.index(".") :]
        else:
            token = signed(spoilt(random, claims | {"scope": "a b", "jti": "a"}))
        reply = stack.gateway("POST", "/tools/echo/calls", {}, key=token)
        assert reply.status in ((401,) if is_forged else (200, 401))
        return reply

    assert fuzz(80, send)[401]


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ({"sub": "a" * 250, "roles": ["role"] * 1_000}, 200),
        ({"sub": "a" * 251}, 401),
        ({"sub": "\ud800"}, 401),
        ({"iss": "a" * 1_000_000}, 401),
    ],
    ids=["10 KB", "a long name", "half a character", "1 MB"],
)
def test_a_token_at_its_limits(stack, issuer, claims, status):
    usual = {"iss": issuer.url, "aud": "toolstash", "org": 1, "exp": time.time() + 3600}
    token = jws.serialize_compact({"alg": "RS256", "typ": "at+jwt"}, json.dumps(usual | claims), RSA_KEY)

    assert stack.gateway("POST", "/tools/echo/calls", {}, key=token).status == status


@pytest.mark.parametrize(
    ("order", "records"),
    [
        (lambda: {"id": 1, "note": "a" * 5_000_000}, 1),
        (lambda: {"id": list(range(25))}, 25),
        (lambda: {"id": list(range(500_000))}, None),
        (lambda: {"id": "a" * 5_000_000}, None),
    ],
    ids=["5 MB", "25 records", "500,000 records", "an ID of 5 MB"],
)
def test_a_delivery_at_its_limits(stack, order, records):
    stack.set_secret("hook", SECRET)
    body = json.dumps({"order": order()})
    headers = signature_of(body.encode())

    reply = stack.gateway("POST", "/webhooks/shop", key="", body=body, headers=headers)

    assert reply.status == 200
    assert (reply.json["records"] and len(reply.json["records"])) == records


@pytest.mark.parametrize(("count", "status"), [(500, 201), (501, 422), (50_000, 422)])
def test_a_key_has_500_globs_at_most(stack, count, status):
    globs = [f"{'*a' * 25}{number}" for number in range(count - 1)]

    reply = stack.admin("POST", "/keys", {"tools": [*globs, "ech?"]})

    assert reply.status == status
    assert status == 422 or stack.call("echo", key=reply.json["key"])["status"] == "succeeded"
