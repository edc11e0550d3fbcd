"""Looking a call up in what has been read, and the decisions that can follow."""

import time
from contextlib import suppress
from typing import TypeAlias

from msgspec import Struct

from toolstash.protocol.replies import ANOTHER_ACCOUNT, CacheReport
from toolstash.rules.basis import STAMP, Basis
from toolstash.rules.freshness import CacheControl, Miss, Provenance, why_unusable
from toolstash.rules.leases import Lease
from toolstash.rules.plans import ToolPlan
from toolstash.services import telemetry
from toolstash.services.answers import Answer, Validity
from toolstash.services.call import Call, Inputs
from toolstash.services.scope_state import ScopeState
from toolstash.store.entries import Entry
from toolstash.store.errors import StoreUnavailable, Unreadable
from toolstash.store.payloads import is_inline


class Hit(Struct, frozen=True):
    """A stored result answers the call."""

    answer: Answer


class Joined(Struct, frozen=True):
    """The run that this caller waited for stored nothing, and its outcome answers the call."""

    answer: Answer


class Permit(Struct, frozen=True):
    """Permission to run. Only a caller that holds the `lease` may store."""

    cache: CacheReport
    basis: Basis
    write_in_flight: bool
    lease: Lease | None = None
    # The run stands in for a hit, with which its result is compared.
    is_check: bool = False


class Defer(Struct, frozen=True):
    """The tool must run, and not in this request."""

    cache: CacheReport


Decision: TypeAlias = Hit | Joined | Permit | Defer


class _Usable(Struct, frozen=True):
    """An entry whose result may answer a call, and the basis that it was found to hold on."""

    entry: Entry
    provenance: Provenance
    basis: Basis


def look_up(call: Call, inputs: Inputs) -> Hit | Permit:
    """What the items that have been read say, with no waiting and no claim."""
    report = call.before_lookup
    if inputs.entry:
        found = _stored_result(call, inputs)
        if isinstance(found, Hit):
            return found
        if report.status == "miss":
            report = CacheReport("miss", found.reason, invalidated_by=_writer(call, found.blamed))
    return permit_to_run(call, inputs, report)


def is_at_hand(state: ScopeState, plan: ToolPlan, inputs: Inputs, control: CacheControl) -> bool:
    """Whether a call will be a hit that needs nothing more from the store."""
    if plan.fills or plan.credentials_with_arguments:
        return False
    with suppress(StoreUnavailable):
        found = _usable_entry(state, plan, inputs, plan.ttl, control)
        if isinstance(found, _Usable):
            if found.provenance.prefetched_after and not found.entry.was_used(found.provenance.run):
                return False
            return is_inline(found.entry.value) and not found.entry.nested_cache_values
    return False


def permit_to_run(call: Call, inputs: Inputs, report: CacheReport) -> Permit:
    state = call.state
    return Permit(report, state.observe(inputs.dependencies), state.write_in_flight(inputs.dependencies))


def _writer(call: Call, blamed: str | None) -> str | None:
    """The tool whose write moved a stamp. What another account called is none of this caller's business."""
    if not (blamed and blamed.startswith(STAMP) and (stamp := call.state.stamp(blamed))):
        return None
    if stamp.account not in (None, call.state.at.account_tag):
        return ANOTHER_ACCOUNT
    return stamp.by


def _usable_entry(
    state: ScopeState, plan: ToolPlan, inputs: Inputs, ttl: int | None, control: CacheControl
) -> _Usable | Miss:
    if control.refresh:
        return Miss("refresh")
    entry = state.reads.get(inputs.entry, Entry) if inputs.entry else None
    if not (entry and entry.value and entry.origin and ttl):
        return Miss("cold")
    if entry.retires_at and time.time() >= entry.retires_at and not plan.in_shadow:
        return Miss("cold")
    provenance, then = entry.origin
    basis = state.observe([*inputs.dependencies, *then])
    if miss := why_unusable(provenance, then, basis, ttl, control, time.time()):
        return miss
    return _Usable(entry, provenance, basis)


def _stored_result(call: Call, inputs: Inputs) -> Hit | Miss:
    try:
        found = _usable_entry(call.state, call.plan, inputs, call.ttl, call.cache_control)
        if isinstance(found, Miss):
            return found
        entry, now = found.entry, time.time()
        result, content = call.store.entries.output(entry)
        nested_values = call.store.entries.nested_values(entry) if entry.nested_cache_values else {}
    except StoreUnavailable as error:
        if not isinstance(error, Unreadable):
            telemetry.report_store_trouble(error, "reading a result")
        return Miss("cold")
    snapshot = call.snapshot
    filled = {cache: value for cache, value in nested_values.items() if cache in snapshot.substituted_caches}
    # A hit puts those values back, which it can't do once they have ended.
    if any(now >= value.provenance.window_end(snapshot.caches[cache].ttl) for cache, value in filled.items()):
        return Miss("expired")
    age = round(max(now - found.provenance.began, 0), 3)
    answer = call.answer(
        CacheReport("hit", age=age, prefetched=found.provenance.prefetched_after is not None),
        result=result,
        content=content,
        next_page=entry.next_page,
        payload=entry.value,
        kept_as=entry.kept_as,
        validity=Validity(found.provenance, found.basis),
        filled=filled,
        cost=0,
    )
    return Hit(answer)
