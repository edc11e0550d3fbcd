"""A real HTTP server on loopback, scripted by the test."""

import json
import sys
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PATIENCE = 30


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@dataclass
class Reply:
    """Bytes go as they are; anything else goes as JSON."""

    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)


HANG_UP = object()


class Gate:
    """Holds whoever calls `hold` until the test opens it."""

    def __init__(self):
        self._arrivals = threading.Semaphore(0)
        self._open = threading.Event()

    def hold(self):
        self._arrivals.release()
        assert self._open.wait(PATIENCE), "the gate was never opened"

    def await_arrivals(self, count=1):
        for _ in range(count):
            assert self._arrivals.acquire(timeout=PATIENCE), "nobody came to the gate"

    def open(self):
        self._open.set()


class Upstream(ThreadingHTTPServer):
    """Answers `{"run": N}` for the Nth request, except on the paths given to `on`."""

    request_queue_size = 256

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.requests = []
        self._routes = {}
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def on(self, prefix, answer):
        """`answer` is a Reply, a JSON value, HANG_UP, or a function from the request to one of those."""
        self._routes[prefix] = answer

    def seen(self, prefix=""):
        return [request for request in self.requests if request.path.startswith(prefix)]

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            run = len(self.requests)
        prefixes = [prefix for prefix in self._routes if request.path.startswith(prefix)]
        answer = self._routes[max(prefixes, key=len)] if prefixes else {"run": run}
        return answer(request) if callable(answer) else answer

    def handle_error(self, request, client_address):
        """A caller that timed out has hung up, which is no fault of this server's."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(Seen(self.command, self.path, self.headers, body))
        if answer is HANG_UP:
            return
        reply = answer if isinstance(answer, Reply) else Reply(answer)
        payload = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(payload), **reply.headers}
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(payload)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = serve

    def log_message(self, *_):
        pass
