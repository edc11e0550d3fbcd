"""Answers one MCP message with one JSON reply, for any server of tools."""

from collections.abc import Mapping
from typing import Any, Protocol

from aws_lambda_powertools.event_handler import Response

from toolstash.api.http import Request, empty, reply
from toolstash.api.mcp import messages
from toolstash.api.mcp.messages import Message, RpcError
from toolstash.api.mcp.results import ToolResult, failure
from toolstash.api.problems import problem_document, problem_headers
from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import JsonObject
from toolstash.protocol import mcp
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.errors import Forbidden, TooLarge

_SERVER_INFO = {"name": "toolstash", "version": "1"}
_CAPABILITIES = {"tools": {"listChanged": False}}
# An edit takes effect at once, and no notice can be sent, so clients are to keep no list.
_CACHE_HINTS = {"ttlMs": 0, "cacheScope": "private"}


class Server(Protocol):
    """Each method checks the key, so that a call can do that within a read that it makes anyway."""

    instructions: str

    def admit(self, requested: RequestedScope) -> object: ...

    def list_tools(self, requested: RequestedScope) -> list[JsonObject]: ...

    def call_tool(self, message: Message, name: str, arguments: JsonObject) -> ToolResult: ...


def serve(request: Request, server: Server) -> Response[Any]:
    body: JsonObject = {}
    try:
        _check_origin(request)
        try:
            body = messages.parse(request)
            message = messages.accept(request, body)
        except RpcError:
            server.admit(request.scope)
            raise
        if message.is_notification:
            server.admit(message.scope)
            return empty(202)
        return reply({"jsonrpc": "2.0", "id": body["id"], "result": _result(server, message)})
    except Exception as error:
        return _error_reply(_envelope(request, body), error)


def unknown_tool(name: str) -> RpcError:
    return RpcError(mcp.INVALID_PARAMS, f"There is no tool {name[:80]!r}.", status=200)


def _check_origin(request: Request) -> None:
    origin, host = request.header("origin"), (request.header("host") or "").lower()
    if origin is not None and origin.lower() not in (f"https://{host}", f"http://{host}"):
        raise Forbidden("Pages of another origin may not use this endpoint.")


def _result(server: Server, message: Message) -> JsonObject:
    if message.method == "tools/call":
        result = _call(server, message).fields(message.is_modern)
    elif message.method == "tools/list":
        result = {"tools": server.list_tools(message.scope), **(_CACHE_HINTS if message.is_modern else {})}
    else:
        server.admit(message.scope)
        result = _handshake(server, message)
    if not message.is_modern:
        return result
    meta = {**result.get("_meta", {}), "io.modelcontextprotocol/serverInfo": _SERVER_INFO}
    return {"resultType": "complete", **result, "_meta": meta}


def _handshake(server: Server, message: Message) -> JsonObject:
    about = {"capabilities": _CAPABILITIES, "instructions": server.instructions}
    match message.method, message.is_modern:
        case "server/discover", True:
            return {"supportedVersions": mcp.VERSIONS, **about, **_CACHE_HINTS}
        case "initialize", False:
            wanted = message.params.get("protocolVersion")
            version = wanted if wanted in mcp.LEGACY else mcp.LEGACY[0]
            return {"protocolVersion": version, "serverInfo": _SERVER_INFO, **about}
        case "ping", False:
            return {}
    status = 404 if message.is_modern else 200
    raise RpcError(mcp.UNKNOWN_METHOD, f"There is no method {message.method[:80]!r}.", status)


def _call(server: Server, message: Message) -> ToolResult:
    name, arguments = message.params.get("name"), message.params.get("arguments")
    if not (isinstance(name, str) and isinstance(arguments, dict | None)):
        server.admit(message.scope)
        advice = "A call needs a tool's `name`, and its `arguments` as an object."
        raise RpcError(mcp.INVALID_PARAMS, advice, status=200)
    try:
        return server.call_tool(message, name, arguments or {})
    except (Invalid, TooLarge) as error:
        # Clients show the model a result, but not a protocol error.
        return failure(f"Nothing was done. Correct this and call again: {error}")


def _envelope(request: Request, body: JsonObject) -> JsonObject:
    """Where a request's ID can't be read, JSON-RPC says null, and the modern era leaves the member out."""
    is_modern = request.header("mcp-protocol-version") not in (None, *mcp.LEGACY)
    return {"jsonrpc": "2.0"} if is_modern and "id" not in body else {"jsonrpc": "2.0", "id": body.get("id")}


def _error_reply(envelope: JsonObject, error: Exception) -> Response[Any]:
    """The gateway's own refusals keep their status, in a body from which MCP clients show the reason."""
    headers: Mapping[str, str] = {}
    if not isinstance(error, RpcError):
        problem = problem_document(error)
        status, detail = problem["status"], problem["detail"]
        headers = problem_headers(error, status)
        # A proxy may repeat a request that gets a 500, and its tool may have run.
        error = (
            RpcError(mcp.INTERNAL_ERROR, detail, 200) if status == 500 else RpcError(status, detail, status)
        )
    return reply({**envelope, "error": error.fields}, error.status, headers)
