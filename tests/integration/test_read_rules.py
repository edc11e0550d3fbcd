"""A tool whose `read_only` is a rule: each call is a read or a write in every respect."""

import subprocess
import sys

import pytest

from tests.support.tools import TIMEOUT, TTL, calling, is_bump, kept, read, served, write
from tests.support.upstream import Reply

SQL = {"sql": "query", "dialect": "postgres"}
SELECT, INSERT = {"query": "SELECT * FROM orders"}, {"query": "INSERT INTO orders VALUES (1)"}
NOW = {"query": "SELECT now()"}
CACHE_ID = "0b0e1c52-3f5b-4c0a-9d53-6a1f0c6f7a11"


def both(upstream, rule=SQL, query=None, **settings):
    return {
        "parameters": {"type": "object", "properties": {"query": query or {}, "id": {}}},
        "http": {"method": "POST", "url": upstream.url + "/query"},
        "timeout": TIMEOUT,
        "read_only": rule,
        "reuse": {"ttl": TTL},
        **settings,
    }


def turn(stack, *calls):
    body = {"calls": [{"tool": "query", "arguments": arguments} for arguments in calls]}
    return stack.gateway("POST", "/calls", body).json["items"]


@pytest.mark.parametrize(
    ("rule", "reading", "writing"),
    [
        (SQL, SELECT, INSERT),
        (SQL, SELECT, {"query": "SELECT * FROM"}),
        (SQL, SELECT, {"query": ["SELECT 1"]}),
        (SQL, SELECT, {}),
        (SQL, SELECT, {"query": "SELECT 1" + " " * 20_000}),
        ({"graphql": "query"}, {"query": "{ orders { id } }"}, {"query": "mutation { cancel }"}),
        ({"when": "query == 'GET'"}, {"query": "GET"}, {"query": "POST"}),
        ({"when": "starts_with(query, 'get')"}, {"query": "get_order"}, {"query": 7}),
    ],
)
def test_a_read_is_reused_and_a_write_runs_each_time_and_drops_it(stack, upstream, rule, reading, writing):
    stack.apply(tools={"query": both(upstream, rule)})
    calls = [stack.call("query", each) for each in (reading, reading, writing, writing, reading)]

    assert [call["cache"]["status"] for call in calls] == ["miss", "hit", "bypass", "bypass", "miss"]
    assert [call["result"]["run"] for call in calls] == [1, 1, 2, 3, 4]
    assert calls[-1]["cache"]["invalidated_by"] == "query"


def test_a_read_drops_no_other_result(stack, upstream):
    stack.apply(tools={"query": both(upstream), "read": read(upstream)})
    stack.call("read")
    stack.call("query", SELECT)
    stack.call("query", NOW)
    assert served(stack.call("read")) == "hit"


def test_reads_take_reads_and_writes_take_writes(stack, upstream):
    stack.apply(tools={"query": both(upstream, reads=["shop:{id}"], writes=["shop:{id}"])})
    stack.call("query", SELECT | {"id": 1})
    stack.call("query", INSERT | {"id": 2})
    assert served(stack.call("query", SELECT | {"id": 1})) == "hit"
    stack.call("query", INSERT | {"id": 1})
    assert served(stack.call("query", SELECT | {"id": 1})) == "invalidated"


def test_a_read_without_records_is_reached_by_writes_that_declare_theirs(stack, upstream):
    stack.apply(tools={"query": both(upstream, writes=["a"]), "write": write(upstream, writes=["b"])})
    for tool in ("write", "query"):
        stack.call("query", SELECT)
        assert served(stack.call("query", SELECT)) == "hit"
        stack.call(tool, INSERT)
        assert served(stack.call("query", SELECT)) == "invalidated"


def test_only_a_write_waits_for_approval(stack, upstream):
    stack.apply(tools={"query": both(upstream, approval=True)})
    assert [served(stack.call("query", SELECT)) for _ in range(2)] == ["cold", "hit"]
    waiting = stack.call("query", INSERT)
    assert (waiting["status"], len(upstream.requests)) == ("awaiting_approval", 1)

    assert stack.admin("POST", f"/calls/{waiting['id']}/approve").json["status"] == "succeeded"
    assert served(stack.call("query", SELECT)) == "invalidated"


def test_a_long_read_runs_in_the_worker_without_approval(stack, upstream):
    stack.apply(tools={"query": both(upstream, approval=True, timeout=120)})
    assert [served(stack.call("query", SELECT)) for _ in range(2)] == ["cold", "hit"]
    assert len(stack.worker_events) == 1


def test_a_queued_read_that_an_edit_makes_a_write_does_not_pass_its_approval(stack, upstream):
    stack.apply(tools={"query": both(upstream, {"when": "query"}, approval=True, timeout=120)})

    def edit_first(request, send):
        if request.operation == "Invoke":
            stack.apply(tools={"query": both(upstream, approval=True, timeout=120)})
        return send()

    with stack.intercepting(edit_first):
        assert stack.call("query", INSERT)["error"]["code"] == "edited"
    assert upstream.requests == []


def test_a_turn_keeps_its_order_around_a_write(stack, upstream):
    stack.apply(tools={"query": both(upstream)})
    assert [item["result"]["run"] for item in turn(stack, SELECT, INSERT, SELECT, SELECT)] == [1, 2, 3, 3]


def test_a_turns_reads_share_one_step(stack, upstream):
    stack.apply(tools={"query": both(upstream)})
    selects = [SELECT | {"id": number} for number in range(4)]
    turn(stack, *selects)
    with stack.counting() as requests:
        assert set(map(served, turn(stack, *selects))) == {"hit"}
    assert len(requests) == 2


def test_a_default_is_judged(stack, upstream):
    stack.apply(tools={"query": both(upstream, {"when": "query != 'DELETE'"}, {"default": "DELETE"})})
    assert [stack.call("query")["result"]["run"] for _ in range(2)] == [1, 2]


def test_an_argument_that_stands_for_a_caches_value_makes_a_write(stack, upstream):
    upstream.on("/read", "DELETE")
    tool = both(upstream, {"when": "query != 'DELETE'"}, accepts_caches=["verb"])
    stack.apply(
        caches={"verb": {"description": "A verb", "id": CACHE_ID}},
        tools={"query": tool, "verb": read(upstream, reuse={"cache": "verb"}, reads=[])},
    )
    for _ in range(2):
        stack.call("query", {"query": CACHE_ID})
    assert [seen.json["query"] for seen in upstream.seen("/query")] == ["DELETE", "DELETE"]


def test_a_nested_call_has_its_own_kind(stack, upstream):
    stack.apply(tools={"query": both(upstream), "outer": calling("query")})
    assert [served(stack.call("outer", SELECT)) for _ in range(2)] == ["cold", "hit"]
    assert [kept(stack.call("outer", INSERT)) for _ in range(2)] == ["wrote", "wrote"]
    assert served(stack.call("outer", SELECT)) == "invalidated"


def test_a_nested_write_cannot_pass_its_approval_even_if_caught(stack, upstream):
    code = {"source": "try { return await tools.query(args) } catch { return 0 }", "tools": ["query"]}
    stack.apply(tools={"query": both(upstream, approval=True), "outer": calling("query", code=code)})
    assert stack.call("outer", SELECT)["result"] == {"run": 1}
    assert stack.call("outer", INSERT)["error"]["code"] == "nested_approval"
    assert len(upstream.requests) == 1


def test_only_a_write_is_refused_a_redaction_marker(stack, upstream):
    stack.apply(secrets={"token": {}}, tools={"query": both(upstream)})
    statuses = [
        stack.gateway("POST", "/tools/query/calls", {"arguments": {"query": text}}).status
        for text in ("SELECT '[redacted:token]'", "UPDATE t SET a = '[redacted:token]'")
    ]
    assert statuses == [200, 422]


def test_only_a_write_that_fails_may_have_taken_effect(stack, upstream):
    upstream.on("/query", Reply("down", 502))
    stack.apply(tools={"query": both(upstream)})
    for arguments in (SELECT, INSERT):
        stack.call("query", arguments, conversation="chat")
    entries = stack.gateway("GET", "/context", conversation="chat").json["entries"]
    assert [entry["arguments"] for entry in entries] == [INSERT]


def test_a_conversation_keeps_each_write_and_outdates_a_read(stack, upstream):
    stack.apply(tools={"query": both(upstream, reads=["a"], writes=[])})
    for arguments in (SELECT, SELECT, INSERT, INSERT):
        stack.call("query", arguments, conversation="chat")
    stack.advance(TTL)
    entries = stack.gateway("GET", "/context", conversation="chat").json["entries"]
    seen = sorted((entry["arguments"]["query"][:6], entry["outdated"]) for entry in entries)
    assert seen == [("INSERT", False), ("INSERT", False), ("SELECT", True)]


def test_the_tool_list_does_not_call_it_read_only(stack, upstream):
    stack.apply(tools={"query": both(upstream)})
    [listed] = stack.gateway("GET", "/tools?format=mcp").json["items"]
    assert listed["annotations"]["readOnlyHint"] is False


def test_advice_proposes_reuse_for_the_reads_and_no_records(stack, upstream):
    rows = []

    def database(seen):
        if seen.json == INSERT:
            rows.append(1)
        return {"rows": rows}

    upstream.on("/query", database)
    stack.apply(tools={"query": both(upstream, reuse=None)})
    for _ in range(4):
        for arguments in (SELECT, SELECT, SELECT, INSERT, INSERT):
            stack.call("query", arguments)

    advice = stack.admin("POST", "/advice", {}).json
    replay = stack.admin("POST", "/backtest", {"definition": advice["definition"]}).json["total"]

    assert [proposal["id"] for proposal in advice["proposals"]] == ["reuse:query"]
    assert (replay["reads"], replay["hits"], replay["wrong"]) == (12, 8, 0)


@pytest.mark.parametrize(
    ("settings", "place", "words"),
    [
        ({"read_only": {}}, "read_only", "just one of"),
        ({"read_only": {"sql": "query", "when": "id"}}, "read_only", "just one of"),
        ({"read_only": "yes"}, "read_only", "true or false"),
        ({"read_only": {"sql": "qeury"}}, "read_only.sql", "did you mean"),
        ({"read_only": {"sql": "query", "dialect": "pg"}}, "read_only.dialect", "postgres"),
        ({"read_only": {"graphql": "query", "dialect": "mysql"}}, "read_only.dialect", "only for `sql`"),
        ({"read_only": {"when": "query =="}}, "read_only.when", "JMESPath"),
        ({"reuse": {"cache": "rows"}}, "reuse.cache", "may write"),
        ({"http": None, "caller": {}}, "read_only", "`caller`"),
        ({"http": {"url": "https://db.example/?q=DELETE+{query}"}}, "http.url", "nothing around it"),
        ({"http": {"url": "https://db.example/?q={query}{id}"}}, "http.url", "nothing around it"),
        (
            {"http": {"method": "POST", "url": "https://db.example", "body": {"q": "{query} FOR UPDATE"}}},
            "http.body.q",
            "nothing around it",
        ),
    ],
)
def test_a_rule_that_cannot_work_is_refused(stack, upstream, settings, place, words):
    definition = {"caches": {"rows": {"description": "Rows"}}, "tools": {"query": both(upstream) | settings}}
    errors = stack.admin("PUT", "", definition).json["errors"]
    assert words in {".".join(each["path"]): each["message"] for each in errors}[f"tools.query.{place}"]


@pytest.mark.parametrize("ending", ["?q={query}", "?q={query}&id={id}", "{?query,id}", "/{query}"])
def test_the_text_may_be_a_whole_field_of_a_url(stack, upstream, ending):
    stack.apply(tools={"query": both(upstream, http={"url": f"{upstream.url}/query{ending}"})})
    assert [stack.call("query", each)["result"]["run"] for each in (SELECT, SELECT, INSERT)] == [1, 1, 2]


def test_the_parsers_are_loaded_only_when_a_call_needs_one():
    program = "import sys, functions.gateway.handler; print({'sqlglot', 'graphql'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_call_says_why_it_was_not_looked_up(stack, upstream):
    stack.apply(tools={"query": both(upstream)})
    calls = [stack.call("query", each) for each in (NOW, NOW, INSERT)]
    assert [(served(call), call["result"]["run"]) for call in calls] == [
        ("volatile", 1),
        ("volatile", 2),
        ("write", 3),
    ]


def test_a_result_made_from_a_volatile_read_is_not_stored(stack, upstream):
    stack.apply(tools={"query": both(upstream, approval=True), "outer": calling("query")})
    assert [kept(stack.call("outer", NOW)) for _ in range(2)] == ["volatile", "volatile"]


def test_a_key_that_is_only_for_a_write_costs_a_read_nothing(stack, upstream):
    stack.apply(tools={"query": both(upstream)})
    key = {"Idempotency-Key": "if-write-1"}
    stack.call("query", SELECT)
    with stack.counting() as requests:
        assert served(stack.call("query", SELECT, headers=key)) == "hit"
    first, again = (stack.call("query", INSERT, headers=key) for _ in range(2))
    assert (len(requests), again["id"], len(upstream.requests)) == (2, first["id"], 2)

    stack.apply(tools={"query": both(upstream, {"when": "query"})})
    assert stack.call("query", INSERT, headers=key)["id"] == first["id"]


def test_only_a_read_is_fetched_ahead(stack, upstream):
    stack.runs_worker = False
    upstream.on("/read", [INSERT, NOW, SELECT])
    listing = read(upstream, prefetch=[{"tool": "query", "arguments": "result"}])
    stack.apply(tools={"query": both(upstream, approval=True), "list": listing})
    stack.call("list")
    stack.run_worker(*stack.worker_events)

    assert served(stack.call("query", SELECT)) == "hit"
    assert [seen.json for seen in upstream.seen("/query")] == [SELECT]


def test_call_read_tool_takes_a_read_and_refuses_a_write(stack, upstream):
    stack.apply(tools={"query": both(upstream)}, for_models={"tools": "search"})
    for arguments in (SELECT, INSERT):
        params = {"name": "call_read_tool", "arguments": {"tool": "query", "arguments": arguments}}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        reply = stack.gateway("POST", "/mcp", request).json["result"]
        assert reply.get("isError", False) == (arguments is INSERT)
    assert [seen.json for seen in upstream.requests] == [SELECT]


def test_importing_again_keeps_the_owners_rule(stack, upstream):
    parameter = {"name": "query", "in": "query", "schema": {"type": "string"}}
    paths = {"/query": {"post": {"operationId": "query", "parameters": [parameter]}}}
    document = {"openapi": "3.0.3", "servers": [{"url": upstream.url}], "paths": paths}
    request = {"kind": "openapi", "as": "db", "document": document, "replace": True}
    stack.admin("POST", "/import", request)
    definition = stack.admin("GET", "").json
    definition["tools"]["query"] |= {"read_only": SQL, "reuse": {}}
    stack.apply(**definition)

    assert stack.admin("POST", "/import", request).json["imported"] == ["query"]
    assert [served(stack.call("query", each)) for each in (SELECT, SELECT, INSERT)] == [
        "cold",
        "hit",
        "write",
    ]


def test_a_tool_that_is_not_applied_yet_is_tested_with_each_calls_own_kind(stack, upstream):
    tools = {"read": read(upstream, reads=["a"])}
    stack.apply(tools=tools)
    stack.call("read")

    def passes(arguments, **settings):
        tool = both(upstream, writes=["b"], tests=[{"name": "it", "arguments": arguments}], **settings)
        draft = {"definition": {"tools": tools | {"query": tool}}}
        return stack.admin("POST", "/tools/query/test", draft).json["items"][0]["passed"]

    assert (passes(SELECT, approval=True), passes(INSERT, approval=True)) == (True, False)
    assert served(stack.call("read")) == "hit"
    assert passes(INSERT)
    assert served(stack.call("read")) == "invalidated"


def test_while_the_store_fails_a_write_is_not_sent(stack, upstream):
    stack.apply(tools={"query": both(upstream)})
    with stack.failing(is_bump):
        assert stack.call("query", SELECT)["status"] == "succeeded"
        assert stack.gateway("POST", "/tools/query/calls", {"arguments": INSERT}).status == 503
    assert len(upstream.requests) == 1
