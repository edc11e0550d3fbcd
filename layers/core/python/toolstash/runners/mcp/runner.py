"""Runs an `mcp` tool."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from toolstash.definitions.jsontext import Json, JsonObject, as_text, decode
from toolstash.definitions.kinds.mcp import HEADER_KEYWORD, Mcp
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import Outcome
from toolstash.runners.http.headers import request_headers
from toolstash.runners.http.sending import with_warning_if_unsettled
from toolstash.runners.http.texts import needs_members
from toolstash.runners.http.urls import build_url
from toolstash.runners.job import Job
from toolstash.runners.lambda_ import invoke
from toolstash.runners.mcp.channel import Server
from toolstash.runners.mcp.client import Client, HttpClient
from toolstash.runners.mcp.failures import RequestFailed, mcp_error
from toolstash.runners.mcp.results import outcome_of
from toolstash.runners.mcp.stdio import StdioChannel, StdioClient, function_suffix

_ONLY_TEXT = "The result is text that isn't JSON, so `select` and `fails_when` can find nothing inside it."


def run(job: Job) -> Outcome:
    tool, mcp = job.tool, job.tool.mcp
    assert mcp
    params = {"name": mcp.tool, "arguments": job.arguments}
    mirrored = {"Mcp-Name": mcp.tool, **dict(_mirrored(tool.parameters, job.arguments))}
    repeatable = not (tool.is_write or tool.saves)
    with _client(job, mcp) as client:
        try:
            result = client.call_tool(params, mirrored, repeatable=repeatable, as_task=mcp.task)
        except RequestFailed as failed:
            failure = _failure(failed, client.has_asked)
            return with_warning_if_unsettled(failure) if tool.is_write else failure
    outcome = outcome_of(result, wants_json=bool(tool.select or tool.fails_when or job.makes_credential))
    if isinstance(outcome.result, str) and needs_members(tool):
        # A write was done, and `select` leaves an incomplete result as it is.
        unusable = Outcome(error=CallError("bad_reply", _ONLY_TEXT, body=outcome.result))
        return replace(outcome, incomplete=True) if tool.is_write else unusable
    return outcome


def _client(job: Job, mcp: Mcp) -> Client:
    if mcp.server:
        env = {name: job.expander.text(as_text(value)) for name, value in mcp.env.items()}
        channel = StdioChannel(mcp.server, env, job.tool_deadline, partial(_relay, job, mcp.server))
        return StdioClient(channel, job.trace_context)
    url, headers = build_url(mcp.url, job.expander, {}), request_headers(mcp, job)
    return HttpClient(Server(url, headers, job.allowed_networks, job.tool_deadline), job.trace_context)


def _relay(job: Job, server: str, event: JsonObject) -> JsonObject:
    absent = f"The stack has no server `{server}`. Add it to the file that `mcpServers` names, and deploy."
    if not (prefix := os.environ.get("TOOLSTASH_MCP_FUNCTIONS")):
        raise mcp_error(absent)
    advice = {"AccessDenied": absent, "ResourceNotFoundException": absent}
    reply = invoke(job, prefix + function_suffix(server), event, advice)
    if isinstance(reply, Outcome):
        assert reply.error
        raise RequestFailed(reply.error, reply.unsettled or reply.error.code == "function_error")
    return dict(decode(reply))


def _failure(failed: RequestFailed, tool_was_called: bool) -> Outcome:
    if tool_was_called and failed.oversized_start is not None:
        return Outcome(failed.oversized_start, oversized=True)
    unsettled = tool_was_called and failed.unsettled
    return Outcome(error=failed.error, unsettled=unsettled, scopes_needed=failed.scopes_needed)


def _mirrored(schema: Json, value: Json) -> Iterator[tuple[str, str]]:
    """The headers in which the schema asks for arguments to be repeated."""
    if not isinstance(schema, dict):
        return
    if isinstance(value, dict):
        for name, member in schema.get("properties", {}).items():
            yield from _mirrored(member, value.get(name))
    elif HEADER_KEYWORD in schema and value is not None:
        yield f"Mcp-Param-{schema[HEADER_KEYWORD]}", as_text(value)
