"""One provider's code must never reach another, also where neither sends `iss` (RFC 9700, section 4.4)."""

import pytest

from tests.support.oauth_provider import CLIENT_SECRET, Browser, Provider, query_of
from tests.support.upstream import Upstream


def settings(provider, client):
    """An upstream at whose provider toolstash is that kind of client."""
    provider.be_discoverable(client_id_metadata_document_supported=client == "document")
    return {"url": f"{provider.url}/api", "oauth": provider.settings() if client == "configured" else {}}


@pytest.mark.parametrize(
    ("asked_as", "answered_as"),
    [
        ("registered", "configured"),
        ("registered", "registered"),
        ("registered", "document"),
        ("document", "configured"),
        ("document", "registered"),
        ("configured", "registered"),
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

        page = second.finish(second.link(), "ann", state=state)

    assert not upstream.seen("/token")
    assert (page.status, "another provider" in page.text) == (400, True)


def test_a_client_registers_the_redirect_uri_that_it_uses(stack, upstream):
    provider = Provider(upstream)
    stack.apply(upstreams={"service": settings(provider, "registered")})
    browser = Browser(stack, provider)
    browser.connect("ann")
    registration, redemption = upstream.seen("/register")[0], upstream.seen("/token")[0]
    assert registration.json["redirect_uris"] == [redemption.form["redirect_uri"]]
