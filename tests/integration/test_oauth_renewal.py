"""A connection's life: renewing its tokens, and what a person is told when that fails."""

import pytest

from tests.support.oauth_provider import CLIENT_SECRET, Browser, Provider, query_of
from tests.support.stack import together
from tests.support.upstream import HANG_UP, Gate, Reply

TOOLS = {
    "me": {"http": {"upstream": "service", "url": "/me"}},
    "kept": {"http": {"upstream": "service", "url": "/me"}, "reuse": {"ttl": 7200, "stale_if_error": 7200}},
}


@pytest.fixture
def provider(upstream):
    return Provider(upstream)


@pytest.fixture
def browser(stack, provider):
    apply(stack, provider)
    stack.set_secret("app", CLIENT_SECRET)
    return Browser(stack, provider)


def apply(stack, provider, **oauth):
    service = {"url": f"{provider.url}/api", "oauth": provider.settings(**oauth)}
    stack.apply(secrets={"app": {}}, upstreams={"service": service}, tools=TOOLS)


def test_a_crowd_renews_once_and_loses_no_hits(stack, browser, provider):
    browser.connect("ann")
    stack.call("kept")
    stack.advance(3600)
    assert together(10, lambda _: stack.call("me")["result"]) == [{"user": "ann"}] * 10
    assert len(provider.renewals()) == 1
    assert stack.call("kept")["cache"]["status"] == "hit"


def test_a_token_is_renewed_before_its_end_and_nobody_waits_for_that(stack, browser, provider, upstream):
    browser.connect("ann")
    stack.advance(3550)
    gate = Gate()
    upstream.on("/token", lambda request: gate.hold() or provider.token(request))
    renewing = stack.start(stack.call, "me")
    gate.await_arrivals()
    assert stack.call("me")["result"] == {"user": "ann"}
    gate.open()
    assert renewing.result()["result"] == {"user": "ann"}
    assert len(provider.renewals()) == 1


def test_a_refused_token_is_renewed_and_the_request_sent_again(stack, browser, provider):
    browser.connect("ann")
    provider.access.clear()
    assert stack.call("me")["result"] == {"user": "ann"}


def test_a_refresh_token_that_is_not_replaced_is_kept(stack, browser, provider):
    provider.rotates = False
    browser.connect("ann")
    for _ in range(3):
        stack.advance(3600)
        assert stack.call("me")["result"] == {"user": "ann"}


def test_a_dead_grant_ends_the_connection_and_its_results(stack, browser, provider):
    browser.connect("ann")
    stack.call("kept")
    provider.refresh.clear()
    provider.access.clear()
    errors = [stack.call(tool)["error"] for tool in ("me", "kept")]
    assert [error["code"] for error in errors] == ["not_connected"] * 2
    assert (browser.state(), len(provider.renewals())) == ("expired", 1)
    browser.connect("ann", errors[0]["connect_url"])
    assert stack.call("kept")["cache"]["status"] == "miss"


@pytest.mark.parametrize("gives_refresh_tokens", [False, True])
def test_a_refusal_that_may_be_a_withdrawn_consent_drops_results(
    stack, browser, provider, upstream, gives_refresh_tokens
):
    provider.gives_refresh_tokens = gives_refresh_tokens
    browser.connect("ann")
    stack.call("kept")
    upstream.on("/api", Reply({}, 401))
    upstream.on("/token", Reply({"error": "unauthorized_client"}, 400))
    assert [stack.call(tool)["status"] for tool in ("me", "kept")] == ["failed", "failed"]
    upstream.on("/api", provider.api)
    assert stack.call("kept")["result"] == {"user": "ann"}


def test_without_a_refresh_token_a_connection_ends_with_its_token(stack, browser, provider):
    provider.gives_refresh_tokens = False
    assert browser.connect("ann")["expires_at"]
    stack.advance(3590)
    assert stack.call("me")["result"] == {"user": "ann"}
    provider.access.clear()
    assert "connect_url" in stack.call("me")["error"]
    stack.advance(20)
    assert "expired" in stack.call("me")["error"]["message"]
    assert browser.state() == "expired"


@pytest.mark.parametrize(
    "outage",
    [Reply({"error": "invalid_grant"}, 503), Reply(status=429), Reply(b"<html>", 403), HANG_UP],
    ids=["503", "429", "a page", "hang-up"],
)
def test_an_outage_disconnects_nobody(stack, browser, provider, upstream, outage):
    browser.connect("ann")
    stack.call("kept")
    upstream.on("/token", outage)
    stack.advance(3550)
    assert stack.call("me")["result"] == {"user": "ann"}
    stack.advance(3700)
    error = stack.call("me")["error"]
    assert (error["code"], "still connected" in error["message"]) == ("connection_failed", True)
    assert stack.call("kept")["cache"]["status"] == "stale"
    upstream.on("/token", provider.token)
    assert stack.call("me")["result"] == {"user": "ann"}


def test_a_wrong_client_secret_disconnects_nobody(stack, browser):
    browser.connect("ann")
    stack.set_secret("app", "a-mistyped-secret")
    stack.advance(3600)
    assert "client_secret" in stack.call("me")["error"]["message"]
    stack.set_secret("app", CLIENT_SECRET)
    assert stack.call("me")["result"] == {"user": "ann"}


def test_a_providers_words_reach_no_model(stack, browser, provider, upstream):
    browser.connect("ann")
    upstream.on("/token", lambda request: Reply({"error": request.form["refresh_token"]}, 400))
    stack.advance(3600)
    error = stack.call("me")["error"]
    assert "unknown_error" in error["message"]
    assert browser.state() == "connected"


def test_a_token_whose_successor_was_lost_is_not_sent_again(stack, browser, provider):
    browser.connect("ann")
    stack.advance(3600)

    def fails_after_renewal(request):
        if provider.renewals() and request.operation == "PutItem" and request.touches("secret#"):
            stack.advance(10)
            return True
        return False

    with stack.failing(fails_after_renewal):
        assert stack.call("me")["error"]["code"] == "secret_not_saved"
    assert stack.call("me")["error"]["code"] == "not_connected"
    assert len(provider.renewals()) == 1


@pytest.mark.parametrize("change", ["disconnect", "connect again"])
def test_a_renewal_never_undoes_a_change_made_meanwhile(stack, browser, provider, upstream, change):
    browser.connect("work")
    stack.advance(3600)
    gate = Gate()

    def slow(request):
        tokens = provider.token(request)
        if "refresh_token" in request.form:
            gate.hold()
        return tokens

    upstream.on("/token", slow)
    renewing = stack.start(stack.call, "kept")
    gate.await_arrivals()
    if change == "disconnect":
        stack.gateway("DELETE", "/connections/service")
    else:
        browser.connect("home")
    gate.open()
    expected = None if change == "disconnect" else {"user": "home"}
    assert (renewing.result()["result"], stack.call("kept")["result"]) == (expected, expected)


def lacking(scope):
    return Reply(
        {}, 403, {"WWW-Authenticate": f'Basic realm="a, b", Bearer error=insufficient_scope, scope="{scope}"'}
    )


def test_a_scope_that_was_added_since_asks_to_connect_again(stack, browser, provider, upstream):
    browser.connect("ann")
    upstream.on("/api", Reply({}, 403))
    assert stack.call("me")["error"]["code"] == "http_status"
    apply(stack, provider, scopes=["read", "write"])
    error = stack.call("me")["error"]
    assert (error["code"], "(write)" in error["message"]) == ("not_connected", True)
    assert query_of(browser.authorization_url(error["connect_url"]))["scope"] == "read write"


def test_no_server_widens_the_scopes_that_the_upstream_lists(stack, browser, upstream):
    browser.connect("ann")
    upstream.on("/api", lacking("admin"))
    error = stack.call("me")["error"]
    assert (error["code"], "needs the scopes admin" in error["message"]) == ("http_status", True)


def test_a_discovered_server_is_asked_for_old_and_new_scopes_together(stack, provider, upstream):
    provider.be_discoverable()
    stack.apply(upstreams={"service": {"url": f"{provider.url}/api", "oauth": {}}}, tools=TOOLS)
    browser = Browser(stack, provider)
    browser.connect("ann")
    upstream.on("/api/me", lacking("write"))
    assert browser.connect("ann", stack.call("me")["error"]["connect_url"])["scopes"] == ["read", "write"]
    assert stack.call("me")["error"]["code"] == "http_status"
