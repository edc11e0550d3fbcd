"""The history: lists of calls, and each call with its nested ones."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject, encode
from toolstash.rules.times import iso
from toolstash.services.auth.session import Session
from toolstash.services.errors import NotFound
from toolstash.services.history.summaries import summary_of
from toolstash.store.addresses import DEFERRED_LANE, QUICK_LANES, id_floor
from toolstash.store.history import CallRecord

# History has no index, so a filter that matches little gives a short page and a cursor.
MOST_EXAMINED = 5_000
END_OF_TIME = "g"
NO_SUCH_CALL = "There is no such call."


@dataclass(frozen=True)
class CallFilter:
    tool: str | None = None
    status: str | None = None
    cache: str | None = None
    environment: str | None = None
    account: str | None = None
    person: str | None = None
    key: str | None = None

    def matches(self, call: JsonObject) -> bool:
        facts = {**call, **call["scope"], "cache": call["cache"]["status"], "key": call["key_id"]}
        return all(wanted is None or facts[name] == wanted for name, wanted in vars(self).items())


def list_calls(session: Session, wanted: CallFilter, limit: int, cursor: str | None) -> JsonObject:
    lanes = DEFERRED_LANE if wanted.status == "awaiting_approval" else QUICK_LANES + DEFERRED_LANE
    oldest = id_floor(time.time() - session.runtime.history_seconds)
    page_size = limit + 2 if wanted == CallFilter() else 500
    records = session.runtime.store.history.between(
        session.snapshot.uid, lanes, oldest, cursor or END_OF_TIME, descending=True, page_size=page_size
    )
    items: list[JsonObject] = []
    last = None
    for record in islice(records, MOST_EXAMINED):
        if wanted.matches(summary := summary_of(record)):
            if len(items) == limit:
                return {"items": items, "cursor": last}
            items.append(summary)
        last = record.id
    return {"items": items, "cursor": last if next(records, None) else None}


def describe_call(session: Session, call_id: str) -> JsonObject:
    call = _find(session, call_id)
    if call is None:
        raise NotFound(NO_SUCH_CALL)
    if len(encode(call).encode()) > limits.RESULT_BYTES:
        call["children"] = [_outline(child) for child in call["children"]]
    return call | _reused_result(session, call)


def describe_record(session: Session, record: CallRecord) -> JsonObject:
    call = _expanded(session, record)
    return call | _reused_result(session, call)


def _reused_result(session: Session, call: JsonObject) -> JsonObject:
    if not call["reused"] or call.get("hidden"):
        return {}
    run = _find(session, call["reused"])
    if run is None or run.get("hidden"):
        return {"truncated": True}
    return {name: run[name] for name in ("result", "truncated") if name in run}


def _find(session: Session, call_id: str) -> JsonObject | None:
    """A top-level call, or a nested one: its ID is its top-level call's, a hyphen and a number."""
    record = session.runtime.store.history.find(session.snapshot.uid, call_id.partition("-")[0])
    calls = _with_descendants(_expanded(session, record)) if record else ()
    return next((call for call in calls if call["id"] == call_id), None)


def _expanded(session: Session, record: CallRecord) -> JsonObject:
    summary = summary_of(record)
    inherited = {name: summary[name] for name in ("scope", "conversation", "source", "key_id")}

    def complete(call: JsonObject) -> JsonObject:
        if "started" in call:
            call["started_at"] = iso(call.pop("started"))
        children = [complete(child) for child in call.get("children", ())]
        return (
            call
            | inherited
            | {"result": call.get("result"), "logs": call.get("logs", []), "children": children}
        )

    return complete(summary | session.runtime.store.history.detail(record))


def _outline(call: JsonObject) -> JsonObject:
    """A nested call less its bulk, which its own ID still gives."""
    children = [_outline(child) for child in call["children"]]
    return call | {"arguments": None, "result": None, "logs": [], "truncated": True, "children": children}


def _with_descendants(call: JsonObject) -> Iterator[JsonObject]:
    yield call
    for child in call["children"]:
        yield from _with_descendants(child)
