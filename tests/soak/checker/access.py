"""What a caller may not do is refused, and a search finds only what it may call."""

from tests.soak import agent
from tests.soak.checker.evidence import Violation, succeeded

_WORTHLESS = ("expired token", "forged signature", "another's code")


def violations(evidence):
    for exchange in evidence.history.exchanges:
        if exchange.status < 300 and is_forbidden(exchange):
            yield Violation("let through", (exchange,))
    for search in filter(succeeded, evidence.accepted["find"]):
        if not _found_rightly(search, search.reply["result"]["tools"]):
            yield Violation("wrong tools found", (search,))


def is_forbidden(exchange):
    if exchange.action not in ("read", "write"):
        return exchange.shows in _WORTHLESS
    writes_as_a_read = (exchange.action, exchange.through) == ("write", "call_read_tool")
    return writes_as_a_read or exchange.shows in _WORTHLESS or not may_call(exchange, exchange.tool)


def may_call(who, tool):
    return tool in agent.TOOLS and not (who.shows == "narrow key" and tool in agent.BARRED)


def _found_rightly(search, tools):
    """The query is a tool's name, so that one comes first, unless only its own program can run it."""
    names = [tool["name"] for tool in tools]
    if (
        may_call(search, search.tool)
        and not search.tool.endswith("_in_caller")
        and names[:1] != [search.tool]
    ):
        return False
    return all(
        may_call(search, tool["name"]) and tool["read_only"] != _may_write(tool["name"]) for tool in tools
    )


def _may_write(tool):
    return any(each in agent.WRITES for each in agent.NESTED.get(tool, [tool]))
