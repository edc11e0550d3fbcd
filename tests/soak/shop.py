"""The upstream. It records each request at the moment it takes effect, and answers with that record."""

import json
import random
import threading
import time
from dataclasses import asdict, replace

from tests.soak import agent
from tests.soak.history import Visit, abridged
from toolstash.local.loopback import Response

# Too much for a DynamoDB item, so that the result goes through S3.
_INVOICE_BYTES = 150_000


class Shop:
    def __init__(self, history, seed, kill_busy):
        self._history = history
        self._chance = random.Random(seed)
        self._kill_busy = kill_busy
        self._lock = threading.Lock()

    def answer(self, request):
        if request.method == "POST":
            return self._write(request, json.loads(request.body).get("mishap"))
        reply = self._visit(request)
        # The answer is on its way for a while, so that changes can overtake it.
        time.sleep(self._chance.choice([0, 0, 0.02, 0.3]))
        return reply

    def _write(self, request, mishap):
        if mishap:
            self._history.faults.append(f"write: {mishap}")
        if mishap == "writer killed":
            self._kill_busy("worker" if "slowly" in request.target else "gateway")
        if mishap in ("lands late", "writer killed"):
            time.sleep(agent.TIMEOUT + self._chance.random())
        else:
            time.sleep(self._chance.choice([0, 0.02, 0.2]))
        reply = self._visit(request)
        if mishap == "reply lost":
            raise ConnectionAbortedError
        if mishap == "reply late":
            time.sleep(agent.TIMEOUT + 0.5)
        return replace(reply, status=500) if mishap == "fails after landing" else reply

    def _visit(self, request):
        _, action, tool, order, token = request.target.split("/")
        scope = request.headers["Account"], request.headers.get("Person", "")
        padding = self._chance.randbytes(_INVOICE_BYTES).hex() if tool == "get_invoice" else ""
        with self._lock:
            number = len(self._history.visits)
            visit = asdict(Visit(number, time.monotonic(), action, tool, *scope, order, token, padding))
            self._history.visits.append(Visit(**abridged(visit)))
        return Response(200, [("Content-Type", "application/json")], json.dumps(visit).encode())
