"""Warns of tools that would skip a write, cost hits, cut nested calls short, or be refused by a model API."""

import fnmatch
import re
from collections.abc import Iterator

from toolstash.definitions.agent import Agent
from toolstash.definitions.effects import says_it_writes
from toolstash.definitions.findings import Finding
from toolstash.definitions.models import Tool
from toolstash.definitions.tool_formats import LONGEST_LIST, list_size
from toolstash.definitions.wording import listed, shorten

# The strictest of the vendors' rules for a parameter's name, which is Anthropic's.
_PORTABLE_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_OPENAI_TOOLS = 128


def reads_by_default(agent: Agent) -> Iterator[Finding]:
    for name, tool in agent.tools.items():
        if tool.is_write or tool.read_only or tool.kind.is_composite or agent.makes_credential(name):
            continue
        if says_it_writes(name, tool.description):
            risk = "a hit would skip it" if tool.reuse else "its calls drop no stored result"
            yield Finding(
                ("tools", name),
                f"counts as a read, so {risk}, but its name or description says that it changes something; "
                "say `read_only: false` if it does, or `read_only: true` if it doesn't",
            )


def writes_by_default(agent: Agent) -> Iterator[Finding]:
    losers = [name for name, tool in agent.tools.items() if tool.reuse and _is_reached_by_writes(agent, name)]
    for name, tool in agent.definition.tools.items():
        if why := why_a_write_by_default(name, tool):
            cost = f", so each call drops the stored results of {listed(losers)}" if losers else ""
            advice = "say `read_only: true` if it changes nothing, or list the records that it `writes`"
            yield Finding(("tools", name), f"counts as a write only because {why}{cost}; {advice}")


def why_a_write_by_default(name: str, tool: Tool) -> str | None:
    """None for a read, and for a write that says that it is one."""
    if tool.is_write_by_its_words(name):
        return "its name or description says that it changes something"
    if tool.is_write and tool.writes is None and tool.read_only is None:
        return tool.kind.why_a_write
    return None


def _is_reached_by_writes(agent: Agent, tool: str) -> bool:
    if agent.makes_credential(tool):
        return False
    called = (name for name in agent.may_call(tool) if not agent.makes_credential(name))
    return any(agent.tools[name].records_read != [] for name in called)


def tool_list_warnings(agent: Agent) -> Iterator[Finding]:
    for_models = agent.definition.for_models
    listed_tools = {name: tool for name, tool in agent.tools.items() if agent.is_listed(name)}
    if (size := list_size(listed_tools)) > LONGEST_LIST:
        advice = (
            "say `for_models: {tools: search}`" if for_models.tools == "all" else "list fewer in `always`"
        )
        yield Finding(("tools",), f"take {size:,} characters, which a model reads on every turn; {advice}")
    for index, glob in enumerate(for_models.always):
        if not fnmatch.filter(agent.tools, glob):
            yield Finding(("for_models", "always", index), f"{glob} matches no tool")


def short_timeouts(agent: Agent) -> Iterator[Finding]:
    for name, tool in agent.tools.items():
        slower = [
            each for each in tool.nested_tools if agent.tools[each].seconds_allowed > tool.seconds_allowed
        ]
        if slower:
            message = f"is {tool.seconds_allowed:g} s, which also cuts short its calls to {listed(slower)}"
            yield Finding(("tools", name, "timeout"), message)


def refused_by_vendors(agent: Agent) -> Iterator[Finding]:
    """What no conversion of a schema can mend."""
    given_to_models = {name for tool in agent.tools.values() if tool.ai for name in tool.ai.tools}
    for name, tool in agent.tools.items():
        is_shown = name in given_to_models or not tool.internal
        for parameter in sorted(tool.parameter_names) if is_shown else ():
            if not _PORTABLE_NAME.fullmatch(parameter):
                yield Finding(
                    ("tools", name, "parameters", "properties", shorten(parameter)),
                    "is a name for which some model APIs refuse the whole request; use up to 64 letters, "
                    "digits, _, . and -, and keep the upstream's own name in `query` or `body`",
                )
        if tool.ai and tool.ai.model.provider == "openai" and len(tool.ai.tools) > _OPENAI_TOOLS:
            message = f"lists {len(tool.ai.tools)} tools, and OpenAI refuses more than {_OPENAI_TOOLS}"
            yield Finding(("tools", name, "ai", "tools"), message)
