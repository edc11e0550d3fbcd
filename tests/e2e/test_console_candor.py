"""The console says what a step will really do, and shows nothing that has stopped being true."""

import hashlib
import hmac
import json
import re

from playwright.sync_api import expect

from tests.support.browser import ONE_ORDER, order_tools
from tests.support.upstream import Reply

pytest_plugins = ["tests.support.browser"]

PING = {"http": {"url": "https://shop.example/ping"}}


def alert(console):
    return console.front.get_by_role("alert")


def test_a_rollback_says_that_the_default_environment_moves_and_that_results_are_dropped(console):
    staff = {"issuer": "https://id.example", "audience": "toolstash"}
    for order in (["staging", "production"], ["production", "staging"]):
        second = console.apply(environments={name: {} for name in order}, sign_in={"staff": staff})
    console.open("versions")
    expect(console.page.locator("td[data-label='What changed']").first).to_have_text("environments")
    console.press("Roll back to version 1")
    expect(console.dialog).to_contain_text(
        re.compile("changes from production to staging.*people who sign in through staff")
    )
    expect(console.dialog.locator(".changes")).to_contain_text('After["staging","production"]')
    console.confirm("Cancel")
    console.apply(**second, accounts="separate")
    console.open("versions")
    console.press("Roll back to version 2")
    expect(console.dialog.locator(".notice")).to_have_text("This drops all of the agent's stored results.")


def test_an_import_is_refused_where_its_calls_would_go_to_another_server(console):
    paths = {"/orders": {"get": {"operationId": "list"}, "delete": {"operationId": "purge"}}}
    document = {"openapi": "3.0.3", "paths": paths}
    first = {"kind": "openapi", "as": "shop", "document": document, "url": "https://old.example"}
    console.api("POST", "/import", json=first | {"only": ["list"]})
    before = console.stored()
    console.open("import")
    console.expect_refusal(422)
    console.box("Paste a document").check()
    console.box("Name of the service").fill("shop")
    attempts = [
        ("OpenAPI or Swagger", document, "would call https://old.example and not https://new.example"),
        ("MCP server", [{"name": "purge"}], "shop is an HTTP API"),
    ]
    for kind, pasted, refusal in attempts:
        console.box(kind).check()
        console.box("Document").fill(json.dumps(pasted))
        console.press("List its tools")
        console.box("purge").check()
        console.box("Base URL").fill("https://new.example")
        console.press("Import")
        expect(alert(console)).to_contain_text(refusal)
    assert console.stored() == before


def test_a_test_report_goes_with_the_definition_that_it_is_about(console, upstream):
    upstream.on("/v1", {"state": "new"})
    tests = [{"name": "is new", "expect": "state == 'new'"}]
    console.apply(tools={"get": {"http": {"url": upstream.url}, "tests": tests}})
    console.open("tools/get")
    console.section("Implementation").click()
    console.box("URL").fill(f"{upstream.url}/v1")
    console.press("Test changes")
    expect(console.region("Try It")).to_contain_text("1 of 1 test passed")
    console.box("URL").fill(f"{upstream.url}/v2")
    expect(console.region("Try It")).not_to_contain_text("passed")
    console.press("Run tests")
    expect(console.region("Try It")).to_contain_text("0 of 1 test passed")
    console.save()
    expect(console.region("Try It")).not_to_contain_text("passed")


def test_changes_that_may_write_are_tested_only_when_confirmed(console, upstream):
    plain = {"http": {"url": upstream.url}, "tests": [{"name": "works"}]}
    console.apply(tools={"plain": plain, "imported": plain | {"read_only": True}})
    for tool in ("plain", "imported"):
        console.open(f"tools/{tool}")
        console.section("Implementation").click()
        console.box("Method").select_option("DELETE")
        console.press("Test changes")
        expect(console.dialog).to_contain_text("really sends its DELETE request, as production / default")
        console.confirm("Cancel")
        assert upstream.requests == []
        if tool == "plain":
            console.press("Discard")
            expect(console.box("Method")).to_have_value("GET")
    console.press("Test changes")
    console.confirm("Run 1 test")
    expect(console.region("Try It")).to_contain_text("1 of 1 test passed")
    assert [request.method for request in upstream.requests] == ["DELETE"]


def test_a_webhooks_url_names_the_account_where_accounts_are_separate(console, upstream):
    webhooks = {"shop": {"signature": "github", "secret": "hook"}}
    console.apply(accounts="separate", secrets={"hook": {}}, webhooks=webhooks, tools=order_tools(upstream))
    console.admin.set_secret(console.agent, "hook", "a-signing-secret", environment="production")
    console.call("get_order", account="A & B", order_id="A1")
    console.open("webhooks")
    expect(console.region("shop").locator(".copyable, .badge")).to_have_count(0)
    console.box("Account").fill("A & B")
    url = console.region("shop").locator(".copyable code").inner_text()
    signature = hmac.new(b"a-signing-secret", b"{}", hashlib.sha256).hexdigest()
    headers = {"X-Hub-Signature-256": f"sha256={signature}", "Content-Type": "application/json"}
    assert console.page.request.post(url, data=b"{}", headers=headers).ok
    assert console.call("get_order", account="A & B", order_id="A1")["cache"]["reason"] == "invalidated"


def test_a_webhooks_secret_is_shown_as_set_only_for_the_account_that_has_it(console):
    webhooks = {"shop": {"signature": "github", "secret": "hook"}}
    console.apply(secrets={"hook": {"per": "account"}}, webhooks=webhooks)
    console.admin.set_secret(
        console.agent, "hook", "a-signing-secret", environment="production", account="acme"
    )
    console.open("webhooks")
    for account, status in [("acme", "Set"), ("other", "Not set")]:
        console.box("Account").fill(account)
        expect(console.region("shop").locator(".badge")).to_have_text(status)


def test_an_imported_secret_says_to_leave_out_bearer_and_refuses_it(console):
    source = {"kind": "mcp", "as": "crm", "url": "https://crm.example/mcp", "document": [{"name": "find"}]}
    console.api("POST", "/import", json=source | {"headers": {"Authorization": "Bearer a-long-token"}})
    console.open("secrets")
    console.press("Set value of crm_token")
    expect(console.dialog).to_contain_text('after "Bearer ". Leave that word out.')
    console.box("Value").fill("Bearer a-long-token")
    console.expect_refusal(422)
    console.press("Set value")
    expect(console.error_beside("value")).to_contain_text('not start with "Bearer "')
    console.box("Value").fill("a-long-token")
    console.confirm("Set value")


def test_a_jwt_is_not_saved_with_a_key_that_cannot_sign_it(console):
    jwts = {"shop": {"algorithm": "HS256", "key": "signing", "cache": "token"}}
    stored = console.apply(secrets={"signing": {}}, caches={"token": {"description": "A JWT."}}, jwts=jwts)
    console.admin.set_secret(
        console.agent, "signing", "a-shared-secret-of-32-characters", environment="production"
    )
    console.open("jwts")
    console.press("Edit shop")
    console.box("Algorithm").select_option("RS256")
    console.expect_refusal(422)
    console.press("Save")
    expect(console.error_beside("key")).to_contain_text("in production can't sign RS256: the key is not PEM")
    assert console.stored("/jwts/shop") == jwts["shop"]
    stored["jwts"]["shop"]["algorithm"] = "RS256"
    assert "jwts.shop.key" in [
        each["place"] for each in console.api("POST", "/check", json=stored)["warnings"]
    ]


def test_a_key_for_a_mistyped_tool_is_questioned(console, upstream):
    console.apply(tools=order_tools(upstream))
    console.open("keys")
    console.press("Create agent key")
    console.box("Which tools").select_option("Those that match a pattern")
    console.box("Pattern").fill("get_ordr")
    console.press("Create key")
    expect(console.dialog).to_contain_text("matches get_ordr")
    console.press("Keep editing")
    assert console.stored("/keys")["items"] == []
    console.box("Pattern").fill("[fg]et_*de?")
    console.press("Create key")
    expect(console.dialog).to_contain_text("Your new key")


def test_the_history_names_a_key_and_finds_an_admins_or_a_revoked_ones_calls(console, upstream):
    console.apply(tools=order_tools(upstream))
    key = console.api("POST", "/keys", json={"name": "backend"})
    call = console.page.request.post(
        f"{console.server.url}/v1/agents/{console.agent}/tools/get_order/calls",
        headers={"Authorization": f"Bearer {key['key']}"},
        data={"arguments": {"order_id": "A1"}},
    ).json()
    console.call("cancel_order", order_id="A1")
    tools = console.page.locator("td[data-label=Tool]")
    console.open(f"history/{call['id']}")
    console.follow("backend")
    expect(tools).to_have_text(["get_order"])
    console.api("DELETE", f"/keys/{key['id']}")
    console.open("history")
    admin = console.box("Key").get_by_role("option", name="Admin: ").inner_text()
    console.box("Key").select_option(label=admin)
    expect(tools).to_have_text(["cancel_order"])
    console.box("Key").select_option(label="A revoked one…")
    console.box("Key ID").fill(key["id"])
    console.box("Key ID").press("Enter")
    expect(tools).to_have_text(["get_order"])


def test_a_caches_value_is_never_shown_under_another_persons_name(console, upstream):
    upstream.on("/", {"owner": "of the default person"})
    tool = {"http": {"url": upstream.url}, "reuse": {"cache": "profile"}}
    console.apply(caches={"profile": {"description": "Who they are."}}, tools={"get": tool})
    console.call("get")
    console.open("caches")
    console.press("Value of profile")
    expect(console.dialog).to_contain_text("of the default person")
    console.box("Person").press_sequentially("bob")
    expect(console.dialog).not_to_contain_text("of the default person")
    console.box("Person").press("Enter")
    expect(console.dialog).to_contain_text("No value in this scope")


def test_a_toast_covers_no_button_in_a_small_window(console):
    console.apply(tools={"ping": PING})
    console.page.set_viewport_size({"width": 1280, "height": 800})
    covered = """(toast) => {
      const over = toast.getBoundingClientRect();
      const isUnder = (box) =>
        box.left < over.right && box.right > over.left && box.top < over.bottom && box.bottom > over.top;
      const buttons = [...document.querySelectorAll(".button")];
      return buttons.filter((each) => isUnder(each.getBoundingClientRect())).map((each) => each.textContent);
    }"""
    for screen in ("tools/ping", "settings"):
        console.open(screen)
        console.box("Description").fill("One.")
        console.save()
        console.box("Description").fill("Two.")
        assert console.page.locator(".toast").evaluate(covered) == []
        console.save()


def test_the_overviews_figures_lead_to_nested_calls_too(console, upstream):
    upstream.on("/orders/broken", Reply("No", status=500))
    tools = order_tools(upstream)
    tools["get_order"]["reuse"]["mode"] = "shadow"
    tools["summarize"]["code"]["source"] = "try { await tools.get_order(args); } catch {} return 1;"
    console.apply(tools=tools)
    for order in ("A1", "A1", "broken", "broken"):
        console.call("summarize", order_id=order)
    console.call("cancel_order", order_id="A1")
    listed = console.page.locator("td[data-label=Tool]")
    console.open("overview")
    console.follow("2 failed")
    expect(listed).to_have_text(["summarize", "summarize"])
    console.go("Overview")
    console.region("By tool").locator("td[data-label=Wrong]").get_by_role("link").click()
    expect(console.box("Tool")).to_have_value("get_order")
    expect(listed).to_have_text(["summarize"])
    console.box("Match").select_option(label="The call itself")
    expect(console.front).to_contain_text("No call matches")


def test_the_overview_advises_records_only_where_some_are_missing(console, upstream):
    tools = order_tools(upstream)
    tools["get_order"]["reads"] = tools["cancel_order"]["writes"] = ["order:{order_id}"]
    console.apply(tools=tools)
    for tool in ("get_order", "cancel_order", "get_order"):
        console.call(tool, order_id="A1")
    console.open("overview")
    writes = console.region("Writes that cost the most hits")
    expect(writes).to_contain_text("Made get_order miss.")
    expect(writes).not_to_contain_text("Declare")
    console.apply(tools=order_tools(upstream))
    console.press("Refresh")
    expect(writes).to_contain_text("Declare reads")


def test_a_removed_environment_is_erased_and_the_overview_says_why_periods_differ(console, upstream):
    console.apply(environments={"trial": {}, "production": {}}, tools=order_tools(upstream))
    console.call("get_order", person="ann", order_id="A1")
    console.apply(tools=order_tools(upstream))
    console.open("settings")
    console.press("Erase…")
    console.box("Environment").select_option(label="A removed one…")
    for label, text in [("Removed environment", "trial"), ("Account", "default"), ("Person", "ann")]:
        console.box(label).fill(text)
    console.confirm("Erase for good")
    expect(console.front).to_contain_text("Erased trial / default / ann", timeout=60_000)
    assert console.stored("/calls")["items"] == []
    console.go("Overview")
    expect(console.front).to_contain_text(re.compile("was erased on .* longer periods may still count"))


def test_what_differed_shows_the_text_around_a_late_difference(console, upstream):
    console.apply(tools={"get": {"http": {"url": upstream.url}, "reuse": {"mode": "shadow"}}})
    for state in ("packed", "shipped"):
        upstream.on("/", {"note": f"{'Before. ' * 50}It is {state}. {'After. ' * 50}"})
        call = console.call("get")
    console.open(f"history/{call['id']}")
    sides = [re.compile(f'"….*Before. It is {state}. After.*…"') for state in ("packed", "shipped")]
    expect(console.region("What differed").locator(".side")).to_have_text(sides)
    expect(console.region("What differed").locator("mark")).to_have_text(["packed", "shipped"])


def test_escape_asks_before_it_discards_a_filled_dialog(console):
    console.apply()
    console.open("caches")
    console.press("Create cache")
    console.box("Name").fill("orders")
    for _ in range(2):
        console.page.keyboard.press("Escape")
        expect(console.dialog).to_contain_text("Close without saving?")
        console.page.keyboard.press("Escape")
        expect(console.box("Name")).to_have_value("orders")
    console.page.keyboard.press("Escape")
    console.confirm("Discard changes")


def test_try_it_keeps_a_pasted_line_break_and_runs_on_enter(console, upstream):
    tool = {"parameters": ONE_ORDER, "http": {"method": "POST", "url": upstream.url}}
    console.apply(tools={"note": tool})
    console.open("tools/note")
    console.box("order_id").focus()
    console.page.keyboard.insert_text("one\ntwo")
    console.page.keyboard.press("Enter")
    expect(console.region("Try It")).to_contain_text("Open in history")
    assert upstream.requests[0].json == {"order_id": "one\ntwo"}


def lose_the_reply(console, pattern, button):
    def lose(route):
        route.fetch()
        route.fulfill(status=504)

    console.expect_refusal(504)
    console.expect_refusal(412)
    console.page.route(pattern, lose, times=1)
    console.press(button)
    expect(alert(console)).to_contain_text("504")


def test_a_save_whose_reply_was_lost_is_not_blamed_on_someone_else(console):
    console.apply(tools={"ping": PING})
    console.open("tools/ping")
    console.box("Description").fill("One.")
    lose_the_reply(console, "**/tools/ping", "Save changes")
    console.box("Description").fill("Two.")
    console.save()
    assert console.stored("/tools/ping")["description"] == "Two."
    console.go("Caches")
    console.press("Create cache")
    console.box("Name").fill("orders")
    console.box("Description").fill("Open orders.")
    lose_the_reply(console, "**/caches/orders", "Create")
    console.confirm("Create")
    expect(console.front).to_contain_text("orders")


def test_a_tool_that_was_deleted_or_given_another_kind_meanwhile_can_be_saved(console):
    console.apply(tools={"ping": PING})
    console.open("tools/ping")
    console.expect_refusal(412)
    console.expect_refusal(404)
    console.section("Implementation").click()
    meanwhile = [
        ({}, "Create it again"),
        ({"ping": {"code": {"source": "return 1;"}}}, "Save my changes on top"),
    ]
    for number, (tools, answer) in enumerate(meanwhile):
        console.box("URL").fill(url := f"https://shop.example/{number}")
        console.apply(tools=tools)
        console.press("Save changes")
        console.confirm(answer)
        expect(console.page.get_by_text("Unsaved changes", exact=True)).to_be_hidden()
        assert console.stored("/tools/ping") == {"http": {"url": url}}


def test_refusals_are_in_the_words_of_the_screen(console, upstream):
    tools = order_tools(upstream) | {"ping": {"http": {"upstream": "shop", "url": "/ping"}}}
    console.apply(
        tools=tools, upstreams={"shop": {"url": upstream.url, "limit": {"runs": 1, "seconds": 3600}}}
    )
    console.open("tools/get_order")
    console.expect_refusal(409)
    console.expect_refusal(422)
    console.press("Delete")
    console.press("Delete tool")
    expect(alert(console)).to_have_text(
        "get_order is in use, so it was not deleted. First take it out of the tool summarize."
    )
    console.confirm("Cancel")
    console.section("Records").click()
    console.box("Effect").select_option(label="It changes something")
    console.press("Save changes")
    expect(console.error_beside("read_only")).to_contain_text("that the tool changes something, but only a")
    console.press("Discard")
    expect(console.page.get_by_text("Unsaved changes", exact=True)).to_be_hidden()
    console.call("ping")
    console.open(f"history/{console.call('ping')['id']}")
    expect(alert(console)).to_contain_text("the limit that all tools of the upstream shop share is 1 run")


def test_a_reported_change_is_not_shown_as_a_path(console, upstream):
    console.apply(tools=order_tools(upstream))
    console.call("get_order", order_id="A1")
    address = f"{console.server.url}/v1/agents/{console.agent}/invalidate"
    headers = {"Authorization": f"Bearer {console.server.admin_key}"}
    assert console.page.request.post(address, headers=headers, data={}).ok
    console.call("get_order", order_id="A1")
    console.open("history")
    expect(console.page.locator("tbody tr").first).to_contain_text("Invalidated by a change made elsewhere")


def test_advice_names_each_tool_that_it_edits_and_the_writes_that_did_no_harm(console, upstream):
    upstream.on("/orders", {"state": "open"})
    tools = order_tools(upstream)
    del tools["get_order"]["reuse"]
    console.apply(tools={name: tools[name] for name in ("get_order", "cancel_order")})
    for tool in ["get_order", "cancel_order"] * 7:
        console.call(tool, order_id="A1")
    console.open("advice")
    expect(console.region("records")).to_contain_text(re.compile("It edits get_order, cancel_order."))
    expect(console.region("records")).to_contain_text(
        "The result of get_order stayed the same across these writes: cancel_order (6 repeats)."
    )


def test_a_tools_hints_for_mcp_clients_are_set_and_taken_away(console):
    console.apply(tools={"ping": PING | {"annotations": {"openWorldHint": True}}})
    console.open("tools/ping")
    console.section("Behavior").click()
    console.box("Reaches the outside world").select_option(label="Not said")
    console.box("May destroy data").select_option(label="No")
    console.save()
    assert console.stored("/tools/ping")["annotations"] == {"destructiveHint": False}
