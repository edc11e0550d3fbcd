"""Looking a call up: a hit, or permission to run, perhaps after waiting for another caller's run."""

import secrets
import time
from dataclasses import dataclass, replace
from typing import TypeAlias

from toolstash.definitions.jsontext import digest
from toolstash.protocol.replies import CacheReport
from toolstash.rules.basis import REVISION, STAMP, Basis
from toolstash.rules.freshness import Miss, why_unusable
from toolstash.rules.leases import Lease, LeaseWaiter, Move
from toolstash.services import telemetry
from toolstash.services.call import Answer, Call, Inputs
from toolstash.services.retries import backoff
from toolstash.store.addresses import Address
from toolstash.store.entries import Entry
from toolstash.store.errors import StoreUnavailable, Unreadable


@dataclass(frozen=True)
class Hit:
    """A stored result answers the call."""

    answer: Answer


@dataclass(frozen=True)
class Run:
    """Permission to run. `turn` is set if this caller holds the lease, and only then may it store."""

    cache: CacheReport
    basis: Basis
    write_in_flight: bool
    turn: int | None = None


@dataclass(frozen=True)
class Defer:
    """The tool must run, and not in this request."""

    cache: CacheReport


Decision: TypeAlias = Hit | Run | Defer


def look_up(call: Call, inputs: Inputs, may_run: bool) -> Decision:
    found = _look(call, inputs)
    if isinstance(found, Hit):
        return found
    if not may_run:
        return Defer(found.cache)
    return SingleFlight(call, inputs, inputs.entry).settle(found) if inputs.entry else found


def _look(call: Call, inputs: Inputs) -> Hit | Run:
    """What the items that have been read say, with no waiting and no claim."""
    state, report = call.state, None
    if inputs.entry:
        found = _stored_result(call, inputs.entry, inputs.dependencies)
        if isinstance(found, Hit):
            return found
        stamp = state.stamp(found.blamed) if found.blamed and found.blamed.startswith(STAMP) else None
        report = CacheReport("miss", found.reason, invalidated_by=stamp.by if stamp else None)
    basis = state.observe(inputs.dependencies)
    return Run(report or call.before_lookup, basis, state.write_in_flight(inputs.dependencies))


def _stored_result(call: Call, address: Address, dependencies: list[str]) -> Hit | Miss:
    entry = call.state.reads.get(address, Entry)
    if call.cache_control.refresh:
        return Miss("refresh")
    if not (entry and entry.value and entry.origin and call.ttl):
        return Miss("cold")
    provenance, then = entry.origin
    try:
        basis = call.state.observe([*dependencies, *then])
        now = time.time()
        if miss := why_unusable(provenance, then, basis, call.ttl, call.cache_control, now):
            return miss
        result, nested_values = call.store.entries.load(address, entry)
    except StoreUnavailable as error:
        if not isinstance(error, Unreadable):
            telemetry.report_store_trouble(error, "reading a result")
        return Miss("cold")
    snapshot = call.snapshot
    filled = {cache: value for cache, value in nested_values.items() if cache in snapshot.substituted_caches}
    # A hit puts those values back, which it can't do once they have ended.
    if any(now >= value.provenance.window_end(snapshot.caches[cache].ttl) for cache, value in filled.items()):
        return Miss("expired")
    report = CacheReport("hit", age=round(max(now - provenance.began, 0), 3))
    reused = {"result": result, "provenance": provenance, "payload": entry.value, "basis": basis}
    return Hit(call.answer(report, **reused, filled=filled, cost=0))


class SingleFlight:
    """One caller's part in deciding who runs, of all who miss together."""

    def __init__(self, call: Call, inputs: Inputs, address: Address) -> None:
        self._call, self._inputs, self._address = call, inputs, address
        self._since = time.time()
        self._waiter = LeaseWaiter(
            call.cache_control, min(self._since + call.plan.timeout + 1, call.deadline)
        )
        self._owner: str | None = None

    def settle(self, miss: Run) -> Hit | Run:
        """Claim, wait and look again, until there is a hit or this caller is to run."""
        found: Hit | Run = miss
        try:
            while isinstance(found, Run):
                if permit := self._step(found):
                    return permit
                state = self._call.state
                state.reads.read_again([self._address, *state.at.of_dependencies(self._inputs.dependencies)])
                found = _look(self._call, self._inputs)
        except StoreUnavailable as error:
            telemetry.report_store_trouble(error, "claiming a run")
            assert isinstance(found, Run)
            return replace(found, cache=replace(found.cache, not_stored="store_unavailable"))
        return found

    def _step(self, miss: Run) -> Run | None:
        """Permission to run, or None when it is time to look again."""
        entry = self._call.state.reads.get(self._address, Entry)
        lease, basis = entry.lease if entry else None, digest(miss.basis)[:24]
        # A claim that was sent twice is refused by its own first arrival.
        if lease and (lease.owner, lease.basis) == (self._owner, basis):
            return replace(miss, turn=lease.turn)
        if miss.write_in_flight:
            return miss
        move = self._waiter.next_move(lease, basis, time.time())
        if move is Move.WAIT:
            backoff(self._since, self._waiter.give_up_at)
        if move is Move.CLAIM:
            return miss if self._was_edited(miss) else self._claim(miss, lease, basis)
        return miss if move is Move.RUN_UNSTORED else None

    def _was_edited(self, miss: Run) -> bool:
        """A caller that set out before an edit must not take the lease from those who came after."""
        call = self._call
        latest = call.store.agents.current(call.snapshot.name, call.state.reads)
        revision = latest and latest.revisions.get((call.name, call.state.scope.environment))
        return revision != miss.basis[REVISION + call.name]

    def _claim(self, miss: Run, seen: Lease | None, basis: str) -> Run | None:
        call, now = self._call, time.time()
        self._owner = secrets.token_hex(8)
        lease = Lease(self._owner, (seen.turn if seen else 0) + 1, 0, basis, now, now + call.plan.timeout + 2)
        found, whose = call.state.reads.find(self._address), call.state.at.whose(call.plan.share_depth)
        is_won = call.store.entries.claim(self._address, found, lease, whose)
        return replace(miss, turn=lease.turn) if is_won else None
