"""A call in the history, with its nested ones."""

from collections.abc import Iterator
from itertools import islice

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject, size_of
from toolstash.protocol.replies import PENDING
from toolstash.rules.times import iso
from toolstash.services.auth.session import Session
from toolstash.services.errors import NO_SUCH_CALL, NotFound
from toolstash.services.history.summaries import summary_of, trace_of
from toolstash.store.addresses import DEFERRED_LANE, QUICK_LANES
from toolstash.store.history import Record
from toolstash.store.keys import ADMIN

# History has no index, so a filter that matches little gives a short page and a cursor.
MOST_EXAMINED = 5_000
_MOST_WRITES_LISTED = 50
# What a nested call has from its top-level one.
_INHERITED = ("scope", "conversation", "source", "key_id", "trace_id")


def record_holding(session: Session, call_id: str) -> Record | None:
    """A nested call is in its top-level call's record: its ID is that one's, a hyphen and a number."""
    return session.runtime.store.history.find(session.snapshot.uid, call_id.partition("-")[0])


def describe_call(session: Session, call_id: str) -> JsonObject:
    return describe_call_in(session, record_holding(session, call_id), call_id)


def describe_call_in(session: Session, record: Record | None, call_id: str) -> JsonObject:
    call = _find(session, record, call_id)
    if call is None:
        raise NotFound(NO_SUCH_CALL)
    if size_of(call) > limits.RESULT_BYTES:
        call["children"] = [_outline(child) for child in call["children"]]
    if "difference" in call:
        call["difference"] |= _writes_between(session, call)
    key_name = _key_name(session, call["key_id"])
    for each in _with_descendants(call):
        each.update(key_name)
    return call | _reused_result(session, call)


def _key_name(session: Session, key_id: str | None) -> JsonObject:
    """A revoked key is gone, and its name with it."""
    if key_id and session.principal.is_admin:
        for owner in (session.snapshot.uid, ADMIN):
            if key := session.runtime.store.keys.find(owner, key_id):
                return {"key_name": key.grant.get("name", "")}
    return {}


def _writes_between(session: Session, call: JsonObject) -> JsonObject:
    """The writes in the call's environment since the run of the result that it found to be wrong."""
    stored_by, top_level_id = call["difference"]["stored_by"], call["id"].partition("-")[0]
    records = session.runtime.store.history.between(
        session.snapshot.uid,
        QUICK_LANES + DEFERRED_LANE,
        stored_by.partition("-")[0],
        top_level_id,
        descending=True,
    )
    examined = list(islice(records, MOST_EXAMINED))
    writes = [
        {name: summary[name] for name in ("id", "tool", "scope", "started_at")}
        for summary in (summary_of(record) for record in examined if trace_of(record).get("wrote"))
        if summary["scope"]["environment"] == call["scope"]["environment"]
    ]
    has_more = len(writes) > _MOST_WRITES_LISTED or len(examined) == MOST_EXAMINED
    return {"writes": writes[:_MOST_WRITES_LISTED], "more_writes": has_more}


def describe_record(session: Session, record: Record) -> JsonObject:
    call = _expanded(session, record)
    return call | _reused_result(session, call)


def _reused_result(session: Session, call: JsonObject) -> JsonObject:
    if not call["reused"] or call.get("hidden"):
        return {}
    run = _find(session, record_holding(session, call["reused"]), call["reused"])
    if run is None or run.get("hidden") or call["arguments"] is None:
        return {"truncated": True}
    return {name: run[name] for name in ("result", "content", "truncated") if name in run}


def _find(session: Session, record: Record | None, call_id: str) -> JsonObject | None:
    calls = _with_descendants(_expanded(session, record)) if record else ()
    return next((call for call in calls if call["id"] == call_id), None)


def _expanded(session: Session, record: Record) -> JsonObject:
    summary = summary_of(record)
    inherited = {name: summary[name] for name in _INHERITED if name in summary}

    def complete(call: JsonObject) -> JsonObject:
        if "started" in call:
            call["started_at"] = iso(call.pop("started"))
        call.pop("trace", None)
        call.pop("skeleton", None)
        children = [complete(child) | {"parent": call["id"]} for child in call.get("children", ())]
        return (
            call
            | inherited
            | {"result": call.get("result"), "logs": call.get("logs", []), "children": children}
        )

    # A call whose wait has lapsed still holds the arguments that it waited with.
    has_lapsed = record.state and summary["status"] not in PENDING and trace_of(record).get("summarized")
    if has_lapsed:
        return complete(summary | {"arguments": None})
    return complete(summary | session.runtime.store.history.detail(record))


def _outline(call: JsonObject) -> JsonObject:
    """A nested call less its bulk, which its own ID still gives."""
    children = [_outline(child) for child in call["children"]]
    call.pop("content", None)
    return call | {"arguments": None, "result": None, "logs": [], "truncated": True, "children": children}


def _with_descendants(call: JsonObject) -> Iterator[JsonObject]:
    yield call
    for child in call["children"]:
        yield from _with_descendants(child)
