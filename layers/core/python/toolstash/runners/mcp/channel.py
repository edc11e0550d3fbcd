"""JSON-RPC over Streamable HTTP: each request is a POST, answered by JSON or by a stream of events."""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Protocol

from toolstash import memory
from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonError, JsonObject, encode
from toolstash.protocol import mcp
from toolstash.rules.outcome import CallFailed
from toolstash.runners.http.reply import text_of
from toolstash.runners.mcp.events import EventReader
from toolstash.runners.mcp.failures import RequestFailed, bad_reply, refused_by_error, refused_by_status
from toolstash.runners.net.addresses import Networks
from toolstash.runners.net.redirects import MAX_REDIRECTS, redirected
from toolstash.runners.net.transport import (
    ERROR_BODY_BYTES,
    BrokenReply,
    NoReply,
    OversizedReply,
    Request,
    Stream,
    stream,
)
from toolstash.runners.results import parse_result

# A result usually comes twice in its message: as data, and escaped as text.
LARGEST_REPLY = 3 * limits.RESULT_BYTES
_EVENTS = "text/event-stream"
_OF_A_RESULT = re.compile(rb'\s*\{[^{]{0,200}"result"\s*:')
_HEADER_TEXT = re.compile(r"[\x20-\x7e]+")
# Before resuming a stream: where the server names no delay, and at least.
_USUAL_RETRY_SECONDS, _LEAST_RETRY_SECONDS = 0.25, 0.05
_GOODBYE_SECONDS = 0.5


@dataclass(frozen=True)
class Server:
    url: str
    headers: dict[str, str]
    allowed_networks: Networks
    # On the clock of `time.time()`.
    deadline: float


class Channel(Protocol):
    """What the client needs of any transport. Raises RequestFailed."""

    version: str | None

    def request(
        self, method: str, params: JsonObject, headers: dict[str, str], repeatable: bool
    ) -> JsonObject: ...


def new_request_id() -> int:
    """Random, as servers have been seen to give one caller's result to another who used the same ID.

    Some take only integers, of 32 bits. With ten digits, it can be told in a text that can't be parsed.
    """
    return 10**9 + secrets.randbelow(10**9)


class HttpChannel:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._url = server.url
        self.version: str | None = None
        self.session: str | None = None

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Requests in this block are given up after that long."""
        server = self._server
        self._server = replace(server, deadline=min(server.deadline, time.time() + seconds))
        try:
            yield
        finally:
            self._server = server

    def request(
        self, method: str, params: JsonObject, headers: dict[str, str], repeatable: bool
    ) -> JsonObject:
        request_id = new_request_id()
        message = {"id": request_id, "method": method, "params": params}
        events = EventReader()
        with _failures(), self._post(message, headers, repeatable) as reply:
            if method == "initialize":
                self.session = _header_text(reply.headers.get("Mcp-Session-Id", "").strip())
            if reply.headers.get_content_type() != _EVENTS:
                return result_of(_read_json(reply, request_id))
            answer = self._read_events(reply, events, request_id)
        with _failures():
            while answer is None:
                answer = self._resume(events, request_id)
        return result_of(answer)

    def notify(self, method: str) -> None:
        with _failures(), self._post({"method": method}, {}, repeatable=True) as reply:
            reply.drain()

    def end_session(self) -> None:
        """Even past the deadline: a session that is left open may hold a process on the server."""
        if self.session:
            goodbye = self._request("DELETE", {}, None, repeatable=True)
            self.session = None
            deadline = time.time() + _GOODBYE_SECONDS
            with suppress(CallFailed), stream(goodbye, self._server.allowed_networks, deadline) as reply:
                reply.drain()

    def _read_events(self, reply: Stream, events: EventReader, request_id: int) -> JsonObject | None:
        """The answer, or None if the stream ends without it. The stream may stay open after it."""
        try:
            for data in events.messages(reply.chunks()):
                memory.make_room(data)
                for message in messages_in(data, request_id):
                    if _answers(message, request_id):
                        reply.drain()
                        return message
                    if "method" in message and "id" in message:
                        self._answer(message)
        except OversizedReply:
            raise too_large(bytes(events.line.removeprefix(b"data:"))) from None
        except BrokenReply:
            pass
        return None

    def _answer(self, request: JsonObject) -> None:
        """A server may ask for what we never offered, and then waits for the refusal."""
        refusal = {"code": mcp.UNKNOWN_METHOD, "message": "toolstash offers no such capability."}
        answer = {"result": {}} if request["method"] == "ping" else {"error": refusal}
        # Whether the tool can do without the answer is for its stream to tell.
        with (
            suppress(CallFailed, RequestFailed),
            self._post({"id": request["id"], **answer}, {}, True) as reply,
        ):
            reply.drain()

    def _resume(self, events: EventReader, request_id: int) -> JsonObject | None:
        """In the legacy era a stream's end cancels nothing, and the rest is fetched without a second call."""
        ended = NoReply("connection_failed", "The server's stream ended before the result came.")
        last_event = _header_text(events.last_event_id.decode("latin-1"))
        if self.version == mcp.MODERN or not last_event:
            raise ended
        asked = _USUAL_RETRY_SECONDS if events.retry_seconds is None else events.retry_seconds
        if time.time() + asked >= self._server.deadline:
            raise NoReply("timeout", "No complete reply came within the tool's timeout.")
        time.sleep(max(asked, _LEAST_RETRY_SECONDS))
        headers = {"Accept": _EVENTS, "Last-Event-ID": last_event}
        try:
            with self._send(self._request("GET", headers, None, repeatable=True)) as reply:
                if reply.headers.get_content_type() == _EVENTS:
                    return self._read_events(reply, events, request_id)
        except CallFailed as failed:
            raise NoReply(failed.failure.code, failed.failure.message) from None
        except RequestFailed as failed:
            # This request's status isn't the call's: after a 401, the call would be made again.
            if failed.error.code != "http_status":
                raise
        raise ended

    def _post(
        self, message: JsonObject, headers: dict[str, str], repeatable: bool
    ) -> AbstractContextManager[Stream]:
        body = encode({"jsonrpc": "2.0", **message}).encode()
        headers = {"Content-Type": "application/json", "Accept": f"application/json, {_EVENTS}", **headers}
        return self._send(self._request("POST", headers, body, repeatable))

    def _request(self, method: str, headers: dict[str, str], body: bytes | None, repeatable: bool) -> Request:
        state = {"MCP-Protocol-Version": self.version, "Mcp-Session-Id": self.session}
        ours = headers | {name: value for name, value in state.items() if value}
        return Request(method, self._url, self._server.headers | ours, body, repeatable)

    @contextmanager
    def _send(self, request: Request) -> Iterator[Stream]:
        """Gives a 2xx reply. Only a redirect that keeps the method and the body is followed."""
        for left in range(MAX_REDIRECTS, -1, -1):
            with stream(
                request, self._server.allowed_networks, self._server.deadline, LARGEST_REPLY
            ) as reply:
                if reply.ok:
                    yield reply
                    return
                refusal = reply.read()
            following = redirected(request, refusal) if left and refusal.status in (307, 308) else None
            if not following:
                raise refused_by_status(refusal)
            request, self._url = following, following.url


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except CallFailed as failed:
        raise RequestFailed(failed.failure, unsettled=isinstance(failed, NoReply)) from None


def _read_json(stream: Stream, request_id: int) -> JsonObject:
    reply = stream.read()
    if reply.oversized:
        raise too_large(reply.body)
    if reply.broken:
        raise bad_reply(BrokenReply().failure.message, reply.status)
    for message in messages_in(reply.body, request_id):
        if _answers(message, request_id):
            return message
    advice = "The reply is no MCP answer to the request. Is the URL that of a Streamable HTTP endpoint?"
    raise bad_reply(advice, reply.status, text_of(reply)[:ERROR_BODY_BYTES])


def messages_in(data: bytes, request_id: int) -> list[JsonObject]:
    """What can't be read is passed over, unless it is the answer."""
    text = data.decode("utf-8-sig", "replace")
    try:
        value = parse_result(text)
    except JsonError as error:
        if str(request_id) in text:
            raise bad_reply(f"The reply is not usable JSON: {error}.", body=text[:ERROR_BODY_BYTES]) from None
        return []
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _answers(message: JsonObject, request_id: int) -> bool:
    """A server that couldn't read a request's ID sends its error without one."""
    is_ours = message.get("id") in (request_id, str(request_id)) or (
        message.get("id") is None and message.get("error") is not None
    )
    return is_ours and "method" not in message


def result_of(answer: JsonObject) -> JsonObject:
    if answer.get("error") is not None:
        raise refused_by_error(answer["error"])
    result = answer.get("result")
    if not isinstance(result, dict):
        raise bad_reply("The server's answer has neither a result nor an error.")
    return result


def too_large(start: bytes) -> RequestFailed:
    text = start[: limits.RESULT_BYTES].decode(errors="replace") if _OF_A_RESULT.match(start) else None
    return RequestFailed(OversizedReply().failure, unsettled=True, oversized_start=text)


def _header_text(text: str) -> str | None:
    return text if _HEADER_TEXT.fullmatch(text) else None
