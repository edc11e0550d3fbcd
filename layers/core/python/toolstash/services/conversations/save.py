"""Saving calls to their conversation, within the requests that a call makes anyway."""

import time

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonObject, digest, encode
from toolstash.rules.basis import VALUE, only, without
from toolstash.rules.context import CUT, cut, without_file_contents
from toolstash.rules.storability import looks_failed
from toolstash.services.call import Answer, Call
from toolstash.store.conversations import SAVED, SLOT, SavedCall, Slot, conversation_key
from toolstash.store.history import id_floor
from toolstash.store.items import Address, Item

# As much as a model with a million tokens could be shown of one call.
_RESULT_CHARACTERS = 300_000
_ARGUMENT_CHARACTERS = 20_000


def addresses(call: Call) -> list[Address]:
    """The slot of the entry that this call would replace, for the opening read."""
    may_replace = _is_saved(call) and not call.tool.is_write
    return [_slot_address(call, [call.name, call.arguments])] if may_replace else []


def changes_for(answer: Answer) -> tuple[list[Item], list[Address]]:
    """What to put and what to delete."""
    call = answer.call
    if not (_is_saved(call) and answer.status == "succeeded" and answer.made):
        return [], []
    slot = _slot_address(call, call.id if answer.wrote else [call.name, call.arguments])
    replaced = None if answer.wrote else call.facts.reads.get(slot, Slot)
    about = _about(answer) | {"fetched_at": call.started if answer.wrote else answer.made.began}
    content, now = call.store.payloads.dump(_content(answer)), time.time()
    sort_key, ttl = f"{SAVED}{id_floor(now)}#{call.id[13:]}", int(now) + limits.DAY
    saved = SavedCall(slot.pk, sort_key, slot=slot.sk, about=about, content=content, ttl=ttl)
    deletes = [Address(slot.pk, replaced.latest)] if replaced else []
    return [saved, Slot(*slot, latest=sort_key, ttl=ttl)], deletes


def _about(answer: Answer) -> JsonObject:
    tool = answer.call.tool
    guidance: str | None
    if answer.wrote:
        seems_failed = not tool.fails_when and looks_failed(answer.result)
        guidance, basis, values = "attempted" if seems_failed else "done", {}, {}
    else:
        # What may never be reused must not be recommended either.
        guidance = "outdated" if answer.race else "passing" if answer.uncacheable else None
        basis, values = without(answer.basis, VALUE), only(answer.basis, VALUE) | answer.call.substituted
    return {"tool": answer.call.name, "guidance": guidance, "basis": basis, "values": values}


def _content(answer: Answer) -> JsonObject:
    whole = {"arguments": _text(answer.call.arguments), "result": _text(answer.result)}
    kept = {
        "arguments": cut(whole["arguments"], _ARGUMENT_CHARACTERS),
        "result": cut(whole["result"] + (CUT if answer.truncated else ""), _RESULT_CHARACTERS),
    }
    return kept | {"cut": kept != whole}


def _text(value: Json) -> str:
    text = encode(value)
    return encode(without_file_contents(value)) if '"base64":' in text else text


def _is_saved(call: Call) -> bool:
    is_top_level = call.id == call.tree.id
    return call.facts.conversation is not None and is_top_level and call.snapshot.is_for_model(call.name)


def _slot_address(call: Call, identity: object) -> Address:
    key = conversation_key(call.snapshot.uid, call.facts.scope, call.facts.conversation or "")
    return Address(key, SLOT + digest(identity)[:32])
