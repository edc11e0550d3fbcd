"""Prefetch rules in the console: writing one with its preview, and seeing what it fetched."""

from playwright.sync_api import expect

from tests.support.browser import ONE_ORDER
from tests.support.local import eventually

pytest_plugins = ["tests.support.browser"]


def test_a_rule_is_written_previewed_and_counted(console, upstream):
    upstream.on("/list", {"orders": [{"id": "A1"}, {"id": "A2"}, {"id": ["not", "an", "ID"]}]})
    get_order = {"parameters": ONE_ORDER, "http": {"url": upstream.url + "/orders/{order_id}"}, "reuse": {}}
    console.apply(tools={"list_orders": {"http": {"url": upstream.url + "/list"}}, "get_order": get_order})
    console.call("list_orders")
    console.open("tools/list_orders")
    console.section("Fetch ahead").click()
    console.press("Add rule")
    console.box("Tool to fetch").select_option("get_order")
    console.box("Its arguments").fill("result.orders[].{order_id: id}")
    console.press("Preview")
    expect(console.front.get_by_text("it would make 2 calls")).to_be_visible()
    expect(console.front.get_by_text("is left out: ")).to_be_visible()
    console.save()
    rule = {"tool": "get_order", "arguments": "result.orders[].{order_id: id}"}
    assert (console.stored("/tools/list_orders")["prefetch"], upstream.seen("/orders")) == ([rule], [])

    console.call("list_orders")
    eventually(lambda: len(upstream.seen("/orders")) == 2 == console.stored("/stats")["total"]["prefetched"])
    console.call("get_order", order_id="A2")
    console.go("Overview")
    expect(console.region("Fetched ahead").get_by_role("cell")).to_have_text(
        ["list_orders", "get_order", "50%", "2", "1"]
    )
    console.open("tools/list_orders")
    console.section("Fetch ahead").click()
    expect(console.front.get_by_text("2 fetched, 1 used (50%)")).to_be_visible()
