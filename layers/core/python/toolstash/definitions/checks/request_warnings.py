"""Braces in a request that probably don't do what their author means."""

import re
from collections.abc import Iterator

from toolstash.definitions import graphql
from toolstash.definitions.agent import Agent
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import strings
from toolstash.definitions.kinds.http import BODIES
from toolstash.definitions.models import Tool
from toolstash.definitions.templates import Argument, Expression, Part
from toolstash.definitions.wording import closest, preview

_ENDS_LIKE_A_FIELD = re.compile(r"\{.*[\w)]\s*", re.DOTALL)


def request_warnings(agent: Agent) -> Iterator[Finding]:
    for name, tool in agent.tools.items():
        sent = (
            {field: getattr(tool.http, field) for field in (*BODIES, "query", "cookies")} if tool.http else {}
        )
        for place, text in strings(sent, ("tools", name, "http")):
            parts = agent.templates(name).parse(text)
            messages = (*_misspelt(tool, text), *_selections(agent, name, text), *_in_graphql(tool, parts))
            yield from (Finding(place, message) for message in dict.fromkeys(messages))


def _misspelt(tool: Tool, text: str) -> Iterator[str]:
    is_text_in_braces = text[:1] + text[-1:] == "{}" and text[1:-1] not in tool.parameter_names
    if is_text_in_braces and (meant := closest(text[1:-1], tool.parameter_names)):
        yield f"{preview(text)} is sent as text; did you mean the argument {{{meant}}}?"


def _selections(agent: Agent, tool: str, text: str) -> Iterator[str]:
    for offset, position in graphql.positions(text).items():
        name = text[offset + 1 : text.index("}", offset)]
        if position == "selection" and name in agent.tools[tool].parameter_names - _used(agent, tool):
            yield (
                f"{{{name}}} is sent as GraphQL's own, so the argument {name} goes nowhere; "
                "pass it in `variables`, or put a comma before it to have it replaced"
            )


def _used(agent: Agent, tool: str) -> set[str]:
    parts = [part for place, parts in agent.parsed_templates(tool) if place[0] == "http" for part in parts]
    in_url = {name for part in parts if isinstance(part, Expression) for name in part.names}
    return in_url | {part.name for part in parts if isinstance(part, Argument)}


def _in_graphql(tool: Tool, parts: list[Part]) -> Iterator[str]:
    for before, part, after in zip(parts, parts[1:], parts[2:], strict=False):
        if not isinstance(part, Argument):
            continue
        if part.in_graphql == "bare" and _is_free_text(tool, part.name):
            yield f"{{{part.name}}} lets a caller rewrite the GraphQL; give it an `enum` or a `pattern`"
        # GraphQL inside another text, such as JSON that is written out, isn't recognized.
        elif (
            not part.in_graphql
            and _ENDS_LIKE_A_FIELD.fullmatch(str(before), max(str(before).rfind("{"), 0))
            and str(after).lstrip().startswith("}")
        ):
            yield f"{{{part.name}}} is replaced by the argument; if the braces are GraphQL's, write \\{{"


def _is_free_text(tool: Tool, name: str) -> bool:
    schema = tool.schema_of_arguments.get("properties", {}).get(name)
    is_bounded = isinstance(schema, dict) and (
        schema.keys() & {"enum", "const", "pattern"} or schema.get("type") in ("integer", "number", "boolean")
    )
    return not is_bounded
