"""A provider whose documents, challenges, callbacks and tokens are spoilt or huge: none is our fault."""

import errno
from urllib.parse import urlencode

import pytest

from tests.support.mutations import cases, damaged, mutated, spoilt
from tests.support.oauth_provider import Browser, Provider, code_in, query_of
from tests.support.upstream import Reply
from toolstash.runners.net import transport
from toolstash.runners.oauth.provider import LARGEST_REPLY
from toolstash.services import telemetry

RESOURCE, ISSUER = "/.well-known/oauth-protected-resource", "/.well-known/oauth-authorization-server"
TOKENS = {"access_token": "the-access-token", "refresh_token": "the-refresh-token", "expires_in": 60}


@pytest.fixture(autouse=True)
def only_the_provider_is_reached(monkeypatch, upstream):
    """A spoilt URL may name any host or port."""
    connect, own = transport.connect, transport.origin_of(upstream.url)

    def guarded(origin, *rest):
        if origin != own:
            raise OSError(errno.ECONNREFUSED, "Connection refused")
        return connect(origin, *rest)

    monkeypatch.setattr(transport, "connect", guarded)


@pytest.fixture(autouse=True)
def faults(monkeypatch):
    reported = []
    monkeypatch.setattr(telemetry, "report_fault", reported.append)
    yield
    if reported:
        raise ExceptionGroup("faults", list({repr(each)[:30]: each for each in reported}.values()))


@pytest.fixture
def good(upstream):
    """What the provider answers at each path."""
    url = upstream.url
    return {
        RESOURCE: {"resource": f"{url}/api", "authorization_servers": [url], "scopes_supported": ["read"]},
        ISSUER: {
            "issuer": url,
            **{f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token", "revocation")},
            "registration_endpoint": f"{url}/register",
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["client_secret_post"],
            "scopes_supported": ["offline_access"],
        },
        "/register": {"client_id": "a", "client_secret": "b" * 20, "token_endpoint_auth_method": "none"},
        "/token": TOKENS | {"token_type": "bearer", "scope": "read"},
    }


def connect(stack, upstream, answers, spoil_callback=lambda query: query):
    """Goes as far as it can, from a link to a renewal and a disconnection. Gives the last step's name."""
    # Another `url` is another registration.
    service = {"url": f"{upstream.url}/api/{len(upstream.requests)}", "oauth": {}}
    stack.apply(upstreams={"service": service}, tools={"me": {"http": {"upstream": "service"}}})
    for path, answer in answers.items():
        upstream.on(path, answer)
    browser = Browser(stack, Provider)
    link = browser.link()
    opened = browser.get(link)
    if opened.status != 303:
        return explained(opened, "link")
    location = opened.headers["location"]
    assert (location.isascii(), location.isprintable(), len(location) < 10_000) == (True,) * 3
    query = spoil_callback({"state": query_of(link)["link"], "code": "a", "iss": upstream.url})
    page = browser.get(f"{query_of(location)['redirect_uri']}?{urlencode(query, errors='replace')}")
    if page.status != 200:
        return explained(page, "callback")
    assert browser.confirm(code_in(page.text)).status == 200
    stack.advance(61)
    error = stack.call("me")["error"]
    assert not error or error["code"] != "internal_error"
    assert stack.gateway("DELETE", "/connections/service").status == 200
    return "connected"


def explained(page, step):
    """502 is for a provider that is down, or gives no answer that can be read."""
    assert page.status in (400, 404, 502), page.text
    assert ('id="error"' in page.text, len(page.text) < 5_000) == (True, True)
    return step


def test_spoilt_documents_and_tokens(stack, upstream, good):
    def attempt(random):
        path = random.choice(list(good))
        status = random.choice([200] * 9 + [400])
        answer = good[path] if status == 200 else {"error": "invalid_client", "error_description": "No."}
        return connect(stack, upstream, good | {path: Reply(spoilt(random, answer), status)})

    assert set(map(attempt, cases(20))) > {"connected"}


def test_spoilt_challenges(stack, upstream, good):
    challenge = f'Basic realm="a", Bearer resource_metadata="{upstream.url}{RESOURCE}", scope="a b", '
    challenge += 'error="insufficient_scope"'

    def attempt(random):
        header = damaged(random, challenge.encode()).replace(b"\n", b" ").decode("latin-1")
        refusal = Reply({}, random.choice([401, 401, 403]), {"WWW-Authenticate": header})
        return connect(stack, upstream, good | {"/api": refusal})

    assert "connected" in set(map(attempt, cases(5)))


def test_spoilt_callbacks(stack, upstream, good):
    def attempt(random):
        def spoil(query):
            query = mutated(random, query | random.choice([{}, {"error": "a", "error_description": "b"}]))
            return query if isinstance(query, dict) else {}

        return connect(stack, upstream, good, spoil)

    assert "callback" in set(map(attempt, cases(8)))


@pytest.mark.parametrize(
    ("path", "more", "step"),
    [
        (ISSUER, {"note": "a" * (LARGEST_REPLY - 1_000)}, "connected"),
        (ISSUER, {"note": "a" * 20_000_000}, "link"),
        (RESOURCE, {"scopes_supported": [f"scope{number}" for number in range(7_000)]}, "link"),
        ("/register", {"client_id": "a" * 90_000}, "link"),
        ("/token", {"access_token": "a" * 16_000, "refresh_token": "b" * 16_000}, "connected"),
        ("/token", {"access_token": "a" * 16_001}, "callback"),
        ("/token", {"note": "a" * 20_000_000}, "callback"),
    ],
    ids=["100 KB", "20 MB", "7,000 scopes", "a long ID", "long tokens", "a longer one", "20 MB of tokens"],
)
def test_a_providers_replies_at_their_limits(stack, upstream, good, path, more, step):
    assert connect(stack, upstream, good | {path: good[path] | more}) == step


@pytest.mark.parametrize("name", ["state", "iss", "error", "error_description"])
def test_a_callback_of_1_mb_is_refused_on_a_short_page(stack, upstream, good, name):
    long = {"error": "access_denied", name: "a" * 1_000_000}

    assert connect(stack, upstream, good, lambda query: query | long) == "callback"


@pytest.mark.parametrize(("length", "status"), [(100, 409), (101, 422), (5_000_000, 422)])
def test_a_confirmation_code_at_its_limit(stack, upstream, good, length, status):
    connect(stack, upstream, good, lambda query: {})

    reply = Browser(stack, Provider).confirm("a" * length)

    assert (reply.status, len(reply.text) < 1_000) == (status, True)
