"""Signing in, agents and their settings, secrets, JWTs and keys."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import order_tools
from toolstash.client import Client, ToolstashError

pytest_plugins = ["tests.support.browser"]

SIGNING_KEY = "a-signing-key-that-is-long-enough-for-hs256"


def test_a_first_agent_is_created_from_the_welcome_screen(console):
    for agent in console.admin.request("GET", "agents").json()["items"]:
        console.admin.request("DELETE", f"agents/{agent['name']}")
    console.page.goto(console.server.console_url)
    console.press("Create your first agent")
    console.box("Name").fill("no spaces")
    console.press("Create agent")
    expect(console.error_beside("agent")).to_contain_text("letters, digits")
    console.box("Name").fill(console.agent)
    console.confirm("Create agent")
    expect(console.front).to_contain_text("No tools yet")
    assert console.stored() == {"agent": console.agent}


def test_only_an_admin_key_signs_in_and_the_link_is_kept(console):
    console.apply()
    console.page.goto(f"{console.server.url}/console/#/{console.agent}/caches")
    agent_key = console.admin.create_key(console.agent).key
    for key, status, complaint in [("wrong", 401, "not valid"), (agent_key, 403, "needs an admin key")]:
        console.expect_refusal(status)
        console.box("Admin key").fill(key)
        console.press("Sign in")
        expect(console.error_beside("key")).to_contain_text(complaint)
    console.box("Admin key").fill(f" {console.server.admin_key} ")
    console.press("Sign in")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Caches")
    console.page.get_by_role("button", name="Sign out").click()
    console.page.reload()
    expect(console.box("Admin key")).to_be_visible()


def test_a_key_in_the_address_signs_in_and_stays_only_in_the_tab(console):
    console.apply()
    console.page.goto(console.server.console_url)
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Overview")
    assert console.server.admin_key not in console.page.url
    assert console.page.evaluate("[localStorage.length, document.cookie]") == [0, ""]


def test_revoking_the_key_in_use_signs_out(console):
    console.apply()
    console.open("keys")
    console.press("Create admin key")
    console.box("Name").fill("laptop")
    console.press("Create key")
    key = console.page.get_by_role("group", name="key", exact=True).inner_text()
    console.confirm("Close")
    console.page.goto(f"{console.server.url}/console/#key={key}")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Overview")
    console.go("Keys")
    console.expect_refusal(401)
    console.press("Revoke laptop")
    console.confirm("Revoke key")
    expect(console.front).to_contain_text(re.compile("Sign in.*revoked"))


def test_an_agent_key_is_shown_once_and_works_until_revoked(console, upstream):
    console.apply(tools=order_tools(upstream))
    console.open("keys")
    console.press("Create agent key")
    console.box("Name").fill("chat")
    console.box("Person").fill("*")
    console.box("Report changes made elsewhere").check()
    console.press("Create key")
    key = console.page.get_by_role("group", name="key", exact=True).inner_text()
    console.confirm("Close")
    expect(console.region("Agent keys")).to_contain_text("production / default / any personcallinvalidate")
    assert key not in console.page.content()
    with Client(console.server.url, key, agent=console.agent) as client:
        assert client.bind(person="user-1").call("get_order", {"order_id": "A1"}).result == {"run": 1}
        console.press("Revoke chat")
        console.confirm("Revoke key")
        with pytest.raises(ToolstashError):
            client.bind(person="user-1").call("get_order", {"order_id": "A1"})


def test_a_secret_is_declared_set_and_never_shown(console, upstream):
    console.apply()
    console.open("secrets")
    console.press("Declare secret")
    console.box("Name").fill("token")
    console.box("One value per").select_option("account")
    console.confirm("Declare")
    console.press("Set value of token")
    console.box("Account").fill("default")
    console.box("Value").fill("a-planted-secret\n")
    console.confirm("Set value")
    expect(console.region("token")).to_contain_text("production / defaultSet")
    assert "a-planted-secret" not in console.page.content()
    assert console.stored()["secrets"] == {"token": {"per": "account"}}

    console.api(
        "PUT", "/tools/ping", json={"http": {"url": upstream.url, "headers": {"X-Token": "${secret:token}"}}}
    )
    console.call("ping")
    assert upstream.requests[0].headers["X-Token"] == "a-planted-secret"
    console.press("Unset token in production / default")
    console.confirm("Unset")
    assert console.call("ping")["error"]["code"] == "secret_missing"
    console.api("DELETE", "/tools/ping")
    console.press("Delete token")
    console.confirm("Delete secret")
    expect(console.front).to_contain_text("No secrets yet")


def test_changing_a_secrets_level_asks_before_its_values_go(console):
    console.apply(secrets={"token": {}})
    console.admin.set_secret(console.agent, "token", "a-planted-secret", environment="production")
    console.open("secrets")
    console.press("Edit token")
    console.box("One value per").select_option("person")
    console.press("Save")
    expect(console.dialog).to_contain_text("Drop the values of token?")
    assert len(console.stored("/secrets")["items"][0]["set"]) == 1
    console.confirm("Drop values and save")
    expect(console.region("token")).to_contain_text("Not set for any person")


def test_a_jwt_shows_its_renewals_and_its_token_is_masked_until_revealed(console):
    caches = {"bearer": {"description": "For the shop", "ttl": 600}}
    console.apply(secrets={"signing": {}}, caches=caches, environments={"production": {}, "staging": {}})
    console.admin.set_secret(console.agent, "signing", SIGNING_KEY, environment="production")
    console.open("jwts")
    console.press("Create JWT")
    console.box("Name").fill("shop")
    console.box("Cache").select_option("bearer")
    console.box("Algorithm").select_option("HS256")
    console.box("Signing key").select_option("signing")
    console.press("Add claim")
    console.box("Claim name").fill("iss")
    console.box("Claim value").fill("support")
    console.confirm("Create")
    jwt = {"cache": "bearer", "algorithm": "HS256", "key": "signing", "claims": {"iss": "support"}}
    assert console.stored("/jwts/shop") == jwt

    console.server.invoke("rotator", {})
    console.open("jwts")
    expect(console.region("shop").locator("tbody tr")).to_have_text(
        [re.compile(r"production.*in \d min.*Valid"), re.compile("staging.*Renewal failed.*signing")]
    )
    token = console.stored("/caches/bearer/value")["value"]
    console.go("Caches")
    console.press("Value of bearer")
    expect(console.dialog).to_contain_text("••••")
    assert token not in console.page.content()
    console.press("Reveal")
    expect(console.dialog).to_contain_text(token)


def test_editing_a_cache_keeps_its_id_and_deleting_asks_first(console):
    before = console.apply(caches={"orders": {"description": "Old"}})["caches"]["orders"]
    console.open("caches")
    console.press("Edit orders")
    console.box("Description").fill("New")
    console.confirm("Save")
    assert console.stored("/caches/orders") == {**before, "description": "New"}
    console.press("Delete orders")
    console.confirm("Cancel")
    console.press("Delete orders")
    console.confirm("Delete cache")
    expect(console.front).to_contain_text("No caches yet")


def test_environments_and_variables_are_edited_in_settings(console, upstream):
    before = console.apply(
        environments={"production": {"shop": "https://a.example", "tier": 2}}, tools=order_tools(upstream)
    )
    console.open("settings")
    console.press("Add environment")
    console.box("Environment name").last.fill("staging")
    console.box("Variable value").nth(2).fill("https://b.example")
    console.save()
    environments = {**before["environments"], "staging": {"shop": "https://b.example", "tier": ""}}
    assert console.stored() == {**before, "environments": environments}
    console.go("History")
    offered = ["Any", "production", "staging", "A removed one…"]
    expect(console.box("Environment").get_by_role("option")).to_have_text(offered)


def test_removing_an_environment_asks_first(console):
    console.apply(environments={"live": {}, "staging": {}})
    console.open("settings")
    console.page.get_by_role("button", name="Remove environment").last.click()
    console.press("Save changes")
    expect(console.dialog).to_contain_text("staging")
    assert "staging" in console.stored()["environments"]
    console.confirm("Remove and save")
    expect(console.page.get_by_text("Saved.")).to_be_visible()
    assert console.stored()["environments"] == {"live": {}}


def test_the_switcher_keeps_the_screen_and_a_deleted_agent_leaves_it(console):
    console.apply()
    console.admin.apply({"agent": "spare", "description": "The other one"})
    console.open("settings")
    switcher = console.page.get_by_label("Agent", exact=True)
    switcher.select_option("spare")
    expect(console.box("Description")).to_have_value("The other one")
    console.press("Delete agent")
    console.box("The agent's name").fill("spare")
    console.confirm("Delete agent")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Overview")
    expect(switcher).not_to_contain_text("spare")
