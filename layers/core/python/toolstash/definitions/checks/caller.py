"""Checks of `caller` tools, which no other tool can run and which are handed nothing but their arguments."""

from collections.abc import Iterator

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import Place
from toolstash.definitions.findings import Finding
from toolstash.definitions.templates import Reference

_ONLY_ITS_CALLER = "only its caller's own process can run it"
_NO_CACHES = "it is handed nothing but its arguments"


def check_caller_tools(agent: Agent) -> Iterator[Finding]:
    for name, tool in agent.tools.items():
        for index, nested in enumerate(tool.nested_tools):
            if nested in agent.tools and agent.tools[nested].caller:
                place = ("tools", name, tool.kind.name, "tools", index)
                yield Finding(place, f"{nested} is a `caller` tool: {_ONLY_ITS_CALLER}")
        for inside, why in _unfit_settings(agent, name) if tool.caller else ():
            yield Finding(("tools", name, *inside), f"is not for a `caller` tool: {why}")


def _unfit_settings(agent: Agent, name: str) -> Iterator[tuple[Place, str]]:
    tool = agent.tools[name]
    if tool.hide_output:
        yield ("hide_output",), "its output comes from the caller"
    if tool.internal:
        yield ("internal",), _ONLY_ITS_CALLER
    if tool.tests:
        yield ("tests",), f"{_ONLY_ITS_CALLER}, so test the function there"
    if tool.reuse and tool.reuse.cache:
        yield ("reuse", "cache"), f"{_ONLY_ITS_CALLER}, so no other tool could have the cache filled"
    if tool.accepts_caches:
        yield ("accepts_caches",), _NO_CACHES
    for place, parts in agent.parsed_templates(name):
        if any(isinstance(part, Reference) and part.kind == "cache" for part in parts):
            yield place, _NO_CACHES
