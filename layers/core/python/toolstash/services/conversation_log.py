"""Saving calls to their conversation, within the requests that a call makes anyway."""

import time

from toolstash.definitions import limits
from toolstash.definitions.jsontext import digest, encode
from toolstash.rules.basis import VALUE, without
from toolstash.services.call import Answer, Call
from toolstash.store.conversations import SAVED, SLOT, SavedCall, Slot, conversation_key
from toolstash.store.history import id_floor
from toolstash.store.items import Address, Item

# As much as a model with a million tokens could be shown of one call.
_RESULT_CHARACTERS = 300_000
_ARGUMENT_CHARACTERS = 20_000


def addresses(call: Call) -> list[Address]:
    """The slot of the entry that this call would replace, for the opening read."""
    return [_slot_address(call, [call.name, call.arguments])] if _is_saved(call) else []


def changes_for(answer: Answer) -> tuple[list[Item], list[Address]]:
    """What to put and what to delete."""
    call = answer.call
    if not (_is_saved(call) and answer.status == "succeeded" and answer.made):
        return [], []
    slot = _slot_address(call, call.id if answer.wrote else [call.name, call.arguments])
    replaced = None if answer.wrote else call.facts.reading.get(slot, Slot)
    arguments, result = encode(call.arguments), encode(answer.result)
    content = {
        "arguments": arguments[:_ARGUMENT_CHARACTERS],
        "result": result[:_RESULT_CHARACTERS],
        "cut": answer.truncated or len(arguments) > _ARGUMENT_CHARACTERS or len(result) > _RESULT_CHARACTERS,
    }
    about = {
        "tool": call.name,
        "fetched_at": answer.made.began,
        "wrote": answer.wrote,
        "overtaken": answer.doubt is not None,
        "basis": {} if answer.wrote else without(answer.basis, VALUE),
    }
    now = time.time()
    sort_key, ttl = f"{SAVED}{id_floor(now)}#{call.id[13:]}", int(now) + limits.DAY
    saved = SavedCall(
        slot.pk, sort_key, slot=slot.sk, about=about, content=call.store.payloads.dump(content), ttl=ttl
    )
    return [saved, Slot(*slot, latest=sort_key, ttl=ttl)], [
        Address(slot.pk, replaced.latest)
    ] if replaced else []


def _is_saved(call: Call) -> bool:
    is_for_model = not (
        call.tool.context == "skip" or call.tool.internal or call.snapshot.is_hidden(call.name)
    )
    return call.facts.conversation is not None and call.id == call.tree.id and is_for_model


def _slot_address(call: Call, identity: object) -> Address:
    key = conversation_key(call.snapshot.uid, call.facts.scope, call.facts.conversation or "")
    return Address(key, SLOT + digest(identity)[:32])
