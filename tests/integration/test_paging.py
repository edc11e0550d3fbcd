"""Lists that come in pages: joined by `paginate`, and never passed off as whole when they aren't."""

import json
import secrets
import time

import pytest

from tests.support.tools import calling, kept, served
from tests.support.upstream import HANG_UP, Reply, Upstream
from toolstash.definitions import limits

LINK = {"next": "link"}
CURSOR = {"next": {"cursor": "next", "parameter": "after"}, "items": "items"}
PARAMETERS = {"type": "object", "properties": {"state": {}, "after": {}}}
KEY = "key-0123456789"


def linked(pages, **instead):
    """Answers `?page=N` with `[N]`, or with what `page_N` gives."""

    def answer(request):
        number = int(request.query.get("page", 1))
        link = f'</list?page=1>; rel="first", <?page={number + 1}&ids=1,2>; title="a, b"; rel="next"'
        reply = instead.get(f"page_{number}", [number])
        if isinstance(reply, Reply) or reply is HANG_UP:
            return reply
        return Reply(reply, headers={"Link": link if number < pages else None})

    return answer


def by_cursor(pages):
    """`pages` maps each cursor, in the query or in the body, to its page."""
    return lambda request: pages[(request.json["variables"] if request.body else request.query).get("after")]


@pytest.fixture
def define(stack, upstream):
    def define(answer, paginate, http=None, **settings):
        upstream.on("/list", answer)
        http = {"url": upstream.url + "/list", "paginate": paginate, **(http or {})}
        stack.apply(secrets={"key": {}}, tools={"list": {"http": http, "reuse": {}, **settings}})

    return define


def test_pages_are_joined_before_select_and_reused_as_one(stack, upstream, define):
    define(linked(3), LINK, select="reverse(@)")
    miss, hit = stack.call("list"), stack.call("list")

    assert (miss["result"], hit["result"], served(hit)) == ([3, 2, 1], [3, 2, 1], "hit")
    assert ("next_page" not in miss, len(upstream.requests)) == (True, 3)


@pytest.mark.parametrize(
    ("paginate", "fetched"), [(None, [1]), (LINK | {"max_pages": 2}, [1, 2]), (LINK, list(range(1, 11)))]
)
def test_a_call_and_its_hit_name_the_page_that_was_not_fetched(stack, define, paginate, fetched):
    define(linked(99), paginate)

    for call in (stack.call("list"), stack.call("list")):
        assert (call["result"], call["next_page"]) == (fetched, {"page": str(len(fetched) + 1), "ids": "1,2"})


@pytest.mark.parametrize("parameters", [PARAMETERS, None], ids=["argument", "query field"])
@pytest.mark.parametrize("end", [None, "", 0])
def test_a_cursor_is_followed_past_an_empty_page_to_its_end(stack, define, parameters, end):
    pages = {
        None: {"items": [1], "next": "a&b"},
        "a&b": {"items": [], "next": 7},
        "7": {"items": [2], "next": end},
    }
    define(by_cursor(pages), CURSOR, parameters=parameters)

    assert stack.call("list")["result"] == [1, 2]


def test_a_cursor_goes_into_a_body_where_the_tool_puts_its_argument(stack, define):
    pages = {None: {"items": [1], "next": "a"}, "a": {"items": [2], "next": "b"}, "b": {"items": [3]}}
    http = {"method": "POST", "body": {"variables": {"after": "{after}"}}}
    define(by_cursor(pages), CURSOR | {"max_pages": 2}, http, parameters=PARAMETERS)
    first = stack.call("list")

    assert (first["result"], first["next_page"]) == ([1, 2], {"after": "b"})
    assert stack.call("list", first["next_page"])["result"] == [3]


def test_a_cursor_without_a_parameter_is_a_url(stack, upstream, define):
    pages = {None: {"value": [1], "more": upstream.url + "/list?after=a"}, "a": {"value": [2]}}
    define(by_cursor(pages), {"next": {"cursor": "more"}, "items": "value"})

    assert stack.call("list")["result"] == [1, 2]


def test_a_cursor_that_stays_the_same_ends_with_an_empty_page(stack, define):
    pages = iter([[1], [2], [3], []])
    define(lambda request: {"items": next(pages), "next": "scroll"}, CURSOR)
    call = stack.call("list")

    assert (call["result"], "next_page" in call) == ([1, 2, 3], False)


def test_a_server_that_ignores_the_cursor_gives_no_doubled_list(stack, define):
    define({"items": [1], "next": "a"}, CURSOR)

    assert "same page twice" in stack.call("list")["error"]["message"]


def test_paging_stays_on_the_origin_and_says_that_there_is_more(stack, define):
    with Upstream() as elsewhere:
        define(Reply([1], headers={"Link": f"<{elsewhere.url}/list?page=2>; rel=next"}), LINK)
        call = stack.call("list")

    assert (call["result"], call["next_page"], elsewhere.requests) == ([1], {"page": "2"}, [])


@pytest.mark.parametrize("link", ["?page=2", f"?page=2&key={KEY}"])
def test_a_key_in_the_query_reaches_every_page_and_no_caller(stack, upstream, define, link):
    reply = Reply([1], headers={"Link": f"<{link}>; rel=next"})
    last = Reply([2], headers={"Link": f"<{link.replace('page=2', 'page=3')}>; rel=next"})
    define(linked(9, page_1=reply, page_2=last), LINK | {"max_pages": 2}, {"query": {"key": "${secret:key}"}})
    stack.set_secret("key", KEY)

    assert stack.call("list")["next_page"] == {"page": "3"}
    assert [each.query["key"] for each in upstream.requests] == [KEY, KEY]


@pytest.mark.parametrize(
    ("page", "code"),
    [
        (Reply({}, 500), "http_status"),
        (HANG_UP, "connection_failed"),
        (Reply(b"", 202), "bad_reply"),
        (Reply(b"[2", headers={"Content-Length": 9}), "bad_reply"),
        ({"message": "Try later"}, "bad_reply"),
        ({"ok": False}, "fails_when"),
    ],
)
def test_one_failed_page_fails_the_call(stack, define, page, code):
    define(linked(3, page_2=page), LINK, fails_when="ok == `false`")
    call = stack.call("list")

    assert (call["error"]["code"], call["result"], kept(call)) == (code, None, "failed")
    assert call["error"]["message"].startswith("Page 2: ")


@pytest.mark.parametrize(
    "page", [{"ok": False}, {"error": "ratelimited", "items": []}, {"message": "Error: too many requests"}]
)
def test_a_page_that_looks_failed_is_not_taken_for_the_end(stack, define, page):
    define(by_cursor({None: {"items": [1], "next": "a"}, "a": page}), CURSOR | {"items": "items || `[]`"})
    call = stack.call("list")

    assert (call["error"]["code"], call["result"], kept(call)) == ("bad_reply", None, "failed")
    assert call["error"]["message"].startswith("Page 2: ")
    assert json.loads(call["error"]["body"]) == page


def test_a_last_page_may_leave_its_list_out(stack, define):
    pages = {None: {"items": [1], "next": "a"}, "a": {"ok": True}}
    define(by_cursor(pages), CURSOR | {"items": "items || `[]`"})
    call = stack.call("list")

    assert (call["result"], kept(call)) == ([1], "stored")


def test_fails_when_judges_the_pages_and_not_their_joined_list(stack, define):
    define({"ok": True, "items": [1]}, CURSOR, fails_when="!ok")

    assert stack.call("list")["result"] == [1]


def test_a_list_with_a_page_that_looks_failed_is_not_stored(stack, define):
    pages = {None: {"items": [1], "errors": ["One shard is down"], "next": "a"}, "a": {"items": [2]}}
    define(by_cursor(pages), CURSOR)
    call = stack.call("list")

    assert (call["result"], kept(call)) == ([1, 2], "looks_failed")


def test_the_pages_share_one_limit_of_size(stack, upstream, define):
    page = ["x" * (limits.RESULT_BYTES // 3)]
    define(linked(99, **{f"page_{number}": page for number in range(1, 11)}), LINK, select="length(@)")

    assert (stack.call("list")["error"]["code"], len(upstream.requests)) == ("result_too_large", 3)


def test_the_pages_share_one_timeout(stack, upstream, define, monkeypatch):
    clock, pages = time.time, linked(99)
    # Each page takes 4 s of the tool's 10.
    define(pages, LINK)
    monkeypatch.setattr(time, "time", lambda: clock() + 4 * len(upstream.requests))

    assert (stack.call("list")["error"]["code"], len(upstream.requests)) == ("timeout", 3)


@pytest.mark.parametrize(
    ("source", "result", "next_page"),
    [
        ("console.log('a'); return await tools.list({});", [1], {}),
        ("return [...await tools.list({}), ...await tools.list({number: 2})];", [1, 2], {}),
        (
            "return (await Promise.all([1, 2, 3].map((number) => tools.list({number})))).flat();",
            [1, 2, 3],
            None,
        ),
        ("await tools.list({number: 2}); return await tools.list({number: 3, state: 'open'});", [3], {}),
        (
            """const all = [];
            for (let next = {page: 1}; next; ) {
              const page = await tools.list({number: next.page});
              all.push(...page);
              next = nextPage(page);
            }
            return all;""",
            [1, 2, 3],
            None,
        ),
    ],
    ids=["one page", "two of three", "all at once", "another list's", "by nextPage"],
)
def test_code_is_told_of_the_next_page_and_its_callers_of_any_that_it_left(
    stack, upstream, source, result, next_page
):
    upstream.on("/list", linked(3))
    parameters = {"type": "object", "properties": {"number": {"type": "integer"}, "state": {}}}
    http = {"url": upstream.url + "/list", "query": {"page": "{number}"}}
    stack.apply(
        tools={
            "list": {"parameters": parameters, "http": http},
            "inner": {"code": {"source": source, "tools": ["list"]}, "reuse": {}, "timeout": 25},
            "outer": calling("inner"),
        }
    )

    calls = [stack.call(tool) for tool in ("inner", "inner", "outer")]

    assert [call["result"] for call in calls] == [result, result, [result]]
    assert [call.get("next_page") for call in calls] == [next_page] * 3
    assert served(calls[1]) == "hit"


def test_a_cursor_too_long_to_hand_on_still_shows_that_there_is_more(stack, define):
    define(lambda _: {"items": [1], "next": secrets.token_hex(500_000)}, CURSOR | {"max_pages": 1})

    calls = [stack.call("list") for _ in range(2)]

    assert [(served(call), call["next_page"]) for call in calls] == [("cold", {}), ("hit", {})]


@pytest.mark.parametrize(("max_pages", "status"), [(1_000, 200), (1_001, 422)])
def test_a_tool_fetches_1000_pages_at_most(stack, upstream, max_pages, status):
    upstream.on("/list", linked(10**9))
    http = {"url": upstream.url + "/list", "paginate": {"max_pages": max_pages}}

    assert stack.admin("PUT", "", {"tools": {"list": {"http": http, "timeout": 25}}}).status == status
    if status == 200:
        call = stack.call("list")
        assert (len(call["result"]), call["next_page"]["page"]) == (1_000, "1001")
