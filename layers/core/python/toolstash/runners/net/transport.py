"""One HTTP exchange, bounded in time and size. No proxies, cookies or redirects.

Messages here never quote a URL or a header, since either may hold a secret.
"""

import atexit
import http.client
import socket
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from urllib.parse import quote, urlsplit

import urllib3

from toolstash.definitions import limits
from toolstash.rules.outcome import CallFailed
from toolstash.runners.net.addresses import Networks
from toolstash.runners.net.sockets import Origin, TimedSocket, connect

ERROR_BODY_BYTES = 64 * 1024
_PORTS = {"http": 80, "https": 443}
_DEFAULT_HEADERS = {"User-Agent": "toolstash", "Accept": "application/json, */*", "Accept-Encoding": "gzip"}
_URL_PUNCTUATION = "/?:@!$&'()*+,;=%[]"
_IDLE_SECONDS = 30
_IDLE_SOCKETS = 16


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None
    # Sending it twice would do no harm.
    repeatable: bool


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    body: bytes
    # The body was longer than we read.
    oversized: bool = False
    # The body broke off, or couldn't be decompressed.
    broken: bool = False

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class NoReply(CallFailed):
    """The request went out, and may yet take effect."""


def origin_of(url: str) -> Origin:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        origin = Origin(parts.scheme, host, parts.port or _PORTS.get(parts.scheme, 0))
    except ValueError:
        raise CallFailed("invalid_url", "The URL's host or port is not valid.") from None
    if parts.scheme not in _PORTS or not host:
        raise CallFailed("invalid_url", "The URL must start with http:// or https:// and a host.")
    if "@" in parts.netloc:
        raise CallFailed("invalid_url", "The URL can't hold a user name or password; use `basic`.")
    if not host.isprintable() or " " in host:
        raise CallFailed("invalid_url", "The URL's host or port is not valid.")
    return origin


def exchange(request: Request, allowed: Networks, stop: float) -> Reply:
    """Raises NoReply if the request may have arrived, and a plain CallFailed if it can't have."""
    origin = origin_of(request.url)
    route = (origin, *allowed)
    # The server may be closing a kept connection as we send, and then nobody can tell whether the request
    # arrived. So only a request that can be sent again takes that risk.
    if request.repeatable and (kept := _idle.take(route)):
        kept.stop = stop
        with suppress(NoReply):
            return _converse(kept, request, origin, route)
    try:
        connection = connect(origin, allowed, stop)
    except TimeoutError:
        raise CallFailed("timeout", "No connection was made within the tool's timeout.") from None
    except OSError as error:
        raise CallFailed("connection_failed", f"Could not connect: {_cause(error)}.") from None
    return _converse(connection, request, origin, route)


def _converse(connection: TimedSocket, request: Request, origin: Origin, route: object) -> Reply:
    client = http.client.HTTPConnection(origin.host, origin.port)
    client.default_port = _PORTS[origin.scheme]
    client.response_class = _FinalResponse
    client.sock = connection
    reusable = False
    try:
        # A server that refuses a long body may answer and hang up before it is all sent.
        with suppress(BrokenPipeError, ConnectionResetError):
            client.request(request.method, _target(request.url), request.body, _headers(request))
        with client.getresponse() as response:
            reply = _read(response, request.method)
            reusable = not (response.will_close or reply.oversized or reply.broken)
        return reply
    except TimeoutError:
        raise NoReply("timeout", "No complete reply came within the tool's timeout.") from None
    except OSError:
        raise NoReply("connection_failed", "The connection ended before a reply came.") from None
    except http.client.HTTPException:
        raise NoReply("bad_reply", "The reply was not valid HTTP.") from None
    finally:
        if reusable:
            _idle.keep(route, connection)
        else:
            connection.close()


def _target(url: str) -> str:
    parts = urlsplit(url)
    return quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe=_URL_PUNCTUATION)


def _headers(request: Request) -> dict[str, bytes]:
    headers = urllib3.HTTPHeaderDict(_DEFAULT_HEADERS)
    headers.update(request.headers)
    # The body's framing is ours alone to state.
    headers.discard("Content-Length")
    headers.discard("Transfer-Encoding")
    return {name: value.encode() for name, value in headers.items()}


def _read(response: http.client.HTTPResponse, method: str) -> Reply:
    limit = limits.RESULT_BYTES if 200 <= response.status < 300 else ERROR_BODY_BYTES
    # urllib3 decompresses no more than is asked for.
    stream = urllib3.HTTPResponse(
        response, dict(response.getheaders()), response.status, preload_content=False, request_method=method
    )
    body = bytearray()
    try:
        while len(body) <= limit and (chunk := stream.read1(64 * 1024, decode_content=True)):
            body += chunk
    except urllib3.exceptions.TimeoutError:
        raise TimeoutError from None
    except urllib3.exceptions.HTTPError:
        return Reply(response.status, response.headers, bytes(body), broken=True)
    return Reply(response.status, response.headers, bytes(body[:limit]), oversized=len(body) > limit)


def _cause(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return "the server's TLS certificate is not trusted, has expired, or is for another host"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, socket.gaierror):
        return "the host name was not found"
    return (error.strerror or "the network failed").lower()


class _FinalResponse(http.client.HTTPResponse):
    """Skips every interim reply, such as 103 Early Hints; http.client skips only 100 Continue."""

    def _read_status(self) -> tuple[str, int, str]:
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, 100 if status in (102, 103) else status, reason


class _IdleSockets:
    """Open connections, which save the next read to the same origin its handshakes."""

    def __init__(self) -> None:
        self._kept: list[tuple[object, float, TimedSocket]] = []
        self._lock = threading.Lock()

    def keep(self, route: object, connection: TimedSocket) -> None:
        with self._lock:
            self._kept.append((route, time.time(), connection))
            self._close_old()

    def take(self, route: object) -> TimedSocket | None:
        with self._lock:
            self._close_old()
            found = [index for index, (kept_for, _, _) in enumerate(self._kept) if kept_for == route]
            return self._kept.pop(found[-1])[2] if found else None

    def close(self) -> None:
        while self._kept:
            self._kept.pop()[2].close()

    def _close_old(self) -> None:
        oldest = time.time() - _IDLE_SECONDS
        while self._kept and (len(self._kept) > _IDLE_SOCKETS or self._kept[0][1] < oldest):
            self._kept.pop(0)[2].close()


_idle = _IdleSockets()
atexit.register(_idle.close)
