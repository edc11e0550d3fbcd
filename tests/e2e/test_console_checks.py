"""Whether reuse is right, and what went wrong: checks, failures, stale answers, backtests and advice."""

import re
from datetime import datetime, timedelta

from playwright.sync_api import expect

from tests.support.browser import order_tools
from tests.support.upstream import Reply

pytest_plugins = ["tests.support.browser"]


def cells(console, tool, *labels):
    row = console.region("By tool").get_by_role("row").filter(has_text=tool)
    return row.locator(", ".join(f'td[data-label="{label}"]' for label in labels))


def test_a_wrong_result_leads_from_the_overview_to_what_differed_and_the_write_between(console, upstream):
    tools = order_tools(upstream)
    tools["get_order"]["reads"] = []
    console.apply(tools=tools)
    console.open("tools/get_order")
    console.section("Behavior").click()
    console.box("Mode").select_option("shadow")
    console.save()
    expect(console.section("Behavior")).to_contain_text("Runs on every callIn shadow")
    for tool in ("get_order", "cancel_order", "get_order"):
        console.call(tool, order_id="A1")
    console.go("Overview")
    expect(cells(console, "get_order", "Checked", "Wrong")).to_have_text(["1", "1"])
    console.follow("See what differed")
    expect(console.page.locator("td[data-label=Cache]")).to_have_text(["Not cachedShadowChecked: different"])
    console.follow("get_order")
    expect(console.region("What differed")).to_contain_text(re.compile(r"/runStored1Fresh[23]"))
    expect(console.region("Writes in between").get_by_role("listitem")).to_contain_text(["cancel_order"])


def test_the_overview_counts_failures_nested_calls_and_other_accounts_writes(console, upstream):
    upstream.on("/broken", Reply("No", status=500))
    console.apply(tools=order_tools(upstream) | {"broken": {"http": {"url": f"{upstream.url}/broken"}}})
    console.call("get_order", order_id="A1")
    console.call("cancel_order", account="other", order_id="A1")
    console.call("summarize", order_id="A1")
    console.call("broken")
    console.open("overview?range=7d")
    expect(console.region("Calls")).to_contain_text("5 in all · 1 made by other tools · 1 failed")
    expect(console.region("Writes that cost the most hits")).to_contain_text(
        re.compile("Other accounts' writes.*Made get_order miss.*keep them separate")
    )
    expect(cells(console, "broken", "Calls", "Failed")).to_have_text(["1", "1"])
    console.follow("1 failed")
    expect(console.page.locator("td[data-label=Tool]")).to_have_text(["broken"])
    since = datetime.fromisoformat(console.box("From").input_value())
    assert abs(datetime.now() - since - timedelta(days=7)) < timedelta(hours=2)


def test_the_history_is_filtered_by_time(console, upstream):
    console.apply(tools=order_tools(upstream))
    console.call("get_order", order_id="A1")
    console.open("history")
    for label, rows in [("Until", 1), ("From", 0)]:
        console.box(label).fill(f"{datetime.now() + timedelta(days=1):%Y-%m-%dT%H:%M}")
        expect(console.page).to_have_url(re.compile("until=" if rows else "since="))
        console.settle()
        expect(console.page.locator("tbody tr")).to_have_count(rows)


def test_a_nested_call_leads_to_its_parent(console, upstream):
    console.apply(tools=order_tools(upstream))
    parent = console.call("summarize", order_id="A1")
    [child] = console.stored(f"/calls/{parent['id']}")["children"]
    console.open(f"history/{child['id']}")
    console.follow("Open parent call")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("summarize")


def test_a_stale_answer_says_why_the_tool_could_not_be_run(console, upstream):
    reuse = {"ttl": 1, "stale_if_error": 600}
    console.apply(tools={"get": {"http": {"url": upstream.url}, "reuse": reuse}})
    console.call("get")
    upstream.on("/", Reply("Down for repairs", status=503))
    while (call := console.call("get"))["cache"]["status"] == "hit":
        pass
    console.open(f"history/{call['id']}")
    expect(console.front).to_contain_text(re.compile("Stale.*run failed, so this is the result"))
    expect(console.region("Why the run failed")).to_contain_text("HTTP 503")
    expect(console.region("Result")).to_contain_text('"run": 1')


def test_try_it_takes_a_unicode_scope_and_shows_the_next_page_that_a_brief_history_lacks(console, upstream):
    upstream.on("/", Reply([1], headers={"Link": f'<{upstream.url}/?page=2>; rel="next"'}))
    console.apply(history="summary", tools={"get": {"http": {"url": upstream.url}}})
    console.open("tools/get")
    console.box("Person").fill("Zoë 山田")
    console.press("Run")
    expect(console.region("Try It")).to_contain_text('The next is at {"page":"2"}')
    console.follow("Open in history")
    expect(console.front).to_contain_text("PersonZoë 山田")
    expect(console.region("Arguments")).to_contain_text("The history doesn't have them.")
    expect(console.region("Result")).to_contain_text("The history doesn't have this result.")


def make_history(console, upstream, calls):
    upstream.on("/orders", {"state": "open"})
    tool = order_tools(upstream)["get_order"]
    del tool["reuse"]
    console.apply(tools={"get_order": tool})
    for _ in range(calls):
        console.call("get_order", order_id="A1")
    return tool


def test_a_proposal_shows_its_evidence_and_is_applied_only_when_confirmed(console, upstream):
    tool = make_history(console, upstream, 5)
    console.open("advice")
    expect(console.region("reuse:get_order").get_by_role("listitem").first).to_be_visible()
    hits = console.region("Backtest").locator("td[data-label=Hits]")
    expect(hits).to_have_text([re.compile("[1-9]"), "0", re.compile("[1-9]")])
    console.press("Apply reuse:get_order")
    expect(console.dialog).to_contain_text("tools.get_order.reuseNowNot set")
    assert console.stored("/tools/get_order") == tool
    console.confirm("Apply")
    expect(console.region("reuse:get_order")).to_be_hidden()
    assert console.stored("/tools/get_order")["reuse"]["verify"] > 0


def test_an_edit_to_reuse_is_backtested_before_it_is_saved(console, upstream):
    tool = make_history(console, upstream, 2)
    upstream.on("/orders", {"state": "shipped"})
    console.call("get_order", order_id="A1")
    console.open("tools/get_order")
    console.section("Behavior").click()
    console.box("Reuse results").check()
    console.press("Backtest")
    expect(console.dialog.locator("td[data-label=Hits]")).to_have_text(["0", "2"])
    expect(console.dialog.locator("td[data-label=Wrong]")).to_have_text(["0", "1"])
    assert console.stored("/tools/get_order") == tool
