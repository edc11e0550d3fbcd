"""A call at the gateway's own MCP endpoint, and its answer as the checker knows it from REST."""

import json

from toolstash.protocol import mcp

# For the protocol's own errors, which come with 200.
_STATUSES = {mcp.INVALID_PARAMS: 404, mcp.INTERNAL_ERROR: 500}


def request(tool, arguments, refresh):
    """The message and its headers."""
    meta = {mcp.VERSION_KEY: mcp.MODERN, mcp.CAPABILITIES_KEY: {}}
    params = {"name": tool, "arguments": arguments | ({"_refresh": True} if refresh else {}), "_meta": meta}
    headers = {"MCP-Protocol-Version": mcp.MODERN, "Mcp-Method": "tools/call", "Mcp-Name": tool}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, headers


def as_over_rest(status, message):
    if "jsonrpc" not in message:
        return status, message
    if error := message.get("error"):
        status = _STATUSES.get(error["code"], status)
        return status, {"status": status, "detail": error["message"]}
    result, meta = message["result"], message["result"]["_meta"]
    text, value = result["content"][0]["text"], result.get("structuredContent")
    if "toolstash/call" not in meta:
        return 422, {"status": 422, "detail": text}
    reply = meta["toolstash/call"] | {"cache": meta["toolstash/cache"], "result": value}
    if isinstance(value, dict) and list(value) == ["notice", "result"]:
        reply |= {"result": value["result"], "preview": "Preview only" in value["notice"]}
    if "its result can't be shown" in text:
        reply["withheld"] = True
    if reply["status"] == "failed":
        reply["error"] = json.loads(text.removeprefix("Error: "))
    return 202 if reply["status"] in ("running", "awaiting_approval") else 200, reply
