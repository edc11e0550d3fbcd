"""Whether an `mcp` tool's requests can be sent, each in a session of its own."""

import re
from collections.abc import Iterator

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import HEADER_NAME_PATTERN, Place
from toolstash.definitions.checks.http import check_remote
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import Json
from toolstash.definitions.kinds.mcp import HEADER_KEYWORD, Mcp, chooses_code
from toolstash.definitions.subschemas import subschemas
from toolstash.definitions.wording import preview

_SET_BY_THE_GATEWAY = re.compile(r"mcp-(session-id|protocol-version|method|name|param-.*)", re.IGNORECASE)


def check_mcp(agent: Agent, tool: str, mcp: Mcp) -> Iterator[Finding]:
    written = agent.definition.tools[tool].mcp
    if written and written.server and written.upstream:
        yield Finding(("server",), "can't stand beside `upstream`, which says where the tool is")
    if mcp.server:
        yield from _stdio(mcp)
    else:
        yield from check_remote(agent, tool, mcp)
        if mcp.env:
            yield Finding(("env",), "is only for a `server`")
    for name in filter(_SET_BY_THE_GATEWAY.fullmatch, mcp.headers):
        yield Finding(("headers", name), "is set by the gateway for each call; leave it out")
    seen = set()
    for place, schema in subschemas(agent.tools[tool].parameters):
        if HEADER_KEYWORD in schema:
            header = str(schema[HEADER_KEYWORD]).lower()
            if fault := _annotation_fault(place, schema, header in seen):
                where = ".".join(map(str, ("parameters", *place)))
                yield Finding((), f"`{HEADER_KEYWORD}` at {where} {fault}")
            seen.add(header)


def _stdio(mcp: Mcp) -> Iterator[Finding]:
    for field in ("url", "headers", "basic"):
        if getattr(mcp, field):
            yield Finding((field,), "is not for a `server`, which speaks stdio and takes `env`")
    for name in filter(chooses_code, mcp.env):
        yield Finding(("env", name), "may decide what code runs, so only mcp.json can set it")


def _annotation_fault(place: Place, schema: Json, is_taken: bool) -> str | None:
    header = schema[HEADER_KEYWORD]
    if set(place[::2]) != {"properties"}:
        return "must be on a parameter that is reached through `properties` alone"
    if not (isinstance(header, str) and re.fullmatch(HEADER_NAME_PATTERN, header)):
        return f"must be a header's name (got {preview(header)})"
    if schema.get("type") not in ("string", "integer", "boolean"):
        return "is only for a string, an integer or a boolean"
    return f"names {header}, which another parameter has taken" if is_taken else None
