"""A server on loopback that sends exactly the bytes that a test gives it."""

import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

KEPT_OPEN = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\nok"


@contextmanager
def raw_server(answer, tls=None):
    """`answer(send, turn)` is called for each request of a connection, and returns False to hang up.

    Gives the URL, and a list of (method, turn) for the requests that came.
    """
    seen = []

    class Handler(StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                for turn, line in enumerate(iter(self.rfile.readline, b"")):
                    while self.rfile.readline().strip():
                        pass
                    seen.append((line.split()[0].decode(), turn))
                    if answer(self.request.sendall, turn) is False:
                        return

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://localhost:{server.server_address[1]}", seen
        finally:
            server.shutdown()
