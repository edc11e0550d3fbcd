"""Single flight: of the callers who miss together, one runs and the rest wait for its outcome."""

import secrets
import time
from dataclasses import replace

from msgspec import structs

from toolstash.definitions.jsontext import digest
from toolstash.protocol.replies import CacheReport
from toolstash.rules.basis import REVISION, changes
from toolstash.rules.leases import Lease, LeaseWaiter, Move
from toolstash.services import telemetry
from toolstash.services.answers import Validity
from toolstash.services.call import Call, Inputs
from toolstash.services.errors import OutOfTime
from toolstash.services.pipeline.lookup import Decision, Defer, Hit, Joined, Permit, look_up, permit_to_run
from toolstash.services.retries import backoff
from toolstash.store.addresses import Address
from toolstash.store.entries import Entry
from toolstash.store.errors import StoreRefused, StoreUnavailable

# A lease outlasts the run's timeout by this, for storing the result.
_LEASE_MARGIN = 2
# After this many failed requests, a caller stops looking for another's run.
_MOST_TROUBLES = 1


def decide(call: Call, inputs: Inputs, found: Hit | Permit, may_run: bool) -> Decision:
    """What to do about what a look has found."""
    if isinstance(found, Hit):
        if call.checks_hit:
            return _check(call, inputs, found, may_run)
        return found
    if not may_run:
        return Defer(found.cache)
    if inputs.entry is None:
        return found
    flight = SingleFlight(call, inputs, inputs.entry)
    if call.plan.in_shadow:
        # In shadow a caller must notice nothing, so it never waits.
        return flight.lead_if_free(found)
    decision = flight.settle(found)
    if call.prefetched_after and isinstance(decision, Permit) and not decision.lease:
        # Nobody would get its result.
        return Defer(found.cache)
    return decision


def _check(call: Call, inputs: Inputs, hit: Hit, may_run: bool) -> Decision:
    """Run in place of a hit, unless another caller is running already."""
    assert inputs.entry
    report = call.before_lookup if call.plan.in_shadow else CacheReport("miss", "verify")
    if not may_run:
        return Defer(report)
    permit = structs.replace(permit_to_run(call, inputs, report), is_check=True)
    if call.plan.in_shadow:
        # The stored result stays, as it would have if it had been served.
        return permit
    permit = SingleFlight(call, inputs, inputs.entry).lead_if_free(permit)
    return permit if permit.lease else hit


def was_edited(call: Call, permit_revision: object) -> bool:
    """Whether the head, as last read, points at another revision of the tool than this one."""
    latest = call.store.agents.current(call.snapshot.name, call.state.reads)
    return not latest or latest.revisions.get((call.name, call.state.scope.environment)) != permit_revision


class LeaseKeeper:
    """Extends a lease for what its holder must do beside the run itself, such as logging in."""

    def __init__(self, call: Call, entry: Address | None, lease: Lease | None) -> None:
        self._call, self._entry, self._lease = call, entry, lease

    def cover(self, seconds_before_run: float = 0) -> None:
        call = self._call
        needed = min(time.time() + seconds_before_run + call.plan.timeout, call.deadline)
        if self._entry and self._lease and needed > self._lease.expires_at - _LEASE_MARGIN / 2:
            self._lease = self._lease._replace(expires_at=needed + _LEASE_MARGIN)
            with telemetry.tolerating_store_trouble("extending a lease"):
                call.store.entries.extend(self._entry, self._lease)


class SingleFlight:
    """One caller's part in deciding who runs."""

    def __init__(self, call: Call, inputs: Inputs, address: Address) -> None:
        self._call, self._inputs, self._address = call, inputs, address
        self._since = time.time()
        self._waiter = LeaseWaiter(call.cache_control, give_up_at=call.deadline)
        self._owner: str | None = None
        self._trouble: StoreUnavailable | None = None

    def settle(self, miss: Permit) -> Hit | Joined | Permit:
        """Claim, wait and look again, until another's run has answered or this caller is to run."""
        state, troubles = self._call.state, 0
        addresses = [self._address, *state.at.of_dependencies(self._inputs.dependencies)]
        is_current = True
        while True:
            try:
                if not is_current:
                    state.reads.read_again(addresses)
                    found = look_up(self._call, self._inputs)
                    if isinstance(found, Hit):
                        return found
                    miss = found
                is_current = False
                if decision := self._try_once(miss):
                    return decision
            except StoreUnavailable as error:
                # A crowd can make the store slow, and must not take that for leave to run all at once.
                troubles, self._trouble = troubles + 1, error
                if troubles > _MOST_TROUBLES or isinstance(error, StoreRefused):
                    return _unstored(miss, error)

    def lead_if_free(self, permit: Permit) -> Permit:
        """Try once for the lease, and never wait."""
        lease, basis = self._lease(), _lease_basis(permit)
        if permit.write_in_flight or (lease and lease.basis == basis and lease.is_live(time.time())):
            return permit
        try:
            return self._claim(permit, lease, basis) or permit
        except StoreUnavailable as error:
            return _unstored(permit, error)

    def _entry(self) -> Entry | None:
        return self._call.state.reads.get(self._address, Entry)

    def _lease(self) -> Lease | None:
        entry = self._entry()
        return entry.lease if entry else None

    def _try_once(self, miss: Permit) -> Joined | Permit | None:
        """The decision, or None when it is time to look again."""
        entry, lease, basis = self._entry(), self._lease(), _lease_basis(miss)
        # A claim that was sent twice is refused by its own first arrival.
        if lease and (lease.owner, lease.basis) == (self._owner, basis):
            return structs.replace(miss, lease=lease)
        if miss.write_in_flight:
            return miss
        if entry and (joined := self._joined(entry, miss)):
            return joined
        match self._waiter.next_move(lease, basis, time.time()):
            case Move.CLAIM if self._trouble:
                return _unstored(miss, self._trouble)
            case Move.CLAIM:
                return self._claim(miss, lease, basis)
            case Move.RUN_UNSTORED:
                return miss
            case Move.WAIT:
                self._wait()
        return None

    def _wait(self) -> None:
        if time.time() >= self._call.waits_until:
            raise OutOfTime("This call did not run, because another caller is running it. Send it again.")
        backoff(self._since, self._waiter.give_up_at)

    def _joined(self, entry: Entry, miss: Permit) -> Joined | None:
        """The outcome of a run that this caller waited for, unless a change has overtaken it."""
        call, awaited = self._call, self._waiter.first_awaited
        if not awaited or entry.done < awaited or call.cache_control.refresh:
            return None
        shared = call.store.entries.shared_outcome(entry)
        if not shared or shared.generation < awaited:
            return None
        provenance, then = shared.origin
        basis = call.state.observe([*self._inputs.dependencies, *then])
        if changes(then, basis) or not call.cache_control.accepts_age(time.time() - provenance.began):
            return None
        report = replace(miss.cache, not_stored=shared.uncacheable, joined=True)
        if shared.is_stale:
            report = replace(report, status="stale", age=round(max(time.time() - provenance.began, 0), 3))
        answer = call.answer(
            report,
            shared.error,
            result=shared.result,
            content=shared.content,
            next_page=shared.next_page,
            cause=shared.cause,
            validity=Validity(provenance, basis, shared.uncacheable),
            filled=shared.filled,
        )
        return Joined(answer)

    def _claim(self, miss: Permit, seen: Lease | None, basis: str) -> Permit | None:
        call, now = self._call, time.time()
        # A caller that set out before an edit must not take the lease from those who came after.
        if was_edited(call, miss.basis[REVISION + call.name]):
            return miss
        self._owner = secrets.token_hex(8)
        generation = seen.generation + 1 if seen else 1
        lease = Lease(self._owner, generation, 0, basis, now, now + call.plan.timeout + _LEASE_MARGIN)
        # Hits go on while a refresh runs, except where one could put the old value back in a named cache.
        retires_at = None
        if call.cache_control.refresh:
            retires_at = now if call.plan.is_substituted else lease.expires_at
        found, whose = call.state.reads.find(self._address), call.state.at.whose(call.plan.share_depth)
        if call.store.entries.claim(self._address, found, lease, whose, retires_at):
            return structs.replace(miss, lease=lease)
        self._waiter.await_generation(generation)
        return None


def _lease_basis(permit: Permit) -> str:
    return digest(permit.basis)[:24]


def _unstored(permit: Permit, error: StoreUnavailable) -> Permit:
    telemetry.report_store_trouble(error, "claiming a run")
    return structs.replace(permit, cache=replace(permit.cache, not_stored="store_unavailable"))
