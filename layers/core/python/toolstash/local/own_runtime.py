"""The process behind one instance of a user's own Lambda function."""

import base64
import json
import os
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from types import SimpleNamespace

from toolstash.local.functions import TIMEOUTS
from toolstash.local.runtime import RAISED, RETURNED, Handler, LambdaContext
from toolstash.protocol.numbers import dumps


def main() -> None:
    name, handler_name, search_path = sys.argv[1:]
    events = Connection(os.dup(sys.stdin.fileno()))
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    sys.path[:0] = json.loads(search_path)
    os.environ["AWS_LAMBDA_FUNCTION_NAME"] = name
    module, _, attribute = handler_name.partition(":")
    try:
        handler = getattr(import_module(module), attribute)
    except Exception as error:
        events.send_bytes(RAISED + f"{type(error).__name__}: {error}".encode(errors="replace"))
        return
    with suppress(EOFError, ConnectionError):
        events.send_bytes(RETURNED)
        while True:
            client_context, _, event = events.recv_bytes().partition(b"\n")
            answer = _answer(handler, event, _context(name, client_context))
            sys.stdout.flush()
            events.send_bytes(answer)


def _context(name: str, client_context: bytes) -> LambdaContext:
    context = LambdaContext(name, TIMEOUTS["worker"])
    if client_context:
        given = json.loads(base64.b64decode(client_context))
        context.client_context = SimpleNamespace(
            custom=given.get("custom"), env=given.get("env"), client=None
        )
    return context


def _answer(handler: Handler, event: bytes, context: LambdaContext) -> bytes:
    try:
        # As on Lambda, a Decimal goes as a number.
        return RETURNED + dumps(handler(json.loads(event), context)).encode()
    except Exception as error:
        traceback.print_exc()
        trace = traceback.format_tb(error.__traceback__)[1:]
        report = {"errorMessage": str(error), "errorType": type(error).__name__, "stackTrace": trace}
        return RAISED + json.dumps(report).encode()


if __name__ == "__main__":
    main()
