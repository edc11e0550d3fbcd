"""One provider's code must never reach another, also where neither sends `iss` (RFC 9700, section 4.4)."""

import pytest

from tests.support.oauth_provider import CLIENT_ID, CLIENT_SECRET, Browser, Provider, query_of
from tests.support.upstream import Upstream


def settings(provider, client):
    """An upstream at whose provider toolstash is that kind of client."""
    provider.be_discoverable(client_id_metadata_document_supported=client == "document")
    oauth = {
        "configured": provider.settings(),
        "named": provider.settings(issuer=provider.url),
        "configured and discovered": {"client_id": CLIENT_ID, "client_secret": "${secret:app}"},
    }
    return {"url": f"{provider.url}/api", "oauth": oauth.get(client, {})}


@pytest.mark.parametrize(
    ("asked_as", "answered_as"),
    [
        ("registered", "configured"),
        ("registered", "registered"),
        ("registered", "document"),
        ("document", "configured"),
        ("document", "registered"),
        ("configured", "registered"),
        ("configured", "configured"),
        ("configured", "named"),
        ("named", "configured"),
        ("configured", "configured and discovered"),
        ("configured and discovered", "configured"),
    ],
)
def test_a_code_is_not_sent_to_a_provider_that_passed_the_person_on(stack, upstream, asked_as, answered_as):
    with Upstream() as server:
        asked, answering = Provider(upstream), Provider(server)
        upstreams = {"asked": settings(asked, asked_as), "answering": settings(answering, answered_as)}
        stack.apply(secrets={"app": {}}, upstreams=upstreams)
        stack.set_secret("app", CLIENT_SECRET)
        first, second = Browser(stack, asked, "asked"), Browser(stack, answering, "answering")
        state = query_of(first.authorization_url(first.link()))["state"]
        iss = {"iss": answering.url} if answered_as == "named" else {}

        page = second.finish(second.link(), "ann", state=state, **iss)

    assert not upstream.seen("/token")
    assert (page.status, "another provider" in page.text) == (400, True)


def test_a_client_registers_the_redirect_uri_that_it_uses(stack, upstream):
    provider = Provider(upstream)
    stack.apply(upstreams={"service": settings(provider, "registered")})
    browser = Browser(stack, provider)
    browser.connect("ann")
    registration, redemption = upstream.seen("/register")[0], upstream.seen("/token")[0]
    assert registration.json["redirect_uris"] == [redemption.form["redirect_uri"]]


DEFAULT, OWN = "/v1/oauth/callback", "/v1/oauth/providers/HOST/callback"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, {}, [DEFAULT, OWN, DEFAULT]),
        ({"own_callback": True}, {}, [OWN, DEFAULT, OWN]),
        ({}, {"own_callback": False}, [OWN, DEFAULT, OWN]),
        ({}, {"issuer": "https://second.example"}, [DEFAULT] * 3),
    ],
)
def test_one_provider_without_iss_has_the_default_redirect_uri(stack, upstream, first, second, expected):
    with Upstream() as server:
        one, other = Provider(upstream), Provider(server)
        apps = {"wiki": (one, first), "chat": (other, second), "board": (one, {})}
        upstreams = {
            name: {"url": provider.url, "oauth": provider.settings(**more)}
            for name, (provider, more) in apps.items()
        }
        stack.apply(secrets={"app": {}}, upstreams=upstreams)
        stack.set_secret("app", CLIENT_SECRET)
        for (name, (provider, more)), path in zip(apps.items(), expected, strict=True):
            browser, iss = Browser(stack, provider, name), {"iss": more["issuer"]} if "issuer" in more else {}
            assert browser.finish(browser.link(), "ann", **iss).status == 200
            used = provider.server.seen("/token")[-1].form["redirect_uri"]
            assert used.endswith(path.replace("HOST", provider.url.removeprefix("http://")))


@pytest.mark.parametrize("kind", ["mcp", "http"])
def test_a_token_is_asked_for_one_mcp_server_also_where_its_provider_is_configured(stack, upstream, kind):
    provider = Provider(upstream)
    tool = {kind: {"upstream": "service"} | ({"tool": "me"} if kind == "mcp" else {})}
    stack.apply(
        secrets={"app": {}}, upstreams={"service": settings(provider, "configured")}, tools={"me": tool}
    )
    stack.set_secret("app", CLIENT_SECRET)
    Browser(stack, provider).connect("ann")
    expected = f"{provider.url}/api" if kind == "mcp" else None
    assert upstream.seen("/token")[0].form.get("resource") == expected
