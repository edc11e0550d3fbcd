"""Ending a run's lease: storing its result, or telling its waiters what became of it."""

import time
from dataclasses import replace
from functools import partial

from toolstash.rules.leases import Lease
from toolstash.services import telemetry
from toolstash.services.answers import Answer
from toolstash.services.call import Call
from toolstash.services.pipeline.lookup import Permit
from toolstash.services.pipeline.run import Ticket
from toolstash.store.addresses import Address
from toolstash.store.entries import Entry, PackedResult, SharedOutcome
from toolstash.store.errors import StoreUnavailable
from toolstash.store.payloads import Origin

# Outcomes that may not be reused, but are as true for those who waited as for the caller who ran.
_SHARED = ("failed", "looks_failed", "incomplete")
# Failures that are about one request, and not about the upstream.
_OWN_FAILURES = ("store_unavailable", "nested_limit", "rate_limited", "interrupted", "not_connected")


def may_store(ticket: Ticket, answer: Answer) -> bool:
    return bool(ticket.inputs.entry and ticket.permit.lease) and answer.cache.not_stored is None


def end_lease(call: Call, ticket: Ticket, answer: Answer) -> Answer:
    """End the lease whatever the result, so that nobody waits for it any longer."""
    address, lease = ticket.inputs.entry, ticket.permit.lease
    if address is None:
        return answer
    if lease and may_store(ticket, answer):
        try:
            return call.context.write_in_time(partial(_store, call, address, lease, answer))
        except StoreUnavailable as error:
            telemetry.report_store_trouble(error, "storing a result")
            answer = answer.with_report(not_stored="store_unavailable")
    with telemetry.tolerating_store_trouble("ending a lease"):
        call.context.write_in_time(partial(_release, call, address, ticket, answer))
    return answer


def give_up(call: Call, entry: Address | None, permit: Permit) -> None:
    """End a lease under which nothing ran."""
    if entry and permit.lease:
        with telemetry.tolerating_store_trouble("giving up a lease"):
            call.store.entries.release(entry, permit.lease)


def _store(call: Call, address: Address, lease: Lease, answer: Answer) -> Answer:
    plan, entries, provenance = call.plan, call.store.entries, answer.validity.provenance
    assert provenance and plan.tool.reuse  # noqa: PT018
    nested = {cache: value for cache, value in answer.named_caches.filled.items() if value}
    whose, seal_to = call.state.at.whose(plan.share_depth), address if plan.makes_credential else None
    value, nested_values = entries.pack(answer.result, nested, whose, seal_to, answer.payload)
    content = entries.pack_content(None if answer.hidden else answer.content, whose)
    ends = provenance.ends + (plan.tool.reuse.stale_if_error or 0)
    result = PackedResult(
        Origin(provenance, answer.validity.basis),
        value,
        nested_values,
        content,
        answer.next_page,
        ends,
        whose,
        is_kept=answer.kept_as == provenance.run,
    )
    # A result whose window has ended during its run can answer no waiter.
    if not entries.store(address, lease, result, alone=provenance.ends <= time.time()):
        return answer.with_report(not_stored="superseded")
    return replace(answer.with_report(stored=True), payload=value)


def _release(call: Call, address: Address, ticket: Ticket, answer: Answer) -> None:
    entries, lease = call.store.entries, ticket.permit.lease
    if call.plan.in_shadow and ticket.permit.is_check:
        # The run stands for a hit, which would have left the result there to be wrong again.
        if answer.cause == "denial" or answer.cache.check == "different":
            entries.keep_for_shadow(address)
        return
    retire = _retires(call, address, ticket, answer)
    if lease is None:
        if retire:
            entries.retire(address)
        return
    shared = None
    # A prefetch's failure is nobody's: whoever has waited for it runs the tool.
    if _is_shared(ticket, answer) and not call.context.is_prefetch:
        outcome = _for_waiters(call, lease, answer)
        with telemetry.tolerating_store_trouble("sharing a failure"):
            shared = entries.pack_shared(outcome, call.state.at.whose(call.plan.share_depth))
    # After a run that was overtaken, not stored, cut short or never begun, one waiter's can answer the rest.
    next_may_do_better = (
        answer.cache.not_stored in ("superseded", "store_unavailable")
        or _was_cut_short(ticket, answer)
        or (call.context.is_prefetch and _is_shared(ticket, answer))
        or not ticket.started
        or _met_own_failure(answer)
    )
    entries.release(address, lease, shared, alone=not (shared or next_may_do_better), retire=retire)


def _for_waiters(call: Call, lease: Lease, answer: Answer) -> SharedOutcome:
    assert answer.validity.provenance and answer.validity.uncacheable  # noqa: PT018
    substituted = call.snapshot.substituted_caches
    return SharedOutcome(
        lease.generation,
        Origin(answer.validity.provenance, answer.validity.basis),
        answer.validity.uncacheable,
        answer.error,
        None if answer.hidden else answer.result,
        None if answer.hidden else answer.content,
        answer.next_page,
        answer.cause,
        answer.cache.status == "stale",
        {cache: value for cache, value in answer.named_caches.filled.items() if cache in substituted},
    )


def _retires(call: Call, address: Address, ticket: Ticket, answer: Answer) -> bool:
    """Whether this run shows that the stored result must not be served any more."""
    entry = call.state.reads.get(address, Entry)
    if not (entry and (entry.value or ticket.permit.lease)):
        return False
    is_denied = answer.cause == "denial"
    is_outdated = answer.cache.check == "different" or (answer.ok and call.plan.is_substituted)
    return call.cache_control.refresh or entry.retires_at is not None or is_denied or is_outdated


def _is_shared(ticket: Ticket, answer: Answer) -> bool:
    return answer.validity.uncacheable in _SHARED and not (
        answer.side_effects.wrote
        or answer.side_effects.called_tools
        or answer.validity.race
        or _met_own_failure(answer)
        or _was_cut_short(ticket, answer)
    )


def _met_own_failure(answer: Answer) -> bool:
    """In the call itself, or in one that it made, even where a stale result stood in for it."""
    error = answer.error or answer.notes.outage
    is_own = error is not None and error.code in _OWN_FAILURES
    return is_own or any(map(_met_own_failure, answer.children))


def _was_cut_short(ticket: Ticket, answer: Answer) -> bool:
    timed_out = answer.error is not None and answer.error.code == "timeout"
    return timed_out and (ticket.was_hurried or not ticket.started)
