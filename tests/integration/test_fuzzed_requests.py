"""Spoilt messages, turns, results, deliveries and tokens through the real handlers: none is our fault."""

import base64
import hmac
import json
import time
from collections import Counter

import pytest
from joserfc import jws

from tests.support.issuers import RSA_KEY, ScriptedIssuer
from tests.support.mutations import cases, mutated, odd_text, spoilt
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
