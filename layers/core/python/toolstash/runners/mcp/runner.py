"""Runs an `mcp` tool."""

from collections.abc import Iterator
from dataclasses import replace

from toolstash.definitions.jsontext import Json, as_text
from toolstash.definitions.kinds.mcp import HEADER_KEYWORD
from toolstash.rules.outcome import Outcome
from toolstash.runners.http.headers import request_headers
from toolstash.runners.http.urls import build_url
from toolstash.runners.job import Job
from toolstash.runners.mcp.channel import Server
from toolstash.runners.mcp.client import Client
from toolstash.runners.mcp.failures import RequestFailed
from toolstash.runners.mcp.results import outcome_of

_MAY_HAVE_RUN = "The call was delivered, so it may have taken effect."


def run(job: Job) -> Outcome:
    tool, mcp = job.tool, job.tool.mcp
    assert mcp
    url, headers = build_url(mcp.url, job.expander, {}), request_headers(mcp, job)
    params = {"name": mcp.tool, "arguments": job.arguments}
    mirrored = {"Mcp-Name": mcp.tool, **dict(_mirrored(tool.parameters, job.arguments))}
    repeatable = not (tool.is_write or tool.saves)
    with Client(Server(url, headers, job.allowed_networks, job.tool_deadline), job.traceparent) as client:
        try:
            result = client.call_tool(params, mirrored, repeatable=repeatable, as_task=mcp.task)
        except RequestFailed as failed:
            return _failure(failed, client.has_asked, tool.is_write)
    return outcome_of(result, wants_json=bool(tool.select or tool.fails_when or tool.saves))


def _failure(failed: RequestFailed, tool_was_called: bool, is_write: bool) -> Outcome:
    if not (tool_was_called and failed.unsettled):
        return Outcome(error=failed.error)
    if failed.oversized_start is not None:
        return Outcome(failed.oversized_start, oversized=True, unsettled=True)
    error = replace(failed.error, message=f"{failed.error.message} {_MAY_HAVE_RUN}")
    return Outcome(error=error if is_write else failed.error, unsettled=True)


def _mirrored(schema: Json, value: Json) -> Iterator[tuple[str, str]]:
    """The headers in which the schema asks for arguments to be repeated."""
    if not isinstance(schema, dict):
        return
    if isinstance(value, dict):
        for name, member in schema.get("properties", {}).items():
            yield from _mirrored(member, value.get(name))
    elif HEADER_KEYWORD in schema and value is not None:
        yield f"Mcp-Param-{schema[HEADER_KEYWORD]}", as_text(value)
