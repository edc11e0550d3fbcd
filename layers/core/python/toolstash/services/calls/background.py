"""Calls that a worker will run: because they may take long, or once a person has approved."""

import time
from contextlib import suppress

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject, encode
from toolstash.definitions.templates import Reference
from toolstash.rules.outcome import CallFailed
from toolstash.services.call import Answer, Call
from toolstash.services.history.record import new_record
from toolstash.services.history.views import Origin
from toolstash.services.pipeline.references import References
from toolstash.services.runtime import Runtime
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.errors import StoreUnavailable, reaching
from toolstash.store.history import DEFERRED_LANE, CallRecord, State

# A call that no worker has taken by then has failed, and none will take it later.
QUEUED_SECONDS = 90


def is_deferred(call_id: str) -> bool:
    return call_id.endswith(DEFERRED_LANE)


def open_record(answer: Answer, origin: Origin, state: State, until: float) -> CallRecord:
    call = answer.call
    empty = _fix_values(call) if state == "awaiting_approval" else []
    record = new_record(answer, origin)
    record.state, record.until = state, until
    if state != "running":
        record.order = call.store.payloads.dump(_order(call, empty))
    try:
        call.store.history.open(record)
    except StoreUnavailable:
        with tolerating_store_trouble("withdrawing a call"):
            call.store.history.withdraw(record.address, state)
        raise
    return record


def ask_approval(answer: Answer, origin: Origin) -> None:
    answer.status = "awaiting_approval"
    open_record(answer, origin, "awaiting_approval", answer.call.started + limits.DAY)


def hand_over(answer: Answer, origin: Origin) -> None:
    call = answer.call
    record = open_record(answer, origin, "queued", time.time() + QUEUED_SECONDS)
    try:
        wake_worker(call.tree.runtime, call.snapshot.name, call.id)
    except StoreUnavailable:
        # The event may have arrived all the same. Only a call that is taken back can be refused.
        withdrawn = False
        with tolerating_store_trouble("withdrawing a call"):
            withdrawn = call.store.history.withdraw(record.address, "queued")
        if withdrawn:
            raise


def wake_worker(runtime: Runtime, agent: str, call_id: str) -> None:
    with reaching("Lambda"):
        runtime.store.clients["lambda"].invoke(
            FunctionName=runtime.worker,
            InvocationType="Event",
            Payload=encode({"agent": agent, "call": call_id}),
        )


def _fix_values(call: Call) -> list[str]:
    """Take now the value of every cache that the run may use, nested tools' too. Returns the empty ones."""
    snapshot, references = call.snapshot, References(call)
    caches = {cache for name in snapshot.shaped_by(call.name) for cache in snapshot.uses(name).caches}
    for cache in sorted(caches - snapshot.credentials - call.substituted_values.keys()):
        with suppress(CallFailed):
            references.resolve([Reference("cache", cache)])
    return sorted(caches - snapshot.credentials - call.substituted_values.keys())


def _order(call: Call, empty: list[str]) -> JsonObject:
    """What the worker needs beside the record."""
    snapshot, facts = call.snapshot, call.facts
    return {
        "edition": snapshot.edition(call.name, facts.scope.environment),
        "approved": call.tool.approval,
        "refresh": call.demand.refresh,
        "max_age": call.demand.max_age,
        "values": {cache: value.as_json() for cache, value in call.substituted_values.items()}
        | dict.fromkeys(empty),
    }
