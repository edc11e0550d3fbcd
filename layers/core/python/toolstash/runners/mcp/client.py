"""One call's dealings with an MCP server: finding its era, opening a session if it needs one, and asking."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

from toolstash.definitions.jsontext import JsonObject
from toolstash.protocol import mcp
from toolstash.protocol.header_text import to_header
from toolstash.rules.outcome import is_outage
from toolstash.runners.mcp.channel import Channel, Server
from toolstash.runners.mcp.failures import RequestFailed, bad_reply, mcp_error

_CLIENT_INFO = {"name": "toolstash", "version": "1"}
# Some servers speak Streamable HTTP under this older name, and their tools are called the same way.
_HANDSHAKE_VERSIONS = (*mcp.LEGACY, "2024-11-05")
_REMEMBERED_SERVERS = 1_000
_MOST_ROUNDS = 10
_MOST_PAGES = 200


class Dialect(NamedTuple):
    version: str
    has_sessions: bool


class Client:
    """Serves one call, and ends its session on leaving. Every method raises RequestFailed."""

    def __init__(self, server: Server, traceparent: str | None = None) -> None:
        self._server = server
        self._channel = Channel(server)
        self._trace = {"traceparent": traceparent} if traceparent else {}
        # False while a failure can only be that of the probe or the handshake.
        self.has_asked = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.end_session()

    @property
    def has_session(self) -> bool:
        return self._channel.session is not None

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
        """The first request opens the way. It is sent again only if it was turned away for how it came."""

        def send() -> JsonObject:
            self.has_asked = True
            whole = params if self._channel.is_modern else params | (legacy_params or {})
            return self._send(method, whole, mirrored, repeatable)

        if self.has_asked:
            return send()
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
        self._channel.version = mcp.MODERN
        try:
            offered = self._send("server/discover", {}).get("supportedVersions")
        except RequestFailed as probe:
            if not probe.may_mean_legacy:
                raise
            try:
                return self._initialize()
            except RequestFailed as handshake:
                # A modern server that was down for a moment must not pass for one that refuses us.
                was_down = handshake.turned_away and is_outage(probe.error)
                raise (probe if was_down else handshake) from None
        if isinstance(offered, list) and mcp.MODERN in offered:
            return Dialect(mcp.MODERN, has_sessions=False)
        return self._initialize()

    def _initialize(self) -> Dialect:
        self._channel.version = None
        params = {"protocolVersion": mcp.LEGACY[0], "capabilities": {}, "clientInfo": _CLIENT_INFO}
        version = self._send("initialize", params).get("protocolVersion")
        if version not in _HANDSHAKE_VERSIONS:
            raise mcp_error(f"The server speaks none of these versions of MCP: {', '.join(mcp.VERSIONS)}.")
        self._channel.version = version
        self._channel.notify("notifications/initialized")
        return Dialect(version, has_sessions=self.has_session)

    def _send(
        self, method: str, params: JsonObject, mirrored: dict[str, str] | None = None, repeatable: bool = True
    ) -> JsonObject:
        meta: JsonObject = dict(self._trace)
        headers = {}
        if self._channel.is_modern:
            meta |= {mcp.VERSION_KEY: mcp.MODERN, mcp.CAPABILITIES_KEY: {}, mcp.CLIENT_INFO_KEY: _CLIENT_INFO}
            headers = {"Mcp-Method": method} | {
                name: to_header(text) for name, text in (mirrored or {}).items()
            }
        return self._channel.request(
            method, params | {"_meta": meta} if meta else params, headers, repeatable
        )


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
