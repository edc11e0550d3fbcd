"""The routes by which a caller reports on a `caller` tool that it was told to run."""

from typing import Any

from aws_lambda_powertools.event_handler import Response
from msgspec import UNSET

from toolstash.api import forms
from toolstash.api.http import Request, call_reply, empty, validated
from toolstash.api.routing import Routes
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import JsonError
from toolstash.protocol.mcp_content import UNSET_FIELDS
from toolstash.protocol.replies import CallError
from toolstash.reply_models import Call
from toolstash.rules.outcome import Outcome, is_outage
from toolstash.runners.results import parse_result
from toolstash.services.auth.session import open_session
from toolstash.services.calls import caller_runs, polling
from toolstash.services.errors import Malformed

routes = Routes("/v1/agents/<agent>/calls/<call>")
_KNOWN_CODES = ("timeout", "connection_failed", "interrupted")


@routes.add(
    "POST",
    "/result",
    "End a call whose status is `run`",
    body=forms.ResultBody,
    headers=(*forms.SCOPE_HEADERS, "Toolstash-For-Model"),
    replies={200: Call},
)
def send_result(request: Request, agent: str, call: str) -> Response[Any]:
    session = open_session(request.bearer, agent)
    session.principal.require("run")
    ended = caller_runs.end(session, request.scope, call, _outcome(request))
    return call_reply(polling.for_model(session, ended) if request.is_for_model else ended)


@routes.add(
    "POST",
    "/heartbeat",
    "Say that a call whose status is `run` is still running",
    headers=(*forms.SCOPE_HEADERS, "Toolstash-Runner"),
    replies={204: None},
)
def send_heartbeat(request: Request, agent: str, call: str) -> Response[Any]:
    caller_runs.keep_alive(open_session(request.bearer, agent), request.scope, call, request.runner)
    return empty()


def _outcome(request: Request) -> Outcome:
    try:
        # Read as any tool's reply is: unlike in arguments, 2.0 stays a float.
        body = validated(forms.ResultBody, parse_result(request.content))
    except JsonError as error:
        raise Malformed(f"The body is not valid JSON: {error}.") from None
    if body.error is None:
        if body.result is UNSET:
            raise Invalid([Finding((), "needs a `result` or an `error`")])
        content = [{"type": UNSET_FIELDS, "fields": body.unset_fields}] if body.unset_fields else None
        return Outcome(body.result, content=content, called_tools=body.called_tools)
    if body.result not in (None, UNSET):
        raise Invalid([Finding(("result",), "can't stand beside `error`")])
    report = forms.RunError(message=body.error) if isinstance(body.error, str) else body.error
    code = report.code if report.code in _KNOWN_CODES else "function_error"
    failure = CallError(code, report.message, report.status)
    # What the function had sent on may still take effect, unless it was turned away.
    unsettled = code == "interrupted" or (is_outage(failure) and report.status != 429)
    return Outcome(error=failure, unsettled=unsettled, called_tools=body.called_tools)
