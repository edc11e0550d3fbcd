"""A caller's trace context: to the upstream, and into the history and the log."""

import json

import pytest

from tests.support.mcp_scripted import ScriptedServer
from tests.support.tools import calling, read, write

TRACE, OTHER_TRACE = "4bf92f3577b34da6a3ce929d0e0e4736", "0af7651916cd43dd8448eb211c80319c"
CONTEXT = {"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01", "tracestate": "vendor=a, other=b"}
OTHER = {"traceparent": f"00-{OTHER_TRACE}-b7ad6b7169203331-01"}


def context_in(fields):
    return {name: fields[name] for name in CONTEXT if name in fields}


def over_mcp(stack, tool, meta, headers=None):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "_meta": meta}}
    result = stack.gateway("POST", "/mcp", message, headers=headers).json["result"]
    assert not result["isError"], result
    return result["_meta"]["toolstash/call"]


def in_trace(stack, trace_id=TRACE):
    return [call["id"] for call in stack.admin("GET", f"/calls?trace_id={trace_id}").json["items"]]


def test_a_trace_finds_its_own_calls_in_the_history_and_the_log(stack, upstream, capsys):
    stack.apply(tools={"read": read(upstream)})
    untraced = stack.call("read")
    stack.call("read", headers=OTHER)
    turn = {"calls": [{"tool": "read"}, {"tool": "read", "arguments": {"id": 2}}]}
    traced = stack.gateway("POST", "/calls", turn, headers=CONTEXT).json["items"]

    lines = map(json.loads, capsys.readouterr().out.splitlines())
    logged = {line["id"]: line.get("trace_id") for line in lines if line.get("message") == "call"}
    assert [call["cache"]["status"] for call in traced] == ["hit", "miss"]
    assert sorted(in_trace(stack)) == sorted(call["id"] for call in traced)
    assert [logged[call["id"]] for call in (untraced, *traced)] == [None, TRACE, TRACE]
    assert [context_in(seen.headers) for seen in upstream.requests] == [{}, CONTEXT]


def test_the_builder_finds_a_trace_and_a_mistyped_one_is_refused(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    call, _ = stack.call("read", headers=CONTEXT), stack.call("read")
    params = {"name": "list_calls", "arguments": {"agent": stack.agent, "trace_id": TRACE}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

    listed = stack.request("POST", "/admin/v1/mcp", message).json["result"]["structuredContent"]

    assert [each["id"] for each in listed["items"]] == [call["id"]]
    assert stack.admin("GET", f"/calls?trace_id={CONTEXT['traceparent']}").status == 400


@pytest.mark.parametrize(
    ("meta", "headers", "sent"),
    [
        (CONTEXT, {}, CONTEXT),
        ({}, CONTEXT, CONTEXT),
        (OTHER, CONTEXT, OTHER),
        ({"traceparent": 7}, CONTEXT, CONTEXT),
    ],
)
@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_over_mcp_meta_comes_first_and_goes_on_in_meta(stack, upstream, era, meta, headers, sent):
    server = ScriptedServer(upstream, era)
    stack.apply(tools={"tool": server.tool()})

    call = over_mcp(stack, "tool", meta, headers)

    assert context_in(server.calls[0].json["params"]["_meta"]) == sent
    assert in_trace(stack, sent["traceparent"].split("-")[1]) == [call["id"]]


@pytest.mark.parametrize(
    ("meta", "sent"),
    [
        (OTHER | {"tracestate": "a=1\r\nX-Injected: yes"}, OTHER),
        (OTHER | {"tracestate": "a=" + "x" * 511}, OTHER),
        (OTHER | {"tracestate": "a=é"}, OTHER),
        (OTHER | {"tracestate": ["a=1"]}, OTHER),
        (CONTEXT | {"traceparent": f"00-{'0' * 32}-00f067aa0ba902b7-01"}, {}),
        (CONTEXT | {"traceparent": CONTEXT["traceparent"] + "\n"}, {}),
    ],
)
def test_what_is_malformed_is_left_out_and_fails_no_call(stack, upstream, meta, sent):
    stack.apply(tools={"read": read(upstream)})
    over_mcp(stack, "read", meta)
    assert context_in(upstream.requests[0].headers) == sent


def test_an_approved_call_and_those_below_it_stay_in_the_trace_that_asked(stack, upstream):
    stack.apply(tools={"write": write(upstream), "outer": calling("write", approval=True, reuse=None)})
    call = stack.call("outer", headers=CONTEXT)
    assert in_trace(stack) == [call["id"]]

    stack.admin("POST", f"/calls/{call['id']}/approve", headers=OTHER)

    shown = stack.admin("GET", f"/calls/{call['id']}").json
    assert context_in(upstream.requests[0].headers) == CONTEXT
    assert (shown["trace_id"], shown["children"][0]["trace_id"]) == (TRACE, TRACE)


def test_a_prefetch_is_in_the_trace_of_the_call_that_asked_for_it(stack, upstream):
    stack.runs_worker = False
    ahead = [{"tool": "next", "arguments": "{id: 'a'}"}]
    stack.apply(tools={"first": read(upstream, prefetch=ahead), "next": read(upstream, "/next")})
    stack.call("first", headers=CONTEXT)

    stack.run_worker(*stack.worker_events)

    assert context_in(upstream.seen("/next")[0].headers) == CONTEXT
