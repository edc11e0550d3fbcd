"""Answering from the cache for an upstream that is down."""

import time
from dataclasses import replace

from msgspec import structs

from toolstash.protocol.replies import CacheReport
from toolstash.rules.basis import REVISION
from toolstash.rules.freshness import may_serve_stale
from toolstash.services.answers import Answer
from toolstash.services.call import Call, Inputs
from toolstash.services.pipeline.lookup import Hit, look_up
from toolstash.services.pipeline.single_flight import was_edited
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import Address
from toolstash.store.entries import Entry


def wants_stand_in(call: Call, inputs: Inputs, answer: Answer) -> bool:
    """Whether a stored result would be a better answer than this one."""
    return inputs.entry is not None and (_wants_stale(call, answer) or _is_failed_check(answer))


def in_place_of_outage(call: Call, inputs: Inputs, failed: Answer) -> Answer:
    """A stale result, or the hit that a failed check stood in for. Otherwise the answer as it is."""
    if not (inputs.entry and wants_stand_in(call, inputs, failed)):
        return failed
    state = call.state
    with tolerating_store_trouble("looking for a stale result"):
        # Read anew, since a write may have begun or ended while the run was failing.
        entry = state.reads.get(inputs.entry, Entry)
        names = list(inputs.dependencies)
        if entry and entry.origin:
            names += entry.origin.basis
        state.reads.read_again([inputs.entry, *state.at.of_dependencies(names)])
        if not was_edited(call, state.observe([REVISION + call.name])[REVISION + call.name]):
            if isinstance(found := look_up(call, inputs), Hit):
                return found.answer
            if _wants_stale(call, failed):
                return _stale(call, inputs, inputs.entry, failed)
    return failed


def met_outage(answer: Answer) -> bool:
    """Whether the call failed because its upstream was down, or that of a call which it needed."""
    return answer.cause == "outage" and not answer.side_effects.wrote


def is_inconclusive(answer: Answer, has_started: bool) -> bool:
    """Whether the run ended in a way that says nothing of what the right result is."""
    is_own_failure = answer.error is not None and (
        not has_started or answer.error.code == "store_unavailable"
    )
    return is_own_failure or met_outage(answer) or answer.cache.status == "stale"


def _wants_stale(call: Call, answer: Answer) -> bool:
    reuse = call.plan.tool.reuse
    return bool(reuse and reuse.stale_if_error) and not call.plan.in_shadow and met_outage(answer)


def _is_failed_check(answer: Answer) -> bool:
    is_check = answer.cache.reason == "verify"
    return is_check and "inconclusive" in answer.notes.trace and not answer.side_effects.wrote


def _stale(call: Call, inputs: Inputs, address: Address, failed: Answer) -> Answer:
    entry, reuse = call.state.reads.get(address, Entry), call.plan.tool.reuse
    # One whose run filled named caches can't stand in for a run, since those values have ended with it.
    if not (entry and entry.value and entry.origin and reuse and call.ttl) or entry.nested_cache_values:
        return failed
    provenance, then = entry.origin
    basis, now = call.state.observe([*inputs.dependencies, *then]), time.time()
    if entry.retires_at is not None:
        return failed
    until = provenance.window_end(call.ttl) + (reuse.stale_if_error or 0)
    if not may_serve_stale(provenance, then, basis, until, call.cache_control, now):
        return failed
    result, content = call.store.entries.output(entry)
    age = round(max(now - provenance.began, 0), 3)
    return replace(
        failed.with_notes(outage=failed.error),
        status="succeeded",
        result=result,
        content=content,
        next_page=entry.next_page,
        # The entry's copy for readers may have ended, so this call keeps its own, from the same payload.
        payload=entry.value,
        error=None,
        cause=None,
        cache=CacheReport("stale", "expired", not_stored="failed", age=age, joined=failed.cache.joined),
        validity=structs.replace(failed.validity, provenance=provenance, basis=basis),
    )
