"""Keeping a named cache's current value in step with its filler's latest call."""

from functools import partial

from toolstash.rules.basis import SECRET, STAMP, VALUE, Basis, only, without
from toolstash.services.call import Answer, Call
from toolstash.services.retries import write_by
from toolstash.services.scope_state import Value
from toolstash.services.telemetry import report_store_trouble
from toolstash.store.errors import StoreUnavailable
from toolstash.store.items import Address
from toolstash.store.values import CurrentValue, empty_value, filled_value, order_after, value_address


def addresses(call: Call) -> list[Address]:
    """What `before_run` and `after_call` need of the opening read."""
    return _slots(call) if _is_substituted(call) and not call.confidential else []


def before_run(call: Call, entry: Address | None) -> None:
    """Empty a value that is for another input: were the new one lost, tools would go on using it."""
    for address in addresses(call)[:1]:
        seen = call.facts.reads.get(address, CurrentValue)
        if _is_for_other_input(seen, entry):
            call.store.values.set(empty_value(address, order_after(call.started, seen) - 1))


def after_call(answer: Answer, entry: Address | None) -> None:
    call = answer.call
    for nested_cache, nested_value in answer.left.items():
        _restore(call, nested_cache, nested_value)
    cache = call.snapshot.cache_filled_by(call.name)
    if cache is None or call.confidential:
        return
    value = (
        Value(answer.result, answer.made, _basis(answer)) if answer.made and not answer.uncacheable else None
    )
    call.filled[cache] = value
    for address in _slots(call):
        seen = call.facts.reads.get(address, CurrentValue) if _is_substituted(call) else None
        try:
            write_by(call.tree.reply_deadline, partial(_publish, answer, value, address, seen, entry))
        except StoreUnavailable as error:
            # A hit has had no `before_run`. Nothing ran, so it can still be refused.
            if answer.is_hit and address == _slots(call)[0] and _is_for_other_input(seen, entry):
                raise
            report_store_trouble(error, "storing a cache's value")


def _restore(call: Call, cache: str, value: Value) -> None:
    """A hit makes no nested calls, but must leave caches as they would. Nothing ran, so it may be refused."""
    call.filled[cache] = value
    slots = _slots_of(call, cache)
    call.facts.reads.fetch(slots)
    payload = call.store.payloads.dump(value.content)
    for address in slots:
        order = order_after(call.started, call.facts.reads.get(address, CurrentValue))
        call.store.values.set(filled_value(address, order, call.id, payload, value.made, value.basis))


def _basis(answer: Answer) -> Basis:
    """Writes don't empty a value. A credential also ends when a value that it was made from changes."""
    call = answer.call
    if not call.snapshot.makes_credential(call.name):
        return without(answer.basis, STAMP, VALUE)
    # A secret that the run saved for the first time has changed, but not behind the run's back.
    return without(answer.basis, STAMP) | call.substituted | only(call.inherited, SECRET)


def _item(
    answer: Answer, value: Value | None, address: Address, seen: CurrentValue | None, entry: Address | None
) -> CurrentValue:
    call = answer.call
    order = order_after(call.started, seen)
    if value is None:
        return empty_value(address, order)
    if call.snapshot.makes_credential(call.name):
        payload = call.store.payloads.dump(value.content, seal_to=address)
    else:
        payload = answer.payload = answer.payload or call.store.payloads.dump(value.content)
    return filled_value(address, order, entry.pk if entry else call.id, payload, value.made, value.basis)


def _publish(
    answer: Answer, value: Value | None, address: Address, seen: CurrentValue | None, entry: Address | None
) -> None:
    """A value that tools use is written at once and in order. One that is only viewed can wait."""
    item = _item(answer, value, address, seen, entry)
    if _is_substituted(answer.call):
        answer.call.store.values.set(item)
    else:
        answer.call.tree.closing_writes[item.address] = item


def _slots(call: Call) -> list[Address]:
    cache = call.snapshot.cache_filled_by(call.name)
    return _slots_of(call, cache) if cache else []


def _slots_of(call: Call, cache: str) -> list[Address]:
    """The caller's own slot first; in a conversation, the scope's too."""
    scopes = value_address(call.snapshot, cache, call.facts.scope, None)
    return list(dict.fromkeys([call.facts.value_address(cache), scopes]))


def _is_substituted(call: Call) -> bool:
    cache = call.snapshot.cache_filled_by(call.name)
    return cache is not None and cache in call.snapshot.substituted_caches


def _is_for_other_input(seen: CurrentValue | None, entry: Address | None) -> bool:
    return bool(seen and seen.value and (entry is None or seen.input != entry.pk))
