"""Whether each tool's settings agree with one another, and name things that exist."""

from collections.abc import Iterator

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import Place
from toolstash.definitions.built_ins import BUILT_INS
from toolstash.definitions.checks.ai import check_ai
from toolstash.definitions.checks.http import check_request
from toolstash.definitions.checks.languages import check_expression, check_pointer
from toolstash.definitions.checks.mcp import check_mcp
from toolstash.definitions.checks.names import undeclared
from toolstash.definitions.checks.read_rules import check_read_rule
from toolstash.definitions.checks.tool_warnings import why_a_write_by_default
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import strings
from toolstash.definitions.kinds.ai import Ai
from toolstash.definitions.kinds.http import Http
from toolstash.definitions.kinds.mcp import Mcp
from toolstash.definitions.models import KINDS, Tool
from toolstash.definitions.schemas import ArgumentSchema
from toolstash.definitions.templates import cache_id_reference
from toolstash.definitions.wording import either
from toolstash.protocol.model_text import GET_CALL_RESULT, REFRESH

_KINDS = either([f"`{kind.name}`" for kind in KINDS.values()])


def check_tools(agent: Agent) -> Iterator[Finding]:
    reserved = [GET_CALL_RESULT, *(name for name, each in BUILT_INS.items() if each.is_on(agent))]
    for name in reserved:
        if name in agent.tools:
            yield Finding(("tools", name), "is the name of a built-in tool; choose another")
    for name, tool in agent.tools.items():
        place = ("tools", name)
        yield from _kind(tool, place)
        written = agent.definition.tools[name]
        yield from _effects(written, place)
        yield from check_read_rule(agent, name)
        if not agent.makes_credential(name):
            yield from _reuse_of_a_write(name, written, place)
        yield from _reuse(agent, tool, place)
        yield from _checked_reuse(agent, name)
        yield from _nested_tools(agent, tool, place)
        for finding in check_settings_of_kind(agent, name):
            yield Finding((*place, tool.kind.name, *finding.place), finding.message)
        yield from _accepted_caches(agent, tool, place)
        yield from _credential_filler(agent, name)
        yield from _tests(agent, tool, place)
        yield from check_expression(tool.fails_when, (*place, "fails_when"))
        yield from check_expression(tool.select, (*place, "select"))
        if REFRESH in tool.parameter_names:
            message = "is reserved: callers pass it to ask for a fresh result"
            yield Finding((*place, "parameters", "properties", REFRESH), message)


def _kind(tool: Tool, place: Place) -> Iterator[Finding]:
    given = [kind.name for kind in tool.kinds_given]
    if not given:
        yield Finding(place, f"needs one of {_KINDS}, to say how it runs")
    for kind in given[1:]:
        yield Finding((*place, kind), f"can't stand beside `{given[0]}`: a tool has just one of {_KINDS}")


def check_settings_of_kind(agent: Agent, name: str) -> Iterator[Finding]:
    """The mistakes that only one kind can have, placed inside its settings."""
    match agent.tools[name].kind:
        case Http() as http:
            yield from check_request(agent, name, http)
        case Mcp() as mcp:
            yield from check_mcp(agent, name, mcp)
        case Ai() as ai:
            yield from check_ai(agent, name, ai)


def _effects(tool: Tool, place: Place) -> Iterator[Finding]:
    why = "only a tool that changes nothing can reuse results"
    if tool.reuse and tool.writes is not None and not tool.does_both:
        yield Finding((*place, "writes"), f"makes the tool a write, but {why}")
    if tool.reuse and tool.read_only is False:
        yield Finding((*place, "read_only"), f"says that the tool changes something, but {why}")
    if tool.read_only is True and tool.writes is not None:
        yield Finding((*place, "read_only"), "says that the tool changes nothing, but it declares `writes`")
    for inside, record in strings({"reads": tool.reads, "writes": tool.writes}):
        if not record.strip():
            yield Finding((*place, *inside), "can't be empty")
        elif "*" in record:
            advice = "give the read and the write one more record that they share, such as `comments`"
            yield Finding((*place, *inside), f"can't hold *, since records have no wildcards; {advice}")


def _reuse_of_a_write(name: str, tool: Tool, place: Place) -> Iterator[Finding]:
    if not tool.reuse:
        return
    if tool.sends_mutation:
        message = "is not for a tool that sends a GraphQL mutation: a hit would skip the write"
        yield Finding((*place, "reuse"), message)
    elif why := why_a_write_by_default(name, tool):
        message = (
            f"`shadow` doesn't make a tool a read, and this one is a write because {why}; "
            "say `read_only: true` if it never changes anything, or else remove `reuse`"
        )
        yield Finding((*place, "reuse", "mode"), message)


def _reuse(agent: Agent, tool: Tool, place: Place) -> Iterator[Finding]:
    if not (tool.reuse and tool.reuse.cache):
        return
    if tool.reuse.ttl:
        yield Finding((*place, "reuse", "ttl"), "can't stand beside `cache`, which has a ttl of its own")
    if tool.reuse.cache not in agent.caches:
        yield Finding((*place, "reuse", "cache"), undeclared("cache", tool.reuse.cache, agent.caches))


def _checked_reuse(agent: Agent, name: str) -> Iterator[Finding]:
    reuse, place = agent.tools[name].reuse, ("tools", name, "reuse")
    if not reuse:
        return
    yield from check_expression(reuse.compare, (*place, "compare"))
    is_shadow = reuse.mode == "shadow"
    if agent.makes_credential(name):
        given = {"mode": is_shadow, "verify": reuse.verify, "stale_if_error": reuse.stale_if_error}
        why = "each run gives another token, and one that has run out is of no use"
        for field in filter(given.get, given):
            yield Finding((*place, field), f"is not for a tool that fills a credential: {why}")
    elif is_shadow and reuse.verify:
        yield Finding((*place, "verify"), "can't stand beside `mode: shadow`, which checks every call")


def _nested_tools(agent: Agent, tool: Tool, place: Place) -> Iterator[Finding]:
    for index, name in enumerate(tool.nested_tools):
        if name not in agent.tools:
            yield Finding((*place, tool.kind.name, "tools", index), undeclared("tool", name, agent.tools))
        elif name in tool.nested_tools[:index]:
            yield Finding((*place, tool.kind.name, "tools", index), f"{name} is listed twice")


def _accepted_caches(agent: Agent, tool: Tool, place: Place) -> Iterator[Finding]:
    for index, given in enumerate(tool.accepts_caches):
        here, cache = (*place, "accepts_caches", index), agent.cache_name(given)
        filler = agent.tools.get(agent.fillers.get(cache, ""))
        if cache not in agent.caches:
            yield Finding(here, undeclared("cache", given, agent.caches))
        elif cache in agent.credentials and tool.kind.is_composite:
            yield Finding(here, f"{cache} is a credential, which {tool.kind.name} tools may not be handed")
        elif tool.kind.has_model and filler and filler.hide_output:
            yield Finding(here, f"{cache} holds hidden output, which a model may not see")


def _credential_filler(agent: Agent, name: str) -> Iterator[Finding]:
    tool, place = agent.tools[name], ("tools", name)
    if tool.approval and agent.makes_credential(name):
        yield Finding(
            (*place, "approval"), "can't be true for a tool that fills a credential, which runs unattended"
        )
    if tool.saves and not agent.makes_credential(name):
        yield Finding((*place, "saves"), "is only for a tool that fills a cache with `credential: true`")
    for secret, pointer in tool.saves.items():
        if secret not in agent.secrets:
            yield Finding((*place, "saves", secret), undeclared("secret", secret, agent.secrets))
        yield from check_pointer(pointer, (*place, "saves", secret))


def _tests(agent: Agent, tool: Tool, place: Place) -> Iterator[Finding]:
    if not tool.tests:
        return
    schema = ArgumentSchema(tool.schema_of_arguments)
    for index, test in enumerate(tool.tests):
        yield from check_expression(test.expect, (*place, "tests", index, "expect"))
        arguments = {name: value for name, value in test.arguments.items() if name != REFRESH}
        # What a cache's ID stands for is known only when the test runs.
        substituted = {
            inside
            for inside, text in strings(arguments, ("arguments",))
            if tool.accepts_caches and cache_id_reference(text, agent.cache_ids)
        }
        for misfit in schema.findings(schema.prepared(arguments)):
            if misfit.place not in substituted:
                yield Finding((*place, "tests", index, *misfit.place), misfit.message)
