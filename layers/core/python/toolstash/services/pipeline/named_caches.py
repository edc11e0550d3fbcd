"""Keeping a named cache's current value in step with its filler's latest call."""

import time
from dataclasses import replace
from functools import partial

from msgspec import structs

from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.basis import SECRET, STAMP, VALUE, Basis, only, without
from toolstash.services.answers import Answer
from toolstash.services.call import Call
from toolstash.services.scope_state import arguments_state
from toolstash.services.telemetry import report_store_trouble
from toolstash.store.addresses import Address, ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.values import CacheValue, CurrentValue, order_after


def before_run(call: Call, entry: Address | None, is_starting: bool = True) -> None:
    """Empty a value that the run is to replace: were the new one lost, tools would go on using the old.

    For the same input the arguments are left in its place, so that whoever needs it joins the run.
    """
    cache, values = call.plan.fills, call.store.values
    if not (cache and call.plan.is_substituted and _may_replace(call, cache)):
        return
    for at in _holders(call, cache):
        seen = call.state.reads.get(at.value(cache), CurrentValue)
        is_same_input = bool(seen and entry and seen.input == entry.pk)
        if call.plan.makes_credential:
            # The old token stays good for the same arguments.
            must_go, arguments = _changes_arguments(call, cache), _arguments_kept(call, cache)
        elif is_same_input:
            must_go, arguments = is_starting and _is_live(seen), call.arguments
        else:
            must_go, arguments = _is_live(seen), None
        if must_go:
            order = order_after(call.started, seen) - 1
            values.empty(values.item(at, cache, seen, order, arguments=arguments))


def publish(call: Call, answer: Answer, entry: Address | None) -> Answer:
    """Put the call's result in the cache that it fills. Restore what another's run left in others."""
    if _is_anothers(answer) and not call.context.is_prefetch:
        for nested_cache, nested_value in answer.named_caches.filled.items():
            _restore(call, nested_cache, nested_value)
    cache = call.plan.fills
    if cache is None or call.confidential:
        return answer
    value = None
    if answer.validity.provenance and not answer.validity.uncacheable:
        value = CacheValue(answer.result, answer.validity.provenance, _basis(call, answer))
    if _may_replace(call, cache):
        _replace(call, answer, cache, value, entry)
    filled = {**answer.named_caches.filled, cache: value}
    return replace(answer, named_caches=structs.replace(answer.named_caches, filled=filled))


def _replace(call: Call, answer: Answer, cache: str, value: CacheValue | None, entry: Address | None) -> None:
    for at in _holders(call, cache):
        seen = None
        if call.plan.is_substituted:
            seen = call.state.reads.get(at.value(cache), CurrentValue)
        try:
            call.context.write_in_time(partial(_write, call, at, seen, value, entry, answer.payload))
        except StoreUnavailable as error:
            # This call has had no `before_run`. Nothing ran, so it can still be refused.
            if _is_anothers(answer) and _would_mislead(call, cache, seen, value):
                raise
            report_store_trouble(error, "storing a cache's value")


def _is_anothers(answer: Answer) -> bool:
    return answer.hit or answer.cache.joined


def _is_live(seen: CurrentValue | None) -> bool:
    if seen is None:
        return False
    return bool(seen.arguments or (seen.origin and seen.origin.provenance.ends > time.time()))


def _may_replace(call: Call, cache: str) -> bool:
    """A call that was made on the spot must not undo what a caller has chosen since."""
    if call.confidential or call.context.is_trial:
        return False
    if call.context.is_prefetch:
        # It may renew a token, which changes nothing that a caller has chosen.
        return call.plan.makes_credential and not _changes_arguments(call, cache)
    if not call.on_the_spot:
        return True
    if call.plan.makes_credential:
        return not _changes_arguments(call, cache)
    seen = call.state.stored_value(cache)
    return not (seen and seen.arguments)


def _changes_arguments(call: Call, cache: str) -> bool:
    if not call.snapshot.takes_arguments(cache):
        return False
    given = call.state.unless_default(cache, call.arguments)
    return arguments_state(given) != arguments_state(call.state.stored_arguments(cache))


def _arguments_kept(call: Call, cache: str) -> JsonObject | None:
    if not call.snapshot.takes_arguments(cache):
        return None
    return call.state.unless_default(cache, call.arguments)


def _would_mislead(call: Call, cache: str, seen: CurrentValue | None, value: CacheValue | None) -> bool:
    if call.plan.makes_credential:
        return _changes_arguments(call, cache)
    is_same = seen and seen.origin and value and seen.origin.provenance.run == value.provenance.run
    return bool(seen and (seen.value or seen.arguments)) and not is_same


def _write(
    call: Call,
    at: ScopeAddresses,
    seen: CurrentValue | None,
    value: CacheValue | None,
    entry: Address | None,
    payload: bytes | None,
) -> None:
    """A value that tools use is written at once and in order. One that is only viewed can wait."""
    cache = str(call.plan.fills)
    order = order_after(call.started, seen)
    if call.on_the_spot and call.snapshot.takes_arguments(cache):
        # A renewal comes right after what it saw, so that any caller's own choice of arguments wins over it.
        order = order_after(0, seen)
    item = call.store.values.item(
        at,
        cache,
        seen,
        order,
        value=value,
        input=entry.pk if entry else call.id,
        payload=payload,
        arguments=_arguments_kept(call, cache),
    )
    if call.plan.is_substituted:
        call.store.values.set(item)
    else:
        call.effects.add_viewed_values([item])


def _restore(call: Call, cache: str, value: CacheValue | None) -> None:
    """A hit makes no nested calls, but must leave caches as they would. Nothing ran, so it may be refused."""
    reads, values = call.state.reads, call.store.values
    reads.fetch(call.state.at.values(cache))
    for at in _holders(call, cache):
        seen = reads.get(at.value(cache), CurrentValue)
        values.set(values.item(at, cache, seen, order_after(call.started, seen), value=value, input=call.id))


def _basis(call: Call, answer: Answer) -> Basis:
    """Writes don't empty a value. A credential also ends when a value that it was made from changes."""
    if not call.plan.makes_credential:
        return without(answer.validity.basis, STAMP, VALUE)
    # A secret that the run saved for the first time has changed, but not behind the run's back.
    return (
        without(answer.validity.basis, STAMP)
        | answer.named_caches.substituted_basis
        | only(call.effects.inherited, SECRET)
    )


def _holders(call: Call, cache: str) -> list[ScopeAddresses]:
    """Who holds a value of the cache: the caller first, and beside a conversation the whole scope."""
    at = call.state.at
    if len(at.values(cache)) == 1:
        return [at]
    return [at, at._replace(conversation=None)]
