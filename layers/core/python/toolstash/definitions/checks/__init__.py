"""Checks a whole definition, and says everything that is wrong with it at once."""

from collections.abc import Callable
from typing import TypeAlias

from toolstash.definitions.agent import Agent
from toolstash.definitions.checks.caches import check_caches, check_jwts
from toolstash.definitions.checks.caller import check_caller_tools
from toolstash.definitions.checks.graph import check_graph
from toolstash.definitions.checks.oauth import check_oauth
from toolstash.definitions.checks.prefetch import check_prefetch, idle_prefetch_rules
from toolstash.definitions.checks.record_warnings import record_warnings
from toolstash.definitions.checks.references import check_references
from toolstash.definitions.checks.request_warnings import request_warnings
from toolstash.definitions.checks.shape import read_definition
from toolstash.definitions.checks.sign_in import check_sign_in
from toolstash.definitions.checks.tool_warnings import (
    reads_by_default,
    refused_by_vendors,
    short_timeouts,
    tool_list_warnings,
    writes_by_default,
)
from toolstash.definitions.checks.tools import check_tools
from toolstash.definitions.checks.upstreams import with_upstream_findings
from toolstash.definitions.checks.webhooks import check_webhooks
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json

__all__ = ["SyntaxCheck", "check", "warnings"]

# Given the source of a code tool, says what is wrong with it, if anything.
SyntaxCheck: TypeAlias = Callable[[str], str | None]


def check(document: Json, syntax_error: SyntaxCheck | None = None) -> Agent:
    """The agent that the document defines. Raises Invalid, and nothing else, whatever it holds."""
    definition, misshapen = read_definition(document)
    agent = Agent(definition)
    findings = [
        *misshapen,
        *check_tools(agent),
        *check_caller_tools(agent),
        *check_prefetch(agent),
        *check_references(agent),
        *check_caches(agent),
        *check_jwts(agent),
        *check_sign_in(agent),
        *check_oauth(agent),
        *check_webhooks(agent),
    ]
    # A misshapen tool may be the filler that a cache seems to lack.
    if not misshapen:
        findings.extend(check_graph(agent))
    for name, tool in agent.tools.items():
        if tool.code and syntax_error and (message := syntax_error(tool.code.source)):
            findings.append(Finding(("tools", name, "code", "source"), message))
    if findings := with_upstream_findings(agent, findings):
        raise Invalid(list(dict.fromkeys(findings)))
    return agent


def warnings(agent: Agent) -> list[Finding]:
    """What is allowed in a definition, but probably isn't what its author wants."""
    finders = (
        reads_by_default,
        writes_by_default,
        record_warnings,
        request_warnings,
        idle_prefetch_rules,
        short_timeouts,
        tool_list_warnings,
        refused_by_vendors,
    )
    return [finding for find in finders for finding in find(agent)]
