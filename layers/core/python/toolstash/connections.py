"""What outgoing connections need: TCP keepalive, a CA bundle that is parsed only once, and timeouts.

This is the one place that relies on botocore's insides. `tests/unit/test_connections.py` holds it to each.
"""

import socket
import ssl
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

# A NAT gateway drops a connection that has been idle for 350 s, and Linux first probes after two hours.
_IDLE_SECONDS = 60
# macOS has another name for it.
_KEEP_IDLE = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE")  # noqa: B009
SOCKET_OPTIONS = (
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, _KEEP_IDLE, _IDLE_SECONDS),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _IDLE_SECONDS),
)

_loading = threading.Lock()


def tune_connections(client: Any) -> None:
    """Give a new botocore client our socket options and shared TLS context."""
    # botocore has no setting for a TLS context, nor for when keepalive's probes begin.
    http = client._endpoint.http_session
    http._manager.connection_pool_kw.update(
        socket_options=list(SOCKET_OPTIONS), ssl_context=_context_for(http._verify)
    )


def time_replies(client: Any, seconds_for: Callable[[int], float]) -> None:
    """Give each of a botocore client's attempts its own read timeout. They are numbered from 1."""

    def set_timeout(request: Any, **_: object) -> None:
        # `Config` has one timeout for all attempts. A request's context overrides it.
        request.context["read_timeout"] = seconds_for(request.context["retries"]["attempt"])

    client.meta.events.register("request-created", set_timeout)


class _LoadOnceContext(ssl.SSLContext):
    """urllib3 loads the CA bundle for each new connection, which takes far more CPU than the handshake."""

    _is_loaded = False

    def load_verify_locations(self, *locations: Any, **named: Any) -> None:
        with _loading:
            if not self._is_loaded:
                super().load_verify_locations(*locations, **named)
                self._is_loaded = True


@cache
def _context_for(bundle: str | bool) -> ssl.SSLContext:
    """`bundle` is botocore's `verify`: a path, or True for its own. Each has a context to itself."""
    return _LoadOnceContext(ssl.PROTOCOL_TLS_CLIENT)
