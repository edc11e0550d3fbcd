"""Runs a `lambda` tool."""

import base64
from collections.abc import Mapping
from contextlib import closing

from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectTimeoutError,
    EndpointConnectionError,
    NoCredentialsError,
    ParamValidationError,
    ReadTimeoutError,
)

from toolstash import memory
from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonError, JsonObject, encode
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import Outcome
from toolstash.runners.aws import client_for, refusal
from toolstash.runners.deadline import finish_by, seconds_left
from toolstash.runners.job import Job
from toolstash.runners.net.transport import ERROR_BODY_BYTES
from toolstash.runners.results import parse_result

_NOT_SENT = (EndpointConnectionError, ConnectTimeoutError, NoCredentialsError, ParamValidationError)
_TIMEOUT = CallError("timeout", "The function did not answer within the tool's timeout.")
_ADVICE = {
    "AccessDenied": "toolstash may not invoke this function. "
    "Add it to the stack's `lambdaFunctions` setting.",
    "ResourceNotFoundException": "The function does not exist.",
}


def run(job: Job) -> Outcome:
    assert job.tool.lambda_
    function = job.expander.text(job.tool.lambda_.function)
    payload = invoke(job, function, job.arguments, _ADVICE)
    if isinstance(payload, Outcome):
        return payload
    memory.make_room(payload)
    return _outcome(payload, job.tool.is_write)


def invoke(job: Job, function: str, event: JsonObject, advice: Mapping[str, str]) -> bytes | Outcome:
    """What the function returned, or else the failure."""
    try:
        client = client_for("lambda", function, job.tool.seconds_allowed)
        seconds_left(job.tool_deadline)
    except TimeoutError:
        return Outcome(error=_TIMEOUT)
    except BotoCoreError as error:
        return Outcome(error=_unreached(error))

    def send() -> tuple[bytes, bool]:
        payload = encode(event).encode()
        reply = client.invoke(FunctionName=function, Payload=payload, ClientContext=_client_context(job))
        with closing(reply["Payload"]) as stream:
            return stream.read(), bool(reply.get("FunctionError"))

    try:
        payload, failed = finish_by(job.tool_deadline, send)
    except (TimeoutError, ReadTimeoutError):
        return Outcome(error=_TIMEOUT, unsettled=True)
    except ClientError as error:
        failure = refusal(error, "invoke_failed", "Lambda", advice)
        return Outcome(error=failure, unsettled=(failure.status or 0) >= 500)
    except BotoCoreError as error:
        return Outcome(error=_unreached(error), unsettled=not isinstance(error, _NOT_SENT))
    if failed:
        text = payload[:ERROR_BODY_BYTES].decode(errors="replace")
        return Outcome(error=CallError("function_error", _complaint(text), body=text))
    return payload


def _client_context(job: Job) -> str:
    custom = {**job.scope._asdict(), "call_id": job.call_id}
    if job.trace_context:
        # Lambda takes 3,583 bytes here, which a long scope and a `tracestate` could pass.
        custom["traceparent"] = job.trace_context.traceparent
    return base64.b64encode(encode({"custom": custom}).encode()).decode()


def _outcome(payload: bytes, is_write: bool) -> Outcome:
    text = payload[: limits.RESULT_BYTES].decode(errors="replace")
    if len(payload) > limits.RESULT_BYTES:
        return Outcome(text, oversized=True)
    try:
        return Outcome(parse_result(text) if text.strip() else None)
    except JsonError as error:
        if is_write:  # The write was done. To call it a failure would invite a second one.
            return Outcome(text)
        message = f"The function's reply is not usable JSON: {error}."
        return Outcome(error=CallError("bad_reply", message, body=text[:ERROR_BODY_BYTES]))


def _complaint(text: str) -> str:
    try:
        report = parse_result(text)
        return f"The function failed: {report['errorMessage']}"
    except (JsonError, KeyError, TypeError):
        return "The function failed."


def _unreached(error: BotoCoreError) -> CallError:
    # The error's own text quotes the URL, and so the expanded name of the function.
    return CallError("connection_failed", f"The request to Lambda failed ({type(error).__name__}).")
