"""Our MCP client as the conformance suite runs one: conformance_client.py URL."""

import os
import sys
import time
from contextlib import suppress
from ipaddress import ip_network

from toolstash.runners.mcp.channel import Server
from toolstash.runners.mcp.client import HttpClient
from toolstash.runners.mcp.failures import RequestFailed

CALLS = {
    "tools_call": {"name": "add_numbers", "arguments": {"a": 2, "b": 3}},
    "sse-retry": {"name": "test_reconnection", "arguments": {}},
}

server = Server(sys.argv[1], {}, [ip_network("127.0.0.0/8"), ip_network("::1")], time.time() + 20)
with HttpClient(server) as client:
    if call := CALLS.get(os.environ["MCP_CONFORMANCE_SCENARIO"]):
        assert client.call_tool(call, {}, repeatable=False)["content"]
    else:
        # The server of `initialize` answers all that follows with an empty result.
        with suppress(RequestFailed):
            list(client.list_tools())
