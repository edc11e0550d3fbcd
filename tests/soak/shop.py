"""The upstream. It records each request at the moment it takes effect, and answers with that record."""

import random
import threading
from collections import Counter
from dataclasses import replace

from tests.soak import agent
from tests.soak.arguments import WRITING, extra_in
from tests.soak.history import Visit, abridged

# An invoice is too much for a DynamoDB item, so that it goes through S3.
_PADDING_BYTES = {"get_invoice": 150_000, "get_manual": 1_200}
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
        self._revisions = Counter()

    def serve(self, visitor, tool, edition, arguments):
        """The status and the result. Raises ConnectionAbortedError for a reply that is lost."""
        writes = tool not in agent.READS or arguments.get("statement") in WRITING.get(tool, ())
        action, token = ("write", arguments.get("token", "")) if writes else ("read", edition)
        visit = replace(visitor, action=action, tool=tool, token=token)
        visit.order, visit.extra = arguments["order"], extra_in(arguments)
        if status := self._refusal(visit):
            return status, {}
        with self._clock.holding():
            return self._write(visit, arguments.get("mishap")) if writes else self._read(visit)

    def record(self, visit):
        padding = self._chance.randbytes(_PADDING_BYTES.get(visit.tool, 0)).hex()
        order = visit.environment, visit.account, visit.order
        with self._lock:
            self._revisions[order] += visit.action == "write"
            facts = {"number": len(self._history.visits), "at": self._clock.now(), "padding": padding}
            result = vars(visit) | facts | {"revision": self._revisions[order]}
            self._history.visits.append(Visit(**abridged(result)))
        return result

    def _refusal(self, visit):
        if visit.tool == "get_rate" and self._chance.random() < _OUTAGE_SHARE:
            self._history.faults.append("upstream: outage")
            return 503
        if visit.login is not None and self._chance.random() < _REVOKED_SHARE:
            self._history.faults.append("upstream: token revoked")
            self._revoked.add(visit.login)
        return 401 if visit.login in self._revoked else None

    def _read(self, visit):
        result = self.record(visit)
        # The answer is on its way for a while, so that changes can overtake it, and crowds gather.
        self._clock.sleep(0.3 if visit.tool == "get_report" else self._chance.choice([0, 0, 0, 0.02, 0.2]))
        return 200, result

    def _write(self, visit, mishap):
        if mishap:
            self._history.faults.append(f"write: {mishap}")
        if mishap == "writer killed" and not visit.tool.endswith("_in_caller"):
            self._kill_busy("worker" if visit.tool in ("update_order_slowly", "refund") else "gateway")
        timeout = 2 * agent.TIMEOUT if visit.tool.endswith("_by_stdio") else agent.TIMEOUT
        if mishap in ("lands late", "writer killed"):
            self._clock.sleep(timeout + self._chance.random())
        else:
            self._clock.sleep(self._chance.choice([0, 0.02, 0.2]))
        result = self.record(visit)
        if mishap in ("reply lost", "writer killed"):
            raise ConnectionAbortedError
        if mishap == "reply late":
            self._clock.sleep(timeout + 0.5)
        return 500 if mishap == "fails after landing" else 200, result
