"""Narrow keys, sign-in, webhooks, versions, erasing, importing, and testing an edit before it is saved."""

import hashlib
import hmac
import json
import re
from datetime import datetime, timedelta

from playwright.sync_api import expect

from tests.support.browser import order_tools
from tests.support.upstream import Reply

pytest_plugins = ["tests.support.browser"]

PING = {"http": {"url": "https://shop.example/ping"}}


def test_a_key_is_narrowed_to_some_tools_and_expires(console):
    console.apply(tools={"get_ping": PING})
    console.open("keys")
    console.press("Create agent key")
    console.box("Expires").fill(f"{datetime.now() + timedelta(days=3, hours=2):%Y-%m-%dT%H:%M}")
    console.box("Run caller tools itself, and store their results").check()
    console.box("Which tools").select_option("Those that match a pattern")
    console.box("Pattern").fill("get_*")
    console.press("Create key")
    console.confirm("Close")
    expect(console.region("Agent keys")).to_contain_text(re.compile(r"callrunOnly get_\*.*in 3 d"))


def test_an_issuer_is_added_with_an_account_from_a_claim(console):
    console.apply()
    console.open("sign-in")
    console.press("Add issuer")
    console.box("Name").fill("staff")
    console.box("Issuer").fill("https://login.example")
    console.box("Where the account comes from").select_option("From a claim")
    console.box("Claim for the account").fill("org_id")
    console.expect_refusal(422)
    console.press("Add")
    expect(console.dialog.get_by_role("alert")).to_contain_text("needs audience or clients")
    console.box("Audience").fill("toolstash")
    console.confirm("Add")
    expect(console.region("staff")).to_contain_text("The claim org_id")
    assert console.stored()["sign_in"] == {
        "staff": {"issuer": "https://login.example", "account": {"claim": "org_id"}, "audience": "toolstash"}
    }


def test_the_url_that_a_webhook_shows_takes_a_signed_delivery(console, upstream):
    console.apply(secrets={"hook": {}}, tools=order_tools(upstream))
    console.admin.set_secret(console.agent, "hook", "a-signing-secret", environment="production")
    console.call("get_order", order_id="A1")
    console.open("webhooks")
    console.press("Create webhook")
    console.box("Name").fill("shop")
    console.box("Signature").select_option("github")
    console.box("Signing secret").select_option("hook")
    console.box("What has changed").select_option("These records")
    console.box("Record").fill("order:{/id}")
    console.confirm("Create")
    url = console.region("shop").locator(".copyable code").inner_text()
    payload = b'{"id": "A1"}'
    signature = hmac.new(b"a-signing-secret", payload, hashlib.sha256).hexdigest()
    headers = {"X-Hub-Signature-256": f"sha256={signature}", "Content-Type": "application/json"}
    assert console.page.request.post(url, data=payload, headers=headers).ok
    assert console.call("get_order", order_id="A1")["cache"]["reason"] == "invalidated"


def test_a_rollback_shows_what_it_changes_and_deletes_keys_only_when_forced(console):
    first = console.apply(tools={"ping": PING})
    console.apply(tools={"ping": {**PING, "timeout": 5}}, environments={"production": {}, "staging": {}})
    console.admin.create_key(console.agent, environment="staging")
    console.open("versions")
    console.press("Roll back to version 1")
    expect(console.dialog).to_contain_text("tools.ping.timeoutNow5AfterNot set")
    console.expect_refusal(409)
    console.press("Roll back")
    expect(console.dialog.get_by_role("alert")).to_contain_text("staging")
    console.box("Force it").check()
    console.confirm("Roll back")
    expect(console.page.locator("tbody tr").first).to_contain_text(re.compile("3Current.*to version 1"))
    assert console.stored() == first


def test_an_edit_is_tested_before_it_is_saved(console, upstream):
    upstream.on("/v2", {"state": "new"})
    tool = {"http": {"url": upstream.url}, "tests": [{"name": "is new", "expect": "state == 'new'"}]}
    console.apply(tools={"get": tool})
    console.open("tools/get")
    console.section("Implementation").click()
    console.box("URL").fill("${var:missing}/v2")
    console.expect_refusal(422)
    console.press("Test changes")
    expect(console.error_beside("http.url")).to_contain_text("missing")
    console.box("URL").fill(f"{upstream.url}/v2")
    console.press("Test changes")
    expect(console.region("Try It")).to_contain_text("1 of 1 test passed with your changes")
    assert console.stored("/tools/get") == tool


def test_a_person_is_erased_and_an_empty_box_erases_nobody(console, upstream):
    console.apply(tools=order_tools(upstream))
    for person in ("user-1", "user-2"):
        console.call("get_order", person, order_id="A1")
    console.open("settings")
    console.press("Erase…")
    console.box("Account").fill("default")
    console.press("Erase for good")
    expect(console.error_beside("person")).to_have_text("Person is required.")
    console.box("Person").fill("user-1")
    console.confirm("Erase for good")
    expect(console.region("Erase a person or an account")).to_contain_text(
        re.compile("Erased production / default / user-1. Deleted .*results: 1")
    )
    assert [call["scope"]["person"] for call in console.stored("/calls")["items"]] == ["user-2"]


def operation(name, tag):
    return {"operationId": name, "summary": f"About {tag}", "tags": [tag], "responses": {}}


SHOP = {
    "openapi": "3.0.3",
    "info": {"title": "Shop", "version": "1"},
    "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    "security": [{"token": []}],
    "paths": {
        "/orders": {"get": operation("list_orders", "orders"), "post": operation("add_order", "orders")},
        "/people": {"get": operation("list_people", "people")},
    },
}


def test_tools_are_picked_from_a_pasted_document(console):
    console.apply()
    console.open("tools")
    console.follow("Import")
    console.box("Paste a document").check()
    console.box("Document").fill(json.dumps(SHOP))
    console.box("Name of the service").fill("shop")
    console.box("Prefix for tool names").fill("shop_")
    console.press("List its tools")
    console.box("Base URL").fill("https://shop.example")
    console.press("Import")
    expect(console.error_beside("only")).to_have_text("Pick a tool.")
    console.box("Tag").select_option("orders")
    console.press("Pick all shown")
    console.box("Reuse reads for (seconds)").fill("30")
    console.box("Start in shadow").check()
    assert "tools" not in console.stored()
    console.press("Import")
    expect(console.region("Imported 2 tools")).to_contain_text(re.compile("fail until you set shop_"))
    tools = console.stored()["tools"]
    assert {name: tool.get("reuse") for name, tool in tools.items()} == {
        "shop_list_orders": {"ttl": 30, "mode": "shadow"},
        "shop_add_order": None,
    }
    console.follow("Open the tools")
    expect(console.page.locator("tbody tr")).to_have_count(2)


def test_a_private_description_is_fetched_and_a_refusal_is_explained(console, upstream):
    upstream.on("/openapi.json", Reply("Who?", status=401))
    console.apply()
    console.open("import")
    console.box("URL").fill(f"{upstream.url}/openapi.json")
    console.box("Name of the service").fill("shop")
    console.expect_refusal(422)
    console.press("List its tools")
    expect(console.front.get_by_role("alert")).to_contain_text("401")
    upstream.on("/openapi.json", SHOP)
    console.front.get_by_text("It is private").click()
    console.press("Add header")
    console.box("Header name").fill("Authorization")
    console.box("Header value").fill("Bearer for-the-description")
    console.press("List its tools")
    console.box("list_people").check()
    console.box("Base URL").fill(upstream.url)
    console.press("Import")
    expect(console.region("Imported 1 tool")).to_be_visible()
    assert upstream.requests[-1].headers["Authorization"] == "Bearer for-the-description"
    assert "for-the-description" not in json.dumps(console.stored())


def test_an_import_can_have_people_connect_their_own_accounts(console):
    urls = {"authorizationUrl": "https://shop.example/authorize", "tokenUrl": "https://shop.example/token"}
    document = {
        "openapi": "3.1.0",
        "servers": [{"url": "https://shop.example"}],
        "components": {
            "securitySchemes": {"login": {"type": "oauth2", "flows": {"authorizationCode": urls}}}
        },
        "paths": {"/me": {"get": {"operationId": "get_me", "security": [{"login": ["read"]}]}}},
    }
    console.apply()
    console.open("import")
    for choice in ("Paste a document", "People connect their own accounts"):
        console.box(choice).check()
    console.box("Document").fill(json.dumps(document))
    console.box("Name of the service").fill("shop")
    console.press("List its tools")
    console.box("get_me").check()
    console.press("Import")
    expect(console.region("Imported 1 tool")).to_contain_text("YOUR_CLIENT_ID")
    assert console.stored()["upstreams"]["shop"]["oauth"]["scopes"] == ["read"]


def test_an_mcp_servers_list_of_tools_is_pasted(console):
    listed = {"tools": [{"name": "recall", "inputSchema": {"type": "object"}}]}
    console.apply()
    console.open("import")
    for choice in ("MCP server", "Paste a document"):
        console.box(choice).check()
    console.box("Document").fill(json.dumps(listed))
    console.box("Name of the service").fill("memory")
    console.press("List its tools")
    console.box("recall").check()
    console.box("Base URL").fill("https://memory.example/mcp")
    console.press("Import")
    expect(console.region("Imported 1 tool")).to_be_visible()
    assert console.stored("/tools/recall")["mcp"] == {"upstream": "memory", "tool": "recall"}
