"""`oauth: {}`: finding a server's provider, and becoming its client."""

import pytest

from tests.support.oauth_provider import CLIENT_ID, CLIENT_SECRET, Browser, Provider, query_of
from tests.support.upstream import Reply, Upstream

RESOURCE = "/.well-known/oauth-protected-resource"


@pytest.fixture
def provider(upstream):
    provider = Provider(upstream)
    provider.be_discoverable()
    return provider


@pytest.fixture
def browser(stack, provider):
    apply(stack, provider)
    return Browser(stack, provider)


def apply(stack, provider, path="/api", **oauth):
    upstreams = {"service": {"url": provider.url + path, "oauth": oauth}}
    stack.apply(secrets={"app": {}}, upstreams=upstreams, tools={"me": {"http": {"upstream": "service"}}})


def test_one_registration_serves_everyone_and_the_resource_is_always_named(
    stack, browser, provider, upstream
):
    for person in ("ann", "bob"):
        browser.connect(person, person=person)
    stack.advance(3600)
    assert stack.call("me", person="bob")["result"] == {"user": "bob"}
    assert [each.json["application_type"] for each in upstream.seen("/register")] == ["web"]
    forms = [each.form for each in upstream.seen("/token") if each.method == "POST"]
    assert [form["resource"] for form in forms] == [f"{provider.url}/api"] * 3


def test_a_client_that_the_provider_has_lost_is_registered_again(stack, browser, provider):
    browser.connect("ann")
    provider.clients.clear()
    provider.access.clear()
    browser.connect("ann", stack.call("me")["error"]["connect_url"])
    assert stack.call("me")["result"] == {"user": "ann"}


def test_the_challenge_names_the_metadata_and_the_scopes(browser, provider, upstream):
    provider.be_discoverable(scopes_supported=["offline_access"])
    challenge = f'Bearer resource_metadata="{provider.url}/meta", scope="issues"'
    upstream.on("/api", Reply({}, 401, {"WWW-Authenticate": challenge}))
    upstream.on("/meta", {"resource": provider.url, "authorization_servers": [provider.url]})
    asked = query_of(browser.authorization_url(browser.link()))
    assert (asked["scope"], asked["resource"]) == ("issues offline_access", provider.url)


def test_an_older_server_is_its_own_provider(stack, browser, upstream):
    upstream.on(RESOURCE, Reply(status=404))
    browser.connect("ann")
    assert stack.call("me")["result"] == {"user": "ann"}


def test_a_client_document_takes_the_place_of_registering(stack, browser, provider, upstream):
    provider.be_discoverable(client_id_metadata_document_supported=True)
    host = {"Host": "gateway.example"}
    asked = query_of(browser.authorization_url(browser.link(headers=host)))
    document = stack.request("GET", "/v1/oauth/client.json", key="", headers=host).json
    assert asked["client_id"] == document["client_id"] == "https://gateway.example/v1/oauth/client.json"
    assert document["redirect_uris"] == [asked["redirect_uri"]]
    assert not upstream.seen("/register")


def test_a_configured_client_stays_with_its_first_issuer(stack, browser, provider, upstream):
    apply(stack, provider, client_id=CLIENT_ID, client_secret="${secret:app}")
    stack.set_secret("app", CLIENT_SECRET)
    browser.connect("ann")
    with Upstream() as server:
        Provider(server).be_discoverable()
        upstream.on(RESOURCE, {"resource": provider.url, "authorization_servers": [server.url]})
        assert "set `oauth.issuer`" in browser.get(browser.link()).text
        stack.advance(3600)
        assert stack.call("me")["result"] == {"user": "ann"}
        assert server.requests == []


def test_another_server_on_the_same_host_gets_no_token(stack, browser, provider):
    browser.connect("ann")
    apply(stack, provider, path="/api/other")
    assert stack.call("me")["error"]["code"] == "not_connected"


def test_an_issuer_that_promises_iss_must_send_it(browser, provider):
    provider.be_discoverable(authorization_response_iss_parameter_supported=True)
    statuses = [
        browser.finish(browser.link(), "ann", **iss).status
        for iss in ({}, {"iss": f"{provider.url}/"}, {"iss": provider.url})
    ]
    assert statuses == [400, 400, 200]


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"resource_path": "/ap"}, "another resource"),
        ({"issuer": "https://other.example"}, "another issuer"),
        ({"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ({"authorization_endpoint": "javascript:alert(1)"}, "https://"),
        ({"token_endpoint": 7}, "token_endpoint"),
        ({"registration_endpoint": None}, "oauth.client_id"),
    ],
)
def test_a_provider_that_cannot_be_trusted_or_used_is_explained(browser, provider, metadata, words):
    provider.be_discoverable(**metadata)
    page = browser.get(browser.link())
    assert (page.status, words in page.text) == (400, True), page.text


def test_discovered_urls_pass_the_address_guard(stack, browser, provider, upstream, monkeypatch):
    """The provider is this test's own, on a loopback address that the stack doesn't allow."""
    monkeypatch.setenv("TOOLSTASH_ALLOWED_NETWORKS", "127.0.0.1/32")
    stack.restart()
    with Upstream("127.0.0.2") as barred:
        provider.be_discoverable(registration_endpoint=f"{barred.url}/register")
        first = browser.get(browser.link())
        upstream.on(RESOURCE, {"resource": provider.url, "authorization_servers": [barred.url]})
        second = browser.get(browser.link())
    monkeypatch.setenv("TOOLSTASH_ALLOWED_NETWORKS", "127.0.0.0/8")
    stack.restart()
    assert ["private" in page.text for page in (first, second)] == [True, True], first.text
    assert barred.requests == []
