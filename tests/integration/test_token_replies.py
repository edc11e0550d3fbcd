"""Token endpoints and the APIs behind them, as they really answer."""

import json
from urllib.parse import urlencode

import pytest

from tests.support.upstream import Reply


@pytest.fixture
def issuing(stack, upstream):
    """Defines an agent whose Nth login gets `access-token-N`, written and labelled as told."""

    def define(write=json.dumps, media_type="application/json", **members):
        def answer(request):
            token = {"access_token": f"access-token-{len(upstream.seen('/token'))}", **members}
            return Reply(write(token).encode(), headers={"Content-Type": media_type})

        upstream.on("/token", answer)
        log_in = {"http": {"method": "POST", "url": f"{upstream.url}/token"}, "reuse": {"cache": "token"}}
        api = {"url": f"{upstream.url}/api", "headers": {"Authorization": "${cache:token/access_token}"}}
        stack.apply(
            caches={"token": {"description": "An access token", "ttl": 3600, "credential": True}},
            upstreams={"api": api},
            tools={"log_in": log_in, "read": {"http": {"upstream": "api"}}},
        )

    return define


def tokens_sent(upstream):
    return [int(request.headers["Authorization"].rpartition("-")[2]) for request in upstream.seen("/api")]


@pytest.mark.parametrize(
    ("write", "media_type"), [(urlencode, "application/x-www-form-urlencoded"), (json.dumps, "text/plain")]
)
def test_a_token_that_is_not_labelled_json_is_read_with_its_expiry(
    stack, upstream, issuing, write, media_type
):
    issuing(write, media_type, expires_in=100)
    stack.call("read")
    stack.call("read")
    stack.advance(100)
    stack.call("read")

    assert tokens_sent(upstream) == [1, 1, 2]


def test_a_token_that_expires_in_0_seconds_serves_one_call(stack, upstream, issuing):
    issuing(expires_in=0)

    assert [stack.call("read")["status"] for _ in range(2)] == ["succeeded"] * 2
    assert tokens_sent(upstream) == [1, 2]


def test_after_a_403_the_next_call_renews_the_token_at_most_once_a_minute(stack, upstream, issuing):
    issuing()
    upstream.on("/api", Reply({}, 403))
    for seconds in (0, 0, 0, 61, 0):
        stack.advance(seconds)
        assert stack.call("read")["error"]["status"] == 403

    assert tokens_sent(upstream) == [1, 2, 2, 2, 3]
