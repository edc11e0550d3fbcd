"""Tools are made and changed through forms, and an edit changes only what was touched."""

import copy

import pytest
from playwright.sync_api import expect

from tests.support.browser import ONE_ORDER, order_tools

pytest_plugins = ["tests.support.browser"]

BIG = 2**63 + 1
PING = {"http": {"url": "https://shop.example/ping"}}
UNUSUAL = {
    "http": {
        "parameters": {
            "type": "object",
            "properties": {"id": {"type": "integer", "maximum": BIG}, "note": {"type": ["string", "null"]}},
            "additionalProperties": False,
        },
        "http": {
            "method": "post",
            "url": "https://shop.example/orders",
            "headers": {"X-Version": 2, "X-Beta": True},
            "body": {
                "id": "{id}",
                "shop": BIG,
                "ratio": 1.0,
                "__proto__": {"deep": [None]},
                "text": "a\r\nb",
            },
        },
        "writes": [],
        "internal": False,
        "context": "prefer",
    },
    "lambda": {"lambda": {"function": "lookup"}, "reuse": {}, "reads": [], "timeout": 2.5, "cost": 1e-05},
    "code": {"code": {"source": "return 1;\r\n", "tools": []}, "tests": [{"name": "one", "arguments": {}}]},
    "ai": {
        "parameters": {
            "type": "object",
            "$defs": {"n": {"type": "integer"}},
            "properties": {"n": {"$ref": "#/$defs/n"}},
        },
        "ai": {
            "instruction": "Answer.",
            "model": {"provider": "bedrock", "id": "m", "price": {}},
            "max_steps": 10,
        },
    },
}


def start_tool(console, kind):
    console.apply(tools={"ping": PING}, secrets={"token": {}})
    console.open("tools")
    console.follow("New tool")
    console.box("Name").fill("made")
    console.box(kind).check()


def finish_tool(console):
    console.press("Create tool")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("made")
    return console.stored("/tools/made")


def test_an_http_tool_is_made_without_json(console):
    start_tool(console, "HTTP")
    console.press("Add parameter")
    console.box("Parameter name").fill("order_id")
    console.press("Add parameter")
    console.box("Parameter name").last.fill("count")
    console.box("Parameter type").last.select_option("Whole number")
    console.box("Parameter default").last.fill("1")
    console.box("Parameter choices").last.fill("1, 2")
    console.box("Required").last.uncheck()
    console.box("Method").select_option("POST")
    console.box("URL").fill("https://shop.example/orders/{order_id}")
    console.press("Add header")
    console.box("Header name").fill("X-Token")
    console.box("Header value").fill("${secret:token}")
    console.box("JSON").check()
    console.press("Add member")
    console.box("Member name").fill("shop")
    console.box("Member type").select_option("Number")
    console.box("Member value").fill(str(BIG))
    console.section("Records").click()
    console.box("What it writes").select_option("These records")
    console.box("Record").fill("order:{order_id}")
    console.section("Behavior").click()
    console.box("Needs approval").check()
    console.section("Tests").click()
    console.press("Add test")
    console.box("Test name").fill("works")
    console.press("Add argument")
    console.box("Argument name").fill("order_id")
    console.box("Argument value").fill("A1")
    count = {"type": "integer", "default": 1, "enum": [1, 2]}
    assert finish_tool(console) == {
        "parameters": {**ONE_ORDER, "properties": {"order_id": {"type": "string"}, "count": count}},
        "http": {
            "method": "POST",
            "url": "https://shop.example/orders/{order_id}",
            "headers": {"X-Token": "${secret:token}"},
            "body": {"shop": BIG},
        },
        "writes": ["order:{order_id}"],
        "approval": True,
        "tests": [{"name": "works", "arguments": {"order_id": "A1"}}],
    }


def test_a_lambda_tool_is_made_without_json(console):
    start_tool(console, "Lambda")
    console.box("Function").fill("lookup")
    console.section("Behavior").click()
    console.box("Reuse results").check()
    console.box("Share results with").select_option("account")
    console.section("Result").click()
    console.box("Cost per run (US dollars)").fill(".5")
    assert finish_tool(console) == {
        "lambda": {"function": "lookup"},
        "reuse": {"share": "account"},
        "cost": 0.5,
    }


def test_a_code_tool_is_made_without_json(console):
    start_tool(console, "Code")
    console.box("Source").fill("return await tools.ping({});")
    console.box("ping").check()
    assert finish_tool(console) == {"code": {"source": "return await tools.ping({});", "tools": ["ping"]}}


def test_an_ai_tool_is_made_without_json(console):
    start_tool(console, "AI")
    console.box("Instruction").fill("Sort the ticket.")
    console.box("Provider").select_option("openai")
    console.box("Model ID").fill("small")
    console.box("Base URL").fill("https://llm.example/v1")
    console.box("API key").fill("${secret:token}")
    console.box("Input price").fill("3")
    console.press("Add output field")
    console.box("Output field name").fill("order_id")
    model = {
        "provider": "openai",
        "id": "small",
        "base_url": "https://llm.example/v1",
        "api_key": "${secret:token}",
    }
    assert finish_tool(console) == {
        "ai": {
            "instruction": "Sort the ticket.",
            "model": {**model, "price": {"input": 3}},
            "output": ONE_ORDER,
        }
    }


@pytest.mark.parametrize("kind", UNUSUAL)
def test_an_edit_loses_nothing_and_adds_no_defaults(console, kind):
    before = console.apply(tools={"constructor": UNUSUAL[kind]})["tools"]["constructor"]
    console.open("tools/constructor")
    console.box("Description").fill("Changed.")
    console.section("Behavior").click()
    for label in ["Internal", "Needs approval", "Reuse results"]:
        console.box(label).click()
        console.box(label).click()
    console.save()
    after = console.stored("/tools/constructor")
    assert after.pop("description") == "Changed."
    assert repr(sorted(after.items())) == repr(sorted(before.items()))


def test_editing_one_row_leaves_the_others_as_they_were(console):
    expected = copy.deepcopy(console.apply(tools={"order": UNUSUAL["http"]})["tools"]["order"])
    console.open("tools/order")
    console.section("Implementation").click()
    expect(console.box("Member value").nth(1)).to_have_value(str(BIG))
    console.box("Parameter description").first.fill("Which one.")
    console.box("Header value").first.fill("3")
    console.box("Member name").first.fill("order")
    console.save()
    expected["parameters"]["properties"]["id"]["description"] = "Which one."
    expected["http"]["headers"]["X-Version"] = "3"
    expected["http"]["body"]["order"] = expected["http"]["body"].pop("id")
    assert console.stored("/tools/order") == expected


def test_a_schema_that_rows_cannot_show_is_edited_as_json(console):
    console.apply(tools={"ask": UNUSUAL["ai"]})
    console.open("tools/ask")
    console.box("JSON Schema").fill('{"type": "object",')
    console.press("Save changes")
    expect(console.error_beside("parameters")).to_contain_text("not valid JSON")
    console.box("JSON Schema").fill(f'{{"type": "object", "properties": {{"n": {{"const": {BIG}}}}}}}')
    console.press("Edit as rows")
    expect(console.box("Parameter name")).to_have_value("n")
    console.save()
    assert console.stored("/tools/ask")["parameters"]["properties"] == {"n": {"const": BIG}}


def test_server_errors_appear_beside_their_fields_even_in_a_closed_section(console):
    console.apply(tools={"ping": PING})
    console.open("tools/ping")
    console.section("Implementation").click()
    console.box("URL").fill("${var:missing}/ping")
    console.press("Add header")
    console.box("Header name").fill("Bad Name")
    console.section("Result").click()
    console.box("Select").fill("a[")
    console.section("Result").click()
    console.expect_refusal(422)
    console.press("Save changes")
    expect(console.error_beside("http.url")).to_contain_text("missing")
    expect(console.error_beside("http.headers")).to_contain_text("Bad Name")
    expect(console.error_beside("select")).to_be_visible()
    expect(console.box("URL")).to_be_focused()
    assert console.stored("/tools/ping") == PING
    console.box("URL").fill("https://shop.example/")
    expect(console.error_beside("http.url")).to_be_hidden()


def test_a_duration_past_seven_days_is_refused_beside_its_field(console):
    console.apply(tools={"ping": {**PING, "reuse": {}}})
    console.open("tools/ping")
    console.section("Behavior").click()
    console.box("Duration (seconds)").fill("604801")
    console.press("Save changes")
    expect(console.error_beside("reuse.ttl")).to_contain_text("7 days")


def test_a_conflicting_edit_is_explained_and_neither_edit_is_lost(console):
    console.apply(tools={"ping": PING})
    console.open("tools/ping")
    console.box("Description").fill("Mine.")
    console.api("PUT", "/tools/ping", json={**PING, "timeout": 5})
    console.expect_refusal(412)
    console.press("Save changes")
    expect(console.dialog.get_by_role("listitem")).to_have_text(["timeoutTheirs5"])
    console.confirm("Keep editing")
    expect(console.box("Description")).to_have_value("Mine.")
    assert console.stored("/tools/ping") == {**PING, "timeout": 5}
    console.press("Save changes")
    console.confirm("Save my changes on top")
    expect(console.box("Timeout (seconds)")).to_have_value("5")
    assert console.stored("/tools/ping") == {**PING, "timeout": 5, "description": "Mine."}


def test_a_new_tool_never_replaces_one_made_meanwhile(console):
    start_tool(console, "Lambda")
    console.box("Function").fill("lookup")
    console.api("PUT", "/tools/made", json=PING)
    console.expect_refusal(412)
    console.press("Create tool")
    expect(console.front.get_by_role("alert")).to_contain_text("taken")
    assert console.stored("/tools/made") == PING


@pytest.mark.parametrize(("keep", "status"), [(True, "hit"), (False, "miss")])
def test_an_edit_keeps_results_only_when_asked(console, upstream, keep, status):
    console.apply(tools=order_tools(upstream))
    console.call("get_order", order_id="A1")
    console.open("tools/get_order")
    console.section("Implementation").click()
    console.box("URL").fill(f"{upstream.url}/v2/{{order_id}}")
    console.box("Keep stored results").set_checked(keep)
    console.save()
    assert console.call("get_order", order_id="A1")["cache"]["status"] == status


def test_leaving_unsaved_changes_asks_first(console):
    console.apply(tools={"ping": PING})
    console.open("tools/ping")
    console.box("Description").fill("Half done")
    console.page.get_by_role("link", name="Caches").click()
    console.confirm("Keep editing")
    expect(console.box("Description")).to_have_value("Half done")
    assert console.page.url.endswith("/tools/ping")
    console.page.get_by_role("link", name="Caches").click()
    console.confirm("Discard changes")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Caches")


def test_deleting_a_tool_asks_first_and_explains_a_refusal(console, upstream):
    console.apply(tools=order_tools(upstream))
    console.open("tools/get_order")
    console.press("Delete")
    console.expect_refusal(409)
    console.press("Delete tool")
    expect(console.dialog.get_by_role("alert")).to_contain_text("summarize")
    console.open("tools/refund")
    console.press("Delete")
    console.confirm("Delete tool")
    expect(console.page.locator("tbody tr")).to_have_count(3)
    assert "refund" not in console.stored()["tools"]
