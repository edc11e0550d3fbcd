"""Keeping a named cache's current value in step with its filler's latest call."""

from dataclasses import replace
from functools import partial

from toolstash.rules.basis import SECRET, STAMP, VALUE, Basis, only, without
from toolstash.services.call import Answer, Call
from toolstash.services.telemetry import report_store_trouble
from toolstash.store.addresses import Address, ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.values import CacheValue, CurrentValue, order_after


def before_run(call: Call, entry: Address | None) -> None:
    """Empty a value that is for another input: were the new one lost, tools would go on using it."""
    cache = call.plan.fills
    if cache and call.plan.is_substituted and not call.confidential:
        seen = call.state.stored_value(cache)
        if _is_for_other_input(seen, entry):
            values = call.store.values
            values.set(values.item(call.state.at, cache, order_after(call.started, seen) - 1))


def publish(call: Call, answer: Answer, entry: Address | None) -> Answer:
    """Put the call's result in the cache that it fills. A hit also restores what its nested calls left."""
    for nested_cache, nested_value in answer.filled.items() if answer.hit else ():
        _restore(call, nested_cache, nested_value)
    cache = call.plan.fills
    if cache is None or call.confidential:
        return answer
    value = None
    if answer.provenance and not answer.uncacheable:
        value = CacheValue(answer.result, answer.provenance, _basis(call, answer))
    for at in _holders(call, cache):
        seen = call.state.reads.get(at.value(cache), CurrentValue) if call.plan.is_substituted else None
        order, input = order_after(call.started, seen), entry.pk if entry else call.id
        try:
            item = partial(call.store.values.item, at, cache, order, input, value, answer.payload)
            call.context.write_in_time(partial(_write, call, item))
        except StoreUnavailable as error:
            # A hit has had no `before_run`. Nothing ran, so it can still be refused.
            if answer.hit and at == call.state.at and _is_for_other_input(seen, entry):
                raise
            report_store_trouble(error, "storing a cache's value")
    return replace(answer, filled={**answer.filled, cache: value})


def _restore(call: Call, cache: str, value: CacheValue | None) -> None:
    """A hit makes no nested calls, but must leave caches as they would. Nothing ran, so it may be refused."""
    reads, values = call.state.reads, call.store.values
    reads.fetch(call.state.at.values(cache))
    for at in _holders(call, cache):
        order = order_after(call.started, reads.get(at.value(cache), CurrentValue))
        values.set(values.item(at, cache, order, call.id, value))


def _basis(call: Call, answer: Answer) -> Basis:
    """Writes don't empty a value. A credential also ends when a value that it was made from changes."""
    if not call.plan.makes_credential:
        return without(answer.basis, STAMP, VALUE)
    # A secret that the run saved for the first time has changed, but not behind the run's back.
    return without(answer.basis, STAMP) | answer.substituted_basis | only(call.effects.inherited, SECRET)


def _write(call: Call, item: "partial[CurrentValue]") -> None:
    """A value that tools use is written at once and in order. One that is only viewed can wait."""
    made = item()
    if call.plan.is_substituted:
        call.store.values.set(made)
    else:
        call.context.closing_writes[made.address] = made


def _holders(call: Call, cache: str) -> list[ScopeAddresses]:
    """Who holds a value of the cache: the caller first, and beside a conversation the whole scope."""
    at = call.state.at
    return [at, at._replace(conversation=None)][: len(at.values(cache))]


def _is_for_other_input(seen: CurrentValue | None, entry: Address | None) -> bool:
    return bool(seen and seen.value and (entry is None or seen.input != entry.pk))
