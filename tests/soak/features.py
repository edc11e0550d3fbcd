"""Which features a request makes use of, so that the figures can show that each had its share."""

from tests.soak import agent

_TESTS = {
    "ai": lambda call: call.tool in ("ask_ai", "update_by_ai"),
    "lambda": lambda call: call.tool.endswith("_by_lambda"),
    "stdio": lambda call: call.tool.endswith("_by_stdio"),
    "connection": lambda call: call.tool.endswith("_by_connection"),
    "reads and writes": lambda call: "statement" in call.extra,
    "limit": lambda call: call.tool == "get_quota",
    "verify": lambda call: call.tool == "get_checked",
    "prefetch": lambda call: call.tool == "get_parcel" and not _was_not_ready(call),
    "preview": lambda call: call.tool in agent.LONG and call.for_model,
    "note": lambda call: "note" in call.extra,
    "call_tool": lambda call: call.through == "call_tool",
    "call_read_tool": lambda call: call.through == "call_read_tool",
    "second environment": lambda call: call.environment != agent.ENVIRONMENTS[0],
    "sign-in": lambda call: call.shows == "token",
    "narrow key": lambda call: call.shows == "narrow key",
    "MCP endpoint": lambda call: call.via == "mcp",
}
_BUILT_IN = {"find": "find_tools", "read_on": "read_result"}
FEATURES = (*_TESTS, *_BUILT_IN.values())


def features_of(exchange):
    if exchange.action in ("read", "write"):
        return [name for name, is_used_by in _TESTS.items() if is_used_by(exchange)]
    return [_BUILT_IN[exchange.action]] if exchange.action in _BUILT_IN else []


def _was_not_ready(call):
    """It succeeded, but not by a result that had been fetched ahead."""
    return call.reply.get("status") == "succeeded" and not call.reply["cache"].get("prefetched")
