"""The stdio server: `python stdio_server.py PORT`. It passes each message to the shop's MCP server.

It says for whom from its own environment, as a real server would. It dies if the shop fails or hangs up.
"""

import os
import socket
import sys

HEADERS = ("ENVIRONMENT", "ACCOUNT", "PERSON", "AUTHORIZATION")


def main(port):
    headers = "".join(f"{name}: {os.environ[name]}\r\n" for name in HEADERS)
    print(f"Started with {headers}", file=sys.stderr)
    for message in sys.stdin.buffer:
        # By hand, since importing an HTTP client would triple what it costs to start.
        head = f"POST /mcp/legacy HTTP/1.0\r\nHost: localhost\r\n{headers}Content-Length: {len(message)}"
        with socket.socket() as shop:
            shop.connect(("127.0.0.1", port))
            shop.sendall(head.encode() + b"\r\n\r\n" + message)
            status, _, answer = shop.makefile("rb").read().partition(b"\r\n\r\n")
        if not status.startswith(b"HTTP/1.1 20"):
            sys.exit(f"The shop failed {os.environ['AUTHORIZATION']}")
        if answer:
            print(answer.decode(), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
