"""What `code` and `ai` tools share in calling other tools."""

import time

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonError, parse_strictly
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import CallFailed
from toolstash.runners.job import Job, NestedReply

CALLS_AT_ONCE = 16


def call_nested(job: Job, name: str, arguments_text: str) -> NestedReply:
    """A call that can't be made is answered like one that failed, so that its maker can correct it."""
    if name not in job.nested_tools:
        known = ", ".join(job.nested_tools) or "none"
        return _refused("unknown_tool", f"There is no tool {name[:80]!r}. The tools are: {known}.")
    try:
        arguments = parse_strictly(arguments_text, limits.ARGUMENT_DEPTH)
    except JsonError as error:
        return _refused("invalid_arguments", f"The arguments are not valid JSON: {error}.")
    if not isinstance(arguments, dict):
        return _refused("invalid_arguments", "The arguments must be a JSON object.")
    if time.time() >= job.tool_deadline:
        raise CallFailed("timeout", "The tool's timeout passed before its nested calls were made.")
    reply = job.call_tool(name, arguments)
    # The limit is the whole call's, so no tool above the one that met it can carry on either.
    if reply.error and reply.error.code == "nested_limit":
        raise CallFailed(reply.error.code, reply.error.message)
    return reply


def _refused(code: str, message: str) -> NestedReply:
    return NestedReply(error=CallError(code, message))
