"""Reports an upstream's mistakes once, where they were written, and not in each tool that inherits them."""

from collections.abc import Iterable

from msgspec.structs import replace

from toolstash.definitions.agent import Agent
from toolstash.definitions.checks.references import check_references
from toolstash.definitions.checks.tools import check_settings_of_kind
from toolstash.definitions.findings import Finding
from toolstash.definitions.kinds.http import Http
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
    tools = {
        name: Tool(http=Http(upstream=name), parameters={"properties": _parameters(agent, name)})
        for name in agent.upstreams
    }
    bare = Agent(replace(agent.definition, tools=tools))
    found = [
        Finding(("upstreams", finding.place[1], *finding.place[3:]), finding.message)
        for finding in check_references(bare)
        if finding.place[0] == "tools"
    ]
    for name in bare.tools:
        for each in check_settings_of_kind(bare, name):
            found.append(Finding(("upstreams", name, *each.place), each.message))
    return found


def _parameters(agent: Agent, upstream: str) -> dict[str, bool]:
    users = (tool for tool in agent.tools.values() if tool.kind.upstream_name == upstream)
    return {name: True for tool in users for name in tool.parameter_names}
