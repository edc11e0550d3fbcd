"""Stands between the handlers and moto. It mistreats some requests, and reads all that they store."""

import json
import random
import threading
from dataclasses import replace

from tests.soak.leaks import leaks_in
from tests.soak.store import operation_of, text_of, unpacked
from toolstash.local.loopback import Response
from toolstash.store.dynamodb import ATTEMPT_SECONDS, RETRY_SECONDS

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
# The chance that an item whose time to live has passed goes just before a request that names it.
_SWEPT_SHARE = 0.3


class Proxy:
    def __init__(self, store, history, clock, seed):
        self.faulty = False
        self._store = store
        self._history = history
        self._clock = clock
        self._chance = random.Random(seed)
        self._throttled_until = {}

    def answer(self, request):
        self._inspect(request)
        if self._clock.now() < self._throttled_until.get(request.body, 0):
            return _throttle(request)
        fault = self._chance.choices([*FAULTS, None], [*FAULTS.values(), 1000 - sum(FAULTS.values())])[0]
        with self._clock.holding():
            if not (self.faulty and fault) or (
                fault == "half a batch" and operation_of(request) != "BatchGetItem"
            ):
                return self._store.answer(request)
            self._history.faults.append(f"store: {fault}")
            return self._mistreat(request, fault)

    def _inspect(self, request):
        operation = operation_of(request)
        body = json.loads(request.body) if operation else {}
        if operation in ("PutItem", "UpdateItem", "BatchWriteItem"):
            self._history.leaks += leaks_in("an item", text_of(body))
        elif request.method == "PUT":
            self._history.leaks += leaks_in("an item", unpacked(request.body))
        for key in _keys(operation, body):
            if self._chance.random() < _SWEPT_SHARE and self._store.sweep(key):
                self._history.faults.append(f"swept: {key['pk']['S'].partition('#')[0]}")

    def _mistreat(self, request, fault):
        match fault:
            case "throttled":
                return _throttle(request)
            case "throttled until given up":
                self._throttled_until[request.body] = self._clock.now() + RETRY_SECONDS + 0.1
                return _throttle(request)
            case "half a batch":
                return self._read_half(request)
            case "delayed":
                self._clock.sleep(self._chance.uniform(0.02, 0.4))
            case "delayed past its timeout":
                self._clock.sleep(ATTEMPT_SECONDS + self._chance.uniform(0.1, 2))
            case "repeated":
                self._store.answer(request)
            case "repeated late":
                threading.Thread(target=self._replay, args=[request], daemon=True).start()
            case "request dropped":
                raise ConnectionAbortedError
            case "reply dropped":
                self._store.answer(request)
                raise ConnectionAbortedError
        return self._store.answer(request)

    def _read_half(self, request):
        """Leaves keys unprocessed for a moment, so that the caller's batch is no snapshot."""
        [(table, wanted)] = json.loads(request.body)["RequestItems"].items()
        keys = self._chance.sample(wanted["Keys"], len(wanted["Keys"]))
        first, rest = keys[::2], keys[1::2]
        body = json.dumps({"RequestItems": {table: wanted | {"Keys": first}}}).encode()
        reply = json.loads(self._store.answer(replace(request, body=body)).body)
        self._clock.sleep(0.1)
        return _json(200, reply | {"UnprocessedKeys": {table: wanted | {"Keys": rest}} if rest else {}})

    def _replay(self, request):
        with self._clock.holding():
            self._clock.sleep(self._chance.uniform(0.1, 5))
            self._store.answer(request)


def _keys(operation, body):
    if operation == "BatchGetItem":
        return [key for wanted in body["RequestItems"].values() for key in wanted["Keys"]]
    return [body[member] for member in ("Key", "Item") if member in body]


def _throttle(request):
    if not operation_of(request):
        return Response(503, [("Content-Type", "application/xml")], b"<Error><Code>SlowDown</Code></Error>")
    return _json(400, {"__type": "com.amazonaws.dynamodb.v20120810#ThrottlingException", "message": "Slow"})


def _json(status, document):
    return Response(status, [("Content-Type", "application/x-amz-json-1.0")], json.dumps(document).encode())
