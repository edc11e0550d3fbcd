"""A connection's life: renewing its tokens, and what a person is told when that fails."""

from copy import deepcopy

import pytest

from tests.support.oauth_provider import CLIENT_SECRET, Browser, Provider, query_of
from tests.support.stack import outage as store_outage
from tests.support.stack import together
from tests.support.upstream import HANG_UP, Gate, Reply, Upstream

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
    assert browser.state() == "expired"
    upstream.on("/api", provider.api)
    assert stack.call("kept")["result"] == {"user": "ann"}
    assert browser.state() == "connected"


def test_a_refusal_in_a_providers_own_words_shows_until_it_passes(stack, browser, provider, upstream):
    browser.connect("ann")
    upstream.on("/token", Reply({"error": "unauthorized_client"}, 400))
    stack.advance(3550)
    assert (stack.call("me")["status"], browser.state()) == ("succeeded", "connected")
    stack.advance(60)
    assert (stack.call("me")["error"]["code"], browser.state()) == ("not_connected", "expired")
    upstream.on("/token", provider.token)
    assert (stack.call("me")["status"], browser.state()) == ("succeeded", "connected")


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
    [
        Reply({"error": "invalid_grant"}, 503),
        Reply(status=429),
        Reply(b"<html>", 403),
        HANG_UP,
        Reply(status=504),
    ],
    ids=["503", "429", "a page", "hang-up", "504"],
)
def test_an_outage_disconnects_nobody(stack, browser, provider, upstream, outage):
    browser.connect("ann")
    stack.call("kept")
    upstream.on("/token", outage)
    stack.advance(3550)
    assert stack.call("me")["result"] == {"user": "ann"}
    stack.advance(3700)
    error = stack.call("me")["error"]
    assert error["code"] in ("connection_failed", "timeout")
    assert "still connected" in error["message"]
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
    upstream.on("/token", lambda request: Reply({"error": request.form.get("refresh_token")}, 400))
    stack.advance(3600)
    error = stack.call("me")["error"]
    assert "unknown_error" in error["message"]


def answering_with(provider, reply):
    """A token endpoint that does its work, and whose answer is lost."""
    return lambda request: provider.token(request) and reply if request.method == "POST" else {}


@pytest.mark.parametrize(
    "lost",
    [HANG_UP, Reply(status=504), Reply(b'{"access_to', headers={"Content-Length": 99})],
    ids=["hang-up", "504", "broken"],
)
def test_a_token_whose_answer_was_lost_is_not_sent_again(stack, browser, provider, upstream, lost):
    browser.connect("ann")
    upstream.on("/token", answering_with(provider, lost))
    stack.advance(3550)
    assert [stack.call("me")["result"] for _ in range(2)] == [{"user": "ann"}] * 2
    assert stack.gateway("GET", "/connections").json["items"][0]["expires_at"]
    stack.advance(60)
    assert (stack.call("me")["error"]["code"], browser.state()) == ("not_connected", "expired")
    assert len(provider.renewals()) == 1


@pytest.mark.parametrize("shown_by", ["ann", "bob"])
def test_a_token_that_is_known_to_work_again_is_sent_again(stack, browser, provider, upstream, shown_by):
    provider.rotates = False
    for person in ("ann", "bob"):
        browser.connect(person, person=person)
    stack.advance(3600)
    stack.call("me", person=shown_by)
    stack.advance(3600)
    upstream.on("/token", answering_with(provider, HANG_UP))
    assert "still connected" in stack.call("me", person="ann")["error"]["message"]
    upstream.on("/token", provider.token)
    assert stack.call("me", person="ann")["result"] == {"user": "ann"}


def renew_as_the_store_fails(stack, provider, fails_from="the answer"):
    """Makes a call during which the store goes down. Returns what that hands to a worker."""
    stack.runs_worker, before, failed = False, len(provider.renewals()), []

    def outage(request, send):
        if request.service != "dynamodb":
            return send()
        is_the_note = request.operation == "PutItem" and request.touches("spending")
        if fails_from == "the note" and is_the_note and not failed:
            failed.append(send())
        if failed or len(provider.renewals()) > before:
            raise store_outage()
        return send()

    with stack.intercepting(outage):
        stack.gateway("POST", "/tools/me/calls", {})
    [event] = stack.worker_events
    assert not any(token in str(event) for token in provider.issued)
    return event


def hurrying(stack):
    """Each read takes a second, so that nobody waits for real."""
    return stack.intercepting(
        lambda request, send: (request.touches("secret#") and stack.advance(1), send())[1]
    )


@pytest.mark.parametrize("fails_from", ["the note", "the answer", "the provider's 503"])
def test_an_outage_of_the_store_disconnects_nobody(stack, browser, provider, upstream, fails_from):
    browser.connect("ann")
    stack.advance(3600)
    if fails_from == "the provider's 503":
        upstream.on("/token", Reply(status=503))
    event = renew_as_the_store_fails(stack, provider, fails_from)
    upstream.on("/token", provider.token)
    stack.advance(600)
    for _ in range(2):
        stack.run_worker(deepcopy(event))
        assert stack.call("me")["result"] == {"user": "ann"}
        stack.advance(3600)
    assert provider.spent_twice == []


def test_a_renewer_that_is_not_heard_from_leaves_the_access_token_in_use(stack, browser, provider):
    browser.connect("ann")
    stack.advance(3541)
    event = renew_as_the_store_fails(stack, provider)
    stack.advance(16)
    with hurrying(stack):
        assert stack.call("me")["result"] == {"user": "ann"}
    stack.advance(60)
    assert (stack.call("me")["error"]["code"], browser.state()) == ("not_connected", "expired")
    stack.run_worker(event)
    assert stack.call("me")["result"] == {"user": "ann"}
    assert len(provider.renewals()) == 1


def test_a_renewer_that_is_not_heard_from_costs_nothing_where_tokens_do_not_rotate(stack, browser, provider):
    provider.rotates = False
    browser.connect("ann")
    browser.connect("bob", person="bob")
    stack.advance(3600)
    stack.call("me", person="bob")
    renew_as_the_store_fails(stack, provider)
    stack.advance(16)
    with hurrying(stack):
        assert stack.call("me")["result"] == {"user": "ann"}


def test_a_renewer_that_can_wake_no_worker_goes_on_trying_itself(stack, browser, provider):
    browser.connect("ann")
    stack.advance(3600)

    def is_down(request):
        wakings = sum(each.service == "lambda" for each in stack.aws_requests)
        return provider.renewals() and (wakings < 2 or request.service == "lambda")

    with stack.failing(is_down):
        stack.call("me")
    stack.advance(3600)
    assert stack.call("me")["result"] == {"user": "ann"}


def test_a_late_save_brings_back_no_connection(stack, browser, provider):
    browser.connect("ann")
    stack.advance(3600)
    event = renew_as_the_store_fails(stack, provider)
    stack.gateway("DELETE", "/connections/service")
    stack.run_worker(event)
    assert browser.state() == "not_connected"


def test_tokens_that_can_never_be_saved_raise_the_alarm(stack, browser, provider, capsys):
    browser.connect("ann")
    stack.advance(3600)
    event = renew_as_the_store_fails(stack, provider)
    with stack.failing(lambda request: stack.advance(900) or True):
        stack.run_worker(event)
    assert "SecretSaveFailures" in capsys.readouterr().out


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


def test_a_shared_connection_that_lacks_a_scope_says_where_to_list_it(stack, provider, upstream):
    provider.be_discoverable()
    stack.apply(
        upstreams={"service": {"url": f"{provider.url}/api", "oauth": {"per": "account"}}}, tools=TOOLS
    )
    Browser(stack, provider).connect("ann")
    upstream.on("/api/me", lacking("write"))
    assert "`oauth.scopes`" in stack.call("me")["error"]["message"]


def test_a_server_that_has_moved_to_another_provider_gives_a_link_to_that(stack, provider, upstream):
    provider.be_discoverable()
    stack.apply(upstreams={"service": {"url": f"{provider.url}/api", "oauth": {}}}, tools=TOOLS)
    Browser(stack, provider).connect("ann")
    with Upstream() as server:
        new = Provider(server)
        new.be_discoverable()
        resource = {"resource": f"{provider.url}/api", "authorization_servers": [new.url]}
        upstream.on("/.well-known/oauth-protected-resource", resource)
        upstream.on("/api", new.api)
        Browser(stack, new).connect("moved", stack.call("me")["error"]["connect_url"])
        assert stack.call("me")["result"] == {"user": "moved"}
