"""Connecting an account: the link, the callback, the confirmation, and what a connection may reach."""

import json
from contextlib import suppress

import pytest
import yaml

from tests.support import manual
from tests.support.oauth_provider import CLIENT_ID, CLIENT_SECRET, Browser, Provider, code_in, query_of
from tests.support.stack import together
from tests.support.upstream import Reply, Upstream
from toolstash.protocol import mcp
from toolstash.services.runtime import current_runtime

ME = {"http": {"upstream": "service", "url": "/me"}, "reuse": {"ttl": 600}}


@pytest.fixture
def provider(upstream):
    return Provider(upstream)


@pytest.fixture
def browser(stack, provider):
    apply(stack, provider)
    stack.set_secret("app", CLIENT_SECRET)
    return Browser(stack, provider)


def definition(provider, url=None, tools=None, **oauth):
    service = {"url": url or f"{provider.url}/api", "oauth": provider.settings(**oauth)}
    return {"secrets": {"app": {}}, "upstreams": {"service": service}, "tools": {"me": ME, **(tools or {})}}


def apply(stack, provider, **changes):
    stack.apply(**definition(provider, **changes))


def test_each_person_connects_from_a_failed_call_and_acts_as_themselves(stack, browser, upstream):
    for person in ("ann", "bob"):
        error = stack.call("me", person=person)["error"]
        assert error["code"] == "not_connected"
        assert person not in error["connect_url"]
        connected = browser.connect(person, error["connect_url"], person=person)
        assert (connected["state"], connected["scopes"]) == ("connected", ["read"])
    assert not upstream.seen("/api")
    calls = [stack.call("me", person=person) for person in ("ann", "bob", "ann")]
    assert [(call["result"]["user"], call["cache"]["status"]) for call in calls] == [
        ("ann", "miss"),
        ("bob", "miss"),
        ("ann", "hit"),
    ]


def test_a_hit_takes_two_store_requests_and_no_key(stack, browser):
    browser.connect("ann")
    stack.call("me")
    with stack.counting() as requests, stack.counting("kms") as keys:
        assert stack.call("me")["cache"]["status"] == "hit"
    assert (len(requests), keys) == (2, [])


def test_a_link_that_another_person_finishes_gives_nobody_anything(stack, browser):
    code = code_in(browser.finish(browser.link(person="ann"), "bob").text)
    assert browser.confirm(code, person="bob").status == 409
    assert browser.confirm("BBBB-BBBB", person="ann").status == 422
    for person in ("ann", "bob"):
        assert stack.call("me", person=person)["error"]["code"] == "not_connected"


def test_a_code_has_five_tries_however_many_come_at_once(browser):
    code = code_in(browser.finish(browser.link(), "ann").text)
    statuses = together(12, lambda _: browser.confirm("BBBB-BBBB").status)
    assert sorted(statuses) == [409] * 7 + [422] * 5
    assert browser.confirm(code).status == 409


def test_a_code_may_be_typed_loosely_and_works_once(browser):
    code = code_in(browser.finish(browser.link(), "ann").text)
    assert browser.confirm(f" {code.lower().replace('-', '')}\n").status == 200
    assert browser.confirm(code).status == 409


def finish_with_a_stalled_write(stack, browser):
    """Gives the code, and a function that lets a second copy of its consent's write land."""
    link, copies = browser.link(), []

    def keep(request, send):
        if request.operation == "PutItem" and request.touches("consent#"):
            copies.append(request.parameters)
        return send()

    with stack.intercepting(keep):
        code = code_in(browser.finish(link, "ann").text)
    [copy], client = copies, current_runtime().store.clients["dynamodb"]

    def land():
        with suppress(client.exceptions.ConditionalCheckFailedException):
            client.put_item(**copy)

    return code, land


def test_a_consent_that_lands_late_does_not_void_the_next_one(stack, browser):
    _, land = finish_with_a_stalled_write(stack, browser)
    code = code_in(browser.finish(browser.link(), "ann").text)
    land()
    assert browser.confirm(code).status == 200


def test_a_consent_that_lands_late_does_not_bring_back_a_used_code(stack, browser):
    code, land = finish_with_a_stalled_write(stack, browser)
    assert browser.confirm(code).status == 200
    stack.gateway("DELETE", "/connections/service")
    land()
    assert browser.confirm(code).status == 409


def test_a_consent_is_kept_though_the_one_before_it_is_swept_meanwhile(stack, browser):
    browser.finish(browser.link(), "ann")
    link, sweeps = browser.link(), ["consent#"]

    def sweep_first(request, send):
        if request.operation == "PutItem" and sweeps:
            stack.sweep(sweeps.pop())
        return send()

    with stack.intercepting(sweep_first):
        code = code_in(browser.finish(link, "ann").text)
    assert not sweeps
    assert browser.confirm(code).status == 200


def test_a_link_and_a_code_last_ten_minutes(stack, browser, provider):
    unopened, callback = browser.link(), provider.consent(browser.authorization_url(browser.link()), "ann")
    code = code_in(browser.finish(browser.link(), "ann").text)
    stack.advance(601)
    assert (browser.get(unopened).status, browser.get(callback).status) == (404, 404)
    assert browser.confirm(code).status == 409


def test_a_link_survives_a_preview_but_is_finished_once(browser, provider, upstream):
    link = browser.link()
    asked = browser.authorization_url(link)
    assert browser.authorization_url(link) == asked
    callbacks = [provider.consent(asked, user) for user in ("ann", "bob", "eve")]
    assert sorted(together(3, lambda each: browser.get(callbacks[each]).status)) == [200, 404, 404]
    assert len(upstream.seen("/token")) == 1
    assert browser.get(link).status == 404


@pytest.mark.parametrize("query", ["", "state=unknown&code=x", "state=%00&error=<b>"])
def test_a_stray_callback_costs_one_read(stack, browser, query):
    with stack.counting() as requests:
        page = browser.get(f"/v1/oauth/callback?{query}")
    assert (page.status, len(requests)) == (404, 1)


def test_a_providers_error_is_shown_as_text(stack, browser, provider):
    apply(stack, provider, return_url="https://app.example/back")
    page = browser.finish(browser.link(), "ann", error="access_denied", error_description="<img src=x>")
    assert page.status == 400
    assert "access_denied" in page.text
    assert "&lt;img src=x&gt;" in page.text
    assert "default-src 'none'" in page.headers["content-security-policy"]


def test_the_code_of_another_issuer_is_not_redeemed(stack, browser, provider, upstream):
    page = browser.finish(browser.link(), "ann", iss="https://other.example", error="its words")
    assert "another provider" in page.text
    apply(stack, provider, issuer=f"{provider.url}/one")
    assert browser.finish(browser.link(), "ann", iss=f"{provider.url}/two").status == 400
    assert not upstream.seen("/token")
    assert browser.finish(browser.link(), "ann", iss=f"{provider.url}/one").status == 200


def test_return_url_gets_the_code_and_nothing_else(stack, browser, provider):
    apply(stack, provider, return_url="https://app.example/back?tab=1")
    page = browser.finish(browser.link(), "ann", return_url="https://other.example")
    location = page.headers["location"]
    assert location.startswith("https://app.example/back?tab=1&upstream=service&code=")
    assert browser.confirm(query_of(location)["code"]).status == 200


def test_a_missing_client_secret_is_reported_before_any_consent(stack, provider):
    apply(stack, provider)
    browser = Browser(stack, provider)
    assert "The secret `app` is not set" in browser.get(browser.link()).text


def test_a_refused_client_is_told_which_settings_to_check(stack, browser):
    stack.set_secret("app", "a-mistyped-secret")
    page = browser.finish(browser.link(), "ann").text
    assert "invalid_client" in page
    assert "client_auth" in page


def test_the_secret_can_go_in_the_form(stack, browser, provider, upstream):
    apply(stack, provider, client_auth="post")
    browser.connect("ann")
    assert upstream.seen("/token")[0].form["client_secret"] == CLIENT_SECRET


def test_connecting_again_and_disconnecting_drop_results(stack, browser, provider):
    browser.connect("work")
    stack.call("me")
    browser.connect("home")
    assert stack.call("me")["result"] == {"user": "home"}
    assert stack.gateway("DELETE", "/connections/service").json == {"revoked": True}
    assert list(provider.refresh.values()) == ["work"]
    assert stack.call("me")["error"]["code"] == "not_connected"
    assert browser.state() == "not_connected"


def test_a_provider_that_is_down_keeps_nobody_connected(stack, browser, upstream):
    browser.connect("ann")
    upstream.on("/revoke", Reply(status=503))
    assert stack.gateway("DELETE", "/connections/service").json == {"revoked": False}
    assert browser.state() == "not_connected"


@pytest.mark.parametrize("field", ["url", "token_url", "authorize_url", "client_id"])
def test_another_host_or_provider_never_gets_the_old_tokens(stack, browser, provider, field):
    browser.connect("ann")
    stack.call("me")
    opened = provider.consent(browser.authorization_url(browser.link()), "ann")
    code = code_in(browser.finish(browser.link(), "ann").text)
    with Upstream() as other:
        apply(stack, provider, **{field: f"{other.url}/x"})
        assert stack.call("me")["error"]["code"] == "not_connected"
        assert (browser.get(opened).status, browser.confirm(code).status) == (404, 409)
        assert browser.state() == "not_connected"
        assert other.requests == []
    apply(stack, provider)
    assert stack.call("me")["result"] == {"user": "ann"}


def test_a_variable_moves_only_its_own_environment(stack, browser, provider):
    def apply_with(staging):
        environments = {"production": {"api": provider.url}, "staging": {"api": staging}}
        stack.apply(environments=environments, **definition(provider, url="${var:api}/api"))

    apply_with(provider.url)
    stack.set_secret("app", CLIENT_SECRET, environment="staging")
    browser.connect("ann")
    browser.connect("ann", environment="staging")
    apply_with("https://other.example")
    assert (browser.state(), browser.state(environment="staging")) == ("connected", "not_connected")


def test_a_tool_that_leaves_the_upstream_sends_no_token(stack, browser, provider):
    browser.connect("ann")
    with Upstream() as other:
        apply(stack, provider, tools={"far": {"http": {"upstream": "service", "url": other.url}}})
        assert stack.call("far")["status"] == "succeeded"
        assert "Authorization" not in other.requests[0].headers


def test_no_token_code_or_verifier_is_shown_stored_or_logged(stack, browser, provider, upstream, capsys):
    apply(stack, provider, tools={"echo": {"http": {"url": f"{upstream.url}/echo"}}})
    browser.connect("ann")
    stack.advance(3600)
    stack.call("me")
    upstream.on("/echo", lambda _: {"seen": provider.issued})
    call = stack.call("echo")
    assert call["result"] == {"seen": ["[redacted:connection:service]"] * 4}
    redeemed = upstream.seen("/token")[0].form
    everything = repr(
        [stack.raw_items(), stack.admin("GET", f"/calls/{call['id']}").text, capsys.readouterr()]
    )
    for secret in (*provider.issued, redeemed["code"], redeemed["code_verifier"]):
        assert secret not in everything


def test_a_connection_is_no_secret_that_can_be_named(stack, browser, provider):
    leak = {"http": {"url": "https://other.example", "headers": {"X": "${secret:connection:service}"}}}
    assert stack.admin("PUT", "", definition(provider, tools={"leak": leak})).status == 422
    assert [each["name"] for each in stack.admin("GET", "/secrets").json["items"]] == ["app"]
    assert stack.admin("PUT", "/secrets/connection:service", {"value": "x" * 9}).status == 404


def test_connecting_wider_than_a_person_takes_a_key_for_such_secrets(stack, browser, provider):
    apply(stack, provider, per="account")
    caller = stack.new_key(account="acme", person="*")
    one_person = stack.new_key(account="acme", person="ann", can=["call", "secrets"])
    error = stack.call("me", key=caller, person="bob")["error"]
    assert (error["code"], "connect_url" in error) == ("not_connected", False)
    for key in (caller, one_person):
        for method, path in (("POST", ""), ("POST", "/confirm"), ("DELETE", "")):
            response = stack.gateway(
                method, f"/connections/service{path}", {"code": "x"}, key=key, person="ann"
            )
            assert response.status == 403
    browser.connect("acme", key=stack.new_key(account="acme", person="*", can=["secrets"]))
    assert stack.call("me", key=caller, person="bob")["result"] == {"user": "acme"}
    assert stack.call("me", account="other")["error"]["code"] == "not_connected"


def test_an_erasure_takes_connections_and_those_under_way(stack, browser, provider):
    for person in ("ann", "bob"):
        browser.connect(person, person=person)
    callback = provider.consent(browser.authorization_url(browser.link(person="ann")), "ann")
    code = code_in(browser.finish(browser.link(person="ann"), "ann").text)
    stack.runs_worker = False
    erased = stack.admin(
        "POST", "/erase", {"environment": "production", "account": "default", "person": "ann"}
    )
    assert erased.status == 202, erased.text
    stack.restart()
    assert (browser.get(callback).status, browser.confirm(code, person="ann").status) == (404, 409)
    assert (browser.state(person="ann"), browser.state(person="bob")) == ("not_connected", "connected")
    stack.advance(10)
    stack.run_worker(stack.worker_events[-1])
    assert stack.admin("GET", f"/erase/{erased.json['id']}").json["counts"]["secrets"] == 1
    browser.connect("ann", person="ann")
    assert stack.call("me", person="ann")["result"] == {"user": "ann"}


def test_taking_oauth_away_deletes_its_connections(stack, browser, provider):
    browser.connect("ann")
    stack.apply(secrets={"app": {}})
    apply(stack, provider)
    assert browser.state() == "not_connected"


def test_a_nested_call_passes_its_link_up(stack, browser, provider, upstream):
    tools = {
        "save": {"http": {"method": "POST", "url": f"{upstream.url}/save"}},
        "look": {"code": {"tools": ["me"], "source": "return await tools.me({})"}},
        "both": {"code": {"tools": ["me", "save"], "source": "await tools.save({}); await tools.me({})"}},
    }
    apply(stack, provider, tools=tools)
    after_a_write, error = stack.call("both")["error"], stack.call("look")["error"]
    assert (after_a_write["code"], "connect_url" in after_a_write) == ("code_error", True)
    assert error["code"] == "not_connected"
    browser.connect("ann", error["connect_url"])
    assert stack.call("look")["result"] == {"user": "ann"}


def test_an_approved_call_gets_a_link_from_the_worker(stack, browser, provider):
    apply(stack, provider, tools={"ask": {"http": ME["http"], "approval": True}})
    call = stack.call("ask")
    stack.admin("POST", f"/calls/{call['id']}/approve", headers={"Host": "gateway.example"})
    error = stack.gateway("GET", f"/calls/{call['id']}?wait=20").json["error"]
    assert error["connect_url"].startswith("https://gateway.example/v1/oauth/connect?")


def test_a_fetch_ahead_uses_the_connection_and_makes_no_link(stack, browser, provider, upstream):
    first = {"http": {"url": f"{upstream.url}/first"}, "prefetch": [{"tool": "me", "arguments": "`{}`"}]}
    apply(stack, provider, tools={"first": first})
    stack.runs_worker = False

    def fetch_ahead():
        stack.call("first")
        stack.run_worker(stack.worker_events.pop())

    with stack.counting() as requests:
        fetch_ahead()
    assert not any(request.touches("consent#") for request in requests)
    browser.connect("ann", stack.call("me")["error"]["connect_url"])
    fetch_ahead()
    assert stack.call("me")["cache"]["status"] == "hit"


def test_a_failing_store_refuses_a_confirmation_and_loses_nothing(stack, browser):
    code = code_in(browser.finish(browser.link(), "ann").text)
    with stack.failing(lambda request: request.operation == "PutItem" and request.touches("secret#")):
        assert browser.confirm(code).status == 503
    assert browser.confirm(code).json["state"] == "connected"


def test_the_manuals_agent_works(stack, provider):
    text = manual.blocks(manual.page("connections.md"), "yaml")[0].replace("YOUR_CLIENT_ID", CLIENT_ID)
    text = text.replace("https://git.example", provider.url).replace("login/oauth/access_token", "token")
    stack.apply(**yaml.safe_load(text) | {"agent": stack.agent})
    stack.set_secret("gitea_app", CLIENT_SECRET)
    provider.server.on("/api/v1/user/repos", lambda request: [{"full_name": provider.api(request)["user"]}])
    Browser(stack, provider, "gitea").connect("ann", person="ann")
    assert stack.call("my_repositories", person="ann")["result"] == ["ann"]


def test_an_idempotency_key_is_free_again_after_connecting(stack, browser, provider):
    apply(stack, provider, tools={"post": {"http": {**ME["http"], "method": "POST"}}})
    once = {"headers": {"Idempotency-Key": "k"}}
    browser.connect("ann", stack.call("post", **once)["error"]["connect_url"])
    assert stack.call("post", **once)["result"] == {"user": "ann"}


def mcp_call(stack, name, arguments=None, elicitation=None, **more):
    meta = {mcp.VERSION_KEY: mcp.MODERN, mcp.CAPABILITIES_KEY: {"elicitation": elicitation or {}}}
    params = {"name": name, "arguments": arguments, "_meta": meta, **more}
    headers = {"MCP-Protocol-Version": mcp.MODERN, "Mcp-Method": "tools/call", "Mcp-Name": name}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return stack.gateway("POST", "/mcp", body, headers=headers).json["result"]


def test_an_mcp_client_is_asked_once_to_open_the_link_and_its_model_confirms(stack, browser):
    assert "connect_url" in mcp_call(stack, "me")["content"][0]["text"]
    asked = mcp_call(stack, "me", elicitation={"url": {}})
    assert asked["resultType"] == "input_required"
    again = mcp_call(stack, "me", elicitation={"url": {}}, inputResponses={"connect": {"action": "accept"}})
    assert (again["isError"], "has opened" in again["content"][-1]["text"]) == (True, True)
    code = code_in(browser.finish(asked["inputRequests"]["connect"]["params"]["url"], "ann").text)
    assert mcp_call(stack, "confirm_connection", {"upstream": "service", "code": "BBBB"})["isError"]
    assert not mcp_call(stack, "confirm_connection", {"upstream": "service", "code": code})["isError"]
    assert mcp_call(stack, "me")["structuredContent"] == {"user": "ann"}


def test_a_turn_may_confirm_and_then_call(stack, browser):
    code = code_in(browser.finish(browser.link(), "ann").text)
    calls = [
        {"tool": "confirm_connection", "arguments": {"upstream": "service", "code": code}},
        {"tool": "me"},
    ]
    assert stack.gateway("POST", "/calls", {"calls": calls}).json["items"][1]["result"] == {"user": "ann"}
    assert [tool["name"] for tool in stack.gateway("GET", "/tools").json["items"]] == [
        "me",
        "confirm_connection",
    ]


@pytest.mark.parametrize(
    ("changes", "place", "words"),
    [
        ({"client_secret": "plain"}, "oauth.client_secret", "must be ${secret:NAME}"),
        ({"client_secret": "${secret:other}"}, "oauth.client_secret", "there is no secret"),
        ({"token_url": None}, "oauth.token_url", "is required"),
        ({"token_url": "http://auth.example/token"}, "oauth.token_url", "https://"),
        ({"return_url": "javascript:alert(1)"}, "oauth.return_url", "https://"),
        ({"authorize_url": "https://${scope:account}.example"}, "oauth.authorize_url", "${var:NAME}"),
        ({"url": "https://${secret:app}/api"}, "url", "${var:NAME}"),
        ({"url": "http://api.example"}, "url", "https://"),
        (
            {
                "url": "https://api.example",
                "tools": {"me": {"http": {"upstream": "service", "url": "{/id}.io"}}},
            },
            "me.http.url",
            "another host",
        ),
        ({"scopes": ["a b"]}, "oauth.scopes[0]", "one scope"),
        (
            {"tools": {"me": {**ME, "reuse": {"share": "account"}}}},
            "reuse.share",
            "the connection to service",
        ),
    ],
)
def test_a_mistake_in_the_settings_is_named(stack, provider, changes, place, words):
    errors = stack.admin("PUT", "", definition(provider, **changes)).json["errors"]
    assert any(each["place"].endswith(place) and words in each["message"] for each in errors), json.dumps(
        errors
    )
