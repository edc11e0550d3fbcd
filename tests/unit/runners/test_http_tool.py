import base64
import gzip
import subprocess
import sys
import time
import zlib
from email.utils import formatdate

import pytest

from tests.support.upstream import HANG_UP, Reply, Upstream
from tests.unit.runners.jobs import job_for
from toolstash.definitions import limits
from toolstash.definitions.jsontext import encode
from toolstash.runners import run


@pytest.fixture
def call(upstream):
    def call(arguments=None, *, path="/a", optional=(), references=None, **http):
        tool = {"http": {"url": upstream.url + path, **http}}
        return run(job_for(tool, arguments, optional=optional, references=references))

    return call


def typed(media_type, body, **headers):
    return Reply(body, headers={"Content-Type": media_type, **headers})


def redirect(status, location):
    return Reply(b"", status, {"Location": location})


@pytest.mark.parametrize("method", ["get", "HEAD", "Delete"])
def test_unused_arguments_go_to_the_query(call, upstream, method):
    call({"id": 1, "trace": "t", "full": True}, path="/a/{id}", method=method, headers={"X-Trace": "{trace}"})
    (seen,) = upstream.requests
    assert (seen.method, seen.target, seen.body) == (method.upper(), "/a/1?full=true", b"")
    assert seen.headers["X-Trace"] == "t"


def test_unused_arguments_of_a_post_go_to_a_json_body(call, upstream):
    call({"id": 1, "note": "é", "big": 2**70}, path="/a/{id}", method="POST")
    call({"id": 1}, path="/a/{id}", method="POST", optional=["note"])
    call({"id": 1}, path="/a/{id}", method="POST")
    assert [seen.body.decode() for seen in upstream.requests] == [f'{{"note":"é","big":{2**70}}}', "{}", ""]
    assert upstream.requests[0].headers["Content-Type"] == "application/json"


def test_a_body_keeps_types_and_leaves_out_what_is_absent(call, upstream):
    body = {"n": "{n}", "text": "n={n}", "gone": "{gone}", "query": "{ order { id } }"}
    headers = {"X-Gone": "{gone}", "content-type": "application/vnd.api+json", "Content-Length": 1}
    call({"n": [1], "unused": 2}, method="PUT", body=body, headers=headers, optional=["gone"])
    (seen,) = upstream.requests
    assert (seen.target, seen.json) == ("/a", {"n": [1], "text": "n=[1]", "query": "{ order { id } }"})
    assert "X-Gone" not in seen.headers
    assert seen.headers.get_all("Content-Type") == ["application/vnd.api+json"]


def test_a_form_writes_nesting_with_brackets(call, upstream):
    call({"items": [{"price": 2.5, "gift": False}]}, method="POST", form={"items": "{items}", "note": "a&b"})
    assert upstream.requests[0].form == {"items[0][price]": "2.5", "items[0][gift]": "false", "note": "a&b"}


def test_basic_authentication_is_sent_and_uses_up_its_arguments(call, upstream):
    basic = {"username": "{user}", "password": "${secret:password}"}
    call({"user": "user-1"}, basic=basic, references={"secret:password": "pä:ss"})
    (seen,) = upstream.requests
    assert base64.b64decode(seen.headers["Authorization"].removeprefix("Basic ")).decode() == "user-1:pä:ss"
    assert seen.target == "/a"
    assert call({"user": "a:b"}, basic={"username": "{user}"}).error.code == "invalid_argument"


@pytest.mark.parametrize("value", ["private\r\nX-Admin: 1", "private\n b", "private\x00"])
def test_an_argument_cannot_split_a_header(call, upstream, value):
    outcome = call({"x": value}, headers={"X-Note": "{x}"})
    assert (outcome.error.code, outcome.unsettled, upstream.requests) == ("invalid_argument", False, [])
    assert "private" not in outcome.error.message


def test_text_beyond_ascii_is_sent_as_utf8(call, upstream):
    call({"x": "東京\n"}, path="/café au lait", headers={"X-City": "{x}"})
    assert upstream.requests[0].headers["X-City"].encode("latin-1").decode() == "東京"
    assert upstream.requests[0].target == "/caf%C3%A9%20au%20lait"


def test_cookies_and_proxy_variables_are_ignored(call, upstream, monkeypatch):
    upstream.on("/a", Reply({}, headers={"Set-Cookie": "session=1"}))
    with Upstream() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        call()
        call()
    assert proxy.requests == []
    assert [seen.headers["Cookie"] for seen in upstream.requests] == [None, None]


@pytest.mark.parametrize("text", ["null", "false", "0", '""', '{"b":2.0,"a":123456789012345678901234567890}'])
def test_json_comes_back_exactly(call, upstream, text):
    upstream.on("/a", Reply(text.encode()))
    outcome = call()
    assert (encode(outcome.result), outcome.error) == (text, None)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (typed("application/hal+json; charset=UTF-8", b'\xef\xbb\xbf{"a":1}'), {"a": 1}),
        (typed("Application/JSON", '["é"]'.encode("utf-16")), ["é"]),
        (Reply(rb'{"\udc00":"a\ud83d","b":"\ud83d\ude00"}'), {"\ufffd": "a\ufffd", "b": "😀"}),
        (Reply(b'"\xff"'), "\ufffd"),
        (typed("text/plain; charset=iso-8859-1", b"caf\xe9"), "café"),
        (typed("text/plain; charset=nonsense", "é".encode()), "é"),
        (typed("text/plain", b"[1]"), "[1]"),
        (typed("application/atom+xml", b"<a/>"), "<a/>"),
        (typed("image/png", b""), None),
        (Reply(b"\n"), None),
        (Reply(b"", 204), None),
        (Reply(gzip.compress(b"[1]"), headers={"Content-Encoding": "gzip"}), [1]),
        (
            Reply(gzip.compress(b"[1") + gzip.compress(b"]") + b"\0", headers={"Content-Encoding": "gzip"}),
            [1],
        ),
        (Reply(zlib.compress(b"[1]"), headers={"Content-Encoding": "deflate"}), [1]),
        (Reply(zlib.compress(b"[1]", wbits=-15), headers={"Content-Encoding": "deflate"}), [1]),
    ],
)
def test_a_reply_is_read_by_its_type(call, upstream, reply, expected):
    upstream.on("/a", reply)
    outcome = call()
    assert (outcome.result, outcome.error, outcome.is_file) == (expected, None, False)


def test_a_head_request_gives_null(call):
    outcome = call(method="HEAD")
    assert (outcome.result, outcome.error) == (None, None)


@pytest.mark.parametrize(
    ("media_type", "disposition", "name"),
    [
        ("image/png", None, None),
        ("text/csv", 'attachment; filename="../a.csv"', "a.csv"),
        ("application/json", "attachment; filename*=UTF-8''%C3%A9.json", "é.json"),
    ],
)
def test_anything_else_is_a_file_unless_text_is_asked_for(call, upstream, media_type, disposition, name):
    upstream.on("/a", typed(media_type, b"[1]", **{"Content-Disposition": disposition}))
    outcome = call()
    assert outcome.is_file
    assert outcome.result == {"file": {"media_type": media_type, "name": name, "base64": "WzFd"}}
    assert call(response="text").result == "[1]"


@pytest.mark.parametrize(
    "text",
    ['{"a":', "[NaN]", "-Infinity", "1e999", "9" * 5000, "[" * 201 + "]" * 201, "[" * 60_000],
    ids=lambda text: f"{text[:9]}x{len(text)}",
)
def test_unusable_json_fails_a_read_but_not_a_write(call, upstream, text):
    upstream.on("/a", Reply(text.encode()))
    read, write = call(), call(method="POST")
    assert (read.error.code, read.error.body) == ("bad_reply", text)
    assert (write.error, write.result) == (None, text)


@pytest.mark.parametrize(
    "reply",
    [
        typed("text/plain", b"half", **{"Content-Length": 8}),
        typed("text/plain", b"not gzip", **{"Content-Encoding": "gzip"}),
    ],
)
def test_a_broken_body_fails_a_read_but_not_a_write(call, upstream, reply):
    upstream.on("/a", reply)
    assert call().error.code == "bad_reply"
    write = call(method="POST")
    assert (write.error, write.incomplete) == (None, True)


@pytest.mark.parametrize(("extra", "oversized"), [(0, False), (1, True), (40 * limits.MEBIBYTE, True)])
def test_reading_stops_at_the_limit_after_decompression(call, upstream, extra, oversized):
    body = gzip.compress(b"a" * (limits.RESULT_BYTES + extra), 1)
    upstream.on("/a", typed("text/plain", body, **{"Content-Encoding": "gzip"}))
    outcome = call()
    assert (len(outcome.result), outcome.oversized) == (limits.RESULT_BYTES, oversized)


def test_a_failure_has_the_status_the_wait_and_the_body(call, upstream):
    upstream.on("/a", Reply(b"x" * 100_000, 429, {"Retry-After": "7"}))
    error = call().error
    assert (error.code, error.status, error.retry_after, error.body) == ("http_status", 429, 7, "x" * 65_536)
    upstream.on("/a", Reply(b"", 503, {"Retry-After": formatdate(time.time() + 100, usegmt=True)}))
    assert 80 < call().error.retry_after <= 100
    upstream.on("/a", Reply(b"", 503, {"Retry-After": "nan"}))
    assert call().error.retry_after is None


@pytest.mark.parametrize("status", [200, 202, 206, 400, 500, 502, 503, 504])
def test_a_write_is_sent_once_and_its_status_says_whether_it_is_settled(call, upstream, status):
    upstream.on("/a", Reply({}, status))
    outcome = call(method="PUT")
    assert (outcome.unsettled, outcome.incomplete) == (status == 202 or status >= 500, status in (202, 206))
    assert len(upstream.requests) == 1


def test_a_write_without_a_reply_is_unsettled_and_not_repeated(call, upstream):
    upstream.on("/a", HANG_UP)
    outcome = call(method="DELETE")
    assert (outcome.error.code, outcome.unsettled, len(upstream.requests)) == ("connection_failed", True, 1)


@pytest.mark.parametrize(
    ("method", "status", "then"),
    [("GET", 301, "GET"), ("POST", 303, "GET"), ("DELETE", 302, "GET"), ("POST", 307, "POST")],
)
def test_a_redirect_within_the_origin_is_followed(call, upstream, method, status, then):
    upstream.on("/a", redirect(status, "b?x=1"))
    assert call({"n": 1}, method=method, headers={"Authorization": "Bearer t"}).result == {"run": 2}
    last = upstream.requests[-1]
    assert (last.method, last.target, last.headers["Authorization"]) == (then, "/b?x=1", "Bearer t")
    assert bool(last.body) == (then == "POST")


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_to_another_origin_is_a_failure(call, upstream, status):
    with Upstream() as other:
        upstream.on("/a", redirect(status, other.url))
        assert [call(method=method).error.status for method in ("GET", "POST")] == [status, status]
    assert other.requests == []


@pytest.mark.parametrize("location", ["/a", "http://[", "file:///a"])
def test_a_looping_or_broken_redirect_is_a_failure(call, upstream, location):
    upstream.on("/a", redirect(302, location))
    assert call().error.status == 302


def test_a_moved_write_does_not_pass_for_done(call, upstream):
    upstream.on("/a", redirect(301, "/b"))
    assert (call(method="POST").error.status, len(upstream.requests)) == (301, 1)


def test_a_401_after_a_delivered_write_does_not_ask_for_a_renewal(call, upstream):
    upstream.on("/a", redirect(303, "/b"))
    upstream.on("/b", Reply({}, 401))
    error = call(method="POST").error
    assert error.status == 303
    assert "was delivered" in error.message


def test_the_http_runner_loads_no_sdk_engine_or_signer():
    script = "import sys, toolstash.runners.http.runner, toolstash.rules.signing; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"boto3", "botocore", "_quickjs", "jwt", "cryptography"} & set(loaded.split())
