"""Whether each `prefetch` rule names a tool that is safe to run unasked."""

import re
from collections.abc import Iterator

from toolstash.definitions import limits
from toolstash.definitions.agent import Agent
from toolstash.definitions.checks.languages import check_expression
from toolstash.definitions.checks.names import undeclared
from toolstash.definitions.findings import Finding


def check_prefetch(agent: Agent) -> Iterator[Finding]:
    for name, tool in agent.tools.items():
        for index, rule in enumerate(tool.prefetch):
            place = ("tools", name, "prefetch", index)
            if rule.tool not in agent.tools:
                yield Finding((*place, "tool"), undeclared("tool", rule.tool, agent.tools))
            elif (why := why_not_prefetched(agent, rule.tool)) or not agent.tools[rule.tool].reuse:
                why = why or "it has no `reuse`, so its result wouldn't be kept"
                yield Finding((*place, "tool"), f"`{rule.tool}` can't be fetched ahead: {why}")
            for field, expression in {"arguments": rule.arguments, "with": rule.with_}.items():
                yield from check_expression(expression, (*place, field))
                if agent.is_hidden(name) and re.search(r"\bresult\b", expression or ""):
                    message = "can't use `result`, which is hidden: the history would show it as an argument"
                    yield Finding((*place, field), message)


def why_not_prefetched(agent: Agent, name: str) -> str | None:
    """What forbids it, apart from a lack of `reuse`. Of a tool that does both, only reads are fetched."""
    tool = agent.tools[name].as_read
    if tool.is_write:
        return "it is a write"
    if writes := [each for each in _tools_below(agent, name) if agent.tools[each].is_write]:
        return f"it may call `{writes[0]}`, which is a write"
    if tool.caller:
        return "it runs in its caller's own process"
    if tool.approval:
        return "it needs approval"
    if cache := agent.cache_filled_by(name):
        return f"it fills the cache `{cache}`"
    return None


def idle_prefetch_rules(agent: Agent) -> Iterator[Finding]:
    for name, tool in agent.tools.items():
        for index, rule in enumerate(tool.prefetch):
            place, target = ("tools", name, "prefetch", index, "tool"), agent.tools[rule.tool]
            if not target.is_reused:
                yield Finding(place, f"`{rule.tool}` is not fetched ahead while its reuse is in shadow")
            elif target.internal:
                yield Finding(place, f"`{rule.tool}` is internal, so only an admin's call fetches it ahead")
            elif (target.timeout or 0) > limits.REQUEST_SECONDS:
                message = f"a prefetch of `{rule.tool}` is given up after {limits.REQUEST_SECONDS} s"
                yield Finding(place, f"{message}, whatever its `timeout`")


def _tools_below(agent: Agent, name: str) -> list[str]:
    """As `may_call`, for a definition that may still name tools which it doesn't have."""
    found = [name]
    for each in found:
        nested = agent.tools[each].nested_tools
        found.extend(other for other in nested if other in agent.tools and other not in found)
    return found[1:]
