"""A result that isn't whole and current says so, also to a model that is shown only `structuredContent`."""

import pytest

from tests.integration.test_mcp import LEGACY, MODERN, Endpoint
from tests.support.tools import read, write
from tests.support.upstream import Reply
from toolstash.definitions import limits


@pytest.fixture(params=[MODERN, LEGACY])
def mcp(request, stack, upstream):
    stale = read(upstream, reuse={"ttl": 60, "stale_if_error": 600})
    stack.apply(tools={"read": stale, "write": write(upstream)})
    return Endpoint(stack, request.param)


def noticed(result):
    """The value, and the notice, which is also the text block after the value's own."""
    assert list(result["structuredContent"]) == ["notice", "result"]
    assert result["structuredContent"]["notice"] == result["content"][1]["text"]
    return result["structuredContent"]["result"], result["structuredContent"]["notice"]


def test_a_stale_result_has_a_notice_and_a_plain_hit_has_none(stack, upstream, mcp):
    upstream.on("/read", {"stock": 3})
    assert [mcp.call("read")["structuredContent"] for _ in range(2)] == [{"stock": 3}] * 2
    stack.advance(61)
    upstream.on("/read", Reply({}, 503))
    value, notice = noticed(mcp.call("read"))

    assert value == {"stock": 3}
    assert "may be out of date" in notice


def test_a_first_page_has_a_notice_on_a_miss_and_on_a_hit(upstream, mcp):
    upstream.on("/read", Reply([1, 2], headers={"Link": "</read?page=2>; rel=next"}))

    for status in ("miss", "hit"):
        result = mcp.call("read")
        value, notice = noticed(result)
        assert (result["_meta"]["toolstash/cache"]["status"], value) == (status, [1, 2])
        assert "more pages" in notice


def test_a_result_that_was_cut_has_a_notice(upstream, mcp):
    upstream.on("/write", "x" * (limits.RESULT_BYTES + 10))

    assert "the rest has been cut" in noticed(mcp.call("write"))[1]


def test_no_tool_lists_an_output_schema_that_a_notice_would_break(mcp):
    tools = mcp.result("tools/list")["tools"]

    assert [tool.get("outputSchema") for tool in tools] == [None] * 3
