"""What API Gateway does: a request becomes a payload 2.0 event, and the function's reply a response."""

import base64
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote
from uuid import uuid4

from toolstash.local.loopback import ADDRESS, Request, Response, problem
from toolstash.local.pool import InvocationFailed, Pool

HEADER_BYTES = 10_240
_HOP_BY_HOP = ("connection", "expect", "keep-alive", "transfer-encoding")


def answer(pool: Pool, request: Request) -> Response:
    request_id = str(uuid4())
    response = _answer(pool, request, request_id)
    return Response(response.status, [*response.headers, ("Apigw-Requestid", request_id)], response.body)


def _answer(pool: Pool, request: Request, request_id: str) -> Response:
    if len(request.target) + sum(len(name + value) for name, value in request.headers.items()) > HEADER_BYTES:
        detail = f"The URL and headers are over API Gateway's limit of {HEADER_BYTES:,} bytes."
        return problem(431, detail, request_id)
    event = to_event(request, request_id)
    is_discovery = request.method == "GET" and event["rawPath"].startswith("/.well-known/")
    function = "gateway" if is_discovery or event["rawPath"].startswith("/v1/") else "admin"
    try:
        return to_response(pool.invoke(function, event), request_id)
    except InvocationFailed as failure:
        return problem(failure.status, str(failure), request_id)


def to_event(request: Request, request_id: str) -> dict[str, Any]:
    encoded_path, _, query = request.target.partition("?")
    # API Gateway decodes the path, and cuts it at a `?` that was encoded.
    path = unquote(encoded_path).partition("?")[0]
    headers = _joined((name.lower(), value.strip()) for name, value in request.headers.items())
    headers = {name: value for name, value in headers.items() if name not in (*_HOP_BY_HOP, "cookie")}
    headers |= {
        "content-length": str(len(request.body)),
        "x-forwarded-for": ADDRESS,
        "x-forwarded-proto": "http",
    }
    cookies = [each.strip() for line in request.headers.get_all("Cookie", ()) for each in line.split(";")]
    optional = {
        "cookies": cookies,
        "queryStringParameters": _joined(parse_qsl(query, keep_blank_values=True)),
    }
    return {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": query,
        "headers": headers,
        "requestContext": _request_context(request.method, path, headers, request_id),
        **{name: value for name, value in optional.items() if value},
        **_body(request),
    }


def _joined(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    joined: dict[str, str] = {}
    for name, value in pairs:
        joined[name] = f"{joined[name]},{value}" if name in joined else value
    return joined


def _request_context(method: str, path: str, headers: dict[str, str], request_id: str) -> dict[str, Any]:
    now = time.time()
    return {
        "accountId": "123456789012",
        "apiId": "local",
        "domainName": headers["host"],
        "domainPrefix": "local",
        "http": {
            "method": method,
            "path": path,
            "protocol": "HTTP/1.1",
            "sourceIp": ADDRESS,
            "userAgent": headers.get("user-agent", ""),
        },
        "requestId": request_id,
        "routeKey": "$default",
        "stage": "$default",
        "time": time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(now)),
        "timeEpoch": int(now * 1000),
    }


def _body(request: Request) -> dict[str, Any]:
    if not request.body:
        return {"isBase64Encoded": False}
    if request.headers.get("Content-Type", "").lower().startswith(("application/json", "text/")):
        with suppress(UnicodeDecodeError):
            return {"body": request.body.decode(), "isBase64Encoded": False}
    return {"body": base64.b64encode(request.body).decode(), "isBase64Encoded": True}


def to_response(reply: dict[str, Any], request_id: str) -> Response:
    headers = [(name, str(value)) for name, value in (reply.get("headers") or {}).items()]
    headers += [("Set-Cookie", cookie) for cookie in reply.get("cookies") or ()]
    if any("\r" in name + value or "\n" in name + value for name, value in headers):
        return problem(502, "The function's reply has a line break in a header.", request_id)
    text = reply.get("body") or ""
    body = base64.b64decode(text) if reply.get("isBase64Encoded") else text.encode()
    return Response(reply["statusCode"], headers, body)
