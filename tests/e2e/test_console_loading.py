"""The console on a new AWS account, where Lambda runs ten requests at once in all."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import order_tools
from toolstash.local.pool import Pool

pytest_plugins = ["tests.support.browser"]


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


def test_a_first_visit_takes_four_files_and_a_later_one_only_the_page(console, upstream, files_served):
    console.apply(tools=order_tools(upstream))
    console.open("overview")
    for screen in ("History", "Tools", "Keys", "Settings"):
        console.go(screen)
    assert sorted(files_served) == ["", "console.css", "console.js", "icon.svg"]

    files_served.clear()
    console.open("tools/get_order")
    assert files_served == [""]


def test_a_screen_that_needs_many_requests_sends_a_few_at_a_time(console, upstream):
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
