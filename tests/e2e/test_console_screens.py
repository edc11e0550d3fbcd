"""What holds on every screen: text stays text, narrow windows and the keyboard work, and loading is light."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import order_tools
from tests.support.mcp_scripted import ScriptedServer
from tests.support.upstream import Reply
from toolstash.local.pool import Pool

pytest_plugins = ["tests.support.browser"]

MARKUP = "<b class='planted'>bold</b><img src=planted>"
UNBROKEN = "w" * 64
# A chart is drawn anew in the frame after its size changes.
OVERFLOW = """async () => {
  await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
  const elements = [document.documentElement, ...document.querySelectorAll('dialog, .dialog-body, .table')];
  return Math.max(...elements.map((element) => element.scrollWidth - element.clientWidth));
}"""


def plant(console, upstream, text):
    """Puts the text wherever people's text goes, and gives each screen that should then show it."""
    upstream.on("/", {text: text})
    upstream.on("/broken", Reply(text, status=500))
    parameters = {"type": "object", "properties": {"note": {"type": "string", "description": text}}}
    echo = {"description": text, "parameters": parameters, "http": {"url": upstream.url}}
    code = {"source": "console.log(args.note); return await tools.echo(args);", "tools": ["echo"]}
    console.apply(
        description=text,
        secrets={"signing": {"description": text}},
        caches={"notes": {"description": text}, "bearer": {"description": text}},
        upstreams={UNBROKEN: {"url": f"{upstream.url}/{text}"}},
        webhooks={UNBROKEN: {"signature": "github", "secret": "signing", "records": [text]}},
        sign_in={UNBROKEN: {"issuer": "https://login.example", "audience": text}},
        jwts={"shop": {"cache": "bearer", "algorithm": "HS256", "key": "signing", "claims": {text: text}}},
        tools={
            "echo": {**echo, "reuse": {"cache": "notes"}, "tests": [{"name": text}]},
            UNBROKEN: {"parameters": parameters, "code": code},
            "guarded": {**echo, "approval": True},
            "broken": {"http": {"url": f"{upstream.url}/broken"}},
        },
    )
    console.admin.create_key(console.agent, name=text, person=text)
    console.call("echo", note=text)
    console.call("guarded", text, note=text)
    calls = [console.call(UNBROKEN, text, note=text), console.call("broken", text)]
    lists = ["tools", "upstreams", "caches", "webhooks", "secrets", "keys", "sign-in", "history", "approvals"]
    return [*lists, "tools/echo", *(f"history/{call['id']}" for call in calls)]


def visit_everything(console, upstream, text):
    """Yields on each screen and dialog, once it shows."""
    for screen in plant(console, upstream, text):
        console.open(screen)
        expect(console.front).to_contain_text(text)
        yield screen
    for screen in ["overview", "advice", "versions", "jwts", "settings", "new-tool?copy=echo"]:
        console.open(screen)
        yield screen
    for screen, button, shown in [
        ("tools/echo", "Run", f'"{text}": "{text}"'),
        ("tools/echo", "Run tests", f"Passed{text}"),
        ("caches", "Value of notes", f'"{text}": "{text}"'),
        ("caches", "Edit notes", "Edit notes"),
        ("jwts", "Edit shop", "Edit shop"),
        ("keys", f"Revoke {text}", f"Revoke {text}?"),
        ("approvals", "Approve", f"{text}, with these arguments"),
    ]:
        console.open(screen)
        console.press(button)
        expect(console.front).to_contain_text(shown)
        yield button


def test_markup_stays_text_everywhere_and_nothing_scrolls_sideways_in_a_narrow_window(console, upstream):
    overflows = {}
    for place in visit_everything(console, upstream, MARKUP + UNBROKEN):
        assert console.page.locator(".planted, [src=planted]").count() == 0, place
        for width in (360, 900, 1100):
            console.page.set_viewport_size({"width": width, "height": 740})
            overflows[place, width] = console.page.evaluate(OVERFLOW)
    assert {place: pixels for place, pixels in overflows.items() if pixels} == {}


def test_the_page_is_served_under_a_policy_that_forbids_inline_code_and_html_strings(console):
    policy = console.page.goto(f"{console.server.url}/console/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "require-trusted-types-for 'script'" in policy
    assert "unsafe" not in policy


def test_the_menu_opens_from_a_button_in_a_narrow_window(console):
    console.apply()
    console.page.set_viewport_size({"width": 360, "height": 740})
    console.open("overview")
    expect(console.page.get_by_role("navigation")).to_be_hidden()
    console.page.get_by_role("button", name="Menu").click()
    console.go("Caches")
    expect(console.page.get_by_role("navigation")).to_be_hidden()


def test_a_cache_is_created_with_the_keyboard_alone(console):
    console.apply()
    console.open("caches")
    keyboard = console.page.keyboard
    opener = console.page.get_by_role("button", name="Create cache")
    keyboard.press("Tab")
    expect(opener).to_be_focused()
    expect(opener).to_have_css("outline-style", "solid")
    keyboard.press("Enter")
    expect(console.box("Name")).to_be_focused()
    keyboard.press("Escape")
    expect(console.page.locator("dialog")).to_have_count(0)
    expect(opener).to_be_focused()
    keyboard.press("Enter")
    expect(console.box("Name")).to_be_focused()
    keyboard.type("orders")
    keyboard.press("Tab")
    keyboard.type("Latest orders")
    keyboard.press("Tab")
    keyboard.press("Enter")
    expect(console.page.locator("tbody tr")).to_contain_text("Latest orders")
    expect(console.page.get_by_role("heading", level=1)).to_be_focused()


def test_the_theme_follows_the_system_until_it_is_switched(console):
    console.apply()
    console.open("overview")
    body = console.page.locator("body")
    light = body.evaluate("(body) => getComputedStyle(body).backgroundColor")
    console.page.emulate_media(color_scheme="dark")
    expect(body).not_to_have_css("background-color", light)
    console.page.get_by_role("button", name="Switch theme").click()
    console.page.reload()
    expect(body).to_have_css("background-color", light)


@pytest.mark.parametrize(
    ("screen", "advice"), [("nowhere", "No such page"), ("tools/gone%", "could not be loaded")]
)
def test_a_stale_link_says_so(console, screen, advice):
    console.apply()
    console.expect_refusal(404)
    console.open(screen)
    expect(console.front).to_contain_text(advice)


def test_a_screen_that_failed_to_load_can_be_tried_again(console, upstream):
    console.apply(tools=order_tools(upstream))
    console.open("overview")
    console.expect_refusal(503)
    console.page.route("**/caches", lambda route: route.fulfill(status=503, body="busy"), times=1)
    console.page.get_by_role("link", name="Caches").click()
    expect(console.front).to_contain_text("HTTP 503")
    console.press("Try again")
    expect(console.front).to_contain_text("No caches yet")


@pytest.mark.parametrize("result", [list(range(9000)), "😀" * 9000], ids=["many lines", "one line"])
def test_a_long_result_is_all_there_but_laid_out_only_where_it_is_in_view(console, upstream, result):
    upstream.on("/", Reply(result))
    console.apply(tools={"get": {"http": {"url": upstream.url}}})
    console.open("tools/get")
    console.press("Run")
    shown = console.region("Try It").get_by_role("group", name="result")
    assert shown.text_content() == json.dumps(result, indent=2, ensure_ascii=False)
    pieces = shown.locator(".piece")
    expect(pieces.last).to_have_css("content-visibility", "auto")
    assert pieces.evaluate_all("(all) => all.every((piece) => piece.textContent.isWellFormed())")


@pytest.fixture
def files_served(monkeypatch):
    """The console's files that reached the function, rather than coming from the browser's cache."""
    paths, invoke = [], Pool.invoke

    def noting(pool, function, event):
        if event.get("rawPath", "").startswith("/console/"):
            paths.append(event["rawPath"].removeprefix("/console/"))
        return invoke(pool, function, event)

    monkeypatch.setattr(Pool, "invoke", noting)
    return paths


def test_a_first_visit_takes_four_files_and_a_later_one_only_the_page(
    uncached_console, upstream, files_served
):
    console = uncached_console
    console.apply(tools=order_tools(upstream))
    console.open("overview")
    for screen in ("History", "Tools", "Keys", "Settings"):
        console.go(screen)
    assert sorted(files_served) == ["", "console.css", "console.js", "icon.svg"]

    files_served.clear()
    console.open("tools/get_order")
    assert files_served == [""]


def test_a_screen_that_needs_many_requests_sends_a_few_at_a_time(console, upstream):
    """On a new AWS account, Lambda runs ten requests at once in all."""
    console.apply(tools=order_tools(upstream))
    for number in range(12):
        console.call("refund", order_id=str(number))
    console.page.add_init_script("""
        const send = fetch;
        let open = 0;
        window.mostOpen = 0;
        window.fetch = (...request) => {
          mostOpen = Math.max(mostOpen, ++open);
          return send(...request).finally(() => open--);
        };
    """)
    console.open("approvals")

    expect(console.front.get_by_role("button", name="Approve", exact=True)).to_have_count(12)
    assert console.page.evaluate("mostOpen") == 4


def test_a_call_shows_the_blocks_beside_its_result_as_text(console, upstream):
    server = ScriptedServer(upstream, "modern")
    server.on["tools/call"] = {
        "content": [{"type": "text", "text": MARKUP}],
        "structuredContent": {"pages": 2},
    }
    console.apply(tools={"minutes": server.tool()})
    console.open(f"history/{console.call('minutes')['id']}")

    expect(console.front).to_contain_text(MARKUP)
    assert console.page.locator(".planted").count() == 0
