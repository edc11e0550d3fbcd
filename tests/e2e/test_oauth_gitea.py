"""People connect their own accounts at a real Gitea, in Chromium."""

import re
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect

from tests.support.front import client_of
from toolstash.client import Client, ToolstashError

pytest_plugins = ["tests.support.browser"]

REPOSITORIES = {"http": {"upstream": "gitea", "url": "/user/repos"}, "select": "[].full_name", "reuse": {}}


def definition(gitea, client_id):
    oauth = {
        "authorize_url": f"{gitea.url}/login/oauth/authorize",
        "token_url": f"{gitea.url}/login/oauth/access_token",
        "client_id": client_id,
        "client_secret": "${secret:gitea_app}",
        "scopes": ["read:user", "read:repository"],
    }
    upstreams = {"gitea": {"url": gitea.api, "oauth": oauth}}
    return {"secrets": {"gitea_app": {}}, "upstreams": upstreams, "tools": {"repositories": REPOSITORIES}}


@pytest.fixture
def client(console, gitea):
    client_id, secret = gitea.new_application(f"{console.server.url}/v1/oauth/callback")
    console.apply(**definition(gitea, client_id))
    console.api("PUT", "/secrets/gitea_app", json={"value": secret})
    key = console.admin.create_key(console.agent, person="*").key
    with Client(console.server.url, key, agent=console.agent) as client:
        yield client


@pytest.fixture
def finish(chromium, gitea):
    def in_a_browser_of_their_own(link, user, has_agreed=False):
        with chromium.new_context() as profile:
            # Gitea's scripts take seconds of CPU, and its forms work without them.
            profile.route(re.compile(r"/assets/"), lambda route: route.abort())
            page = profile.new_page()
            page.goto(link)
            gitea.log_in(page, user)
            if not has_agreed:
                page.locator("#authorize-app").click()
            expect(page.get_by_text("Never pass this code on")).to_be_visible()
            return page.locator("#code").inner_text()

    return in_a_browser_of_their_own


def test_two_people_each_see_only_their_own_repository(client, gitea, finish):
    owned = {user: [gitea.new_repository(user)] for user, _ in (gitea.new_user(), gitea.new_user())}
    for user in owned:
        theirs = client.bind(person=user)
        code = finish(theirs.call("repositories").error.connect_url, user)
        assert theirs.confirm_connection("gitea", code).state == "connected"
    for status in ("miss", "hit"):
        calls = {user: client.bind(person=user).call("repositories") for user in owned}
        assert {user: call.result for user, call in calls.items()} == owned
        assert {call.cache.status for call in calls.values()} == {status}


def test_a_link_that_one_begins_and_another_finishes_gives_nobody_anything(client, gitea, finish):
    began, finished = client.bind(person="began"), client.bind(person="finished")
    code = finish(began.connect("gitea"), gitea.new_user()[0])
    with pytest.raises(ToolstashError, match="only for whoever asked"):
        finished.confirm_connection("gitea", code)
    for person in (began, finished):
        assert person.call("repositories").error.code == "not_connected"
        assert [each.state for each in person.connections()] == ["not_connected"]


def test_refresh_tokens_that_work_once_are_renewed_until_gitea_refuses_one(stack, gitea, finish):
    user, _ = gitea.new_user()
    with client_of(stack) as client:
        stack.apply(**definition(gitea, "not yet registered"))
        client_id, secret = gitea.new_application(urljoin(client.connect("gitea"), "callback"))
        stack.apply(**definition(gitea, client_id))
        stack.set_secret("gitea_app", secret)
        client.confirm_connection("gitea", finish(client.connect("gitea"), user))
        for _ in range(2):
            stack.advance(3600)
            assert client.call("repositories").result == []
        # Gitea has one grant for each user and app, so another consent ends the first one's refresh token.
        finish(client.bind(person="other").connect("gitea"), user, has_agreed=True)
        stack.advance(3600)
        assert client.call("repositories").error.connect_url
        assert [each.state for each in client.connections()] == ["expired"]


def test_the_console_connects_and_disconnects_a_person(console, client, gitea, finish):
    user, _ = gitea.new_user()
    console.open("connections")
    console.box("Person").fill("ann")
    console.press("Show")
    expect(console.page.get_by_role("heading", name="ann")).to_be_visible()
    console.press("Connect gitea")
    console.box("Code").fill(finish(console.dialog.get_by_role("link").get_attribute("href"), user))
    console.confirm("Connect")
    expect(console.front.get_by_role("row", name="gitea")).to_contain_text("read:repository")
    assert client.bind(person="ann").call("repositories").result == []
    console.press("Disconnect gitea")
    console.confirm("Disconnect")
    expect(console.front.get_by_role("row", name="gitea")).to_contain_text("Not connected")
    assert client.bind(person="ann").call("repositories").error.code == "not_connected"
