"""Looking a call up: a hit, or a miss that this caller is to run, perhaps after waiting for another's run."""

import secrets
import time
from dataclasses import dataclass

from toolstash.definitions.jsontext import digest
from toolstash.rules.basis import REVISION, STAMP, Basis
from toolstash.rules.freshness import Miss, Provenance, why_unusable
from toolstash.rules.leases import Lease, LeaseWaiter, Move
from toolstash.services import telemetry
from toolstash.services.call import Answer, CacheReport, Call
from toolstash.services.pipeline.resolve import Inputs
from toolstash.services.retries import backoff
from toolstash.services.scope_state import Value
from toolstash.store.entries import Entry
from toolstash.store.errors import StoreUnavailable
from toolstash.store.items import Address


@dataclass
class RunPermit:
    """Leave to run. Only with a number may the result be stored."""

    cache: CacheReport
    basis: Basis
    write_in_flight: bool
    number: int | None = None


def look(call: Call, inputs: Inputs) -> Answer | RunPermit:
    """What the items that have been read say, with no waiting and no claim."""
    basis = call.facts.observe(inputs.dependencies)
    marked = call.facts.write_in_flight(inputs.dependencies)
    if inputs.entry is None:
        return RunPermit(
            CacheReport("bypass", "approval" if call.tool.approval else "reuse_off"), basis, marked
        )
    try:
        found = _stored_answer(call, inputs.entry, inputs.dependencies)
    except StoreUnavailable as error:
        telemetry.report_store_trouble(error, "reading a result")
        found = Miss("cold")
    if isinstance(found, Answer):
        return found
    stamp = call.facts.stamp(found.blamed) if found.blamed and found.blamed.startswith(STAMP) else None
    return RunPermit(
        CacheReport("miss", found.reason, invalidated_by=stamp.by if stamp else None), basis, marked
    )


def look_up(call: Call, inputs: Inputs) -> Answer | RunPermit:
    found = look(call, inputs)
    if isinstance(found, Answer) or inputs.entry is None:
        return found
    contest = SingleFlight(call, inputs, inputs.entry)
    try:
        while isinstance(found, RunPermit) and not contest.settle(found):
            found = contest.look_again()
    except StoreUnavailable as error:
        telemetry.report_store_trouble(error, "claiming a run")
        found.cache.not_stored = "store_unavailable"
    return found


class SingleFlight:
    """One caller's part in deciding who runs."""

    def __init__(self, call: Call, inputs: Inputs, address: Address) -> None:
        self._call, self._inputs, self._address = call, inputs, address
        self._since = time.time()
        self._seeker = LeaseWaiter(
            call.demand, min(self._since + call.tool.seconds_allowed + 1, call.deadline)
        )
        self._token: str | None = None

    def settle(self, turn: RunPermit) -> bool:
        """True once the caller is to run; false when it is time to look again."""
        entry = self._call.facts.reads.get(self._address, Entry)
        lease, basis = entry.lease if entry else None, digest(turn.basis)[:24]
        # A claim that was sent twice is refused by its own first arrival.
        if lease and (lease.owner, lease.basis) == (self._token, basis):
            turn.number = lease.turn
            return True
        if turn.write_in_flight:
            return True
        move = self._seeker.next_move(lease, basis, time.time())
        if move is Move.WAIT:
            backoff(self._since, self._seeker.give_up_at)
        if move is Move.CLAIM:
            return self._was_edited(turn) or self._claim(turn, entry, basis)
        return move is Move.RUN_UNSTORED

    def look_again(self) -> Answer | RunPermit:
        facts = self._call.facts
        facts.reads.read_again([self._address, *facts.addresses(self._inputs.dependencies)])
        return look(self._call, self._inputs)

    def _was_edited(self, turn: RunPermit) -> bool:
        """A caller that set out before an edit must not take the lease from those who came after."""
        call = self._call
        latest = call.store.agents.current(call.snapshot.name, call.facts.reads)
        return (
            not latest
            or latest.revision(call.name, call.facts.scope.environment) != turn.basis[REVISION + call.name]
        )

    def _claim(self, turn: RunPermit, seen: Entry | None, basis: str) -> bool:
        now, number = time.time(), (seen.lease.turn if seen else 0) + 1
        self._token = secrets.token_hex(8)
        lease = Lease(self._token, number, 0, basis, now, now + self._call.tool.seconds_allowed + 2)
        if self._call.store.entries.claim(self._address, seen, lease):
            turn.number = number
        return turn.number is not None


def _stored_answer(call: Call, address: Address, dependencies: list[str]) -> Answer | Miss:
    entry = call.facts.reads.get(address, Entry)
    if call.demand.refresh:
        return Miss("refresh")
    if not (entry and entry.value and call.ttl):
        return Miss("cold")
    made, then = Provenance(*entry.origin["made"]), entry.origin["basis"]
    basis = call.facts.observe([*dependencies, *then])
    now = time.time()
    if miss := why_unusable(made, then, basis, call.ttl, call.demand, now):
        return miss
    stored_left = call.store.payloads.load(entry.left, address) if entry.left else {}
    used, caches = call.snapshot.substituted_caches, call.snapshot.caches
    left = {cache: Value.from_json(value) for cache, value in stored_left.items() if cache in used}
    # A hit puts those values back, which it can't do once they have ended.
    if any(now >= value.made.window_end(caches[cache].ttl) for cache, value in left.items()):
        return Miss("expired")
    result = call.store.payloads.load(entry.value, address)
    report = CacheReport("hit", age=round(max(now - made.began, 0), 3))
    return Answer(call, report, result=result, made=made, payload=entry.value, basis=basis, left=left)
