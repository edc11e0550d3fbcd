"""What a screen shows is true of the boxes above it and of the gateway now, and leads on to what is next."""

import re

from playwright.sync_api import expect

from tests.support.browser import ONE_ORDER, order_tools
from tests.support.upstream import Reply

pytest_plugins = ["tests.support.browser"]

PING = {"http": {"url": "https://shop.example/ping"}}
TOO_LONG = "x" * 257


def test_a_scope_that_is_not_valid_shows_nobodys_data(console, upstream):
    upstream.on("/", {"owner": "somebody"})
    tool = {"http": {"url": upstream.url}, "reuse": {"cache": "latest"}}
    console.apply(caches={"latest": {"description": "The latest"}}, tools={"get": tool})
    console.call("get")
    for screen, shown in [("history", "production / default"), ("caches", "somebody")]:
        console.open(screen)
        if screen == "caches":
            console.press("Value of latest")
        expect(console.front).to_contain_text(shown)
        console.box("Person").fill(TOO_LONG)
        console.box("Person").press("Enter")
        expect(console.error_beside("person")).to_contain_text("256 characters")
        expect(console.front).not_to_contain_text(shown)


def test_tests_heed_refresh_and_a_failure_shows_what_was_expected(console, upstream):
    tests = [{"name": "first", "expect": "run == `1`"}]
    console.apply(tools={"get": {"http": {"url": upstream.url}, "reuse": {}, "tests": tests}})
    console.call("get")
    console.open("tools/get")
    console.press("Run tests")
    expect(console.region("Try It")).to_contain_text("PassedfirstCache hit")
    console.box("Refresh: run even if a result is stored").check()
    console.press("Run tests")
    expect(console.region("Try It")).to_contain_text(re.compile('Expected run == `1`.*"run": 2', re.S))


def test_an_error_marks_the_box_of_the_test_that_it_is_about(console):
    tests = [{"name": name, "arguments": {"order_id": "A1"}} for name in ("one", "two")]
    console.apply(tools={"ping": {**PING, "parameters": ONE_ORDER, "tests": tests}})
    console.open("tools/ping")
    console.section("Tests").click()
    console.box("Expect").last.fill("a[")
    console.expect_refusal(422)
    console.press("Save changes")
    expect(console.box("Expect").last).to_have_attribute("aria-invalid", "true")
    expect(console.front.locator("[aria-invalid]")).to_have_count(1)


def test_a_tool_that_needs_approval_neither_claims_to_cache_nor_leaves_a_test_waiting(console, upstream):
    tool = {"http": {"url": upstream.url}, "reuse": {}, "approval": True, "tests": [{"name": "works"}]}
    console.apply(tools={"get": tool})
    console.open("tools")
    expect(console.page.locator("td[data-label=Reuse]")).to_have_text("Never, as it needs approval")
    console.follow("get")
    expect(console.section("Behavior")).to_contain_text("Runs on every call")
    expect(console.region("Try It")).to_contain_text("Its tests can't run")
    [item] = console.api("POST", "/tools/get/test")["items"]
    assert (item["passed"], item["call"]["status"]) == (False, "denied")
    assert "can't wait for approval" in item["problem"]
    assert console.stored("/calls?status=awaiting_approval")["items"] == upstream.requests == []


def test_lists_follow_a_save_and_a_change_made_elsewhere(console):
    definition = {"caches": {"latest": {"description": "The latest"}}}
    console.apply(**definition, tools={"ping": {**PING, "reuse": {"cache": "latest"}}})
    console.open("tools/ping")
    console.section("Behavior").click()
    console.box("For a duration").check()
    console.save()
    console.box("In a named cache").check()
    expect(console.box("Named cache").get_by_role("option")).to_have_text(["Choose…", "latest"])
    console.box("For a duration").check()
    console.apply(**definition, environments={"production": {}, "staging": {}})
    console.go("History")
    expect(console.box("Environment")).to_contain_text("staging")
    console.apply(**definition, environments={"production": {}, "trial": {}})
    console.go("Keys")
    console.press("Create agent key")
    expect(console.box("Environment")).to_contain_text("trial")


def test_denying_shows_the_scope_and_the_arguments(console, upstream):
    console.apply(tools=order_tools(upstream))
    console.call("refund", "user-7", order_id="A9")
    console.open("approvals")
    console.press("Deny")
    expect(console.dialog).to_contain_text(
        re.compile('production / default / user-7.*"order_id": "A9"', re.S)
    )


def test_a_secret_in_use_says_where_with_no_raw_backticks(console):
    tool = {"http": {**PING["http"], "headers": {"X-Token": "${secret:token}"}}}
    console.apply(secrets={"token": {}}, tools={"ping": tool})
    console.open("secrets")
    console.press("Delete token")
    console.expect_refusal(422)
    console.press("Delete secret")
    expect(console.dialog.get_by_role("alert")).to_contain_text(
        "token is in use, so it was not deleted. First take it out of the tool ping."
    )
    console.open("tools/ping")
    console.section("Implementation").click()
    console.box("Header value").fill("${secret:unheard_of}")
    console.press("Save changes")
    expect(console.error_beside("http.headers").locator("code")).to_have_text("secrets")


def test_a_jwts_cache_holds_a_credential_and_the_key_in_use_is_marked(console):
    jwt = {"cache": "bearer", "algorithm": "HS256", "key": "signing"}
    console.apply(secrets={"signing": {}}, caches={"bearer": {"description": "A token"}}, jwts={"shop": jwt})
    console.admin.request("POST", "keys", json={"name": "spare"})
    console.open("caches")
    console.press("Edit bearer")
    expect(console.box("Holds a credential")).to_be_checked()
    console.open("keys")
    marked = console.region("Admin keys").get_by_role("row").filter(has_text="In use here")
    expect(marked).to_have_count(1)
    expect(marked).not_to_contain_text("spare")


def test_the_way_back_from_a_call_leads_to_the_same_filters_and_row(console, upstream):
    console.apply(tools=order_tools(upstream))
    oldest, *_ = [console.call("get_order", order_id="A1") for _ in range(3)]
    console.open("history?tool=get_order&limit=2")
    console.press("Show older calls")
    link = console.page.locator(f'a[href$="{oldest["id"]}"]')
    for go_back in (lambda: console.follow("History"), console.page.go_back):
        link.click()
        expect(console.page.get_by_role("heading", level=1)).to_have_text("get_order")
        go_back()
        expect(link).to_be_focused()
        expect(console.box("Tool")).to_have_value("get_order")


def test_a_long_name_leaves_its_rows_buttons_in_view(console):
    name = "w" * 64
    console.apply(caches={name: {"description": name}}, environments={name: {}})
    console.admin.create_key(console.agent, name=name * 3, account=name, person=name * 4)
    for screen, button in [("caches", f"Delete {name}"), ("keys", f"Revoke {name * 3}")]:
        console.open(screen)
        expect(console.front.get_by_role("button", name=button)).to_be_in_viewport(ratio=1)


def test_a_pasted_url_loses_the_spaces_around_it(console):
    console.apply(tools={"ping": PING})
    console.open("tools/ping")
    console.section("Implementation").click()
    console.box("URL").fill(" https://shop.example/pong ")
    console.save()
    assert console.stored("/tools/ping")["http"]["url"] == "https://shop.example/pong"


def test_a_start_that_failed_can_be_tried_again(console):
    console.apply()
    console.expect_refusal(503)
    console.page.route("**/v1/agents", lambda route: route.fulfill(status=503, body="busy"), times=1)
    console.open("caches")
    console.press("Try again")
    expect(console.front).to_contain_text("No caches yet")


def test_code_that_calls_a_tool_which_is_not_ticked_is_told_which(console):
    console.apply(tools={"ping": PING, "script": {"code": {"source": "return tools.ping();"}}})
    console.open("tools/script")
    console.press("Run")
    expect(console.region("Try It")).to_contain_text("add ping to code.tools")


def test_approving_for_a_removed_environment_says_so(console, upstream):
    console.apply(tools=order_tools(upstream))
    call = console.call("refund", order_id="A1")
    console.open("approvals")
    console.apply(tools=order_tools(upstream), environments={"live": {}})
    console.press("Approve")
    console.expect_refusal(409)
    console.press("Approve and run")
    expect(console.dialog.get_by_role("alert")).to_contain_text("'production', which has been removed")
    for screen in (f"history/{call['id']}", "approvals"):
        console.open(screen)
        expect(console.front).to_contain_text("'production', which has been removed")
        expect(console.front.get_by_role("button", name="Deny")).to_be_visible()
        expect(console.front.get_by_role("button", name="Approve")).to_have_count(0)


def test_a_tool_that_may_call_a_write_is_not_shown_as_a_read(console, upstream):
    def calling(name):
        return {"code": {"source": f"return await tools.{name}(args);", "tools": [name]}}

    nesting = {"outer": calling("inner"), "inner": calling("cancel_order")}
    console.apply(tools=nesting | order_tools(upstream))
    console.open("tools")
    for name, effect in [("outer", "May write"), ("inner", "May write"), ("summarize", "Read")]:
        expect(console.front.get_by_role("row").filter(has_text=name)).to_contain_text(effect)
    console.open("tools/outer")
    expect(console.section("Records")).to_contain_text("May write")
    expect(console.region("Try It")).to_contain_text("may call a write")


def test_a_run_that_used_a_stale_result_is_not_said_to_have_failed(console, upstream):
    get = {"http": {"url": upstream.url}, "reuse": {"ttl": 1, "stale_if_error": 600}}
    parent = {"code": {"source": "return await tools.get({});", "tools": ["get"]}}
    console.apply(tools={"get": get, "parent": parent})
    console.call("get")
    upstream.on("/", Reply("Down for repairs", status=503))
    while console.call("get")["cache"]["status"] == "hit":
        pass
    console.open(f"history/{console.call('parent')['id']}")
    expect(console.front).to_contain_text("or a nested one failed, so this rests on")


def test_the_overview_of_an_agent_in_shadow_says_why_it_has_no_hits(console, upstream):
    upstream.on("/", {"state": "open"})
    console.apply(tools={"get": {"http": {"url": upstream.url}, "reuse": {"mode": "shadow"}}})
    for _ in range(3):
        console.call("get")
    console.open("overview")
    expect(console.front).to_contain_text("With reuse on, 2 would have been.")
    console.follow("See what reuse would save")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Advice")


def test_a_call_that_is_decided_while_approvals_load_is_not_offered(console, upstream):
    console.apply(tools=order_tools(upstream))
    call = console.call("refund", order_id="A1")

    def deny_first(route):
        console.api("POST", f"/calls/{call['id']}/deny")
        route.fallback()

    console.page.route(f"**/calls/{call['id']}", deny_first)
    console.open("approvals")
    expect(console.front).to_contain_text("Nothing is waiting")


def test_an_upstreams_timeout_is_not_rounded(console):
    console.apply(upstreams={"shop": {"url": "https://shop.example", "timeout": 2.5}})
    console.open("upstreams")
    expect(console.page.locator("td[data-label=Timeout]")).to_have_text("2.5 s")
