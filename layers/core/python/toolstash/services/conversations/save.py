"""Saving calls to their conversation, within the requests that a call makes anyway."""

from msgspec import structs

from toolstash.definitions.jsontext import Json, as_input, encode
from toolstash.protocol.mcp_content import shown_blocks, whole_output, without_file_contents
from toolstash.rules.basis import VALUE, only, without
from toolstash.rules.context import CUT, cut, status_as_result
from toolstash.rules.soft_failures import looks_failed
from toolstash.services.answers import Answer
from toolstash.services.call import Call
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import Address
from toolstash.store.conversations import About, Content, Slot
from toolstash.store.items import Item

# As much as a model with a million tokens could be shown of one call.
_RESULT_CHARACTERS = 300_000
_ARGUMENT_CHARACTERS = 20_000


def changes_for(call: Call, answer: Answer) -> tuple[list[Item], list[Address]]:
    """What to put and what to delete."""
    if not call.plan.is_for_model:
        return [], []
    if answer.error and _may_have_taken_effect(answer):
        told = status_as_result(call.id, answer.status, answer.error.as_json())
        return _own_entry(call, _content(answer, told), "unknown"), []
    if not (answer.ok and answer.validity.provenance):
        return _retired(call, answer), []
    at = call.state.at
    if answer.side_effects.wrote:
        slot, replaced = at.conversation_slot(call.id), None
    else:
        slot = _slot_of_read(call)
        replaced = call.state.reads.get(slot, Slot)
    about = _about(call, answer, answer.validity.provenance.began)
    if replaced and replaced.question == about.question and replaced.fetched_at > about.fetched_at:
        return [], []
    if answer.shortened:
        content = _content(answer, answer.shortened.result, is_preview=True)
    else:
        content = _content(answer, whole_output(answer.result, shown_blocks(answer.content)))
    if answer.kept_as or not content.result.endswith(CUT):
        about = structs.replace(about, read_id=call.id)
    items = call.store.conversations.new_items(slot, call.id, about, content, at.whose())
    return items, [Address(slot.pk, replaced.latest)] if replaced else []


def save_as_open(call: Call, answer: Answer) -> None:
    """Save an action that is about to be recorded as open, so that no model takes it for one not yet made."""
    plan = call.plan
    if call.state.at.conversation and plan.is_for_model and (plan.has_effects or plan.tool.approval):
        with tolerating_store_trouble("saving to a conversation"):
            call.store.table.write_many(_own_entry(call, _content(answer, None), None, open_call=call.id))


def _slot_of_read(call: Call) -> Address:
    """Repeats of a read share it, so that each replaces the last."""
    return call.state.at.conversation_slot([call.name, as_input(call.arguments)])


def _may_have_taken_effect(failed: Answer) -> bool:
    """Its own write had no clear answer, or one that it made on the way went through."""
    written = (child for child in failed.children if child.side_effects.wrote)
    return failed.side_effects.unsettled or any(each.ok or _may_have_taken_effect(each) for each in written)


def _own_entry(
    call: Call, content: Content, guidance: str | None, open_call: str | None = None
) -> list[Item]:
    """An entry that nothing replaces but a later one of the same call."""
    at = call.state.at
    about = About(call.name, call.started, guidance, {}, {}, call.snapshot.serial, call.started, open_call)
    return call.store.conversations.new_items(
        at.conversation_slot(call.id), call.id, about, content, at.whose()
    )


def _retired(call: Call, failed: Answer) -> list[Item]:
    """A failure that retires a stored result also outdates the entry that it would have replaced."""
    if call.plan.is_write or not (call.cache_control.refresh or failed.cause == "denial"):
        return []
    slot = call.state.reads.get(_slot_of_read(call), Slot)
    return call.store.conversations.as_outdated(slot) if slot else []


def _about(call: Call, answer: Answer, fetched_at: float) -> About:
    if answer.side_effects.wrote:
        said = [answer.result, *(answer.content or ())]
        seems_failed = not call.plan.tool.fails_when and any(map(looks_failed, said))
        return About(
            call.name,
            call.started,
            "attempted" if seems_failed else "done",
            {},
            {},
            call.snapshot.serial,
            call.started,
        )
    guidance = None
    if answer.validity.race:
        guidance = "outdated"
    elif answer.validity.uncacheable or answer.next_page is not None:
        # What may never be reused must not be recommended either.
        guidance = "passing"
    values = only(answer.validity.basis, VALUE) | answer.named_caches.substituted_basis
    return About(
        call.name,
        fetched_at,
        guidance,
        without(answer.validity.basis, VALUE),
        values,
        call.snapshot.serial,
        call.started,
    )


def _content(answer: Answer, output: Json, is_preview: bool = False) -> Content:
    whole = _text(answer.arguments), _text(output)
    arguments = cut(whole[0], _ARGUMENT_CHARACTERS)
    result = cut(whole[1] + (CUT if answer.truncated or is_preview else ""), _RESULT_CHARACTERS)
    return Content(arguments, result, cut=(arguments, result) != whole)


def _text(value: Json) -> str:
    text = encode(value)
    may_hold_files = any(name in text for name in ('"base64":', '"mimeType":', '"blob":'))
    return encode(without_file_contents(value)) if may_hold_files else text
