"""What an operator watches and does from day to day."""

import re

from playwright.sync_api import expect

from tests.support.browser import ONE_ORDER, order_tools

pytest_plugins = ["tests.support.browser"]


def test_an_operator_caches_a_tool_and_sees_each_hit_and_miss(console, upstream):
    upstream.on("/orders", {"state": "shipped"})
    console.apply(tools={"get_order": {"parameters": ONE_ORDER, "http": {"url": f"{upstream.url}/orders"}}})
    console.open("caches")
    console.press("Create cache")
    console.box("Name").fill("order_status")
    console.press("Create")
    expect(console.error_beside("description")).to_have_text("Description is required.")
    console.box("Description").fill("Latest order lookup")
    console.box("TTL (seconds)").fill("300")
    console.confirm("Create")
    console.press("Copy the ID of order_status")
    assert (
        console.page.evaluate("navigator.clipboard.readText()")
        == console.stored("/caches/order_status")["id"]
    )

    console.go("Tools")
    console.follow("get_order")
    expect(console.section("Behavior")).to_contain_text("Runs on every call")
    console.section("Behavior").click()
    console.box("Reuse results").check()
    expect(console.box("Duration (seconds)")).to_have_value("60")
    console.box("In a named cache").check()
    console.box("Named cache").select_option("order_status")
    console.save()
    expect(console.section("Behavior")).to_contain_text("Caches results for 5 min in order_status")

    try_it = console.region("Try It")
    console.box("order_id").fill("A1")
    console.press("Run")
    expect(try_it).to_contain_text(re.compile("Cache miss.*Nothing was stored yet"))
    console.press("Run")
    expect(try_it).to_contain_text("Cache hit")
    assert len(upstream.requests) == 1

    console.go("Caches")
    console.press("Value of order_status")
    expect(console.dialog).to_contain_text('"state": "shipped"')
    expect(console.dialog).to_contain_text(re.compile(r"Time left[45] min"))
    console.box("Person").fill("user-2")
    console.box("Person").press("Enter")
    expect(console.dialog).to_contain_text("No value in this scope")
    console.box("Person").fill("")
    console.confirm("Close")

    console.open("tools/get_order")
    console.section("Behavior").click()
    console.press("Clear cache")
    console.confirm("Clear cache")
    console.box("order_id").fill("A1")
    console.press("Run")
    expect(try_it).to_contain_text(re.compile("Cache miss.*The cache was cleared"))
    assert len(upstream.requests) == 2

    console.go("History")
    expect(console.page.locator("td[data-label=Cache]")).to_have_text(
        ["Cache missCleared", "Cache hit", "Cache missFirst call"]
    )
    console.page.get_by_role("row").filter(has_text="Cache hit").get_by_role("link").click()
    console.follow("Open the run that it reused")
    expect(console.front).to_contain_text("Nothing was stored yet")


def test_an_approved_call_runs_and_a_denied_one_does_not(console, upstream):
    console.apply(tools=order_tools(upstream))
    console.call("refund", order_id="A1")
    denied = console.call("refund", order_id="A2")
    console.open("approvals")
    waiting = console.region("refund")
    waiting.filter(has_text='"A1"').get_by_role("button", name="Approve").click()
    assert upstream.requests == []
    console.confirm("Approve and run")
    expect(waiting).to_have_count(1)
    console.press("Deny")
    console.box("Reason").fill("It has <b>shipped</b>.")
    console.confirm("Deny call")
    expect(console.front).to_contain_text("Nothing is waiting")
    console.open(f"history/{denied['id']}")
    expect(console.front).to_contain_text("Denied bylocal")
    expect(console.front).to_contain_text("ReasonIt has <b>shipped</b>.")
    assert [request.path for request in upstream.requests] == ["/orders/A1/refund"]
    assert console.stored(f"/calls/{denied['id']}")["status"] == "denied"


def test_an_approver_is_warned_of_an_identical_call(console, upstream):
    console.apply(tools=order_tools(upstream))
    for _ in range(2):
        console.call("refund", order_id="A1")
    console.open("approvals")
    waiting = console.region("refund")
    expect(waiting.filter(has_text="is waiting too")).to_have_count(2)
    waiting.first.get_by_role("button", name="Approve").click()
    console.confirm("Approve and run")
    expect(waiting).to_have_count(1)
    waiting.get_by_role("button", name="Approve").click()
    expect(console.front).to_contain_text("was approved (succeeded). Approving both does it twice.")


def test_the_overview_counts_savings_and_names_the_costly_write(console, upstream):
    console.apply(tools=order_tools(upstream))
    for tool in ["get_order", "get_order", "get_order", "get_order", "cancel_order", "get_order"]:
        console.call(tool, order_id="A1")
    for period in ["1h", "24h", "7d", "30d"]:
        console.open(f"overview?range={period}")
        expect(console.region("Hit rate").locator(".figure")).to_have_text("60%")
        expect(console.region("Cost saved").locator(".figure")).to_have_text("$0.75")
        expect(console.region("Misses by reason").locator(".name")).to_have_count(2)
        expect(console.region("Calls").locator("rect.bar.good").first).to_be_visible()
    console.open("overview?range=1h")
    console.box("7 days").check()
    expect(console.page).to_have_url(re.compile(r"range=7d$"))
    console.settle()
    writes = console.region("Writes that cost the most hits")
    expect(writes).to_contain_text(re.compile("cancel_order.*Made get_order miss. It declares no writes"))
    console.region("Calls").get_by_role("group").focus()
    expect(console.region("Calls").get_by_role("status")).to_contain_text(re.compile(r"Hits\dMisses\d"))
    console.region("By tool").get_by_role("link", name="3", exact=True).click()
    expect(console.page.locator("td[data-label=Cache]")).to_have_text(["Cache hit"] * 3)


def test_nested_calls_appear_as_a_tree_with_time_and_cost(console, upstream):
    console.apply(tools=order_tools(upstream))
    call = console.call("summarize", order_id="A7")
    console.open(f"history/{call['id']}")
    child = console.region("Nested calls").locator("li li")
    expect(child).to_contain_text(re.compile(r"get_orderCache missFirst call[\d.]+ m?s\$0.25"))
    expect(console.region("Logs")).to_contain_text("A7")
    child.get_by_role("link").click()
    expect(console.page.get_by_role("heading", level=1)).to_have_text("get_order")


def test_history_filters_survive_a_reload(console, upstream):
    console.apply(tools=order_tools(upstream))
    for person in ["user-1", "user-1", "user-2", "user-2"]:
        console.call("get_order", person, order_id="A1")
    console.open("history")
    console.box("Cache").select_option("hit")
    console.box("Person").fill("user-2")
    console.box("Person").press("Enter")
    scopes = console.page.locator("td[data-label=Scope]")
    expect(scopes).to_have_text(["production / default / user-2"])
    console.page.reload()
    expect(scopes).to_have_text(["production / default / user-2"])
    expect(console.box("Cache")).to_have_value("hit")
    console.box("Status").select_option("failed")
    console.follow("Clear filters")
    expect(scopes).to_have_count(4)


def test_a_trace_is_found_in_the_history(console, console_server, upstream):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    console.apply(tools=order_tools(upstream))
    console.call("get_order", order_id="A1")
    headers = {
        "Authorization": f"Bearer {console_server.admin_key}",
        "traceparent": f"00-{trace}-{'1' * 16}-01",
    }
    url = f"{console_server.url}/v1/agents/{console.agent}/tools/cancel_order/calls"
    assert console.page.request.post(url, headers=headers, data={"arguments": {"order_id": "A1"}}).ok
    console.open("history")
    console.box("Trace ID").fill(f" {trace.upper()} ")
    console.box("Trace ID").press("Enter")
    expect(console.page.locator("td[data-label=Tool]")).to_have_text(["cancel_order"])
    console.follow("cancel_order")
    expect(console.front).to_contain_text(f"Trace ID{trace}")


def test_older_calls_load_on_request(console, upstream):
    console.apply(tools=order_tools(upstream))
    for _ in range(53):
        console.call("get_order", order_id="A1")
    console.open("history")
    expect(console.page.locator("tbody tr")).to_have_count(50)
    console.press("Show older calls")
    expect(console.page.locator("tbody tr")).to_have_count(53)
    expect(console.page.get_by_role("button", name="Show older calls")).to_be_hidden()


def test_try_it_sends_typed_arguments_and_says_why_nothing_was_stored(console, upstream):
    upstream.on("/search", {"error": "busy", "id": 2**63 + 1})
    properties = {
        "id": {"type": "integer"},
        "exact": {"type": "boolean"},
        "sort": {"enum": ["new", 2]},
        "tags": {"type": "array"},
        "limit": {"type": "integer", "maximum": 5},
    }
    http = {"method": "POST", "url": f"{upstream.url}/search"}
    console.apply(
        tools={
            "search": {"parameters": {"type": "object", "properties": properties}, "http": http, "reuse": {}}
        }
    )
    console.open("tools/search")
    console.box("id (optional)").fill(str(2**53 + 1))
    console.box("exact (optional)").select_option("false")
    console.box("sort (optional)").select_option("2")
    console.box("tags (optional)").fill('["a"]')
    console.box("limit (optional)").fill("6")
    console.expect_refusal(422)
    console.press("Run")
    expect(console.error_beside("arguments.limit")).to_contain_text("5")
    console.box("limit (optional)").fill("")
    console.press("Run")
    expect(console.region("Try It")).to_contain_text("not stored, because it looks like an error")
    expect(console.region("Try It")).to_contain_text(str(2**63 + 1))
    assert upstream.requests[0].json == {"id": 2**53 + 1, "exact": False, "sort": 2, "tags": ["a"]}


def test_the_tool_list_searches_and_warns_of_a_write_by_default(console, upstream):
    console.apply(tools=order_tools(upstream))
    console.open("tools?search=ORDER")
    expect(console.page.locator("tbody .name")).to_have_text(["get_order", "cancel_order"])
    expect(console.front).to_contain_text("cancel_order: counts as a write only because its method is POST")


def test_running_tests_shows_which_passed(console, upstream):
    upstream.on("/", {"state": "open"})
    tests = [{"name": "is open", "expect": "state == 'open'"}, {"name": "is paid", "expect": "paid"}]
    console.apply(tools={"status": {"http": {"url": upstream.url}, "tests": tests}})
    console.open("tools/status")
    console.press("Run tests")
    expect(console.region("Try It")).to_contain_text(
        re.compile("1 of 2 tests passed.*Passedis open.*Failedis paid")
    )
