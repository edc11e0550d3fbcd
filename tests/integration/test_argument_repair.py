"""Arguments as models send them, through the real handlers."""

import pytest

from tests.support.tools import calling, read, served, write
from toolstash.protocol.model_text import describe
from toolstash.protocol.replies import CallReply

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


def test_a_write_says_which_nulls_it_did_not_send(stack, upstream):
    line = {"type": "object", "properties": {"note": {"type": "string"}}}
    parameters = {"type": "object", "properties": PROPERTIES | {"lines": {"type": "array", "items": line}}}
    stack.apply(
        tools={"write": write(upstream, parameters=parameters), "read": read(upstream, parameters=parameters)}
    )
    sent = {
        "after": None,
        "size": "",
        "assignee": None,
        "lines": '[{"note": ""}, {"note": null}]',
        "_refresh": None,
    }

    call = stack.call("write", sent)

    assert call["dropped"] == ["after", "size", "lines[1].note"]
    assert "taken as left out: after, size, lines[1].note." in describe(CallReply.from_json(call))
    assert "dropped" not in stack.call("read", sent)
    assert "dropped" not in stack.call("write", {"assignee": None, "after": "", "size": "5"})


def test_so_does_one_that_waited_for_approval(stack, upstream):
    stack.apply(tools={"write": write(upstream, parameters=PARAMETERS, approval=True)})
    waiting = stack.call("write", {"after": None})
    stack.admin("POST", f"/calls/{waiting['id']}/approve")

    ended = stack.gateway("GET", f"/calls/{waiting['id']}?wait=25").json

    assert (waiting["dropped"], ended["status"], ended["dropped"]) == (["after"], "succeeded", ["after"])


def test_a_model_that_sees_only_structured_content_is_told_too(stack):
    params = {"name": "write", "arguments": {"after": None}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

    result = stack.gateway("POST", "/mcp", message).json["result"]

    assert "taken as left out: after." in result["structuredContent"]["notice"]
