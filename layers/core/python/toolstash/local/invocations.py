"""The endpoint that the handlers take for Lambda's API, and for Bedrock's where no stand-in is set."""

import json
import re
import ssl
from collections.abc import Callable
from functools import cache
from urllib.parse import unquote

import httpx

from toolstash.local.functions import MCP_FUNCTIONS, TIMEOUTS, deployed_name
from toolstash.local.loopback import Request, Response
from toolstash.local.own_functions import OwnFunctions
from toolstash.stdio.servers import Servers

_INVOKE = re.compile(r"/2015-03-31/functions/([^/?]+)/invocations")
_FRAMING = ("connection", "content-encoding", "content-length", "date", "host", "transfer-encoding")


def answer(
    start_worker: Callable[[object], None],
    own: OwnFunctions,
    servers: Servers,
    other_functions: str | None,
    request: Request,
) -> Response:
    """Runs our worker, and the user's own functions and servers. Any other goes to `other_functions`."""
    if "Authorization" not in request.headers:
        return _refusal(403, "MissingAuthenticationTokenException", "The request is not signed.")
    invoked = _INVOKE.match(request.target)
    if invoked is None:
        advice = "Set AWS_ENDPOINT_URL_BEDROCK_RUNTIME to a server on loopback, or use an `openai` model."
        return _refusal(400, "ValidationException", f"The local server doesn't call Bedrock. {advice}")
    name = unquote(invoked[1])
    if name == deployed_name("worker"):
        start_worker(json.loads(request.body))
        return Response(202)
    if name.startswith(MCP_FUNCTIONS):
        reply = servers.answer(name.removeprefix(MCP_FUNCTIONS), json.loads(request.body))
        return Response(200, [], json.dumps(reply).encode())
    if found := own.find(name):
        payload, failed = own.invoke(found, request.body, request.headers.get("X-Amz-Client-Context", ""))
        return Response(200, [("X-Amz-Function-Error", "Unhandled")] if failed else [], payload)
    if other_functions is None:
        advice = "Name its handler with --lambda, or set AWS_ENDPOINT_URL_LAMBDA to a server on loopback."
        return _refusal(
            404, "ResourceNotFoundException", f"The local server has no function {name}. {advice}"
        )
    return _forward(request, other_functions)


def _forward(request: Request, endpoint: str) -> Response:
    try:
        reply = httpx.post(
            endpoint.rstrip("/") + request.target,
            headers=[
                (name, value) for name, value in request.headers.items() if name.lower() not in _FRAMING
            ],
            content=request.body,
            timeout=TIMEOUTS["worker"],
            trust_env=False,
            verify=_tls_context(),
        )
    except httpx.ConnectError:
        return _refusal(404, "ResourceNotFoundException", f"Nothing is listening for Lambda at {endpoint}.")
    except httpx.RequestError as error:
        return _refusal(502, "ServiceException", f"No reply from {endpoint}: {error}")
    headers = [(name, value) for name, value in reply.headers.multi_items() if name not in _FRAMING]
    return Response(reply.status_code, headers, reply.content)


@cache
def _tls_context() -> ssl.SSLContext:
    """Making one takes far longer than the request does."""
    return httpx.create_ssl_context(trust_env=False)


def _refusal(status: int, code: str, message: str) -> Response:
    headers = [("Content-Type", "application/json"), ("X-Amzn-ErrorType", code)]
    return Response(status, headers, json.dumps({"message": message}).encode())
