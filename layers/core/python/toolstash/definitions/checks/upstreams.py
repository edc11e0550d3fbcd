"""Reports an upstream's mistakes once, where they were written, and not in each tool that inherits them."""

from collections.abc import Iterable

from msgspec.structs import replace

from toolstash.definitions.agent import Agent
from toolstash.definitions.checks.references import check_references
from toolstash.definitions.checks.tools import check_settings_of_kind
from toolstash.definitions.findings import Finding
from toolstash.definitions.kinds.http import Http
from toolstash.definitions.kinds.mcp import Mcp
from toolstash.definitions.models import Tool


def with_upstream_findings(agent: Agent, findings: Iterable[Finding]) -> list[Finding]:
    own = _check_upstreams(agent)
    faulty = {finding.place[1:] for finding in own}

    def is_inherited(finding: Finding) -> bool:
        match finding.place:
            case ("tools", str(tool), _, *field) if tool in agent.tools:
                return (agent.tools[tool].kind.upstream_name, *field) in faulty
        return False

    return [*own, *(finding for finding in findings if not is_inherited(finding))]


def _check_upstreams(agent: Agent) -> list[Finding]:
    """Each is checked as a tool that adds nothing to it, and has the parameters of all that name it."""
    tools = {name: _bare_tool(agent, name) for name in agent.upstreams}
    bare = Agent(replace(agent.definition, tools=tools))
    found = [
        Finding(("upstreams", finding.place[1], *finding.place[3:]), finding.message)
        for finding in check_references(bare)
        if finding.place[0] == "tools"
    ]
    for name, upstream in agent.upstreams.items():
        if not (upstream.url or upstream.server):
            found.append(Finding(("upstreams", name, "url"), "is required, unless there is a `server`"))
            continue
        for each in check_settings_of_kind(bare, name):
            found.append(Finding(("upstreams", name, *each.place), each.message))
    return found


def _bare_tool(agent: Agent, upstream: str) -> Tool:
    users = (tool for tool in agent.tools.values() if tool.kind.upstream_name == upstream)
    parameters = {"properties": {name: True for tool in users for name in tool.parameter_names}}
    if agent.upstreams[upstream].server or agent.upstreams[upstream].env:
        return Tool(mcp=Mcp(upstream=upstream, tool="any"), parameters=parameters)
    return Tool(http=Http(upstream=upstream), parameters=parameters)
