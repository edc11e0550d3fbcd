"""What is allowed in a definition, but probably isn't what its author wants."""

from collections.abc import Iterator

from toolstash.definitions.agent import Agent
from toolstash.definitions.checks.names import closest
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import strings
from toolstash.definitions.wording import listed, preview


def warnings(agent: Agent) -> list[Finding]:
    return [*_writes_by_default(agent), *_misspelt_members(agent), *_hasty_parents(agent)]


def _writes_by_default(agent: Agent) -> Iterator[Finding]:
    losers = [name for name, tool in agent.tools.items() if tool.reuse and _is_reached_by_writes(agent, name)]
    for name, tool in agent.tools.items():
        if tool.is_write and tool.writes is None and tool.read_only is None:
            why = tool.kind.why_a_write
            cost = f", so each call drops the stored results of {listed(losers)}" if losers else ""
            advice = "say `read_only: true` if it changes nothing, or list the records that it `writes`"
            yield Finding(("tools", name), f"counts as a write only because {why}{cost}; {advice}")


def _is_reached_by_writes(agent: Agent, tool: str) -> bool:
    if agent.makes_credential(tool):
        return False
    called = (name for name in agent.may_call(tool) if not agent.makes_credential(name))
    return any(agent.tools[name].records_read != [] for name in called)


def _misspelt_members(agent: Agent) -> Iterator[Finding]:
    for name, tool in agent.tools.items():
        sent = {"body": tool.http.body, "form": tool.http.form} if tool.http else {}
        for place, text in strings(sent, ("tools", name, "http")):
            is_text_in_braces = text[:1] + text[-1:] == "{}" and text[1:-1] not in tool.parameter_names
            if is_text_in_braces and (meant := closest(text[1:-1], tool.parameter_names)):
                yield Finding(
                    place, f"{preview(text)} is sent as text; did you mean the argument {{{meant}}}?"
                )


def _hasty_parents(agent: Agent) -> Iterator[Finding]:
    for name, tool in agent.tools.items():
        slower = [
            each for each in tool.nested_tools if agent.tools[each].seconds_allowed > tool.seconds_allowed
        ]
        if slower:
            message = f"is {tool.seconds_allowed:g} s, which also cuts short its calls to {listed(slower)}"
            yield Finding(("tools", name, "timeout"), message)
