"""The process behind `EmbeddedAws`: moto's DynamoDB, S3 and KMS on a socket that the parent opened."""

import base64
import copy
import gc
import io
import json
import os
import re
import socket
import sys
import threading
import traceback
from collections import deque
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from moto.core import responses
from moto.core.model_instances import model_data
from moto.dynamodb.models.table import Table
from moto.dynamodb.parsing.expressions import UpdateExpressionParser  # type: ignore[attr-defined]
from moto.dynamodb.responses import DynamoResult
from moto.moto_server.werkzeug_app import create_backend_app

from toolstash.local.data_folder import DataFolder
from toolstash.local.loopback import ADDRESS, LoopbackServer, Request, Response, problem
from toolstash.local.on_disk import OnDisk

_SIGNED_SERVICE = re.compile(r"/([^/]+)/aws4_request")


class Emulator:
    def __init__(self, folder: DataFolder | None) -> None:
        self._apps = {
            "dynamodb": create_backend_app("dynamodb"),
            "kms": create_backend_app("kms"),
            "s3": create_backend_app("s3"),
        }
        # moto's conditional writes and counters are not atomic between threads.
        self._lock = threading.Lock()
        _forget_instances()
        _query_one_partition()
        _serialize_plainly()
        _remember_what_repeats()
        self._on_disk = OnDisk(folder.connect()) if folder else None

    def answer(self, request: Request) -> Response:
        signed = _SIGNED_SERVICE.search(request.headers.get("Authorization", ""))
        # moto lets any web page in, and a browser is the only caller that sends Origin.
        if not signed or signed[1] not in self._apps or "Origin" in request.headers:
            return problem(400, "The embedded AWS serves signed requests for DynamoDB, S3 and KMS only.")
        ask_moto = partial(_call_wsgi, self._apps[signed[1]], request)
        try:
            with self._lock:
                return self._on_disk.answer(signed[1], request, ask_moto) if self._on_disk else ask_moto()
        except Exception as error:
            traceback.print_exc()
            return problem(500, f"moto failed: {error!r}")


def _call_wsgi(app: Any, request: Request) -> Response:
    path, _, query = request.target.partition("?")
    environ: dict[str, Any] = {
        f"HTTP_{name.upper().replace('-', '_')}": value for name, value in request.headers.items()
    }
    environ.pop("HTTP_TRANSFER_ENCODING", None)
    environ |= {
        "REQUEST_METHOD": request.method,
        "RAW_URI": request.target,
        "PATH_INFO": unquote(path, "latin-1"),
        "QUERY_STRING": query,
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "CONTENT_LENGTH": str(len(request.body)),
        "SERVER_NAME": ADDRESS,
        "SERVER_PORT": "80",
        "wsgi.input": io.BytesIO(request.body),
        "wsgi.url_scheme": "http",
    }
    started: list[Any] = []
    body = b"".join(app(environ, lambda *status_and_headers: started.extend(status_and_headers)))
    return Response(int(started[0][:3]), started[1], body)


def _forget_instances() -> None:
    """moto keeps every model that it ever made, overwritten items included, for its dashboard."""
    for models in model_data.values():
        for model in models.values():
            setattr(model, "instances_tracked", deque(maxlen=0))  # noqa: B010


def _query_one_partition() -> None:
    """moto's Query sorts the whole table, and slowly. Hand it only the partition asked for, in order."""
    query_table = Table.query

    def query(table: Table, hash_key: Any, *arguments: Any, **options: Any) -> Any:
        if table.has_range_key and not options.get("index_name"):
            partition = sorted(table.items.get(hash_key, {}).items(), key=lambda pair: pair[0].value)
            table = copy.copy(table)
            table.items = {hash_key: dict(partition)}  # type: ignore[assignment]
        return query_table(table, hash_key, *arguments, **options)

    Table.query = query  # type: ignore[method-assign,assignment]


def _serialize_plainly() -> None:
    """moto's generic serializer takes over a millisecond an item, and DynamoDB's replies are plain JSON."""

    def as_json(value: Any) -> Any:
        return base64.b64encode(value).decode() if isinstance(value, bytes) else value.timestamp()

    def execute_result(reply: DynamoResult, _: object) -> tuple[int, dict[str, str], str]:
        return 200, {"Content-Type": "application/x-amz-json-1.0"}, json.dumps(reply.result, default=as_json)

    DynamoResult.execute_result = execute_result  # type: ignore[method-assign,assignment]


def _remember_what_repeats() -> None:
    """moto lists its own methods for each request, and parses each update twice. It edits only copies."""
    setattr(responses, "method_names_from_class", cache(getattr(responses, "method_names_from_class")))  # noqa: B009, B010
    UpdateExpressionParser.make = lru_cache(256)(UpdateExpressionParser.make)


def main() -> None:
    # Nearly all that it makes is an item that stays, or is freed by its count of references.
    gc.set_threshold(100_000)
    listener, folder = sys.argv[1:]
    emulator = Emulator(DataFolder(Path(folder)) if folder else None)
    gc.freeze()
    with LoopbackServer(emulator.answer, socket.socket(fileno=int(listener))):
        sys.stdin.buffer.read()
        os._exit(0)


if __name__ == "__main__":
    main()
