"""`for_models.tools: search`: a short list, `find_tools`, and calls of the tools that it finds."""

import json

import pytest

from tests.support.environments import ROOT
from tests.support.tool_queries import load_queries
from tests.support.tools import read, served, write
from toolstash.definitions import checks
from toolstash.definitions.models import AgentDefinition
from toolstash.rules.tool_search import ToolIndex

QUERIES = ROOT.parent / "shared/tool-search"
SEARCH = {"tools": "search", "always": ["who*"]}
BUILT_IN = ["find_tools", "call_read_tool", "call_tool"]
BY_NUMBER = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}


@pytest.fixture
def tools(upstream):
    return {
        "whoami": read(upstream),
        "getOrder": read(upstream, description="Look up one purchase.", parameters=BY_NUMBER),
        "cancel_order": write(upstream, description="Cancel a purchase."),
        "refund_order": write(upstream, approval=True),
        "audit_order": read(upstream, internal=True),
    }


@pytest.fixture
def key(stack, tools):
    stack.apply(for_models=SEARCH, tools=tools)
    return stack.new_key()


def listed(stack, key, query=""):
    return {tool["name"]: tool for tool in stack.gateway("GET", f"/tools{query}", key=key).json["items"]}


def found(stack, key, query):
    return {
        tool["name"]: tool for tool in stack.call("find_tools", {"query": query}, key=key)["result"]["tools"]
    }


def refusal(stack, key, via, arguments, **options):
    response = stack.gateway("POST", f"/tools/{via}/calls", {"arguments": arguments}, key=key, **options)
    assert response.status == 422, response.text
    return response.json["detail"]


def test_the_list_has_only_the_chosen_tools_and_the_search(stack, key):
    tools = listed(stack, key)

    assert list(tools) == ["whoami", *BUILT_IN]
    assert [tools[name]["annotations"]["readOnlyHint"] for name in BUILT_IN] == [True, True, False]
    assert list(listed(stack, key, "?all=true")) == [
        "whoami",
        "getOrder",
        "cancel_order",
        "refund_order",
        *BUILT_IN,
    ]


def test_a_tool_is_found_by_other_forms_of_its_words(stack, key):
    tools = found(stack, key, "Could you please help me with cancelling my orders?")

    assert next(iter(tools)) == "cancel_order"
    assert set(tools) == {"cancel_order", "getOrder", "refund_order"}
    assert tools["getOrder"].keys() == {"name", "description", "inputSchema", "read_only"}
    assert (tools["getOrder"]["read_only"], tools["cancel_order"]["read_only"]) == (True, False)
    assert tools["getOrder"]["inputSchema"]["required"] == ["number"]


def test_an_exact_name_comes_first_and_five_are_given(stack, upstream):
    tools = {
        f"list_{number}": read(upstream, description="List it, list it, list it.") for number in range(9)
    }
    stack.apply(for_models=SEARCH, tools=tools | {"list": read(upstream, description="Other words. " * 50)})

    names = list(found(stack, stack.new_key(), " List "))

    assert (names[0], len(set(names))) == ("list", 5)


@pytest.mark.parametrize("query", ["the", "name:(order AND", '"*" NEAR/2 ^', "注文", "x" * 4000])
def test_a_query_is_only_ever_words(stack, key, query):
    assert found(stack, key, query).keys() <= {"getOrder", "cancel_order", "refund_order"}


def test_a_key_finds_and_calls_only_its_own_tools(stack, key, upstream):
    limited = stack.new_key(tools=["get*"])

    assert list(found(stack, limited, "cancel_order")) == ["getOrder"]
    for headers in ({}, {"Idempotency-Key": "one"}):
        for own_key, tool in ((limited, "cancel_order"), (key, "audit_order"), (key, "call_tool")):
            said = refusal(stack, own_key, "call_tool", {"tool": tool}, headers=headers)
            assert said == f"tool: there is no tool {tool!r}; search for it with find_tools"
        assert "tool" in refusal(stack, limited, "call_tool", {}, headers=headers)
    assert upstream.requests == []


def test_an_edit_is_found_at_once(stack, key, tools, upstream):
    assert found(stack, key, "parcel") == {}

    stack.apply(for_models=SEARCH, tools=tools | {"track_parcel": read(upstream)})

    assert list(found(stack, key, "parcel")) == ["track_parcel"]


def test_a_found_call_is_an_ordinary_one_with_its_repairs_and_its_cache(stack, key):
    calls = [
        stack.call("call_read_tool", {"tool": "getOrder", "arguments": {"number": "7"}}, key=key),
        stack.call("getOrder", {"number": 7}, key=key),
        stack.call("call_tool", {"tool": "getOrder", "arguments": '{"number": 7}'}, key=key),
        stack.call("call_tool", {"tool": "getOrder", "arguments": {"number": 7, "_refresh": True}}, key=key),
        stack.call("call_tool", {"tool": "getOrder", "arguments": {"number": 7}, "_refresh": True}, key=key),
    ]

    assert list(map(served, calls)) == ["cold", "hit", "hit", "refresh", "refresh"]
    assert [call["tool"] for call in stack.admin("GET", "/calls").json["items"]] == ["getOrder"] * 5


def test_arguments_reach_the_tool_as_they_were_sent(stack, key, upstream):
    arguments = {"id": {"b": None, "a": 2.0}, "note": ""}

    stack.call("call_tool", {"tool": "cancel_order", "arguments": arguments}, key=key)

    assert json.dumps(upstream.requests[0].json) == json.dumps(arguments)


def test_call_read_tool_refuses_whatever_may_write(stack, tools, upstream):
    outer = {"code": {"source": "return tools.cancel_order({});", "tools": ["cancel_order"]}}
    stack.apply(for_models=SEARCH, tools=tools | {"outer": outer})

    for tool in ("cancel_order", "outer"):
        assert "call it with call_tool" in refusal(stack, stack.new_key(), "call_read_tool", {"tool": tool})
    assert upstream.requests == []


def test_call_read_tool_takes_the_reads_of_a_tool_that_does_both(stack, upstream):
    stack.apply(for_models=SEARCH, tools={"request": read(upstream, read_only={"when": "id == 'GET'"})})
    key = stack.new_key()

    call = stack.call("call_read_tool", {"tool": "request", "arguments": {"id": "GET"}}, key=key)
    said = refusal(stack, key, "call_read_tool", {"tool": "request", "arguments": {"id": "PUT"}})

    assert (served(call), len(upstream.requests)) == ("cold", 1)
    assert "call it with call_tool" in said


def test_wrong_arguments_give_the_schema(stack, key):
    said = refusal(stack, key, "call_read_tool", {"tool": "getOrder", "arguments": {"id": 7}})

    assert (
        json.loads(said.partition("inputSchema is ")[2])
        == found(stack, key, "getOrder")["getOrder"]["inputSchema"]
    )


def test_a_write_runs_once_for_its_key_and_waits_for_its_approval(stack, key, upstream):
    once = {"key": key, "headers": {"Idempotency-Key": "one"}}

    first, again = (stack.call("call_tool", {"tool": "cancel_order"}, **once) for _ in range(2))
    waiting = stack.call("call_tool", {"tool": "refund_order"}, key=key)

    assert (again["id"], waiting["status"], len(upstream.requests)) == (first["id"], "awaiting_approval", 1)
    assert stack.admin("POST", f"/calls/{waiting['id']}/approve").json["status"] == "succeeded"


def test_a_turn_keeps_its_order(stack, key):
    reading = {"tool": "call_read_tool", "arguments": {"tool": "getOrder", "arguments": {"number": 1}}}
    writing = {"tool": "call_tool", "arguments": {"tool": "cancel_order"}}

    items = stack.gateway("POST", "/calls", {"calls": [reading, reading, writing, reading]}, key=key).json[
        "items"
    ]

    assert list(map(served, items)) == ["cold", "hit", "reuse_off", "invalidated"]


def test_a_callers_own_function_stays_in_its_list(stack):
    stack.apply(for_models=SEARCH, tools={"get_order": {"caller": {}}})
    key = stack.new_key(can=["call", "run"])

    assert (list(listed(stack, key)), found(stack, key, "order")) == (["get_order", *BUILT_IN], {})


def test_the_names_are_reserved_only_while_the_search_is_on(stack, upstream):
    tools = {"call_tool": read(upstream)}
    stack.apply(tools=tools)

    assert served(stack.call("call_tool", {"tool": "anything"})) == "cold"
    assert stack.admin("PUT", "", {"for_models": SEARCH, "tools": tools}).status == 422


def test_check_warns_of_a_long_list_and_of_a_glob_that_matches_nothing(upstream):
    tools = {f"get_{number}": read(upstream, description="Words. " * 300) for number in range(100)}

    def warnings(**for_models):
        agent = checks.check({"agent": "shop", "for_models": for_models, "tools": tools})
        return list(map(str, checks.warnings(agent)))

    [too_long] = warnings()
    assert too_long.endswith("which a model reads on every turn; say `for_models: {tools: search}`")
    assert warnings(tools="search", always=["get_1?"]) == []
    assert warnings(tools="search", always=["got*"]) == ["for_models.always[0]: got* matches no tool"]


@pytest.mark.skipif(not QUERIES.exists(), reason="needs the queries in ../shared/tool-search")
def test_the_right_tool_is_among_the_first_five_for_real_queries():
    tools, queries = load_queries(QUERIES)
    index = ToolIndex(AgentDefinition.read({"agent": "pool", "tools": tools}).tools)

    right = sum(tool in list(index.ranked(text))[:5] for text, tool in queries)

    assert right / len(queries) >= 0.96


def test_a_key_that_is_only_for_a_write_costs_a_read_through_call_tool_nothing(stack, upstream, key):
    def call(tool):
        return stack.call("call_tool", {"tool": tool}, key=key, headers={"Idempotency-Key": "if-write-1"})

    call("whoami")
    with stack.counting() as requests:
        assert served(call("whoami")) == "hit"
    first, again = call("cancel_order"), call("cancel_order")
    assert (len(requests), again["id"], len(upstream.requests)) == (2, first["id"], 2)
