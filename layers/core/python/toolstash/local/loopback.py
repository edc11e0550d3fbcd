"""The threaded HTTP server that every local listener is built on."""

import json
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import urlsplit
from uuid import uuid4

ADDRESS = "127.0.0.1"
MAX_BODY_BYTES = 10 * 1024 * 1024
_BLOCK_BYTES = 64 * 1024


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Message
    body: bytes


@dataclass(frozen=True)
class Response:
    status: int
    headers: Iterable[tuple[str, str]] = ()
    body: bytes = b""


def problem(status: int, detail: str, request_id: str | None = None) -> Response:
    title = BaseHTTPRequestHandler.responses[status][0]
    document = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    document["request_id"] = request_id or str(uuid4())
    return Response(status, [("Content-Type", "application/problem+json")], json.dumps(document).encode())


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or host.endswith(".localhost") or ip_address(host).is_loopback
    except ValueError:
        return False


def listen(port: int = 0) -> socket.socket:
    return socket.create_server((ADDRESS, port), backlog=1024)


def url_of(listener: socket.socket) -> str:
    return f"http://{ADDRESS}:{listener.getsockname()[1]}"


class LoopbackServer(ThreadingTCPServer):
    """Answers requests on a thread per connection, for as long as the `with` block lasts."""

    daemon_threads = True

    def __init__(self, answer: Callable[[Request], Response], listener: socket.socket | None = None) -> None:
        super().__init__((ADDRESS, 0), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener or listen()
        self.url = url_of(self.socket)
        self.answer = answer
        self.closed = False

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closed = True
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A caller that hangs up is no fault of the server's."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: LoopbackServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self) -> None:
        if self.server.closed:
            self.close_connection = True
        else:
            self._send(self._answer())

    def __getattr__(self, name: str) -> Callable[[], None]:
        """The base class looks for `do_GET` and the like. Every method gets the same treatment."""
        if name.startswith("do_"):
            return self.serve
        raise AttributeError(name)

    def _answer(self) -> Response:
        try:
            body = self._read_body()
        except ValueError:
            self.close_connection = True
            return problem(400, "The body doesn't match its Content-Length or Transfer-Encoding.")
        # A web page can point its own host name at 127.0.0.1, but it can't hide that name.
        if not is_loopback(f"//{self.headers.get('Host', '')}"):
            return problem(403, f"This server answers only to a loopback Host, as in {self.server.url}.")
        if len(body) > MAX_BODY_BYTES:
            return problem(413, "The request is too large.")
        return self.server.answer(Request(self.command, self.path, self.headers, body))

    def _read_body(self) -> bytes:
        """Keeps little more than the limit, but reads to the end, or the caller would miss the refusal."""
        chunked = self.headers.get("Transfer-Encoding", "").lower() == "chunked"
        body = bytearray()
        for block in self._chunks() if chunked else self._blocks(int(self.headers.get("Content-Length", 0))):
            if len(body) <= MAX_BODY_BYTES:
                body += block
        return bytes(body)

    def _chunks(self) -> Iterator[bytes]:
        while size := int(self.rfile.readline(_BLOCK_BYTES).partition(b";")[0], 16):
            yield from self._blocks(size)
            self.rfile.readline(_BLOCK_BYTES)
        while self.rfile.readline(_BLOCK_BYTES).strip():
            pass  # trailers

    def _blocks(self, size: int) -> Iterator[bytes]:
        while size:
            if size < 0 or not (block := self.rfile.read(min(size, _BLOCK_BYTES))):
                raise ValueError(size)
            size -= len(block)
            yield block

    def _send(self, response: Response) -> None:
        headers = list(response.headers)
        if response.status not in (204, 304) and all(name.lower() != "content-length" for name, _ in headers):
            headers.append(("Content-Length", str(len(response.body))))
        if self.close_connection:
            # botocore would otherwise send its next request on this connection, as it closes.
            headers.append(("Connection", "close"))
        lines = [
            f"HTTP/1.1 {response.status} {self.responses.get(response.status, ('',))[0]}",
            f"Date: {self.date_time_string()}",
            *(f"{name}: {value}" for name, value in headers),
        ]
        body = b"" if self.command == "HEAD" or response.status in (204, 304) else response.body
        # One write is one packet, and so one wake-up of the caller.
        self.wfile.write("\r\n".join(lines).encode("latin-1", "replace") + b"\r\n\r\n" + body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
