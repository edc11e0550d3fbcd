"""Running a deferred call, once, however often its event is delivered."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import Scope
from toolstash.rules.freshness import CacheControl
from toolstash.rules.outcome import Failure
from toolstash.rules.snapshots import Snapshot
from toolstash.services.call import Call, RequestContext
from toolstash.services.history import record as recording
from toolstash.services.history.call_states import closed
from toolstash.services.history.views import Origin
from toolstash.services.pipeline import answer as pipeline
from toolstash.services.retries import retry_until
from toolstash.services.runtime import Runtime
from toolstash.services.scope_state import ScopeState, Value
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.history import CallRecord

# A worker says every few seconds that it lives. A call whose worker falls silent has failed.
HEARTBEAT_SECONDS = 4
SILENCE_SECONDS = 20
_STARTING_SECONDS = 10
_CLOSING_SECONDS = 20


def work(runtime: Runtime, agent: str, call_id: str, seconds_left: float) -> None:
    deadline = time.time() + seconds_left - _CLOSING_SECONDS
    taken = retry_until(
        time.time() + _STARTING_SECONDS, partial(_take, runtime, agent, call_id, secrets.token_hex(8))
    )
    if taken is None:
        return
    snapshot, record, order, arguments = taken
    summary = record.summary
    if edited_since(snapshot, summary, order):
        failure = Failure("edited", f"`{summary['tool']}` was edited before the call could run.")
        runtime.store.table.put(closed(record, "failed", failure))
        return
    values = {cache: pinned and Value.from_json(pinned) for cache, pinned in order["values"].items()}
    store, scope = runtime.store, Scope(**summary["scope"])
    facts = ScopeState(store, snapshot, scope, summary["conversation"], store.new_read_set(), values)
    tree = RequestContext(runtime, call_id, deadline, pipeline.answer_nested)
    call = Call(
        tree,
        call_id,
        summary["tool"],
        arguments,
        facts,
        deadline,
        CacheControl(order["refresh"], order["max_age"]),
    )
    with _heartbeat(runtime, record):
        answer = pipeline.answer_nested(call)
        recording.record(answer, Origin(summary["key_id"], summary["source"]), keep_result=True)


def edited_since(snapshot: Snapshot, summary: JsonObject, order: JsonObject) -> bool:
    """What was asked for, or approved, is no longer what would run."""
    edition = snapshot.edition(summary["tool"], summary["scope"]["environment"])
    return bool(
        edition != order["edition"] or (snapshot.tools[summary["tool"]].approval and not order["approved"])
    )


def _take(
    runtime: Runtime, agent: str, call_id: str, me: str
) -> tuple[Snapshot, CallRecord, JsonObject, JsonObject] | None:
    store = runtime.store
    snapshot = store.agents.current(agent)
    record = store.history.find(snapshot.uid, call_id) if snapshot else None
    if not (snapshot and record and record.order):
        return None
    order, detail = (
        store.payloads.load(payload, record.address) for payload in (record.order, record.detail)
    )
    is_mine = store.history.move(record, "queued", "running", me, time.time() + SILENCE_SECONDS)
    return (snapshot, record, order, detail["arguments"]) if is_mine else None


@contextmanager
def _heartbeat(runtime: Runtime, record: CallRecord) -> Iterator[None]:
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with tolerating_store_trouble("showing that a worker lives"):
                runtime.store.history.extend(record, time.time() + SILENCE_SECONDS)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
