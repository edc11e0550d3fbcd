"""An `http` tool from the caller's request to the upstream, and back."""

import pytest

from tests.support.tools import kept
from tests.support.upstream import HANG_UP, Gate, Reply, Upstream

PARAMETERS = {"type": "object", "properties": {"id": {}, "note": {}, "page": {}}}


@pytest.fixture
def define(stack, upstream):
    def apply(path, settings=None, **http):
        tool = {"parameters": PARAMETERS, "http": {"url": "${var:shop}" + path, **http}, **(settings or {})}
        stack.apply(environments={"production": {"shop": upstream.url}}, tools={"tool": tool})

    return apply


def test_arguments_fill_the_url_and_headers_and_the_rest_go_to_the_query(stack, upstream, define):
    define("/orders/{id}", method="get", headers={"X-Note": "{note}", "X-Person": "${scope:person}"})
    stack.call("tool", {"id": "a/b?c#d", "page": 2.0}, person="user-1")

    [request] = upstream.requests
    assert (request.method, request.target) == ("GET", "/orders/a%2Fb%3Fc%23d?page=2.0")
    assert (request.headers["X-Note"], request.headers["X-Person"]) == (None, "user-1")


def test_a_body_keeps_types_and_leaves_out_what_is_absent(stack, upstream, define):
    define(
        "/", method="POST", body={"id": "{id}", "note": "{note}", "query": "{ order(id: {id}) { state } }"}
    )
    stack.call("tool", {"id": 2**60})

    assert upstream.requests[0].json == {"id": 2**60, "query": f"{{ order(id: {2**60}) {{ state }} }}"}


def test_a_form_spells_out_nesting(stack, upstream, define):
    define("/", method="POST", form={"items": "{id}", "gift": "{note}"})
    stack.call("tool", {"id": [{"price": 5}], "note": True})

    assert upstream.requests[0].form == {"items[0][price]": "5", "gift": "true"}


def test_text_in_an_argument_is_never_expanded(stack, upstream, define):
    define("/", method="POST", body={"note": "Note: {note}"})
    stack.call("tool", {"note": "${var:shop} {id}", "id": 1})

    assert upstream.requests[0].json == {"note": "Note: ${var:shop} {id}"}


@pytest.mark.parametrize("arguments", [{"id": ".."}, {}, {"id": 1, "note": "a\r\nX-Other: b"}])
def test_an_argument_that_wouldnt_stay_a_value_fails_the_call_unsent(stack, upstream, define, arguments):
    define("/orders/{id}", {"reuse": {}}, headers={"X-Note": "{note}"})
    call = stack.call("tool", arguments)

    assert (call["status"], kept(call), upstream.requests) == ("failed", "failed", [])


def test_neither_the_callers_headers_nor_cookies_go_upstream(stack, upstream, define):
    upstream.on("/", Reply(headers={"Set-Cookie": "visit=1"}))
    define("/")
    for _ in range(2):
        stack.call("tool", headers={"Cookie": "mine=1", "X-Trace": "1"}, person="user-1")

    sent = {name.lower() for name in upstream.requests[1].headers}
    assert sent.isdisjoint({"authorization", "cookie", "x-trace", "toolstash-person"})


@pytest.mark.parametrize(
    ("body", "media_type", "http", "expected"),
    [
        (b'\xef\xbb\xbf{"a":"\\ud83d"}', "application/hal+json", {}, {"a": "\ufffd"}),
        ("café".encode("latin-1"), "text/plain; charset=ISO-8859-1", {}, "café"),
        (b"", "application/json", {}, None),
        (b"a,b", "application/octet-stream", {"response": "text"}, "a,b"),
    ],
)
def test_a_reply_is_read_by_its_type_and_reused_as_read(
    stack, upstream, define, body, media_type, http, expected
):
    upstream.on("/", Reply(body, headers={"Content-Type": media_type}))
    define("/", {"reuse": {}}, **http)

    assert [stack.call("tool")["result"] for _ in range(2)] == [expected, expected]
    assert len(upstream.requests) == 1


def test_a_failure_comes_with_http_200_and_what_a_model_needs_to_correct_itself(stack, upstream, define):
    upstream.on("/", Reply(b"Slow down. " * 1000, 429, {"Retry-After": "7", "Content-Type": "text/plain"}))
    define("/")
    response = stack.gateway("POST", "/tools/tool/calls", {})
    error = response.json["error"]

    assert (response.status, response.json["status"], response.json["result"]) == (200, "failed", None)
    assert (error["code"], error["status"], error["retry_after"]) == ("http_status", 429, 7)
    assert error["body"] == ("Slow down. " * 1000)[:2000]


@pytest.mark.parametrize("reply", [HANG_UP, Reply(status=503), Reply(status=401)])
def test_a_write_is_sent_once_whatever_the_reply(stack, upstream, define, reply):
    upstream.on("/", reply)
    define("/", method="PUT")

    assert (stack.call("tool")["status"], len(upstream.requests)) == ("failed", 1)


def test_the_callers_traceparent_goes_upstream(stack, upstream, define):
    parent = f"00-{'1' * 32}-{'2' * 16}-01"
    define("/")
    stack.call("tool", headers={"traceparent": parent})

    assert upstream.requests[0].headers["traceparent"] == parent


def test_a_silent_upstream_fails_the_call_at_its_timeout(stack, upstream, define):
    gate = Gate()
    upstream.on("/", lambda request: gate.hold())
    define("/", {"timeout": 1, "reuse": {}})
    call = stack.call("tool")
    gate.open()

    assert (call["error"]["code"], kept(call)) == ("timeout", "failed")


def test_redirects_are_followed_within_the_origin_only(stack, upstream, define):
    with Upstream() as elsewhere:
        upstream.on("/near", Reply(status=302, headers={"Location": "/moved"}))
        upstream.on("/far", Reply(status=302, headers={"Location": elsewhere.url}))
        define("/{id}")

        assert stack.call("tool", {"id": "near"})["result"] == {"run": 2}
        assert stack.call("tool", {"id": "far"})["error"]["status"] == 302
        assert elsewhere.requests == []


def test_a_private_address_is_refused_unless_the_stack_allows_it(stack, upstream, define, monkeypatch):
    define("/")
    with monkeypatch.context() as patch:
        patch.delenv("TOOLSTASH_ALLOWED_NETWORKS")
        stack.restart()
        call = stack.call("tool")
    stack.restart()

    assert (call["status"], upstream.requests) == ("failed", [])
    assert stack.call("tool")["status"] == "succeeded"
