"""The process that workers are forked from. It loads everything once, so a new worker costs milliseconds.

It must stay single-threaded, and hold no connection but the one to the server.
"""

import gc
import importlib.util
import io
import json
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

import botocore.session

from toolstash.local.aws import share_aws_models
from toolstash.local.functions import TIMEOUTS, handler_path
from toolstash.local.runtime import Handler, serve_events

_IMPORTED_ON_FIRST_USE = (
    "cryptography.hazmat.primitives.ciphers.aead",
    "encodings.idna",
    "jwt",
    "toolstash.runners.code.runner",
    "toolstash.runners.http.runner",
    "toolstash.runners.mcp.runner",
)


def main() -> None:
    assert isinstance(sys.stdout, io.TextIOWrapper)
    # Workers share one pipe for their logs, so each line must be one write.
    sys.stdout.reconfigure(line_buffering=True, write_through=False, encoding="utf-8")
    _load_aws_models()
    handlers = {function: _load_handler(function) for function in TIMEOUTS}
    _do_what_handlers_put_off()
    gc.freeze()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with suppress(ConnectionError):
            _fork_on_request(socket.socket(fileno=sys.stdin.fileno()), handlers)
    finally:
        _end_workers()
    os._exit(0)


def _load_aws_models() -> None:
    share_aws_models()
    session = botocore.session.get_session()
    for service in ("dynamodb", "s3", "kms", "lambda"):
        session.create_client(service)


def _do_what_handlers_put_off() -> None:
    """They leave imports to first use, which here would mean once in every worker."""
    for module in _IMPORTED_ON_FIRST_USE:
        importlib.import_module(module)


def _load_handler(function: str) -> Handler:
    spec = importlib.util.spec_from_file_location(f"{function}_handler", handler_path(function))
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    handler: Handler = module.handler
    return handler


def _fork_on_request(server: socket.socket, handlers: dict[str, Handler]) -> None:
    while True:
        message, descriptors, _, _ = socket.recv_fds(server, 65536, 1)
        if not message:
            return
        request = json.loads(message)
        with Connection(descriptors[0]) as events:
            if pid := os.fork():
                server.sendall(str(pid).encode())
            else:
                _become_worker(request["function"], handlers, request["environment"], events)


def _become_worker(
    function: str, handlers: dict[str, Handler], environment: dict[str, str], events: Connection
) -> None:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        os.set_inheritable(events.fileno(), False)
        os.environ.update(environment)
        serve_events(function, handlers[function], events)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _end_workers() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(0, signal.SIGTERM)
    # With SIGCHLD ignored, this lasts until no child is left.
    with suppress(ChildProcessError):
        os.wait()


if __name__ == "__main__":
    main()
