"""Only good results are reused. The rest are returned as usual, and say why they weren't stored."""

import pytest

from tests.support.tools import calling, kept, read, served, write
from tests.support.upstream import HANG_UP, Reply

LINK = "https://files.example/a.pdf?X-Amz-Date=20270101T000000Z&X-Amz-Expires=60&X-Amz-Signature=abc"
FILE = Reply(b"%PDF", headers={"Content-Type": "application/pdf"})
ONE_OF_EACH = [
    (Reply(status=500), "failed"),
    (Reply({"job": 1}, 202), "incomplete"),
    (Reply({"error": "busy"}), "looks_failed"),
    (FILE, "file"),
    (Reply({"link": LINK}), "expiring_link"),
]


def text(words):
    return Reply(words.encode(), headers={"Content-Type": "text/plain"})


def called_twice(stack, upstream, reply, **settings):
    """The first call, having checked that the second is a hit just where the first was stored."""
    upstream.on("/read", reply)
    stack.apply(tools={"read": read(upstream, **settings)})
    first, second = stack.call("read"), stack.call("read")
    assert (served(second), len(upstream.requests)) == (
        ("hit", 1) if kept(first) == "stored" else ("cold", 2)
    )
    assert second["result"] == first["result"]
    return first


@pytest.mark.parametrize("status", [304, 404, 429, 500])
def test_a_status_outside_2xx_is_a_failure(stack, upstream, status):
    call = called_twice(stack, upstream, Reply(status=status))

    assert (call["status"], call["error"]["status"], kept(call)) == ("failed", status, "failed")


@pytest.mark.parametrize("reply", [HANG_UP, Reply(b'{"cut": ')], ids=["no reply", "broken JSON"])
def test_an_unusable_reply_is_a_failure(stack, upstream, reply):
    call = called_twice(stack, upstream, reply)

    assert (call["status"], kept(call)) == ("failed", "failed")


@pytest.mark.parametrize(("status", "expected"), [(201, "stored"), (202, "incomplete"), (206, "incomplete")])
def test_an_incomplete_reply_is_returned_and_not_stored(stack, upstream, status, expected):
    call = called_twice(stack, upstream, Reply({"job": 1}, status))

    assert (call["status"], call["result"], kept(call)) == ("succeeded", {"job": 1}, expected)


@pytest.mark.parametrize(
    "body",
    [
        {"error": "busy"},
        {"errors": [{"code": 1}]},
        {"ok": False},
        {"success": False},
        "Error: busy",
        {"status": "error"},
        {"status": "OVER_QUERY_LIMIT"},
        {"statusCode": 500},
        {"errcode": 45009},
        {"isError": True},
        {"errorMessage": "busy"},
    ],
)
def test_what_looks_like_a_failure_is_returned_untrimmed(stack, upstream, body):
    reply, select = (text(body), None) if isinstance(body, str) else (body, "data")
    call = called_twice(stack, upstream, reply, select=select)

    assert (call["status"], call["result"], kept(call)) == ("succeeded", body, "looks_failed")


@pytest.mark.parametrize(
    "body",
    [
        "Database error: database is locked",
        "sqlite3.OperationalError: no such table: notes",
        "MCP error -32602: Invalid params",
        "Query failed: timeout",
        "\n❌ **Error**: busy",
        "[ERROR] busy",
        "Failed to connect to the database",
        "An unexpected error occurred.",
        'Traceback (most recent call last):\n  File "app.py"',
        '{"ok": false}',
        ["Error: busy", "Try later."],
        {"rows": [], "info": "Error: busy"},
        {"id": 1, "result": {"content": [{"type": "text", "text": "Error: busy"}]}},
        {"body": '{"message": "Database error: locked"}'},
    ],
)
def test_an_errors_text_is_known_in_any_wrapping(stack, upstream, body):
    call = called_twice(stack, upstream, text(body) if isinstance(body, str) else body)

    assert (call["result"], kept(call)) == (body, "looks_failed")


@pytest.mark.parametrize(
    "body",
    [
        {"error": None, "errors": [], "ok": True},
        {"error": 0, "errors": {}, "success": 0},
        {"log": {"error": "an old one"}},
        {"status": 200, "errcode": 0, "errorMessage": ""},
        "Errors: 0",
        "Error-free import",
        [{"error": "a row"}],
        "No Error here",
        "No error: all is well",
        "Tests failed: 0",
        "The third try gave this error: busy",
        {"id": 7, "title": "Error: can't log in", "body": "Failed to load the page"},
        {"issues": [{"number": 7, "body": "TypeError: x is undefined"}]},
        {"lines": ["Started", "Error: a line of a log"]},
    ],
)
def test_what_only_mentions_errors_is_stored(stack, upstream, body):
    assert kept(called_twice(stack, upstream, body)) == "stored"


def test_fails_when_sees_the_raw_result_and_fails_the_call(stack, upstream):
    body = {"state": "down", "data": 1}
    call = called_twice(stack, upstream, body, fails_when="state == 'down'", select="data")

    assert (call["status"], call["result"], kept(call)) == ("failed", None, "failed")
    assert (call["error"]["code"], call["error"]["body"]) == ("fails_when", '{"state":"down","data":1}')


def test_fails_when_replaces_the_guess(stack, upstream):
    call = called_twice(stack, upstream, {"errors": 3}, fails_when="state == 'down'", select="errors")

    assert (call["result"], kept(call)) == (3, "stored")


@pytest.mark.parametrize(
    ("select", "expected"), [("{id: id}", {"id": 1}), ("absent", None), ("log", {"error": "an old one"})]
)
def test_select_trims_what_is_stored_and_returned(stack, upstream, select, expected):
    body = {"id": 1, "link": LINK, "log": {"error": "an old one"}}
    call = called_twice(stack, upstream, body, select=select)

    assert (call["result"], kept(call)) == (expected, "stored")


@pytest.mark.parametrize(
    "settings",
    [{"select": "length(id)"}, {"fails_when": "length(id)"}, {"select": '`"\\ud800"`'}, {"select": "&id"}],
)
def test_an_expression_that_doesnt_fit_fails_a_read_and_hides_no_writes_result(stack, upstream, settings):
    upstream.on("/", {"id": 1})
    stack.apply(tools={"read": read(upstream, **settings), "write": write(upstream, **settings)})
    reading, writing = stack.call("read"), stack.call("write")

    assert (reading["error"]["code"], kept(reading)) == ("bad_expression", "failed")
    assert (writing["status"], writing["result"]) == ("succeeded", {"id": 1})


def test_a_file_is_returned_whole_and_not_stored(stack, upstream):
    call = called_twice(stack, upstream, FILE, select="data")

    assert call["result"] == {"file": {"media_type": "application/pdf", "name": None, "base64": "JVBERg=="}}
    assert kept(call) == "file"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"pages": [{"images": [LINK]}]}, "expiring_link"),
        ({LINK: 1}, "expiring_link"),
        (text(f'<a href="{LINK.replace("&", "&amp;")}">Invoice</a>'), "expiring_link"),
        ({"link": "https://files.example/a.pdf?version=2"}, "stored"),
    ],
    ids=["deep", "key", "in HTML", "lasting"],
)
def test_an_expiring_link_is_found_anywhere(stack, upstream, body, expected):
    assert kept(called_twice(stack, upstream, body)) == expected


@pytest.mark.parametrize(("reply", "reason"), ONE_OF_EACH, ids=[reason for _, reason in ONE_OF_EACH])
def test_a_parent_inherits_a_nested_flaw_even_if_it_ignores_the_result(stack, upstream, reply, reason):
    upstream.on("/read", reply)
    code = {"source": "await tools.read({}).catch(() => {}); return 1;", "tools": ["read"]}
    stack.apply(tools={"read": read(upstream), "middle": calling(code=code), "top": calling("middle")})
    call = stack.call("top")

    assert (call["result"], kept(call)) == ([1], reason)


@pytest.mark.parametrize("writes", [None, []])
def test_a_run_that_wrote_is_never_reused(stack, upstream, writes):
    stack.apply(tools={"write": write(upstream, writes=writes), "parent": calling("write")})

    assert [kept(stack.call("parent")) for _ in range(2)] == ["wrote", "wrote"]
    assert len(upstream.requests) == 2


def test_a_nested_read_with_reuse_off_is_no_obstacle(stack, upstream):
    stack.apply(tools={"read": read(upstream, reuse=None, read_only=True), "parent": calling("read")})

    assert [served(stack.call("parent")) for _ in range(2)] == ["cold", "hit"]


def test_a_tool_that_needs_approval_gets_no_hit_even_from_before(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    stack.apply(keep_results=True, tools={"read": read(upstream, approval=True)})

    for run in (2, 3):
        asked = stack.call("read")
        assert (asked["status"], served(asked)) == ("awaiting_approval", "approval")
        assert stack.admin("POST", f"/calls/{asked['id']}/approve").json["result"] == {"run": run}
