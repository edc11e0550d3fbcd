"""One call's dealings with an MCP server: finding its era, opening a session if it needs one, and asking."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, Self

from toolstash.definitions.jsontext import JsonObject
from toolstash.protocol import mcp
from toolstash.protocol.header_text import to_header
from toolstash.rules.outcome import is_outage
from toolstash.rules.trace_context import TraceContext
from toolstash.runners.mcp.channel import Channel, HttpChannel, Server
from toolstash.runners.mcp.failures import RequestFailed, bad_reply, mcp_error

_CLIENT_INFO = {"name": "toolstash", "version": "1"}
HANDSHAKE = {"protocolVersion": mcp.LEGACY[0], "capabilities": {}, "clientInfo": _CLIENT_INFO}
# Some servers speak Streamable HTTP under this older name, and their tools are called the same way.
_HANDSHAKE_VERSIONS = (*mcp.LEGACY, "2024-11-05")
_REMEMBERED_SERVERS = 1_000
_PROBE_SECONDS = 5
_MOST_ROUNDS = 10
_MOST_PAGES = 200


class Dialect(NamedTuple):
    version: str
    has_sessions: bool


_MODERN = Dialect(mcp.MODERN, has_sessions=False)


class Client(ABC):
    """Serves one call. Every method raises RequestFailed."""

    def __init__(self, channel: Channel, trace_context: TraceContext | None) -> None:
        self._channel = channel
        self._trace = trace_context.as_fields() if trace_context else {}
        # False while a failure can only be that of the probe or the handshake.
        self.has_asked = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def list_tools(self) -> Iterator[object]:
        params: JsonObject = {}
        for _ in range(_MOST_PAGES):
            page = self._request("tools/list", params)
            if not isinstance(page.get("tools"), list):
                raise bad_reply("The server's list of tools has no `tools`.")
            yield from page["tools"]
            # An empty string is a cursor too.
            if page.get("nextCursor") is None:
                return
            params = {"cursor": page["nextCursor"]}
        raise bad_reply(f"The server's list of tools has more than {_MOST_PAGES} pages.")

    def call_tool(
        self, params: JsonObject, mirrored: dict[str, str], *, repeatable: bool, as_task: bool = False
    ) -> JsonObject:
        """`mirrored` holds the headers in which a modern server wants parts of `params` repeated."""
        result = self._request("tools/call", params, mirrored, repeatable, {"task": {}} if as_task else None)
        for _ in range(_MOST_ROUNDS):
            match result:
                case {"resultType": "input_required"} if result.get("inputRequests"):
                    raise mcp_error("The tool asked for more input, and toolstash has nobody to ask.")
                case {"resultType": "input_required", "requestState": str(state)}:
                    result = self._go_on("tools/call", params | {"requestState": state}, mirrored, repeatable)
                case {"task": {"taskId": str(task)}} if not result.get("content"):
                    result = self._go_on("tasks/result", {"taskId": task}, {}, repeatable=True)
                case _ if result.get("resultType") in (None, "complete"):
                    return result
                case _:
                    raise bad_reply("The server's result is of a type that toolstash doesn't know.")
        raise bad_reply(f"The tool had no result after {_MOST_ROUNDS} rounds.")

    def _go_on(
        self, method: str, params: JsonObject, mirrored: dict[str, str], repeatable: bool
    ) -> JsonObject:
        """The tool has begun: no failure now shows that it did nothing, and no 401 may repeat it."""
        try:
            return self._send(method, params, mirrored, repeatable)
        except RequestFailed as failed:
            error = replace(failed.error, status=None) if failed.error.status == 401 else failed.error
            raise replace(failed, error=error, unsettled=True) from None

    def _request(
        self,
        method: str,
        params: JsonObject,
        mirrored: dict[str, str] | None = None,
        repeatable: bool = True,
        legacy_params: JsonObject | None = None,
    ) -> JsonObject:
        def send() -> JsonObject:
            self.has_asked = True
            whole = params if self._is_modern else params | (legacy_params or {})
            return self._send(method, whole, mirrored, repeatable)

        return send() if self.has_asked else self._open_and(send)

    @abstractmethod
    def _open_and(self, send: Callable[[], JsonObject]) -> JsonObject:
        """Finds the server's era, as this transport does that, and sends the first request."""

    @property
    def _is_modern(self) -> bool:
        return self._channel.version == mcp.MODERN

    def _discovers_modern(self) -> bool:
        self._channel.version = mcp.MODERN
        offered = self._send("server/discover", {}).get("supportedVersions")
        return isinstance(offered, list) and mcp.MODERN in offered

    def _send(
        self, method: str, params: JsonObject, mirrored: dict[str, str] | None = None, repeatable: bool = True
    ) -> JsonObject:
        meta: JsonObject = dict(self._trace)
        headers = {}
        if self._is_modern:
            meta |= {mcp.VERSION_KEY: mcp.MODERN, mcp.CAPABILITIES_KEY: {}, mcp.CLIENT_INFO_KEY: _CLIENT_INFO}
            headers = {"Mcp-Method": method} | {
                name: to_header(text) for name, text in (mirrored or {}).items()
            }
        return self._channel.request(
            method, params | {"_meta": meta} if meta else params, headers, repeatable
        )


class HttpClient(Client):
    """Ends its session on leaving."""

    _channel: HttpChannel

    def __init__(self, server: Server, trace_context: TraceContext | None = None) -> None:
        super().__init__(HttpChannel(server), trace_context)
        self._server = server

    def __exit__(self, *_: object) -> None:
        self._channel.end_session()

    @property
    def has_session(self) -> bool:
        return self._channel.session is not None

    def _open_and(self, send: Callable[[], JsonObject]) -> JsonObject:
        """The request is sent again only if it was turned away for how it came."""
        remembered = _dialects.get(self._server.url)
        try:
            self._open(remembered)
            return send()
        except RequestFailed as failed:
            session_expired = failed.error.status == 404 and self.has_session
            if failed.turned_away or failed.error.code == "mcp_error":
                _dialects.forget(self._server.url)
            if not (failed.turned_away and (remembered or session_expired)):
                raise
            was_sent, self.has_asked = self.has_asked, False
            self._channel.end_session()
            if self._open(None) == remembered and was_sent and not session_expired:
                raise
            return send()

    def _open(self, dialect: Dialect | None) -> Dialect:
        if dialect is None:
            dialect = self._negotiate()
        elif dialect.has_sessions:
            dialect = self._initialize()
        self._channel.version = dialect.version
        _dialects.keep(self._server.url, dialect)
        return dialect

    def _negotiate(self) -> Dialect:
        # Some servers never answer the probe, so it must leave time for the handshake and the call.
        patience = min(_PROBE_SECONDS, (self._server.deadline - time.time()) / 2)
        try:
            with self._channel.within(patience):
                is_modern = self._discovers_modern()
        except RequestFailed as probe:
            if not probe.may_mean_legacy:
                raise
            return self._fall_back(probe)
        return _MODERN if is_modern else self._initialize()

    def _fall_back(self, probe: RequestFailed) -> Dialect:
        try:
            return self._initialize()
        except RequestFailed as handshake:
            if not handshake.turned_away:
                raise
            # A modern server that was slow, down or given an old token must not pass for one that refuses us.
            if probe.error.code == "timeout" and self._discovers_modern():
                return _MODERN
            probe_tells_more = is_outage(probe.error) or probe.error.status == 401
            raise (probe if probe_tells_more else handshake) from None

    def _initialize(self) -> Dialect:
        self._channel.version = None
        version = self._send("initialize", HANDSHAKE).get("protocolVersion")
        if version not in _HANDSHAKE_VERSIONS:
            raise mcp_error(f"The server speaks none of these versions of MCP: {', '.join(mcp.VERSIONS)}.")
        self._channel.version = version
        self._channel.notify("notifications/initialized")
        return Dialect(version, has_sessions=self.has_session)


class _Dialects:
    """What each server was last found to speak. Only this outlives a call, to save the next a probe."""

    def __init__(self) -> None:
        self._by_url: dict[str, Dialect] = {}
        self._lock = threading.Lock()

    def get(self, url: str) -> Dialect | None:
        return self._by_url.get(url)

    def keep(self, url: str, dialect: Dialect) -> None:
        with self._lock:
            self._by_url[url] = dialect
            if len(self._by_url) > _REMEMBERED_SERVERS:
                del self._by_url[next(iter(self._by_url))]

    def forget(self, url: str) -> None:
        with self._lock:
            self._by_url.pop(url, None)


_dialects = _Dialects()
