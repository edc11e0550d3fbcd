"""Looking a call up in what has been read, and the decisions that can follow."""

import math
import time
from dataclasses import dataclass
from typing import TypeAlias

from msgspec import Struct

from toolstash.protocol.replies import ANOTHER_ACCOUNT, CacheReport
from toolstash.rules.basis import STAMP, Basis
from toolstash.rules.freshness import Miss, why_unusable
from toolstash.rules.leases import Lease
from toolstash.services import telemetry
from toolstash.services.call import Answer, Call, Inputs
from toolstash.store.addresses import Address
from toolstash.store.entries import Entry
from toolstash.store.errors import StoreUnavailable, Unreadable


class Hit(Struct, frozen=True):
    """A stored result answers the call."""

    answer: Answer


class Joined(Struct, frozen=True):
    """The run that this caller waited for stored nothing, and its outcome answers the call."""

    answer: Answer


@dataclass(frozen=True)
class Run:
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


Decision: TypeAlias = Hit | Joined | Run | Defer


def first_look(call: Call) -> Hit | Run | None:
    """What the opening read says. None where the call has more to do, whatever that is."""
    plan = call.plan
    if call.inputs is None or plan.is_checked or plan.fills or plan.credentials_with_arguments:
        return None
    return look_up(call, call.inputs)


def look_up(call: Call, inputs: Inputs) -> Hit | Run:
    """What the items that have been read say, with no waiting and no claim."""
    found = _stored_result(call, inputs.entry, inputs.dependencies) if inputs.entry else None
    if isinstance(found, Hit):
        return found
    report = call.before_lookup
    if found and report.status == "miss":
        report = CacheReport("miss", found.reason, invalidated_by=_writer(call, found.blamed))
    return permit_to_run(call, inputs, report)


def permit_to_run(call: Call, inputs: Inputs, report: CacheReport) -> Run:
    state = call.state
    return Run(report, state.observe(inputs.dependencies), state.write_in_flight(inputs.dependencies))


def _writer(call: Call, blamed: str | None) -> str | None:
    """The tool whose write moved a stamp. What another account called is none of this caller's business."""
    stamp = call.state.stamp(blamed) if blamed and blamed.startswith(STAMP) else None
    if stamp is None:
        return None
    return stamp.by if stamp.account in (None, call.state.at.account_tag) else ANOTHER_ACCOUNT


def _stored_result(call: Call, address: Address, dependencies: list[str]) -> Hit | Miss:
    entry = call.state.reads.get(address, Entry)
    if call.cache_control.refresh:
        return Miss("refresh")
    if not (entry and entry.value and entry.origin and call.ttl) or time.time() >= (
        entry.retires_at or math.inf
    ):
        return Miss("cold")
    provenance, then = entry.origin
    try:
        basis = call.state.observe([*dependencies, *then])
        now = time.time()
        if miss := why_unusable(provenance, then, basis, call.ttl, call.cache_control, now):
            return miss
        result = call.store.payloads.load(entry.value, address)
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
    report = CacheReport("hit", age=round(max(now - provenance.began, 0), 3))
    reused = {"result": result, "provenance": provenance, "payload": entry.value, "basis": basis}
    return Hit(call.answer(report, **reused, next_page=entry.next_page, filled=filled, cost=0))
