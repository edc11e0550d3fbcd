"""Writes a fixture of what this release stores: `pytest tests/integration/stored_formats/record.py`.

Run it once for each new format, with FORMAT raised. A fixture that has been released is never changed.
"""

import base64
import json
import time
from pathlib import Path

from tests.support.oauth_provider import CLIENT_SECRET, Browser, Provider, code_in
from toolstash.store import payloads

FORMAT = 3
SIGNING_KEY = "a signing key that is only in this fixture"
TRACE_CONTEXT = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "tracestate": "fixture=1"}
ORDER = {"type": "object", "properties": {"id": {"type": "string"}}}
DEFINITION = {
    "secrets": {"signing_key": {}, "unused_key": {}},
    "sign_in": {"staff": {"issuer": "https://login.example", "audience": "fixture"}},
    "caches": {
        "order": {"description": "Latest order", "ttl": 3600},
        "jwt": {"description": "Signed token", "ttl": 3600},
        "unsigned": {"description": "Has no key", "ttl": 3600},
        "login": {"description": "Login token", "ttl": 3600, "credential": True},
    },
    "jwts": {
        "shop": {"cache": "jwt", "algorithm": "HS256", "key": "signing_key"},
        "keyless": {"cache": "unsigned", "algorithm": "HS256", "key": "unused_key"},
    },
    "tools": {
        "get": {
            "parameters": ORDER,
            "code": {"source": "return {z: args.id, a: 12345678901234567890n, é: null}"},
            "reuse": {"cache": "order"},
            "reads": ["order:{id}"],
        },
        "parent": {
            "code": {"source": "return tools.get({id: '1'})", "tools": ["get"]},
            "reuse": {"ttl": 3600},
        },
        "cleared": {"code": {"source": "return 1"}, "reuse": {"ttl": 3600}},
        "large": {
            "code": {"source": "return Array.from({length: 900}, (_, n) => n * n)"},
            "reuse": {"ttl": 3600},
        },
        "log_in": {"code": {"source": "return {token: 'fixture-token'}"}, "reuse": {"cache": "login"}},
        "put": {
            "parameters": ORDER,
            "code": {"source": "return 'put'"},
            "writes": ["order:{id}"],
            "limit": {"runs": 5, "seconds": 3600},
        },
        "held": {"code": {"source": "return 'approved'"}, "approval": True},
    },
}


def as_base64(data):
    return base64.b64encode(data).decode()


def record_connections(stack, upstream):
    """In an agent of its own: one person has connected, one has a code, and one has opened a link."""
    provider = Provider(upstream)
    browser, stack.agent = Browser(stack, provider), "connected"
    me = {"http": {"upstream": "service"}, "reuse": {"ttl": 3600}}
    service = {"url": f"{provider.url}/api", "oauth": provider.settings()}
    stack.apply(secrets={"app": {}}, upstreams={"service": service}, tools={"me": me})
    stack.set_secret("app", CLIENT_SECRET)
    browser.connect("ann", person="ann")
    stack.call("me", person="ann")
    code, link = code_in(browser.finish(browser.link(person="bob"), "bob").text), browser.link(person="eve")
    stack.agent = "fixture"
    return {"code": code, "link": link, "leads_to": browser.authorization_url(link)}


def record_previews(stack):
    """In an agent of its own: a long result that is kept, a hit on it in a conversation, and a read."""
    stack.agent = "previewed"
    stack.apply(for_models={"result_chars": 1000}, tools={"large": DEFINITION["tools"]["large"]})
    stack.call("large")
    hit = stack.call("large", conversation="c", headers={"Toolstash-For-Model": "true"})
    stack.gateway("POST", f"/calls/{hit['id']}/read", {"select": "[3]"})
    stack.agent = "fixture"
    return hit


def record_prefetches(stack):
    """In an agent of its own: a long result whose rule has fetched two more, of which one has been used."""
    stack.agent = "ahead"
    listing = {
        "code": {"source": "return {ids: ['1', '2'], text: 'x'.repeat(5000)}"},
        "prefetch": [{"tool": "get", "arguments": "result.ids[].{id: @}"}],
    }
    stack.apply(tools={"list": listing, "get": DEFINITION["tools"]["get"] | {"reuse": {"ttl": 3600}}})
    stack.call("list")
    stack.run_worker(stack.worker_events.pop())
    assert stack.call("get", {"id": "1"})["cache"]["prefetched"]
    stack.agent = "fixture"


def test_record(stack, upstream, monkeypatch):
    # Lowered, so that the fixture has objects in S3 and stays small.
    monkeypatch.setattr(payloads, "LARGEST_INLINE", 1500)
    stack.runs_worker = False
    stack.agent, data_keys, objects = "fixture", [], {}

    def watch(request, send):
        if request.operation == "PutObject":
            objects[request.parameters["Key"]] = request.parameters["Body"]
        reply = send()
        if request.operation == "GenerateDataKey":
            context = request.parameters["EncryptionContext"]
            data_keys.append(
                {"wrapped": reply["CiphertextBlob"], "key": reply["Plaintext"], "context": context}
            )
        return reply

    with stack.intercepting(watch):
        definition = stack.apply(**DEFINITION)
        key = stack.new_key(account="acme", person="user-1")
        stack.new_key(tools=["get"], expires_at="2999-01-01T00:00:00Z")
        stack.request("DELETE", f"/admin/v1/keys/{stack.request('POST', '/admin/v1/keys').json['id']}")
        stack.set_secret("signing_key", "a signing key that has since been replaced")
        stack.set_secret("signing_key", SIGNING_KEY)
        stack.rotate()
        for tool, arguments in [("get", {"id": "2"}), ("get", {"id": "1"}), ("parent", {})]:
            stack.call(tool, arguments, key=key, conversation="c")
        for _ in ("a turn of misses", "a turn of hits"):
            stack.gateway("POST", "/calls", {"calls": [{"tool": "cleared"}, {"tool": "large"}]}, key=key)
        stack.call("log_in", key=key)
        stack.admin("POST", "/tools/cleared/clear")
        write = stack.call("put", {"id": "2"}, key=key, headers={"Idempotency-Key": "once"})
        denied = stack.call("held", key=key)
        stack.admin("POST", f"/calls/{denied['id']}/deny", {"reason": "Not today."})
        waiting = stack.call("held", key=key, conversation="waiting", headers=TRACE_CONTEXT)
        stack.call("put", {"id": "3"}, account="gone", headers={"Idempotency-Key": "spent"})
        stack.admin("POST", "/erase", {"environment": "production", "account": "gone"})
        stack.advance(7)
        stack.run_worker({"action": "sweep"})
        stack.advance(200)
        stack.roll_up()
        connections = record_connections(stack, upstream)
        previewed = record_previews(stack)
        record_prefetches(stack)

    fixture = {
        "now": time.time(),
        "admin_key": stack.admin_key,
        "agent_key": key,
        "signing_key": SIGNING_KEY,
        "definition": definition,
        "write": write,
        "waiting": waiting,
        "connections": connections,
        "previewed": previewed,
        "history": stack.admin("GET", "/calls").json["items"],
        "statistics": stack.admin("GET", "/stats").json["items"],
        "data_keys": data_keys,
        "objects": objects,
        "items": stack.raw_items(),
    }
    assert objects
    lines = (f"{json.dumps(name)}: {json.dumps(value, default=as_base64)}" for name, value in fixture.items())
    with Path(__file__).with_name(f"{FORMAT}.json").open("x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
