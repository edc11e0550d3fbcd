"""schemathesis on both OpenAPI documents: no 5xx, and every reply is as its document says.

Generated definitions must never run. So the routes that edit definitions get a server of their own, where
nothing calls a tool, and all other routes get one whose only tools are ours. FUZZ_EXAMPLES and FUZZ_SEED
make the run longer or different.
"""

import hmac
import os
import re
from collections import Counter
from contextlib import contextmanager, suppress

import httpx
import hypothesis
import pytest
import schemathesis
from hypothesis import strategies
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.control import SkipTest
from schemathesis.specs.openapi import checks

from tests.support.oauth_provider import code_in, query_of
from tests.support.upstream import Reply, Upstream
from toolstash.api import admin, gateway
from toolstash.definitions.limits import DAY
from toolstash.local.server import LocalServer

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
OPERATIONS = [
    (route.method, re.sub(r"<(\w+)>", r"{\1}", route.path))
    for route in (*gateway.routes, *admin.routes)
    if route.summary
]
AGENT = "/admin/v1/agents/shop"
TOOLS = ["get_order", "summarize", "busy", "refund"]
_EDITS = re.compile(
    r"(PUT|DELETE) /admin/v1/agents/{agent}(/(tools|caches|jwts)/{name})?|POST .*/(import|rollback)"
)
TOOL_FOR_ACTION = {"approve": "refund", "deny": "refund", "result": "count", "heartbeat": "count"}
SIGNING_KEY = "k" * 64
ERASED = {"environment": "production", "account": "account-9"}


def definition(url):
    order = {"type": "object", "properties": {"id": {"type": ["string", "integer"], "default": 1}}}
    return {
        "secrets": {"signing_key": {}},
        "caches": {name: {"description": name} for name in ("orders", "token", "spare")},
        "jwts": {"shop": {"cache": "token", "algorithm": "HS256", "key": "signing_key"}},
        "sign_in": {"staff": {"issuer": url, "audience": "shop"}},
        "upstreams": {
            "tracker": {
                "url": url,
                "oauth": {"authorize_url": url, "token_url": f"{url}/token", "client_id": "shop"},
            }
        },
        "webhooks": {"shop": {"signature": "github", "secret": "signing_key"}},
        "tools": {
            "get_order": {
                "parameters": order,
                "http": {"url": f"{url}/orders/{{id}}"},
                "reuse": {"cache": "orders"},
                "tests": [{"name": "answers", "expect": "run"}],
            },
            "summarize": {
                "parameters": order,
                "code": {
                    "source": "console.log(args); return tools.get_order(args);",
                    "tools": ["get_order"],
                },
            },
            "busy": {"parameters": order, "http": {"method": "POST", "url": f"{url}/busy"}},
            "refund": {"parameters": order, "http": {"method": "POST", "url": url}, "approval": True},
            "count": {"caller": {}, "read_only": True},
        },
    }


class Target:
    """A server with the agent `shop`, and real values for a path's parameters."""

    def __init__(self, server, http, upstream_url):
        self.server, self._http, self._definition = server, http, definition(upstream_url)
        config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
        self._documents = {
            api: schemathesis.openapi.from_dict(self._send("GET", f"{api}/openapi.json"), config=config)
            for api in ("/v1", "/admin/v1")
        }
        self.reset()

    def operation(self, method, path):
        return self._documents["/admin/v1" if path.startswith("/admin") else "/v1"][path][method]

    def reset(self):
        self._http.delete(AGENT)
        self._send("PUT", AGENT, {})
        self._send("PUT", AGENT, self._definition)

    def real_value(self, path, parameter, tool):
        match parameter, path.partition(f"/{{{parameter}}}")[0].rpartition("/")[2]:
            case "agent", _:
                return "shop"
            case "version", _:
                return "1"
            case _, "webhooks":
                self._http.put(f"{AGENT}/secrets/signing_key", json={"value": SIGNING_KEY}).raise_for_status()
                return "shop"
            case "key", _:
                # One that is made to be revoked, and never the one in use.
                return self._send("POST", f"{AGENT}/keys" if "{agent}" in path else "/admin/v1/keys")["id"]
            case _, "erase":
                return self._send("POST", f"{AGENT}/erase", ERASED)["id"]
            case "call", _:
                tool = TOOL_FOR_ACTION.get(path.rpartition("/")[2], tool)
                return self._send("POST", f"/v1/agents/shop/tools/{tool}/calls")["id"]
            case _, "tools":
                return tool
            case _, "caches":
                return "orders" if path.endswith(("value", "clear")) else "spare"
            case _, section:
                return {"jwts": "shop", "secrets": "signing_key", "connections": "tracker"}[section]

    def new_code(self):
        """That of a connection which awaits its confirmation."""
        link = self._send("POST", "/v1/agents/shop/connections/tracker")["url"]
        state = query_of(self._http.get(link).headers["Location"])["state"]
        return code_in(self._http.get("/v1/oauth/callback", params={"state": state, "code": "any"}).text)

    def _send(self, method, path, body=None):
        return self._http.request(method, path, json=body).raise_for_status().json()


@contextmanager
def target(upstream_url):
    with LocalServer(rotate_every=DAY) as server:
        headers = {"Authorization": f"Bearer {server.admin_key}"}
        with httpx.Client(base_url=server.url, headers=headers, timeout=35, trust_env=False) as http:
            yield Target(server, http, upstream_url)


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as server:
        server.on("/busy", Reply({"error": "later"}, 429, {"Retry-After": "3"}))
        server.on("/token", {"access_token": "an-access-token"})
        yield server


@pytest.fixture(scope="module")
def called(upstream):
    with target(upstream.url) as made:
        for tool in TOOLS:
            made.real_value("/{call}", "call", tool)
        yield made


@pytest.fixture(scope="module")
def edited(upstream):
    with target(upstream.url) as made:
        yield made


def plainest(operation):
    """A request that must succeed, so that a good reply is checked too, whatever is generated."""
    bodies = {
        "tools/{name}": {"code": {"source": "return 1;"}},
        "caches/{name}": {"description": "Spare"},
        "jwts/{name}": {"cache": "token", "algorithm": "HS384", "key": "signing_key"},
        "secrets/{name}": {"value": SIGNING_KEY},
        "agents/{agent}": {"agent": "shop"},
        "{agent}/check": {"agent": "shop"},
        "{agent}/calls": {"calls": [{"tool": tool} for tool in (*TOOLS, "count", "missing")]},
        "{call}/result": {"result": 1},
        "{agent}/erase": ERASED,
        "prefetch/preview": {"rule": {"tool": "get_order", "arguments": "{id: result.run}"}},
        "{agent}/import": {
            "kind": "openapi",
            "as": "stock",
            "url": "http://127.0.0.1:9",
            "document": {"openapi": "3.1.0", "paths": {"/stock": {"get": {}}}},
        },
    }
    body = bodies.get("/".join(operation.path.split("/")[-2:]), {})
    signature = "sha256=" + hmac.new(SIGNING_KEY.encode(), b"", "sha256").hexdigest()
    return operation.Case(
        path_parameters={},
        headers={"Toolstash-Conversation": "talk", "X-Hub-Signature-256": signature},
        **({"body": body, "media_type": "application/json"} if operation.body else {}),
    )


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_every_reply_conforms_to_the_document(request, record_property, method, path):
    edits = _EDITS.fullmatch(f"{method} {path}")
    target = request.getfixturevalue("edited" if edits else "called")
    operation = target.operation(method, path)
    parameters = re.findall(r"{(\w+)}", path)
    statuses = Counter()

    def send(case, real, tool):
        case.path_parameters.update({name: target.real_value(path, name, tool) for name in real})
        if path.endswith("/import") and isinstance(case.body, dict) and case.body.get("source"):
            # A generated URL must never be fetched.
            case.body["source"] = request.getfixturevalue("upstream").url
        key = {"Authorization": f"Bearer {target.server.admin_key}"}
        reply = case.call(target.server.url, headers=key, timeout=35, allow_redirects=False)
        case.validate_response(reply, checks=CHECKS)
        statuses[reply.status_code] += 1
        if edits and reply.status_code < 300:
            target.reset()
        return reply

    @hypothesis.seed(int(os.environ.get("FUZZ_SEED", 1)))
    @hypothesis.settings(
        max_examples=int(os.environ.get("FUZZ_EXAMPLES", 4)),
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        database=None,
        deadline=None,
    )
    @hypothesis.given(strategies.data())
    def fuzz(mode, data):
        case = data.draw(operation.as_strategy(mode))
        # Generated names find nothing, so most requests get real ones.
        real = data.draw(strategies.sampled_from([parameters] * 6 + [parameters[:1], []]))
        # Waiting for an approval that never comes would take 25 s.
        tools = TOOLS[:-1] if "wait" in (case.query or ()) else TOOLS
        send(case, real, data.draw(strategies.sampled_from(tools)))

    plain = plainest(operation)
    if path.endswith("/confirm"):
        plain.body = {"code": target.new_code()}
    assert send(plain, parameters, "busy" if edits else "get_order").status_code < 300
    fuzz(GenerationMode.POSITIVE)
    # Some operations take nothing that could be invalid.
    with suppress(hypothesis.errors.Unsatisfiable, SkipTest):
        fuzz(GenerationMode.NEGATIVE)
    record_property("statuses", dict(statuses))
