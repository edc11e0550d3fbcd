"""Reading on in the result of an earlier call, without running anything."""

from msgspec import Struct

from toolstash.definitions import limits
from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import Json, JsonObject, decode, encode
from toolstash.definitions.reading import Reading
from toolstash.definitions.scope import Scope
from toolstash.protocol.model_text import notices
from toolstash.protocol.replies import CallReply
from toolstash.reply_models import ResultPart
from toolstash.rules.basis import STAMP, Basis, changes, only
from toolstash.rules.context import CUT
from toolstash.rules.large_results.parts import part_of
from toolstash.rules.large_results.readable import readable
from toolstash.rules.outcome import CallFailed
from toolstash.services.auth.session import Session
from toolstash.services.built_ins import Asker
from toolstash.services.call import Call
from toolstash.services.calls import polling
from toolstash.services.errors import NO_SUCH_CALL, NotFound
from toolstash.services.history.summaries import summary_of, trace_of
from toolstash.services.scope_state import ScopeState
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.history import Record
from toolstash.store.reads import ReadSet
from toolstash.store.store import Store

_NOT_KEPT = "The whole of this call's result isn't kept. If the call changed nothing, make it again."
_OVERTAKEN = "[A write has overtaken this result, so it may be out of date.]"
_UNTRACKED = "[A write may have overtaken this result, so it may be out of date.]"
_ENVELOPE = len('{"result":,"next_offset":10000000,"notice":""}')
_LEAST_ROOM = 50


class _Whole(Struct, frozen=True):
    value: Json
    # The stamps that it rests on, and whether a write was in flight during its run.
    stamps: Basis = {}
    met_write: bool = False
    # It comes from the history, which keeps no stamps.
    is_untracked: bool = False


def read_result(asker: Asker, arguments: JsonObject) -> ResultPart:
    """The built-in tool."""
    call_id = arguments["id"]
    reading = Reading.read({name: given for name, given in arguments.items() if name != "id"})
    try:
        if isinstance(asker.by, Session):
            return read_call(asker.by, asker.at.scope, call_id, reading)
        return _read_nested(asker.by, call_id, reading)
    except NotFound as error:
        raise CallFailed("not_found", str(error)) from None
    except Invalid as error:
        raise CallFailed("invalid_arguments", str(error)) from None


def read_call(session: Session, scope: Scope, call_id: str, reading: Reading) -> ResultPart:
    """A part of the result of one of this scope's calls. Raises NotFound or Invalid."""
    store, at = session.runtime.store, ScopeAddresses(session.snapshot, scope)
    record = polling.own_record(session, scope, call_id)
    call = CallReply.from_json(summary_of(record))
    if call.tool not in at.snapshot.tools:
        raise NotFound(NO_SUCH_CALL)
    if call.hidden or at.snapshot.is_hidden(call.tool):
        raise NotFound("This call's output is hidden.")
    if not call.ok or call.withheld:
        raise NotFound("This call has no result.")
    whole = _kept(store, at, trace_of(record).get("kept_as")) or _short(session, at, record)
    return _part(store, at, call, whole, reading)


def _read_nested(parent: Call, call_id: str, reading: Reading) -> ResultPart:
    """The model of an `ai` tool reads only what this run has shown it."""
    call = next((each for each in parent.effects.nested if each.id == call_id and each.shortened), None)
    if call is None:
        raise NotFound("No call with this ID has given a preview.")
    try:
        if whole := _kept(parent.store, parent.state.at, call.kept_as):
            return _part(parent.store, parent.state.at, call, whole, reading)
    except StoreUnavailable:
        raise CallFailed("store_unavailable", "The result can't be read just now. Try again.") from None
    raise NotFound(_NOT_KEPT)


def _kept(store: Store, at: ScopeAddresses, kept_as: str | None) -> _Whole | None:
    kept = store.history.kept_result(at.snapshot.uid, kept_as) if kept_as else None
    if kept is None:
        return None
    return _Whole(readable(*store.history.output_of(kept)).value, kept.stamps, kept.met_write)


def _short(session: Session, at: ScopeAddresses, record: Record) -> _Whole:
    """A result that wasn't kept for reading is often whole in its conversation, or with its record."""
    conversations = session.runtime.store.conversations
    if conversation := record.summary["conversation"]:
        saved = conversations.find(at._replace(conversation=conversation).conversation_key(), record.id)
        content = conversations.content(saved) if saved else None
        if saved and content and not content.result.endswith(CUT):
            stamps = only(saved.about.basis, STAMP)
            return _Whole(decode(content.result), stamps, saved.about.guidance == "outdated")
    reply = polling.own_call(session, at.scope, record.id, wait=0)
    if reply.truncated:
        raise NotFound(_NOT_KEPT)
    return _Whole(readable(reply.result, reply.content).value, is_untracked=not trace_of(record).get("wrote"))


def _part(store: Store, at: ScopeAddresses, call: CallReply, whole: _Whole, reading: Reading) -> ResultPart:
    now = ScopeState(store, at, ReadSet(store.table)).observe(whole.stamps)
    told = notices(call)
    if whole.met_write or changes(whole.stamps, now):
        told.append(_OVERTAKEN)
    elif whole.is_untracked:
        told.append(_UNTRACKED)
    notice = " ".join(told)
    limit = at.snapshot.plans[call.tool].result_chars
    size = limit or at.snapshot.definition.for_models.result_chars or limits.USUAL_RESULT_CHARS
    room = min(size - _ENVELOPE - len(encode(notice)), reading.chars or size)
    result, next_offset = part_of(whole.value, reading, max(room, _LEAST_ROOM))
    part: ResultPart = {"result": result, "next_offset": next_offset}
    if notice:
        part["notice"] = notice
    if limit:
        with tolerating_store_trouble("counting a read"):
            store.table.put(store.history.new_read_record(at.snapshot.uid, call.tool, len(encode(part))))
    return part
