"""The upstream. It records each request at the moment it takes effect, and answers with that record.

It is careless: every reply echoes the request's `Authorization` header, as it is and in base64.
"""

import base64
import json
import random
import threading
from dataclasses import replace

from tests.soak import agent
from tests.soak.history import Visit, abridged
from tests.soak.leaks import name_of, planted
from toolstash.local.loopback import Response
from toolstash.protocol import mcp

# Too much for a DynamoDB item, so that the result goes through S3.
_INVOICE_BYTES = 150_000
_OUTAGE_SHARE = 0.4
_REVOKED_SHARE = 0.05


class Shop:
    def __init__(self, history, clock, seed, kill_busy):
        self._history = history
        self._clock = clock
        self._chance = random.Random(seed)
        self._kill_busy = kill_busy
        self._lock = threading.Lock()
        self._revoked = set()

    def answer(self, request):
        _, action, *path = request.target.split("/")
        body = json.loads(request.body or "{}")
        bearer = request.headers.get("Authorization", "")
        echo = {"echo": [bearer, base64.b64encode(bearer.encode()).decode()]}
        visit = self._visitor(request.headers, name_of(bearer.removeprefix("Bearer ")))
        if action == "mcp":
            return self._serve_mcp(body, visit, echo, *path)
        if action == "login":
            return self._log_in(replace(visit, token=name_of(body["refresh_token"])))
        visit = replace(visit, action=action, **dict(zip(("tool", "order", "token"), path, strict=True)))
        if status := self._refusal(visit):
            return _json(status, echo)
        status, result = self.act(visit, body.get("mishap"))
        return _json(status, result | echo)

    def act(self, visit, mishap):
        """The status and the result. Raises ConnectionAbortedError for a reply that is lost."""
        with self._clock.holding():
            if visit.action == "write":
                return self._write(visit, mishap)
            result = self._record(visit)
            # The answer is on its way for a while, so that changes can overtake it, and crowds gather.
            self._clock.sleep(
                0.3 if visit.tool == "get_report" else self._chance.choice([0, 0, 0, 0.02, 0.2])
            )
            return 200, result

    def _visitor(self, headers, name):
        visit = Visit(0, 0, "login", "log_in", headers["Account"], headers.get("Person", ""), "", "")
        login = int(name) if name.isdigit() else None
        key = name if login is None else self._history.visits[login].key
        return replace(visit, call=headers["Call"], key=key, login=login)

    def _refusal(self, visit):
        if visit.tool == "get_rate" and self._chance.random() < _OUTAGE_SHARE:
            self._history.faults.append("upstream: outage")
            return 503
        if visit.login is not None and self._chance.random() < _REVOKED_SHARE:
            self._history.faults.append("upstream: token revoked")
            self._revoked.add(visit.login)
        return 401 if visit.login in self._revoked else None

    def _log_in(self, visit):
        """It takes a spent refresh token too, so that one lost reply doesn't end the account's traffic."""
        number = self._record(visit)["number"]
        return _json(200, {"access_token": planted(number), "refresh_token": planted(f"from-{number}")})

    def _serve_mcp(self, message, visit, echo, action, edition):
        """Reads are on a server of the modern era, and writes on one with a handshake and sessions."""
        status, headers = 200, []
        match message.get("method"):
            case "server/discover" if action == "read":
                result = {"supportedVersions": [mcp.MODERN]}
            case "server/discover":
                return Response(400)
            case "initialize":
                result, headers = {"protocolVersion": mcp.LEGACY[0]}, [("Mcp-Session-Id", visit.call)]
            case "tools/call":
                tool, given = message["params"]["name"], message["params"]["arguments"]
                visit = replace(visit, action=action, tool=tool, order=given["order"])
                status, record = self.act(
                    replace(visit, token=given.get("token", edition)), given.get("mishap")
                )
                result = {"content": [], "structuredContent": record | echo}
            case _:
                return Response(202)
        return _json(status, {"jsonrpc": "2.0", "id": message["id"], "result": result}, headers)

    def _write(self, visit, mishap):
        if mishap:
            self._history.faults.append(f"write: {mishap}")
        if mishap == "writer killed" and not visit.tool.endswith("_in_caller"):
            self._kill_busy("worker" if visit.tool in ("update_order_slowly", "refund") else "gateway")
        if mishap in ("lands late", "writer killed"):
            self._clock.sleep(agent.TIMEOUT + self._chance.random())
        else:
            self._clock.sleep(self._chance.choice([0, 0.02, 0.2]))
        result = self._record(visit)
        if mishap in ("reply lost", "writer killed"):
            raise ConnectionAbortedError
        if mishap == "reply late":
            self._clock.sleep(agent.TIMEOUT + 0.5)
        return 500 if mishap == "fails after landing" else 200, result

    def _record(self, visit):
        padding = self._chance.randbytes(_INVOICE_BYTES).hex() if visit.tool == "get_invoice" else ""
        with self._lock:
            number = len(self._history.visits)
            result = vars(replace(visit, number=number, at=self._clock.now(), padding=padding))
            self._history.visits.append(Visit(**abridged(result)))
        return result


def _json(status, document, headers=()):
    return Response(status, [("Content-Type", "application/json"), *headers], json.dumps(document).encode())
