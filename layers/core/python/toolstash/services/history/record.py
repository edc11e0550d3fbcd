"""The last step of a top-level call: its history, conversation entry, log line and metrics."""

import time

from toolstash.definitions import limits
from toolstash.services import telemetry
from toolstash.services.call import Answer
from toolstash.services.conversations import save as conversation_log
from toolstash.services.history.views import Origin, detail_for, summary_for
from toolstash.services.retries import retry_until, write_by
from toolstash.store import layout
from toolstash.store.errors import StoreUnavailable
from toolstash.store.history import CallRecord, KeptReply, record_address, reply_address, started_at
from toolstash.store.items import Address, Item

_METRICS = {"hit": "Hits", "miss": "Misses", "bypass": "Bypasses"}
# An approval may come a day late, and its result is then kept for another.
_SHORTEST_LIFE = 2 * limits.DAY + limits.HOUR


def new_record(answer: Answer, origin: Origin, whole: bool = True) -> CallRecord:
    call = answer.call
    detail = detail_for(answer) if whole else {"arguments": None}
    return CallRecord(
        *record_address(call.snapshot.uid, call.id),
        summary=summary_for(answer, origin),
        detail=call.store.payloads.dump(detail, layout.HISTORY_OBJECTS),
        ttl=int(started_at(call.id)) + max(call.tree.runtime.history_seconds, _SHORTEST_LIFE),
    )


def record(answer: Answer, origin: Origin, keep_result: bool) -> None:
    """Never fails the call. With `keep_result` someone will come back for it, so it tries harder."""
    with telemetry.tolerating_store_trouble("writing history"):
        write_by(answer.call.tree.reply_deadline, lambda: _write(answer, origin, keep_result))
    _report(answer)


def _write(answer: Answer, origin: Origin, keep_result: bool) -> None:
    call = answer.call
    # A quarter of the time left: seconds in a request, and minutes in a worker.
    deadline = time.time() + (call.deadline - time.time()) / 4 if keep_result else 0
    puts: list[Item] = list(call.tree.closing_writes.values())
    deletes: list[Address] = []
    with telemetry.tolerating_store_trouble("saving to a conversation"):
        saved, deletes = conversation_log.changes_for(answer)
        puts += saved
    if keep_result:
        # Whoever sees the call ended must find its result and its conversation entry there already.
        with telemetry.tolerating_store_trouble("keeping a result"):
            retry_until(
                deadline, lambda: call.store.table.write_many([*puts, *_kept(answer, origin)], deletes)
            )
        puts, deletes = [], []
    closed = _closed_record(answer, origin)
    retry_until(deadline, lambda: call.store.table.write_many([closed, *puts], deletes))


def _closed_record(answer: Answer, origin: Origin) -> CallRecord:
    try:
        return new_record(answer, origin)
    except StoreUnavailable as error:
        telemetry.report_store_trouble(error, "keeping a call's details")
        return new_record(answer, origin, whole=False)


def _kept(answer: Answer, origin: Origin) -> list[Item]:
    call = answer.call
    # Nobody comes back for hidden output, except a test to check it.
    is_wanted = origin.source == "test" or not call.snapshot.is_hidden(call.name)
    if not is_wanted or call.snapshot.makes_credential(call.name):
        return []
    result = answer.payload or call.store.payloads.dump(answer.result)
    return [
        KeptReply(
            *reply_address(call.snapshot.uid, call.id), result=result, ttl=int(time.time()) + limits.DAY + 1
        )
    ]


def _report(answer: Answer) -> None:
    telemetry.count(_METRICS[answer.cache.status])
    if answer.error:
        telemetry.count("FailedCalls")
    telemetry.logger().info(
        "call",
        id=answer.call.id,
        agent=answer.call.snapshot.name,
        tool=answer.call.name,
        status=answer.status,
        cache=answer.cache.status,
        reason=answer.cache.reason,
        not_stored=answer.cache.not_stored,
        error=answer.error and answer.error.code,
        duration_ms=answer.duration_ms,
    )
