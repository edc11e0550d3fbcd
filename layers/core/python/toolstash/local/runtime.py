"""What Lambda's runtime does inside a worker: take an event, call the handler, send back its reply."""

import json
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeAlias
from uuid import uuid4

from toolstash.local.functions import TIMEOUTS, deployed_name

Handler: TypeAlias = Callable[[Any, "LambdaContext"], Any]

# The first byte of a worker's answer.
RETURNED = b"+"
RAISED = b"!"


class LambdaContext:
    function_version = "$LATEST"
    memory_limit_in_mb = "1024"
    client_context: Any = None
    identity = None
    tenant_id = None

    def __init__(self, name: str, seconds: float) -> None:
        self.function_name = name
        self.invoked_function_arn = f"arn:aws:lambda:us-east-1:123456789012:function:{self.function_name}"
        self.log_group_name = f"/aws/lambda/{self.function_name}"
        self.log_stream_name = "local"
        self.aws_request_id = str(uuid4())
        self._deadline = time.monotonic() + seconds

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int((self._deadline - time.monotonic()) * 1000))


def serve_events(function: str, handler: Handler, events: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        while True:
            event = events.recv_bytes()
            events.send_bytes(
                _answer(handler, event, LambdaContext(deployed_name(function), TIMEOUTS[function]))
            )


def _answer(handler: Handler, event: bytes, context: LambdaContext) -> bytes:
    try:
        return RETURNED + json.dumps(handler(json.loads(event), context), ensure_ascii=False).encode()
    except Exception as error:
        traceback.print_exc()
        return RAISED + type(error).__name__.encode()
