"""The sweep that deletes erased data. One worker passes over the table for all that are due."""

import secrets
import time
from collections import Counter

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject
from toolstash.services.runtime import Runtime
from toolstash.services.telemetry import request_id, tolerating_store_trouble
from toolstash.store import layout
from toolstash.store.addresses import Address
from toolstash.store.erased import Erased
from toolstash.store.erasures import Erasure, Erasures

_KINDS_BY_PREFIX = {
    layout.ENTRIES: "results",
    layout.VALUES: "values",
    layout.CONVERSATIONS: "conversations",
    layout.HISTORY: "history",
    layout.REPLIES: "replies",
    layout.IDEMPOTENCY: "idempotency_keys",
    layout.SECRETS: "secrets",
}
KINDS = (*_KINDS_BY_PREFIX.values(), "objects")
# The first only points at a call's record, and the second is a connection that nobody has completed.
_UNCOUNTED = (layout.ASKED, layout.CONSENTS)
# A sweeper that has said nothing for this long has died.
SILENCE_SECONDS = 60
# No call lasts as long as this. A second pass then finds what one that was killed, or a late write, left.
_SECOND_PASS_SECONDS = limits.TIMEOUT_SECONDS + 300
_WORTH_WAITING_SECONDS = 10
_MOST_PER_PASS = 500


class _Lost(Exception):
    """Another sweeper has taken over, or this one's time is up."""


def wake(runtime: Runtime) -> None:
    runtime.wake_worker({"action": "sweep", "request_id": request_id()})


def wake_if_stalled(runtime: Runtime, awaited: Erasure | None = None) -> None:
    """Wake a sweeper if none is alive, and the awaited erasure, or else any, is due."""
    with tolerating_store_trouble("resuming a sweep"):
        erasures, now = Erasures(runtime.store.table, runtime.store.payloads), time.time()
        candidates = [awaited] if awaited else erasures.open()
        if any(each.due_at <= now for each in candidates):
            sweep = erasures.sweep()
            if sweep is None or sweep.expires_at <= now:
                wake(runtime)


def sweep(runtime: Runtime, deadline: float) -> None:
    sweeper = _Sweeper(Erasures(runtime.store.table, runtime.store.payloads), deadline)
    try:
        while sweeper.make_pass():
            pass
    except _Lost:
        return


class _Sweeper:
    def __init__(self, erasures: Erasures, deadline: float) -> None:
        self._erasures, self._deadline, self._name = erasures, deadline, secrets.token_hex(8)

    def make_pass(self) -> bool:
        """Begin a pass, or go on with the one that another left. False if none is due."""
        left = self._erasures.sweep()
        progress: JsonObject | None = left.progress if left else None
        self._hold(progress)
        progress = progress or self._next_pass()
        if progress:
            erasures = [each for each in self._erasures.open() if each.id in progress["counts"]]
            self._delete_items(erasures, progress)
            for erasure in erasures:
                # One that a sweeper finished just before it died is no longer due.
                if erasure.due_at <= progress["began"]:
                    self._finish(erasure, progress)
        self._erasures.hold_sweep(self._name, 0, None)
        # One that came while this sweeper held the lock may have found it taken.
        return bool(progress) or self._seconds_to_next() <= _WORTH_WAITING_SECONDS

    def _next_pass(self) -> JsonObject | None:
        if (seconds := self._seconds_to_next()) > _WORTH_WAITING_SECONDS:
            return None
        time.sleep(max(seconds, 0))
        now = time.time()
        due = sorted(
            (each for each in self._erasures.open() if each.due_at <= now), key=lambda each: each.due_at
        )
        if not due:
            return None
        return {"began": now, "counts": {each.id: {} for each in due[:_MOST_PER_PASS]}, "after": None}

    def _seconds_to_next(self) -> float:
        return min((each.due_at - time.time() for each in self._erasures.open()), default=limits.DAY)

    def _delete_items(self, erasures: list[Erasure], progress: JsonObject) -> None:
        while not progress.get("is_scanned"):
            deleted, after = self._erasures.delete_page(
                erasures, progress["after"] and Address(*progress["after"])
            )
            for erasure in erasures if deleted else ():
                erased = Erased({erasure.owner: int(erasure.serial)})
                own = (address for address, tag in deleted if erased.covers(tag))
                kinds = Counter(_kind(each) for each in own if not each.pk.startswith(_UNCOUNTED))
                progress["counts"][erasure.id] = kinds + Counter(progress["counts"][erasure.id])
            progress |= {"after": after, "is_scanned": after is None}
            self._hold(progress)

    def _finish(self, erasure: Erasure, progress: JsonObject) -> None:
        counts = progress["counts"][erasure.id] = Counter(progress["counts"][erasure.id])
        for deleted in self._erasures.delete_objects(erasure):
            counts["objects"] += deleted
            self._hold(progress)
        erasure.counts = counts + Counter(erasure.counts)
        erasure.done_at = erasure.done_at or time.time()
        erasure.due_at = erasure.asked_at + _SECOND_PASS_SECONDS
        if progress["began"] >= erasure.due_at:
            self._erasures.close(erasure)
        else:
            self._erasures.save(erasure)

    def _hold(self, progress: JsonObject | None) -> None:
        """Record how far the pass has come. At the deadline, leave it for whoever is woken next."""
        has_time = time.time() < self._deadline
        held_until = time.time() + SILENCE_SECONDS if has_time else 0
        is_held = self._erasures.hold_sweep(self._name, held_until, progress)
        if not (is_held and has_time):
            raise _Lost


def _kind(address: Address) -> str:
    return _KINDS_BY_PREFIX[address.pk.partition("#")[0] + "#"]
