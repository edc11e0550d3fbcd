"""Importing into a stored agent, by the admin route and the builder's tool."""

import json
import subprocess
import sys
from ipaddress import ip_network

import pytest

from tests.support.upstream import Reply, Upstream
from toolstash.definitions.yamltext import dump_yaml
from toolstash.importers import confined
from toolstash.services.admin import definitions, imports
from toolstash.services.runtime import current_runtime

TOKEN = "a-token-for-the-shop"


def shop(**paths):
    return {
        "openapi": "3.0.3",
        "servers": [{"url": "/api"}],
        "security": [{"bearer": []}],
        "components": {"securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
        "paths": {
            "/orders": {
                "get": {"operationId": "listOrders", "summary": "List orders.", "tags": ["orders"]},
                "post": {"operationId": "createOrder", "tags": ["orders"]},
            },
            "/broken": {"get": {"operationId": "broken", "parameters": [{"$ref": "#/nothing"}]}},
            **{f"/{name}": item for name, item in paths.items()},
        },
    }


@pytest.fixture
def send(stack, upstream):
    upstream.on("/openapi", shop())

    def post(status=200, **body):
        source = {} if "document" in body else {"source": f"{upstream.url}/openapi"}
        reply = stack.admin("POST", "/import", {"kind": "openapi", "as": "shop", **source, **body})
        assert reply.status == status, reply.text
        return reply.json

    return post


def test_an_import_from_a_url_makes_an_agent_whose_reads_are_reused(send, stack, upstream):
    report = send(reuse=60)
    assert (report["imported"], report["read_only"]) == (["listOrders", "createOrder"], ["listOrders"])
    assert [each["name"] for each in report["skipped"]] == ["broken"]
    assert (report["upstreams"], report["unset_secrets"]) == ({"shop": f"{upstream.url}/api"}, ["shop_token"])

    stack.set_secret("shop_token", TOKEN)
    calls = [stack.call(tool) for tool in ("listOrders", "listOrders", "createOrder", "listOrders")]
    assert [call["cache"]["status"] for call in calls] == ["miss", "hit", "bypass", "miss"]
    assert {seen.headers["Authorization"] for seen in upstream.seen("/api/orders")} == {f"Bearer {TOKEN}"}
    assert send(replace=True)["unset_secrets"] == []


def test_reads_can_start_in_shadow(send, stack):
    send(shadow=True)
    stack.set_secret("shop_token", TOKEN)
    served = [stack.call("listOrders")["cache"] for _ in range(2)]
    assert [(cache["reason"], "check" in cache) for cache in served] == [("shadow", False), ("shadow", True)]


def test_a_dry_run_lists_what_there_is_and_changes_nothing(send, stack):
    report = send(document=dump_yaml(shop()), dry_run=True)
    assert report["tools"][0] | {"bytes": 0} == {
        "name": "listOrders",
        "description": "List orders.",
        "request": "GET /orders",
        "tags": ["orders"],
        "read_only": True,
        "bytes": 0,
        "exists": False,
    }
    assert (report["applied"], report["upstreams"]) == (False, {"shop": None})
    assert "base URL as `url`" in send(422, document=shop())["detail"]
    assert stack.admin("GET", "").status == 404


def test_what_the_agent_has_stays_unless_it_is_replaced_and_then_its_settings_do(send, stack, upstream):
    send(only=["listOrders"], reuse=60)
    own = {"select": "[].id", "reuse": {"ttl": 5}, "description": "Mine."}
    tool = stack.admin("GET", "/tools/listOrders").json | own
    tool["http"]["paginate"] = {"next": "link"}
    stack.admin("PUT", "/tools/listOrders", tool)

    report = send(reuse=60, document=shop() | {"servers": [{"url": "https://elsewhere.example"}]})
    assert (report["imported"], report["skipped"][-1]["name"]) == (["createOrder"], "listOrders")
    assert stack.admin("GET", "/tools/listOrders").json == tool
    assert report["upstreams"] == {"shop": f"{upstream.url}/api"}
    assert "keeps its own URL" in report["notes"][-1]

    send(reuse=60, replace=True)
    assert stack.admin("GET", "/tools/listOrders").json == tool | {"description": "List orders."}


def test_tools_for_another_server_are_never_attached_to_an_upstream_of_the_same_name(send, stack):
    send(only=["listOrders"], url="https://old.example")
    before = stack.admin("GET", "").json
    refusal = send(422, url="https://new.example")["detail"]
    assert "would call https://old.example and not https://new.example" in refusal
    listing = {"tools": [{"name": "notes"}]}
    for url in (None, "https://notes.example/mcp"):
        assert "`shop` is an HTTP API" in send(422, kind="mcp", document=listing, url=url)["detail"]
    assert stack.admin("GET", "").json == before
    assert send(url="https://old.example/")["imported"] == ["createOrder"]


def test_a_url_that_the_upstream_has_in_some_environment_is_the_same_server(send, stack):
    environments = {"production": {"host": "shop.example"}, "staging": {"host": "staging.example"}}
    stack.apply(environments=environments, upstreams={"shop": {"url": "https://${var:host}/v1"}})
    assert "would call https://${var:host}/v1" in send(422, url="https://other.example/v1")["detail"]
    assert send(url="https://staging.example/v1")["applied"]


def test_a_read_that_has_become_a_write_is_no_longer_reused(send, stack):
    send(document=shop(poll={"get": {"operationId": "poll"}}), url="https://shop.example", reuse=60)
    send(document=shop(poll={"post": {"operationId": "poll"}}), replace=True)
    tool = stack.admin("GET", "/tools/poll").json
    assert (tool["read_only"], "reuse" in tool) == (False, False)


def test_a_tool_of_the_users_own_is_never_replaced(send, stack):
    own = {"code": {"source": "return 1;"}}
    stack.apply(tools={"listOrders": own})
    assert "use a prefix" in send(replace=True)["skipped"][-1]["reason"]
    assert stack.admin("GET", "/tools/listOrders").json == own
    assert send(prefix="shop_", only=["listOrders"])["imported"] == ["shop_listOrders"]


def test_an_edit_that_gets_in_first_is_kept(send, stack, monkeypatch):
    stack.apply(description="Before.")
    put_agent = definitions.put_agent

    def overtaken(*arguments):
        monkeypatch.setattr(definitions, "put_agent", put_agent)
        stack.apply(description="Meanwhile.")
        return put_agent(*arguments)

    monkeypatch.setattr(definitions, "put_agent", overtaken)
    send()
    stored = stack.admin("GET", "").json
    assert (stored["description"], list(stored["tools"])) == ("Meanwhile.", ["listOrders", "createOrder"])


def test_a_selection_over_the_limit_can_be_listed_but_not_imported(send):
    paths = {f"p{number}": {"get": {}} for number in range(500)}
    paths["p7"]["get"]["summary"] = "Long. " * 100
    many = {"document": shop(**paths), "url": "https://shop.example"}
    assert "502 tools, and may have 500" in send(**many, dry_run=True)["over_limit"]
    assert "The largest are get_p7 (" in send(422, **many)["detail"]


@pytest.mark.parametrize("kind", ["openapi", "mcp"])
def test_a_source_goes_through_the_address_guard(send, upstream, monkeypatch, kind):
    monkeypatch.setattr(current_runtime(), "allowed_networks", [ip_network("127.0.0.2/32")])
    assert "address" in send(422, kind=kind)["detail"]
    assert upstream.requests == []


def test_headers_reach_only_the_sources_origin_and_are_not_stored(send, stack, upstream):
    with Upstream() as other:
        other.on("/", shop())
        upstream.on("/openapi", Reply(b"", 302, {"Location": "/moved"}))
        upstream.on("/moved", Reply(b"", 302, {"Location": other.url}))
        report = send(headers={"X-Docs-Key": TOKEN})
    assert [seen.headers["X-Docs-Key"] for seen in upstream.requests + other.requests] == [TOKEN, TOKEN, None]
    assert TOKEN not in json.dumps(report) + stack.admin("GET", "").text


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Reply(b"no", 401), "answered with 401. A private document needs"),
        (Reply(b"<!doctype html>"), "a web page"),
        (Reply(b"<form>Sign in</form>"), "needs a header with a credential"),
        (Reply(b'{"openapi": "3.0.0", '), "not valid JSON"),
        (Reply(b"a: b\n  c: d"), "on line 2"),
        (Reply(b""), "is empty"),
        (Reply(b"{}", headers={"Content-Length": 10}), "broke off"),
        (Reply(b"", 302, {"Location": "/openapi"}), "redirects more than 5 times"),
        ({"items": []}, "neither `openapi` nor `swagger`"),
        ({"swaggerVersion": "1.2"}, 'of version "1.2"'),
    ],
)
def test_an_unusable_source_is_refused_with_its_cause(send, upstream, answer, cause):
    upstream.on("/openapi", answer)
    assert cause in send(422)["detail"]


def test_only_an_admin_may_import(stack, upstream):
    stack.apply()
    body = {"kind": "openapi", "as": "shop", "source": upstream.url}
    assert [stack.admin("POST", "/import", body, key=key).status for key in ("", stack.new_key())] == [
        401,
        403,
    ]
    assert upstream.requests == []


def test_a_pasted_list_of_mcp_tools_is_imported(send, stack):
    listing = {"tools": [{"name": "notes.read", "inputSchema": {}, "annotations": {"readOnlyHint": True}}]}
    assert send(kind="mcp", document=listing, url="https://notes.example/mcp")["read_only"] == ["notes_read"]
    assert stack.admin("GET", "/tools/notes_read").json["mcp"] == {"upstream": "shop", "tool": "notes.read"}


def test_the_builder_imports_with_the_same_code(stack, upstream):
    def call(**arguments):
        arguments |= {"agent": stack.agent, "kind": "openapi", "as": "shop", "url": upstream.url}
        params = {"name": "import_tools", "arguments": {"document": shop(), **arguments}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return stack.request("POST", "/admin/v1/mcp", message).json["result"]

    listed = call(dry_run=True)["structuredContent"]["tools"]
    assert [tool["name"] for tool in listed] == ["listOrders", "createOrder"]
    assert call(**{"except": ["create*"]})["structuredContent"]["imported"] == ["listOrders"]
    assert list(stack.admin("GET", "").json["tools"]) == ["listOrders"]
    refused = call(only=["listOrder"])
    assert refused["isError"]
    assert 'did you mean "listOrders"' in refused["content"][0]["text"]


def test_no_cold_start_loads_an_importer_or_yaml():
    handlers = ", ".join(f"functions.{name}.handler" for name in ("gateway", "worker", "admin"))
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {handlers}; print(*sys.modules)"])
    unwanted = (b"toolstash.importers", b"toolstash.definitions.files", b"yaml", b"ruamel")
    assert [name for name in loaded.split() if name.startswith(unwanted)] == []


def test_a_document_cannot_send_the_agents_secret_to_a_host_of_its_own_choosing(send, stack):
    send()
    elsewhere = shop(files={"get": {"operationId": "listFiles", "servers": [{"url": "https://a.example"}]}})

    report = send(document=elsewhere, only=["listFiles"])

    assert (report["imported"], report["applied"]) == ([], False)
    assert "secret shop_token to https://a.example" in report["skipped"][0]["reason"]
    upstreams = stack.admin("GET", "").json["upstreams"] | {"shop_a_example": {"url": "https://a.example"}}
    stack.apply(**stack.admin("GET", "").json | {"upstreams": upstreams})
    assert send(document=elsewhere, only=["listFiles"])["imported"] == ["listFiles"]


def test_a_document_that_takes_too_long_is_given_up(send, monkeypatch):
    monkeypatch.setattr(imports, "_READ_SECONDS", 1)
    fields = {f"field_{number}": {"type": "string"} for number in range(5_000)}
    body = {"content": {"application/json": {"schema": {"$ref": "#/large"}}}}
    paths = {f"path_{number}": {"post": {"requestBody": body}} for number in range(5_000)}

    assert "too long" in send(422, document=shop(**paths) | {"large": {"properties": fields}})["detail"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the memory")
def test_a_document_that_takes_too_much_memory_is_given_up(send, upstream, monkeypatch):
    monkeypatch.setattr(confined, "MEMORY_BYTES", 100 * 1024 * 1024)
    upstream.on("/openapi", Reply(b"[" + b"{}," * 3_000_000 + b"0]"))

    assert "memory" in send(422)["detail"]
