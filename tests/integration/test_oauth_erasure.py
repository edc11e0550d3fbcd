"""An erasure revokes its owner's connections at their providers."""

import pytest

from tests.support.oauth_provider import CLIENT_SECRET, Browser, Provider
from tests.support.upstream import Reply


@pytest.fixture
def provider(stack, upstream):
    """With ann's, bob's and their account's connections."""
    provider = Provider(upstream)
    levels = {"own": "person", "team": "account"}
    upstreams = {
        name: {"url": provider.url, "oauth": provider.settings(per=per)} for name, per in levels.items()
    }
    stack.apply(secrets={"app": {"per": "account"}}, upstreams=upstreams)
    stack.set_secret("app", CLIENT_SECRET, account="default")
    Browser(stack, provider, "team").connect("team")
    for person in ("ann", "bob"):
        Browser(stack, provider, "own").connect(person, person=person)
    stack.runs_worker = False
    return provider


def erase(stack, **whom):
    assert (
        stack.admin("POST", "/erase", {"environment": "production", "account": "default", **whom}).status
        == 202
    )
    stack.advance(10)
    stack.run_worker(stack.worker_events[-1])


@pytest.mark.parametrize(("whom", "left"), [({"person": "ann"}, ["team", "bob"]), ({}, ["ann", "bob"])])
def test_only_the_owners_own_connections_are_revoked(stack, provider, whom, left):
    erase(stack, **whom)
    assert list(provider.refresh.values()) == left


def test_a_provider_that_is_down_holds_up_no_erasure(stack, provider, upstream):
    upstream.on("/revoke", Reply(status=503))
    erase(stack, person="ann")
    assert Browser(stack, provider, "own").state(person="ann") == "not_connected"
