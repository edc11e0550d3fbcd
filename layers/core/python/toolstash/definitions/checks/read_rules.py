"""Checks of a `read_only` that decides for each call."""

from collections.abc import Iterator

from toolstash.definitions.agent import Agent
from toolstash.definitions.checks.languages import check_expression
from toolstash.definitions.checks.names import hint
from toolstash.definitions.findings import Finding
from toolstash.definitions.read_rules import ReadRule
from toolstash.definitions.templates import Argument, Expression, Part


def check_read_rule(agent: Agent, name: str) -> Iterator[Finding]:
    rule = agent.tools[name].read_only
    if isinstance(rule, ReadRule):
        for finding in _faults(agent, name, rule):
            yield Finding(("tools", name, *finding.place), finding.message)


def _faults(agent: Agent, name: str, rule: ReadRule) -> Iterator[Finding]:
    tool = agent.tools[name]
    if len([way for way in (rule.sql, rule.graphql, rule.when) if way]) != 1:
        yield Finding(
            ("read_only",), "must be true or false, or have just one of `sql`, `graphql` and `when`"
        )
    if rule.dialect and not rule.sql:
        yield Finding(("read_only", "dialect"), "is only for `sql`")
    yield from check_expression(rule.when, ("read_only", "when"))
    if tool.reuse and tool.reuse.cache:
        yield Finding(("reuse", "cache"), "is not for a tool that may write, since a write fills no cache")
    if tool.caller:
        yield Finding(("read_only",), "must be true or false for a `caller` tool")
    if rule.argument is None:
        return
    place = ("read_only", "sql" if rule.sql else "graphql")
    if rule.argument not in tool.parameter_names:
        advice = hint(rule.argument, tool.parameter_names)
        yield Finding(place, f"must name the parameter that holds the text{advice}")
    if tool.sends_mutation:
        yield Finding(place, "can't make a read of a tool whose every call sends a GraphQL mutation")
    for inside, parts in agent.parsed_templates(name):
        if inside[0] == tool.kind.name and not _sends_whole(parts, rule.argument):
            why = "`read_only` judges that argument alone, so the tool must get it with nothing around it"
            yield Finding(inside, f"joins {{{rule.argument}}} to other text: {why}")


def _sends_whole(parts: list[Part], argument: str) -> bool:
    """`mutation {query}` would make a write of what was judged to be a read."""
    for index, part in enumerate(parts):
        if isinstance(part, Argument) and part.name == argument and len(parts) > 1:
            return False
        is_in_url = isinstance(part, Expression) and argument in part.names
        if is_in_url and not _is_whole_field(parts, index, argument):
            return False
    return True


def _is_whole_field(url: list[Part], index: int, argument: str) -> bool:
    """As in `?q={query}&limit=5`, or `{?query,limit}`."""
    before, part, after = ["", *url, "&"][index : index + 3]
    assert isinstance(part, Expression)
    if not (isinstance(after, str) and after.startswith(("&", "?"))):
        return False
    if part.text.startswith(("?", "&")):
        return argument in part.text[1:].split(",")
    return part.text == argument and isinstance(before, str) and before.endswith(("=", "/"))
