"""What APIs send: odd labels and charsets, replies that stop short, and writes of unknown fate."""

import gzip

import pytest

from tests.support.raw_server import KEPT_OPEN, raw_server
from tests.support.tools import kept, read, served, write
from tests.support.upstream import Gate, Reply, Upstream

FORM = "application/x-www-form-urlencoded"
LATIN_XML = '<?xml version="1.0" encoding="ISO-8859-1"?><a>café</a>'
JAPANESE_HTML = '<html><head><meta charset="Shift_JIS"></head><body>東京</body></html>'
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n"
HALF_A_GZIP = gzip.compress(bytes(range(256)) * 4)[:-12]


def typed(media_type, body, **headers):
    return Reply(body, headers={"Content-Type": media_type, **headers})


@pytest.fixture
def call(stack, upstream):
    def call(reply, http=None, **settings):
        upstream.on("/", reply)
        tool = {"http": {"url": upstream.url, **(http or {})}, **settings}
        stack.apply(tools={"tool": tool if "writes" in settings else tool | {"reuse": {}}})
        return stack.call("tool", refresh=True)

    return call


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (typed("application/xml", LATIN_XML.encode("latin-1")), LATIN_XML),
        (typed("text/html", JAPANESE_HTML.encode("shift_jis")), JAPANESE_HTML),
        (typed("text/xml; charset=utf-8", LATIN_XML.encode()), LATIN_XML),
        (typed("text/csv; charset=latin-1", "é".encode("utf-16")), "é"),
        (typed("text/plain", JAPANESE_HTML.encode()), JAPANESE_HTML),
        (Reply('["<meta charset=latin1>é"]'.encode()), ["<meta charset=latin1>é"]),
    ],
)
def test_text_is_decoded_by_its_bom_its_charset_or_its_declaration(call, reply, expected):
    assert call(reply)["result"] == expected


@pytest.mark.parametrize("media_type", ["text/plain", "text/html", FORM, None])
def test_select_and_fails_when_see_json_whatever_its_label(call, media_type):
    reply = typed(media_type, b'{"items": [1, 2]}')

    assert call(reply, select="items")["result"] == [1, 2]
    assert call(reply, fails_when="items")["error"]["code"] == "fails_when"


def test_a_form_is_an_object_to_select_and_text_without_it(call):
    reply = typed(FORM, b"a=1&b=x+y&b=%C3%A9&c=")

    assert call(reply, select="@")["result"] == {"a": "1", "b": ["x y", "é"], "c": ""}
    assert call(reply)["result"] == "a=1&b=x+y&b=%C3%A9&c="


def test_response_json_reads_any_reply_as_json(call):
    assert call(typed("image/png", b"5"), {"response": "json"})["result"] == 5
    assert call(typed("text/html", b"<p>"), {"response": "json"})["error"]["code"] == "bad_reply"


@pytest.mark.parametrize(
    ("http", "settings"),
    [
        ({}, {"select": "items"}),
        ({}, {"select": "[?@ > `1`]"}),
        ({}, {"select": "{n: total}"}),
        ({}, {"fails_when": "ok == `false`"}),
        ({"response": "text"}, {"select": "items"}),
        ({"response_headers": ["ETag"]}, {"select": "body.items"}),
    ],
)
def test_looking_inside_a_text_fails_and_shows_it(call, http, settings):
    failed = call(typed("text/html", b"<p>Back soon</p>"), http, **settings)

    assert (failed["error"]["code"], failed["error"]["body"], kept(failed)) == (
        "bad_reply",
        "<p>Back soon</p>",
        "failed",
    )


def test_an_expression_on_the_text_itself_works_and_a_write_keeps_its_text(call):
    reply = typed("text/plain", b"done")

    assert call(reply, select="length(@)", fails_when="type(@) == 'object' && error")["result"] == 4
    assert call(reply, {"method": "POST"}, select="id", writes=[])["result"] == "done"


def test_response_headers_join_the_result_before_select(call):
    http = {"response_headers": ["X-Total-Count", "ETag"]}
    reply = Reply([1], headers={"x-total-count": "35"})

    assert call(reply, http)["result"] == {"body": [1], "headers": {"X-Total-Count": "35", "ETag": None}}
    assert call(reply, http, select='headers."X-Total-Count"')["result"] == "35"
    assert call(typed("image/png", b"a", ETag="1"), http)["result"]["file"]["headers"]["ETag"] == "1"


def test_an_upstreams_cache_control_plays_no_part(stack, call):
    call(Reply({}, headers={"Cache-Control": "no-store"}))

    assert served(stack.call("tool")) == "hit"


@pytest.mark.parametrize(
    "wire",
    [
        b"HTTP/1.1 200 OK",
        HEAD,
        HEAD + b"Content-Le",
        HEAD + b"Content-Length: 8\r\n\r\nhalf",
        HEAD + b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
        HEAD + b"Transfer-Encoding: chunked\r\n\r\n8\r\nhalf",
        HEAD + b"Content-Encoding: gzip\r\n\r\n" + HALF_A_GZIP,
        HEAD + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(HALF_A_GZIP) + HALF_A_GZIP,
    ],
    ids=["status", "headers", "header", "length", "chunks", "chunk", "gzip", "gzip of its length"],
)
def test_a_reply_that_was_cut_short_fails(stack, wire):
    with raw_server(lambda send, turn: bool(send(wire))) as (url, _):
        stack.apply(tools={"tool": {"http": {"url": url}, "reuse": {}}})
        failed = stack.call("tool")

    assert (failed["error"]["code"], kept(failed)) == ("bad_reply", "failed")


def test_a_write_whose_body_was_cut_short_succeeds_and_says_so(call):
    done = call(typed("text/plain", b"half", **{"Content-Length": 8}), {"method": "POST"}, writes=[])

    assert (done["status"], done["result"], done["truncated"]) == ("succeeded", "half", True)


def test_a_slow_reply_on_a_reused_connection_is_called_slow_and_not_sent_again(stack):
    gate = Gate()
    with raw_server(lambda send, turn: gate.hold() if turn else send(KEPT_OPEN)) as (url, seen):
        stack.apply(tools={"tool": {"http": {"url": url}, "timeout": 1}})
        stack.call("tool")
        error = stack.call("tool")["error"]
        gate.open()

    assert (error["code"], seen) == ("timeout", [("GET", 0), ("GET", 1)])
    assert error["message"].startswith("No complete reply came")


@pytest.mark.parametrize(("status", "is_unknown"), [(409, False), (500, True), (503, True), (599, True)])
def test_any_5xx_leaves_a_writes_outcome_unknown(stack, upstream, status, is_unknown):
    upstream.on("/write", Reply({}, status))
    stack.apply(tools={"read": read(upstream), "write": write(upstream)})

    assert ("may have taken effect" in stack.call("write")["error"]["message"]) == is_unknown
    assert kept(stack.call("read")) == ("write_in_flight" if is_unknown else "stored")


@pytest.mark.parametrize("status", [302, 303])
def test_a_post_that_is_redirected_elsewhere_is_said_to_have_been_delivered(stack, upstream, status):
    with Upstream() as elsewhere:
        upstream.on("/write", Reply(b"", status, {"Location": elsewhere.url}))
        stack.apply(tools={"read": read(upstream), "write": write(upstream)})
        error = stack.call("write")["error"]

    assert (error["status"], elsewhere.requests) == (status, [])
    assert error["message"].startswith("The request was delivered")
    assert kept(stack.call("read")) == "write_in_flight"
