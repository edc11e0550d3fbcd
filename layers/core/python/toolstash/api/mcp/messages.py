"""JSON-RPC messages, and the rules that each era of MCP sets for them."""

from msgspec import Struct

from toolstash.api.http import Request
from toolstash.definitions.jsontext import Json, JsonObject, encode, integer_if_whole
from toolstash.protocol import mcp
from toolstash.rules.trace_context import TraceContext, read_trace_context
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.errors import Malformed, Refused

# The ID is echoed, and must not crowd out the result of a tool that has run.
_LONGEST_ID = 1_000


class RpcError(Refused):
    def __init__(self, code: int, message: str, status: int = 400, data: Json = None) -> None:
        super().__init__(message)
        self.status = status
        self.fields = {"code": code, "message": message, **({} if data is None else {"data": data})}


class Message(Struct, frozen=True):
    request: Request
    method: str
    params: JsonObject
    is_notification: bool

    @property
    def meta(self) -> JsonObject:
        meta = self.params.get("_meta")
        return meta if isinstance(meta, dict) else {}

    @property
    def is_modern(self) -> bool:
        named = (self.request.header("mcp-protocol-version"), self.meta.get(mcp.VERSION_KEY))
        return any(version is not None and version not in mcp.LEGACY for version in named)

    @property
    def may_be_sent_to_a_url(self) -> bool:
        """Whether the client takes URL elicitation, and hasn't just answered one.

        Only a modern client says so in each request. An empty `elicitation` means forms alone.
        """
        match self.meta.get(mcp.CAPABILITIES_KEY):
            case {"elicitation": {"url": dict()}}:
                return self.is_modern and "inputResponses" not in self.params
        return False

    @property
    def scope(self) -> RequestedScope:
        """The scope and conversation, from the headers and `_meta` together."""
        values = []
        for name, in_header in zip(RequestedScope._fields, self.request.scope, strict=True):
            in_meta = self.meta.get(f"toolstash/{name}")
            if None not in (in_header, in_meta) and in_header != in_meta:
                raise Malformed(
                    f"The Toolstash-{name.title()} header and `toolstash/{name}` in `_meta` differ."
                )
            values.append(in_header if in_meta is None else in_meta)
        return RequestedScope(*values)

    @property
    def trace_context(self) -> TraceContext | None:
        """`_meta` comes first: it has this call's own span, where the headers may have a connection's."""
        in_meta = read_trace_context(self.meta.get("traceparent"), self.meta.get("tracestate"))
        return in_meta or self.request.trace_context

    @property
    def idempotency_key(self) -> str | None:
        """Few frameworks can set a header on one request, so it may be in `_meta` too."""
        in_header = self.request.text_header("idempotency-key")
        in_meta = self.meta.get("toolstash/idempotency_key")
        if in_meta is None:
            return in_header
        if not isinstance(in_meta, str):
            raise Malformed("`toolstash/idempotency_key` in `_meta` must be a string.")
        if in_header not in (None, in_meta):
            raise Malformed("The Idempotency-Key header and `toolstash/idempotency_key` in `_meta` differ.")
        return in_meta


def parse(request: Request) -> JsonObject:
    if not request.event.get("body"):
        raise RpcError(mcp.PARSE_ERROR, "The body is empty. Send one JSON-RPC message.")
    try:
        body = request.exact_json
    except Malformed as error:
        raise RpcError(mcp.PARSE_ERROR, str(error)) from None
    if isinstance(body, list):
        raise RpcError(mcp.INVALID_REQUEST, "Batches are not supported. Send one message in each request.")
    if not isinstance(body, dict):
        raise RpcError(mcp.INVALID_REQUEST, "A JSON-RPC message must be an object.")
    if "id" in body:
        body["id"] = integer_if_whole(body["id"])
    if "id" in body and (type(body["id"]) not in (str, int) or len(encode(body["id"])) > _LONGEST_ID):
        raise RpcError(
            mcp.INVALID_REQUEST, "`id` must be a string or an integer, of at most 1,000 characters."
        )
    return body


def accept(request: Request, body: JsonObject) -> Message:
    if body.get("jsonrpc") != "2.0" or not isinstance(body.get("method"), str):
        raise RpcError(mcp.INVALID_REQUEST, 'A message needs `"jsonrpc": "2.0"` and a `method`.')
    if not isinstance(body.get("params"), dict | None):
        raise RpcError(mcp.INVALID_REQUEST, "`params` must be an object.")
    message = Message(request, body["method"], body.get("params") or {}, "id" not in body)
    if not isinstance(message.params.get("_meta"), dict | None):
        raise RpcError(mcp.INVALID_PARAMS, "`params._meta` must be an object.")
    _check_version(message)
    if message.is_modern and not message.is_notification:
        _check_meta(message.meta)
        _check_headers(message)
    return message


def _check_version(message: Message) -> None:
    """A client that disagrees with itself is told that instead, by the check of its headers."""
    version = message.request.header("mcp-protocol-version")
    if version not in (None, *mcp.VERSIONS) and message.meta.get(mcp.VERSION_KEY, version) == version:
        data = {"supported": mcp.VERSIONS, "requested": version}
        raise RpcError(
            mcp.UNSUPPORTED_VERSION, f"The supported versions are {', '.join(mcp.VERSIONS)}.", data=data
        )


def _check_meta(meta: JsonObject) -> None:
    if not (isinstance(meta.get(mcp.VERSION_KEY), str) and isinstance(meta.get(mcp.CAPABILITIES_KEY), dict)):
        needed = f"`{mcp.VERSION_KEY}` and `{mcp.CAPABILITIES_KEY}`"
        raise RpcError(mcp.INVALID_PARAMS, f"`params._meta` needs {needed}.")


def _check_headers(message: Message) -> None:
    header = message.request.header
    pairs = {
        "MCP-Protocol-Version": (header("mcp-protocol-version"), message.meta[mcp.VERSION_KEY]),
        "Mcp-Method": (header("mcp-method"), message.method),
    }
    if message.method == "tools/call" and "name" in message.params:
        pairs["Mcp-Name"] = (_named_tool(message.request), message.params["name"])
    for name, (in_header, in_body) in pairs.items():
        if in_header != in_body:
            raise RpcError(mcp.HEADER_MISMATCH, f"The {name} header is missing, or differs from the body.")


def _named_tool(request: Request) -> str | None:
    try:
        return request.text_header("mcp-name")
    except Malformed:
        return None
