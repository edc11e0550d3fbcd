"""Previews, the search, tools that do both and prefetching, where they meet one another and the rest."""

import pytest

from tests.integration.test_mcp import MODERN, Endpoint
from tests.integration.test_previews import FOR_MODEL, ORDERS, id_in, last_id, reading
from tests.support.tools import TTL, calling, is_history, read, served, write
from tests.support.upstream import Reply
from toolstash.definitions.limits import HOUR

GETS_READ = {"when": "op == 'get'"}
SAME_ID = [{"tool": "get", "arguments": "{id: arguments.id}"}]


@pytest.fixture
def apply(stack, upstream):
    def apply(tools, **settings):
        stack.apply(for_models={"result_chars": 2_000, "tools": "search"}, tools=tools, **settings)
        return Endpoint(stack, MODERN)

    upstream.on("/read", ORDERS)
    return apply


def fetched(stack, upstream):
    stack.finish_started()
    return [request.json for request in upstream.seen("/get")]


@pytest.mark.parametrize("history", ["full", "summary"])
def test_collecting_a_call_that_has_ended_gives_the_preview_that_it_gave(upstream, apply, history):
    mcp = apply({"read": read(upstream)}, history=history)
    for _ in ("miss", "hit"):
        shown = mcp.call("call_read_tool", {"tool": "read"})["structuredContent"]
        collected = mcp.call("get_call_result", {"id": id_in(shown["notice"])})
        assert collected["structuredContent"] == shown


def test_collecting_gives_no_long_result_to_another_or_once_it_is_hidden(stack, upstream, apply):
    apply({"read": read(upstream)}, history="summary")
    path = f"/calls/{stack.call('read', person='ann')['id']}"
    assert stack.gateway("GET", path, person="ann").json["result"] == ORDERS
    assert stack.gateway("GET", path, person="bob").status == 404
    apply({"read": read(upstream, hide_output=True)}, history="summary")
    assert stack.gateway("GET", path, person="ann").json["result"] is None


def test_a_stale_preview_can_be_read_after_stale_if_error_was_lengthened(stack, upstream, apply):
    apply({"read": read(upstream, reuse={"ttl": 60, "stale_if_error": 60})}, history="summary")
    stack.call("read")
    apply({"read": read(upstream, reuse={"ttl": 60, "stale_if_error": 3 * HOUR})}, history="summary")
    stack.advance(2 * HOUR)
    upstream.on("/read", Reply({}, 503))
    stale = stack.call("read", headers=FOR_MODEL)
    assert (stale["cache"]["status"], "preview" in stale, last_id(stack, stale)) == ("stale", True, 299)


@pytest.mark.parametrize("keyed", [{}, {"Idempotency-Key": "k"}], ids=["plain", "with a key"])
def test_a_write_that_fell_in_a_gap_of_the_history_is_given_whole(stack, upstream, apply, keyed):
    apply({"write": write(upstream, "/read")})
    with stack.failing(is_history):
        call = stack.call("write", headers=FOR_MODEL | keyed)
    assert (call["result"], "preview" in call, len(upstream.requests)) == (ORDERS, False, 1)


@pytest.mark.parametrize("name", ["read_result", "find_tools", "get_call_result"])
def test_a_built_in_tool_that_is_called_through_another_is_not_said_to_be_missing(upstream, apply, name):
    refused = apply({"read": read(upstream)}).call("call_read_tool", {"tool": name})
    assert refused["isError"]
    assert f"{name} is built in; call it directly" in refused["content"][0]["text"]


def test_an_argument_beside_call_tools_own_is_refused_and_not_dropped(upstream, apply):
    mcp = apply({"write": write(upstream)})
    for beside in ({"id": 4}, {"args": {"id": 4}}, {"refresh": True}):
        assert mcp.call("call_tool", {"tool": "write", **beside})["isError"]
    assert upstream.requests == []


def test_a_found_statement_waits_for_approval_runs_once_and_overtakes_a_preview(stack, upstream, apply):
    mcp = apply({"query": read(upstream, read_only=GETS_READ, approval=True)}, history="summary")
    before = mcp.call("call_read_tool", {"tool": "query", "arguments": {"op": "get"}})

    def put():
        asked = {"tool": "query", "arguments": {"op": "put"}}
        return mcp.call("call_tool", asked, meta={"toolstash/idempotency_key": "k"})["structuredContent"]

    waiting = put()
    assert (put(), len(upstream.requests)) == (waiting, 1)
    stack.admin("POST", f"/calls/{waiting['id']}/approve", {"reason": "Go ahead."})
    collected = mcp.call("get_call_result", {"id": waiting["id"]})["structuredContent"]
    assert (put(), len(upstream.requests)) == (collected, 2)
    assert "Go ahead." in collected["notice"]
    assert last_id(stack, {"id": id_in(collected["notice"])}) == 299
    assert "A write has overtaken" in reading(stack, {"id": id_in(str(before))}).json["notice"]


@pytest.mark.parametrize("timeout", [25, 60], ids=["in the request", "in the worker"])
def test_a_tools_test_starts_no_prefetch(stack, upstream, apply, timeout):
    tests = [{"name": "first", "arguments": {"id": 1}}]
    listing = read(upstream, timeout=timeout, prefetch=SAME_ID, tests=tests)
    apply({"list": listing, "get": read(upstream, "/get")})
    assert stack.admin("POST", "/tools/list/test", {}).json["items"][0]["passed"]
    assert fetched(stack, upstream) == []
    stack.call("call_tool", {"tool": "list", "arguments": {"id": 2}})
    assert fetched(stack, upstream) == [{"id": 2}]


def test_no_expression_reaches_a_hidden_triggers_result(stack, upstream, apply):
    rules = [{"tool": "get", "arguments": "{id: values(@)}"}]
    apply({"list": read(upstream, hide_output=True, prefetch=rules), "get": read(upstream, "/get")})
    stack.call("list", {"id": 3})
    assert fetched(stack, upstream) == [{"id": [{"id": 3}, None]}]


def test_a_found_call_fetches_ahead_only_the_reads_that_its_key_may_make(stack, upstream, apply):
    upstream.on("/list", [{"op": "put"}, {"op": "get"}, {"tool": "write"}])
    rules = [{"tool": "get", "arguments": "result"}]
    both = read(upstream, "/get", read_only=GETS_READ, approval=True)
    apply({"list": read(upstream, "/list", prefetch=rules), "get": both, "write": write(upstream)})
    stack.call("call_read_tool", {"tool": "list"}, key=stack.new_key(person="ann", tools=["list"]))
    assert fetched(stack, upstream) == []
    stack.call("call_read_tool", {"tool": "list"}, person="ann")
    assert (fetched(stack, upstream), upstream.seen("/write")) == ([{"op": "get"}], [])
    assert stack.admin("GET", "/calls?status=awaiting_approval").json["items"] == []
    ready = stack.call("call_read_tool", {"tool": "get", "arguments": {"op": "get"}}, person="ann")
    assert served(ready) == "hit"


def test_call_read_tool_refuses_a_tool_that_may_pass_on_a_write(upstream, apply):
    mcp = apply({"query": read(upstream, read_only=GETS_READ), "report": calling("query")})
    assert mcp.call("call_read_tool", {"tool": "report", "arguments": {"op": "put"}})["isError"]
    assert upstream.requests == []


def test_a_shared_prefetched_preview_outlasts_the_erasure_of_whoever_caused_it(stack, upstream, apply):
    shared = read(upstream, reuse={"ttl": TTL, "share": "environment"})
    apply({"list": read(upstream, "/list", prefetch=SAME_ID), "get": shared})
    stack.call("list", {"id": 1}, person="ann")
    stack.finish_started()
    bobs = stack.call("get", {"id": 1}, person="bob", conversation="c")
    stack.admin("POST", "/erase", {"environment": "production", "account": "default", "person": "ann"})
    context = stack.gateway("GET", "/context?tokens=9000", person="bob", conversation="c").json
    assert (served(bobs), id_in(context["text"])) == ("hit", bobs["id"])
    assert [last_id(stack, bobs, person=person) for person in ("bob", "ann")] == [299, 404]


def test_a_prefetch_does_not_pass_the_approval_of_a_filler_that_it_needs(stack, upstream, apply):
    get = read(upstream, "/get")
    get["http"]["headers"] = {"X-Session": "${cache:session}"}
    login = write(upstream, "/login", reuse={"cache": "session"}, approval=True)
    apply(
        {"list": read(upstream, prefetch=SAME_ID), "get": get, "login": login},
        caches={"session": {"description": "Who is logged in."}},
    )
    stack.call("list", {"id": 1})
    assert (fetched(stack, upstream), upstream.seen("/login")) == ([], [])
    assert stack.admin("GET", "/calls?status=awaiting_approval").json["items"] == []
