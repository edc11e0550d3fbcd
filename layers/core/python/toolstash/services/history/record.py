"""The last step of a top-level call: its history, conversation entry, log line and metrics."""

import time
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from toolstash.definitions.jsontext import JsonObject
from toolstash.services import telemetry
from toolstash.services.call import Answer, Call
from toolstash.services.conversations.save import changes_for
from toolstash.services.history.details import detail_of_run
from toolstash.services.retries import retry_until
from toolstash.store.addresses import Address, ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.history import CallRecord, History
from toolstash.store.items import Item

_METRICS = {"hit": "Hits", "miss": "Misses", "bypass": "Bypasses"}


class Requester(NamedTuple):
    """Who asked for a call: a principal's ID, and `live`, `try` or `test`."""

    key_id: str
    source: str = "live"


@dataclass(frozen=True)
class CallEvent:
    """A top-level call as the history, the log and the metrics see it."""

    answer: Answer
    at: ScopeAddresses
    requester: Requester

    def summary(self) -> JsonObject:
        return {
            **self.answer.history_fields(),
            "scope": self.at.scope._asdict(),
            "conversation": self.at.conversation,
            "source": self.requester.source,
            "key_id": self.requester.key_id,
        }

    def new_record(self, history: History) -> CallRecord:
        # A hit has no detail of its own: it points at the run that it reused.
        detail = {} if self.answer.hit else detail_of_run(self.answer, self.at.snapshot)
        return history.new_record(self.at, self.summary(), detail | {"arguments": self.answer.arguments})


def record(call: Call, answer: Answer, requester: Requester, keep_result: bool) -> None:
    """Never fails the call. With `keep_result` someone will come back for it, so it tries harder."""
    event = CallEvent(answer, call.state.at, requester)
    with telemetry.tolerating_store_trouble("writing history"):
        call.context.write_in_time(partial(_write, call, event, keep_result))
    _report(event)


def _write(call: Call, event: CallEvent, keep_result: bool) -> None:
    table = call.store.table
    puts: list[Item] = list(call.context.closing_writes.values())
    deletes: list[Address] = []
    if event.at.conversation:
        with telemetry.tolerating_store_trouble("saving to a conversation"):
            saved, deletes = changes_for(call, event.answer)
            puts += saved
    if not keep_result:
        table.write_many([_closed_record(call.store.history, event), *puts], deletes)
        return
    # A quarter of the time left: seconds in a request, and minutes in a worker.
    deadline = time.time() + (call.deadline - time.time()) / 4
    # Whoever sees the call ended must find its result and its conversation entry there already.
    with telemetry.tolerating_store_trouble("keeping a result"):
        retry_until(deadline, lambda: table.write_many([*puts, *_kept(call, event)], deletes))
    retry_until(deadline, partial(table.write_many, [_closed_record(call.store.history, event)]))


def _closed_record(history: History, event: CallEvent) -> CallRecord:
    try:
        return event.new_record(history)
    except StoreUnavailable as error:
        telemetry.report_store_trouble(error, "keeping a call's details")
        return history.new_record(event.at, event.summary(), {"arguments": None})


def _kept(call: Call, event: CallEvent) -> list[Item]:
    answer = event.answer
    # Nobody comes back for hidden output, except a test to check it.
    if call.plan.makes_credential or (answer.hidden and event.requester.source != "test"):
        return []
    return [call.store.history.new_kept_reply(event.at, answer.id, answer.result, answer.payload)]


def _report(event: CallEvent) -> None:
    answer = event.answer
    telemetry.count(_METRICS[answer.cache.status])
    if answer.error:
        telemetry.count("FailedCalls")
    telemetry.logger().info(
        "call",
        id=answer.id,
        agent=event.at.snapshot.name,
        tool=answer.tool,
        status=answer.status,
        cache=answer.cache.status,
        reason=answer.cache.reason,
        not_stored=answer.cache.not_stored,
        error=answer.error and answer.error.code,
        duration_ms=answer.duration_ms,
    )
