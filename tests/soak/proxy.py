"""Stands between the handlers and moto, and mistreats a share of their requests."""

import json
import random
import threading
import time
from contextlib import suppress
from dataclasses import replace
from uuid import uuid4

import urllib3

from toolstash.local.loopback import Response
from toolstash.store import layout
from toolstash.store.table import ATTEMPT_SECONDS, RETRY_SECONDS

# Of every thousand requests.
FAULTS = {
    "throttled": 15,
    "throttled until given up": 4,
    "half a batch": 15,
    "delayed": 20,
    "delayed past its timeout": 3,
    "repeated": 15,
    "repeated late": 10,
    "request dropped": 10,
    "reply dropped": 10,
}
# Faults that no store has, for showing that the checker notices: these writes succeed and change nothing.
PLANTS = {
    "lost-stamps": ("UpdateItem", layout.STAMPS),
    "lost-idempotency-keys": ("PutItem", layout.IDEMPOTENCY),
}
_FRAMING = ("connection", "content-length", "date", "expect", "transfer-encoding")


class Proxy:
    def __init__(self, store_url, history, seed):
        self.faulty = False
        self.plant = None
        self._store_url = store_url
        self._history = history
        self._chance = random.Random(seed)
        self._connections = urllib3.PoolManager(maxsize=64, retries=False, timeout=60)
        self._throttled_until = {}

    def answer(self, request):
        if self.plant:
            request = _misdirected(request, *PLANTS[self.plant])
        if time.monotonic() < self._throttled_until.get(request.body, 0):
            return _throttle(request)
        fault = self._chance.choices([*FAULTS, None], [*FAULTS.values(), 1000 - sum(FAULTS.values())])[0]
        if not (self.faulty and fault) or (fault == "half a batch" and _operation(request) != "BatchGetItem"):
            return self._forward(request)
        self._history.faults.append(f"store: {fault}")
        return self._mistreat(request, fault)

    def _mistreat(self, request, fault):
        match fault:
            case "throttled":
                return _throttle(request)
            case "throttled until given up":
                self._throttled_until[request.body] = time.monotonic() + RETRY_SECONDS + 0.1
                return _throttle(request)
            case "half a batch":
                return self._read_half(request)
            case "delayed":
                time.sleep(self._chance.uniform(0.02, 0.4))
            case "delayed past its timeout":
                time.sleep(ATTEMPT_SECONDS + self._chance.uniform(0.1, 2))
            case "repeated":
                self._forward(request)
            case "repeated late":
                timer = threading.Timer(self._chance.uniform(0.1, 5), self._replay, [request])
                timer.daemon = True
                timer.start()
            case "request dropped":
                raise ConnectionAbortedError
            case "reply dropped":
                self._forward(request)
                raise ConnectionAbortedError
        return self._forward(request)

    def _read_half(self, request):
        """Leaves keys unprocessed for a moment, so that the caller's batch is no snapshot."""
        [(table, wanted)] = json.loads(request.body)["RequestItems"].items()
        keys = self._chance.sample(wanted["Keys"], len(wanted["Keys"]))
        first, rest = keys[::2], keys[1::2]
        body = json.dumps({"RequestItems": {table: wanted | {"Keys": first}}}).encode()
        reply = json.loads(self._forward(replace(request, body=body)).body)
        time.sleep(0.1)
        return _json(200, reply | {"UnprocessedKeys": {table: wanted | {"Keys": rest}} if rest else {}})

    def _replay(self, request):
        with suppress(ConnectionError):
            self._forward(request)

    def _forward(self, request):
        try:
            reply = self._connections.request(
                request.method,
                self._store_url + request.target,
                body=request.body,
                headers=dict(_without_framing(request.headers)),
            )
        except urllib3.exceptions.HTTPError as error:  # The soak is over, and moto has gone.
            raise ConnectionAbortedError from error
        return Response(reply.status, _without_framing(reply.headers), reply.data)


def _operation(request):
    """Empty for S3."""
    return request.headers.get("X-Amz-Target", "").partition(".")[2]


def _misdirected(request, operation, prefix):
    if _operation(request) != operation:
        return request
    return replace(request, body=request.body.replace(f'"{prefix}'.encode(), f'"nowhere#{uuid4()}'.encode()))


def _throttle(request):
    if not _operation(request):
        return Response(503, [("Content-Type", "application/xml")], b"<Error><Code>SlowDown</Code></Error>")
    return _json(400, {"__type": "com.amazonaws.dynamodb.v20120810#ThrottlingException", "message": "Slow"})


def _json(status, document):
    return Response(status, [("Content-Type", "application/x-amz-json-1.0")], json.dumps(document).encode())


def _without_framing(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in _FRAMING]
