"""Every setting of an agent has its field, and a form keeps the ones that it doesn't know."""

import re
from typing import get_args

from playwright.sync_api import expect

from tests.support.browser import ONE_ORDER
from toolstash.definitions.base import Model, fields_of
from toolstash.definitions.models import KINDS, AgentDefinition, ForModels, Tool

pytest_plugins = ["tests.support.browser"]

PING = {"http": {"url": "https://shop.example/ping"}}
SHOP = {"shop": {"url": "https://shop.example/v1"}}
PATHS = "(fields) => fields.map((field) => field.dataset.path)"


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return [annotation]
    return [model for each in get_args(annotation) for model in models_in(each)]


def settings_of(model, prefix=""):
    """The dotted path of each setting. A list's items have rows, and no paths."""
    for field in fields_of(model):
        path, inner = prefix + field.encode_name, models_in(field.type)
        if inner and field.name not in ("tests", "prefetch", "account"):
            yield from settings_of(inner[0], f"{path}.")
        else:
            yield path


def paths_shown(console):
    """With every optional group of fields switched on."""
    for label in (
        "Reuse results",
        "Limit runs",
        "Use basic authentication",
        "People connect their own accounts",
        "Fetch further pages",
    ):
        if console.box(label).count():
            console.box(label).check()
    return set(console.front.locator("[data-path]").evaluate_all(PATHS))


def test_the_tool_form_has_a_field_for_every_setting(console):
    console.apply()
    console.open("new-tool")
    console.section("Behavior").click()
    shown = paths_shown(console)
    choices = ["A cursor in the page", "In a named cache", "JSON", "Form", "Multipart", "Text", "Binary"]
    kinds = console.front.get_by_role("group", name="Kind").locator("label").all_inner_texts()
    for choice in choices + kinds:
        console.front.get_by_role("radio", name=choice, exact=True).check()
        if choice == "AI":
            console.box("Provider").select_option("openai")
        shown |= paths_shown(console)
    for rule in ("sql", "graphql", "when"):
        console.front.locator('[data-path="read_only"] select').select_option(rule, force=True)
        shown |= paths_shown(console)
    assert {kind.lower() for kind in kinds} >= {kind.name for kind in KINDS.values()}
    assert set(settings_of(Tool)) - shown == set()


def test_every_other_setting_of_an_agent_has_a_field(console):
    dialogs = {
        "upstreams": ("Upstreams", "Create upstream"),
        "secrets": ("Secrets", "Declare secret"),
        "caches": ("Caches", "Create cache"),
        "jwts": ("JWTs", "Create JWT"),
        "sign_in": ("Sign-in", "Add issuer"),
        "webhooks": ("Webhooks", "Create webhook"),
    }
    console.apply()
    console.open("settings")
    on_this_page = {*AgentDefinition.__struct_fields__, *settings_of(ForModels, "for_models.")}
    assert on_this_page - paths_shown(console) == {"agent", "tools", "for_models", *dialogs}
    for section, (screen, button) in dialogs.items():
        console.go(screen)
        console.press(button)
        expect(console.box("Name")).to_be_visible()
        [model] = models_in(AgentDefinition.__annotations__[section])
        # The gateway gives a cache its ID.
        assert set(settings_of(model)) - paths_shown(console) <= {"id"}, section
        console.confirm("Cancel")


def test_a_field_that_a_form_does_not_know_is_sent_back(console):
    console.apply(tools={"ping": PING})
    newer = {"http": {**PING["http"], "later": [1]}, "reuse": {"later": 2}, "later": {"x": None}}
    sent = []

    def as_a_newer_gateway(route):
        sent.append(route.request.post_data_json)
        route.fulfill(json=sent[-1] or newer, headers={"ETag": '"1"'})

    console.page.route("**/tools/ping", as_a_newer_gateway)
    console.open("tools/ping")
    console.section("Implementation").click()
    for kind in ("MCP", "HTTP"):
        console.box(kind).check()
    console.box("Description").fill("Mine.")
    console.save()
    assert sent[-1] == {**newer, "description": "Mine."}


def test_an_upstream_is_made_used_edited_and_not_deleted_while_in_use(console, upstream):
    upstream.on("/v1/orders", {"orders": [1], "next": None})
    console.apply()
    console.open("upstreams")
    console.press("Create upstream")
    console.box("Name").fill("shop")
    console.box("URL").fill(f"{upstream.url}/v0")
    console.box("Limit runs").check()
    console.box("Most runs").fill("100")
    console.box("Within (seconds)").fill("60")
    console.confirm("Create")
    expect(console.front).to_contain_text("100 in 1 min per environment")
    console.press("Edit shop")
    console.box("URL").fill(f"{upstream.url}/v1")
    console.confirm("Save")

    console.open("new-tool")
    console.box("Name").fill("list_orders")
    console.box("Upstream").select_option("shop")
    console.box("URL").fill("/orders")
    console.press("Add query field")
    console.box("Query field name").fill("state[]")
    console.box("Query field value").fill("open")
    console.box("Fetch further pages").check()
    console.box("A cursor in the page").check()
    console.box("Cursor").fill("next")
    console.box("Sent as").fill("after")
    console.box("Items").fill("orders")
    console.press("Create tool")
    console.press("Run")
    expect(console.region("Try It").get_by_role("group", name="result")).to_have_text("[ 1 ]")
    paginate = {"next": {"cursor": "next", "parameter": "after"}, "items": "orders"}
    assert console.stored("/tools/list_orders") == {
        "http": {"upstream": "shop", "url": "/orders", "query": {"state[]": "open"}, "paginate": paginate}
    }

    console.go("Upstreams")
    expect(console.front.get_by_role("link", name="1 tool")).to_be_visible()
    console.press("Delete shop")
    console.expect_refusal(422)
    console.press("Delete upstream")
    expect(console.dialog.get_by_role("alert")).to_contain_text(re.compile("in use.*list_orders"))


def test_a_tool_changes_its_kind_and_gets_back_what_was_set_aside(console):
    model = {"provider": "openai", "id": "m", "base_url": "https://llm.example/v1"}
    console.apply(upstreams=SHOP, tools={"ask": {"ai": {"instruction": "Answer.", "model": model}}})
    console.open("tools/ask")
    console.section("Implementation").click()
    for provider in ("bedrock", "openai"):
        console.box("Provider").select_option(provider)
    console.press("Add option")
    console.box("Option name").fill("reasoning_effort")
    console.box("Option value").fill("low")
    console.save()
    assert console.stored("/tools/ask")["ai"]["model"] == {**model, "options": {"reasoning_effort": "low"}}
    console.box("MCP").check()
    console.box("Upstream").select_option("shop")
    console.box("Name on the server").fill("ask.now")
    console.save()
    assert console.stored("/tools/ask") == {"mcp": {"upstream": "shop", "tool": "ask.now"}}


def test_an_error_unfolds_the_fields_that_hide_it(console):
    console.apply(tools={"ping": {**PING, "parameters": ONE_ORDER}})
    console.open("tools/ping")
    console.section("Implementation").click()
    fold = console.front.get_by_text("Cookies, list styles and the reply")
    fold.click()
    console.press("Add reply header")
    fold.click()
    console.section("Implementation").click()
    console.press("Save changes")
    expect(console.error_beside("http.response_headers")).to_be_visible()


def test_changing_how_far_a_write_reaches_asks_first(console):
    console.apply()
    console.open("settings")
    console.box("A write reaches").select_option("separate")
    console.box("The history keeps").select_option("summary")
    console.press("Save changes")
    expect(console.dialog).to_contain_text("drops all of the agent's stored results")
    console.confirm("Drop results and save")
    expect(console.page.get_by_text("Saved.")).to_be_visible()
    assert console.stored() == {"agent": console.agent, "accounts": "separate", "history": "summary"}
