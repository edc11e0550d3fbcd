"""Arguments as models send them, through the real handlers."""

import pytest

from tests.support.tools import calling, read, served, write

PROPERTIES = {
    "after": {"type": "string"},
    "size": {"type": "integer", "default": 20, "maximum": 100},
    "open": {"type": "boolean"},
    "labels": {"type": "array", "items": {"type": "string"}},
    "state": {"enum": ["open", "closed"]},
    "assignee": {"type": "string", "nullable": True},
}
PARAMETERS = {"type": "object", "properties": PROPERTIES}


@pytest.fixture(autouse=True)
def agent(stack, upstream):
    stack.apply(
        tools={
            "read": read(upstream, parameters=PARAMETERS),
            "write": write(upstream, parameters=PARAMETERS),
            "parent": calling("read", parameters={"type": "object"}),
        }
    )


def refusal(stack, tool, arguments):
    response = stack.gateway("POST", f"/tools/{tool}/calls", {"arguments": arguments})
    assert response.status == 422, response.text
    return response.json["detail"]


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"after": None, "size": ""}, {"size": 20}),
        ({"size": "5", "open": "true", "labels": '["a"]'}, {"size": 5, "open": True, "labels": ["a"]}),
        ({"after": "5", "assignee": None, "size": None}, {"after": "5", "assignee": None, "size": 20}),
    ],
)
def test_the_tool_runs_on_the_repaired_form_which_is_one_input_with_the_right_one(
    stack, upstream, sent, meant
):
    assert [served(stack.call("read", arguments)) for arguments in (sent, meant)] == ["cold", "hit"]
    assert [request.json for request in upstream.requests] == [meant]


def test_nested_calls_and_mcp_calls_are_repaired_too(stack, upstream):
    stack.call("parent", {"size": "5"})
    message = {"name": "read", "arguments": {"size": "5", "_refresh": "true"}}
    response = stack.gateway(
        "POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": message}
    )

    assert response.json["result"]["isError"] is False
    assert [request.json for request in upstream.requests] == [{"size": 5}, {"size": 5}]


def test_a_refusal_names_only_what_could_not_be_repaired(stack):
    detail = refusal(stack, "read", {"open": "true", "size": "500"})
    assert ("arguments.size: must be at most 100 (got 500)" in detail, "open" in detail) == (True, False)


@pytest.mark.parametrize(
    ("tool", "sent", "meant"), [("write", "status", "state"), ("read", "label", "labels")]
)
def test_an_unknown_name_is_refused_with_the_nearest(stack, upstream, tool, sent, meant):
    assert f'arguments.{sent}: is not expected (did you mean "{meant}"?)' in refusal(
        stack, tool, {sent: "closed"}
    )
    assert upstream.requests == []


def test_repair_cannot_carry_arguments_past_their_size(stack, upstream):
    numbers = {"type": "object", "properties": {"all": {"items": {"type": "integer"}}}}
    stack.apply(tools={"read": read(upstream, parameters=numbers)})
    response = stack.gateway("POST", "/tools/read/calls", {"arguments": {"all": ["1e308"] * 4000}})
    assert (response.status, upstream.requests) == (413, [])
