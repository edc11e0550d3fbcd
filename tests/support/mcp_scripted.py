"""An MCP server on a scripted upstream, for what real servers can't be made to do."""

import json
import uuid

from tests.support.upstream import Reply
from toolstash.protocol import mcp


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def answer(request, result):
    return {"jsonrpc": "2.0", "id": request.json["id"], "result": result}


def error(request, code, message="No."):
    return {"jsonrpc": "2.0", "id": request.json.get("id"), "error": {"code": code, "message": message}}


def events(*each, cut=False):
    """A stream of these messages, or of these bytes. With `cut`, the connection ends in the middle of it."""
    body = b"".join(
        one if isinstance(one, bytes) else f"event: message\r\ndata: {json.dumps(one)}\r\n\r\n".encode()
        for one in each
    )
    return Reply(body, headers={"Content-Type": "text/event-stream", "Content-Length": len(body) + cut})


class ScriptedServer:
    """`era` is `modern`, `legacy` (with sessions) or `stateless` (legacy, without).

    `on[METHOD]` is a result, or a function from the request to what an Upstream can answer. By default the
    Nth call gives `{"run": N}`.
    """

    def __init__(self, upstream, era):
        # The client remembers an era by URL, and ports come round again.
        self._path = f"/{uuid.uuid4().hex}/mcp"
        self._upstream = upstream
        self.url = upstream.url + self._path
        self.era = era
        self.open_sessions = set()
        self.on = {}
        upstream.on(self._path, self._serve)

    def seen(self, method=None):
        return [each for each in self._upstream.seen(self._path) if method in (None, _method(each))]

    @property
    def calls(self):
        return self.seen("tools/call")

    @property
    def methods(self):
        return [_method(request) for request in self.seen()]

    def tool(self, **settings):
        parameters = {"type": "object", "properties": {"id": {}}}
        return {"parameters": parameters, "mcp": {"url": self.url, "tool": "it"}, "timeout": 25, **settings}

    def _serve(self, request):
        method = _method(request)
        # A script for the probe stands in for its refusal too.
        is_scripted_probe = method == "server/discover" and method in self.on
        if not is_scripted_probe and (refusal := self._refusal(request, method)):
            return refusal
        if callable(script := self.on.get(method)):
            return script(request)
        if script is not None:
            return self._reply(request, script)
        match method:
            case "server/discover":
                return self._reply(request, {"supportedVersions": [mcp.MODERN]})
            case "initialize":
                return self._initialize(request)
            case "tools/call":
                return self._reply(request, {"content": [], "structuredContent": {"run": len(self.calls)}})
            case "DELETE":
                self.open_sessions.remove(request.headers["Mcp-Session-Id"])
        return Reply(b"", 202)

    def _refusal(self, request, method):
        if (request.headers["MCP-Protocol-Version"] == mcp.MODERN) != (self.era == "modern"):
            return Reply(error(request, -32000, "Unsupported protocol version."), 400)
        needs_session = self.era == "legacy" and method != "initialize"
        if needs_session and request.headers["Mcp-Session-Id"] not in self.open_sessions:
            return Reply(b"No such session.", 404 if "Mcp-Session-Id" in request.headers else 400)
        return None

    def _initialize(self, request):
        reply = self._reply(request, {"protocolVersion": mcp.LEGACY[1], "capabilities": {"tools": {}}})
        if self.era == "legacy":
            reply.headers["Mcp-Session-Id"] = session = uuid.uuid4().hex
            self.open_sessions.add(session)
        return reply

    def _reply(self, request, result):
        return events(answer(request, result)) if self.era == "legacy" else Reply(answer(request, result))


def _method(request):
    return request.json.get("method", "answer") if request.method == "POST" else request.method
