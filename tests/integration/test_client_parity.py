"""The client imports nothing of the server, so what it repeats of the server is held equal here."""

import pytest

from tests.support.tools import read
from toolstash.client import Call, exchange, flows, runs, turns
from toolstash.definitions import limits
from toolstash.definitions.base import NAME_PATTERN
from toolstash.protocol.model_text import describe


def test_the_client_knows_the_servers_limits():
    assert f"^{exchange.NAME.pattern}$" == NAME_PATTERN
    assert exchange._LONGEST_POLL == limits.WAIT_SECONDS
    assert runs.RESULT_BYTES == limits.RESULT_BYTES
    assert flows.DEFAULT_WAIT > limits.TIMEOUT_SECONDS
    assert turns._MOST_DEPTH == limits.ARGUMENT_DEPTH
    assert turns.MOST_CALLS == limits.TURN_CALLS
    assert turns._MOST_BYTES > limits.ARGUMENT_BYTES


@pytest.mark.parametrize("hide_output", [False, True])
@pytest.mark.parametrize("result", ["Shipped.", " ", {"state": "expédié", "items": [1, None]}])
def test_a_model_is_told_the_same_by_the_client_as_over_mcp(stack, upstream, result, hide_output):
    upstream.on("/", result)
    stack.apply(tools={"read": read(upstream, hide_output=hide_output)})
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read"}}

    [block] = stack.gateway("POST", "/mcp", message, person="user-1").json["result"]["content"]

    assert describe(Call.from_json(stack.call("read", person="user-2"))) == block["text"]


def test_a_hit_has_the_same_note_from_the_client_as_over_mcp(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    call = stack.call("read")
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read"}}

    hit = stack.gateway("POST", "/mcp", message).json["result"]

    told = describe(Call.from_json(call | {"cache": hit["_meta"]["toolstash/cache"]}))
    assert told == "\n\n".join(block["text"] for block in hit["content"])
    assert "Reused result" in told
