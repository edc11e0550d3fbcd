"""A result that is longer than its tool's `result_chars`: keeping it to be read, and previewing it.

The run keeps it, once for all of its hits. The entry can't serve for that, since the next run replaces it.
"""

import time
from dataclasses import replace
from functools import lru_cache, partial

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json
from toolstash.protocol.replies import CallReply, ResultPreview
from toolstash.rules.basis import STAMP, Basis, only
from toolstash.rules.large_results.previews import Preview, preview_of
from toolstash.rules.large_results.readable import readable, text_of
from toolstash.services.answers import Answer, Shortened
from toolstash.services.call import Call
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import Address

# What is kept outlasts the last call that it may answer, however long that call's reply takes.
_SPARE_SECONDS = 60


def kept_and_previewed(call: Call, answer: Answer, entry: Address | None) -> Answer:
    """`entry` is where the result is stored, or is about to be. It is None for one that never will be."""
    limit, is_wanted = call.plan.result_chars, _wants_preview(call)
    if not (limit and answer.ok) or answer.hidden or call.confidential or call.context.is_trial:
        return answer
    needs_keeping = not answer.kept_as and (is_wanted or call.is_top_level or entry is not None)
    if answer.shortened or not (needs_keeping or is_wanted):
        return answer
    whole, files = readable(answer.result, answer.content)
    chars = len(text_of(whole))
    if chars <= limit:
        return answer
    if needs_keeping:
        with tolerating_store_trouble("keeping a result to be read"):
            answer = call.context.write_in_time(partial(_kept, call, answer, entry))
    # A model gets the whole of a result that it couldn't read on in.
    if not (is_wanted and answer.kept_as):
        return answer
    drawn = _previews_of(answer.kept_as)
    if limit not in drawn:
        drawn[limit] = preview_of(whole, chars, limit)
    return replace(answer, shortened=_shortened(drawn[limit], files, chars, call.id, call.is_by_model))


def as_preview(reply: CallReply, limit: int) -> CallReply:
    """The reply as a model gets it. One that was collected has not been shortened, and is kept already."""
    if isinstance(reply, Answer):
        return reply.for_model()
    if not reply.ok or reply.hidden:
        return reply
    whole, files = readable(reply.result, reply.content)
    chars = len(text_of(whole))
    if chars <= limit:
        return reply
    preview = preview_of(whole, chars, limit)
    return _shortened(preview, files, chars, reply.id, is_shown=True).applied_to(reply)


@lru_cache(maxsize=256)
def _previews_of(kept_as: str) -> dict[int, Preview]:
    """Those that this instance has drawn of a kept result, by limit. Drawing may mean parsing all of it."""
    return {}


def _stamps_of(answer: Answer) -> Basis:
    """The stamps whose move would mean that a write has overtaken the result."""
    if answer.side_effects.wrote:
        return {}
    return only(answer.validity.basis, STAMP)


def _wants_preview(call: Call) -> bool:
    is_saved = call.is_top_level and call.state.at.conversation is not None and call.plan.is_for_model
    return call.is_by_model or is_saved


def _shortened(preview: Preview, files: list[Json], chars: int, call_id: str, is_shown: bool) -> Shortened:
    value, notice = preview.value, preview.notice(call_id)
    held_chars = chars - len(text_of(value)) - len(notice)
    return Shortened(value, files or None, ResultPreview(chars, notice), held_chars if is_shown else 0)


def _kept(call: Call, answer: Answer, entry: Address | None) -> Answer:
    plan, at, history = call.plan, call.state.at, call.store.history
    provenance = answer.validity.provenance
    name, whose, last_call = call.id, at.whose(), time.time()
    if entry and provenance:
        name, whose = provenance.run, at.whose(plan.share_depth)
        last_call = max(last_call, provenance.ends)
    # A day is as long as a conversation may point at it.
    lasts = limits.HOUR if plan.is_summarized else limits.DAY
    kept = history.new_kept_result(
        call.snapshot.uid, name, answer, answer.payload, whose, last_call + lasts + _SPARE_SECONDS
    )
    kept.stamps, kept.met_write = _stamps_of(answer), answer.validity.race is not None
    call.store.table.put(kept)
    if entry and answer.hit:
        # It was stored before its tool had this `result_chars`.
        call.store.entries.note_kept(entry, name)
    return replace(answer, kept_as=name, payload=kept.result if entry else answer.payload)
