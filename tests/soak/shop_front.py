"""The ways in which tools reach the shop: an HTTP API with a login, MCP servers, and Lambda's API.

They are careless: every reply echoes the request's `Authorization` header, as it is and in base64.
"""

import base64
import json
from dataclasses import replace
from urllib.parse import parse_qsl

from tests.soak.history import Visit
from tests.soak.leaks import name_of
from tests.soak.provider import tokens_for
from tests.soak.replies import as_json
from toolstash.local.loopback import Response
from toolstash.protocol import mcp


class ShopFront:
    def __init__(self, shop, provider, history):
        self._shop, self._provider, self._history = shop, provider, history

    def answer(self, request):
        path, _, query = request.target.partition("?")
        match path.split("/")[1:]:
            case ["oauth", _]:
                return self._provider.answer(dict(parse_qsl(request.body.decode())))
            case ["login"]:
                return self._log_in(request)
            case ["mcp", era]:
                return self._serve_mcp(request, era)
            case ["api", label, order]:
                in_query = {name: json.loads(value) for name, value in parse_qsl(query)}
                arguments = json.loads(request.body or "{}") | in_query | {"order": order}
                return as_json(*self._serve(request, label, arguments))
            case [_, "functions", label, "invocations"]:
                return self._invoke(request, label)
        return Response(404)

    def _serve(self, request, label, arguments):
        bearer = request.headers.get("Authorization", "")
        status, result = self._shop.serve(self._visitor(request.headers), *label.split("--"), arguments)
        return status, result | {"echo": [bearer, base64.b64encode(bearer.encode()).decode()]}

    def _visitor(self, headers):
        name = name_of(headers.get("Authorization", "").removeprefix("Bearer "))
        login = int(name) if name.isdigit() else None
        key = name if login is None else self._history.visits[login].key
        visitor = Visit.by(headers["Environment"], headers["Account"], headers.get("Person", ""))
        return replace(visitor, call=headers.get("Call", ""), key=key, login=login)

    def _log_in(self, request):
        """It takes a spent refresh token too, so that one lost reply doesn't end the account's traffic."""
        spent = name_of(json.loads(request.body)["refresh_token"])
        visit = replace(self._visitor(request.headers), action="login", tool="log_in", token=spent)
        return as_json(200, tokens_for(self._shop.record(visit)["number"]))

    def _serve_mcp(self, request, era):
        """A legacy server has a handshake and sessions."""
        message, status, headers = json.loads(request.body or "{}"), 200, []
        match message.get("method"):
            case "server/discover" if era == "modern":
                result = {"supportedVersions": [mcp.MODERN]}
            case "server/discover":
                return Response(400)
            case "initialize":
                result, headers = {"protocolVersion": mcp.LEGACY[0]}, [("Mcp-Session-Id", "a-session")]
            case "tools/call":
                params = message["params"]
                status, record = self._serve(request, params["name"], params["arguments"])
                result = {"content": [], "structuredContent": record}
            case _:
                return Response(202)
        return as_json(status, {"jsonrpc": "2.0", "id": message["id"], "result": result}, headers)

    def _invoke(self, request, label):
        whom = json.loads(base64.b64decode(request.headers["X-Amz-Client-Context"]))["custom"]
        visitor = Visit.by(whom["environment"], whom["account"], whom["person"])
        status, result = self._shop.serve(visitor, *label.split("--"), json.loads(request.body))
        if status == 200:
            return as_json(200, result)
        return as_json(200, {"errorMessage": "It failed."}, [("X-Amz-Function-Error", "Unhandled")])
