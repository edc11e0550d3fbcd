"""Making an agent safe again after its table has been restored from a backup."""

from toolstash.definitions.jsontext import JsonObject
from toolstash.protocol.replies import CallError
from toolstash.services.admin.definitions import amend_agent, without_results
from toolstash.services.auth.session import Session
from toolstash.services.history.summaries import closed
from toolstash.store.addresses import DEFERRED_LANE, END_OF_TIME, id_floor

_RESTORED = CallError(
    "restored",
    "The gateway was restored from a backup. This call may have run since that was taken: check first.",
)


def make_safe(session: Session) -> JsonObject:
    """Drop every result and value, since writes were forgotten; and end waiting calls, which may have run."""
    store = session.runtime.store
    amend_agent(store, session.snapshot, lambda _, applied: without_results(applied, applied["editions"]))
    records = store.history.between(session.snapshot.uid, DEFERRED_LANE, id_floor(0), END_OF_TIME)
    ended = [
        store.history.settled(closed(each, "failed", _RESTORED))
        for each in records
        if each.state == "awaiting_approval"
    ]
    store.table.write_many(ended)
    return {"ended_calls": [record.id for record in ended]}
