"""The last step of top-level calls: their history, conversation entries, log lines and metrics."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from msgspec import Struct

from toolstash.definitions.jsontext import JsonObject
from toolstash.services import telemetry
from toolstash.services.answers import Answer
from toolstash.services.call import Call
from toolstash.services.conversations.save import changes_for
from toolstash.services.history.details import detail_of_run, nested_totals
from toolstash.services.retries import retry_until
from toolstash.store.addresses import Address
from toolstash.store.dynamodb import PATIENCE_SECONDS
from toolstash.store.errors import StoreUnavailable, Throttled
from toolstash.store.history import CallData, CallRecord
from toolstash.store.items import Item

_METRICS = {"hit": "Hits", "miss": "Misses", "bypass": "Bypasses", "stale": "StaleAnswers"}
# Hits don't wait for a lane that is full. A gap in the history is reported instead.
_HIT_PATIENCE_SECONDS = 0.02


class CallEvent(Struct, frozen=True):
    """A top-level call as the history sees it."""

    call: Call
    answer: Answer

    def summary(self) -> JsonObject:
        at, requester = self.call.state.at, self.call.context.requester
        summary = {
            **self.answer.history_fields(self.call.plan.is_summarized),
            "scope": at.scope._asdict(),
            "conversation": at.conversation,
            "source": requester.source,
            "key_id": requester.key_id,
            **requester.approval,
            **self.traced(),
        }
        if trace := self._trace():
            summary["trace"] = trace
        return summary

    def traced(self) -> JsonObject:
        """What joins the call to its caller's trace, if there is one."""
        context = self.call.context.trace_context
        return {"trace_id": context.trace_id} if context else {}

    def detail(self, is_waiting: bool = False) -> JsonObject:
        """A call that `is_waiting` keeps its arguments in any case, for whoever approves or runs it."""
        call, answer = self.call, self.answer
        is_brief = call.plan.is_summarized and not is_waiting
        # A hit has no detail of its own: it points at the run that it reused.
        detail = {} if answer.hit else detail_of_run(answer, call.snapshot, is_brief)
        detail["arguments"] = None if is_brief else answer.arguments
        return detail

    def new_record(self, is_waiting: bool = False) -> CallRecord:
        call = self.call
        is_fleeting = call.plan.is_summarized and is_waiting
        return call.store.history.new_record(
            call.state.at, self.summary(), self.detail(is_waiting), is_fleeting
        )

    def _trace(self) -> JsonObject:
        """What statistics and backtests need, and no route shows."""
        call, trace = self.call, dict(self.answer.notes.trace)
        if call.cache_control.max_age is not None:
            trace["max_age"] = call.cache_control.max_age
        if self.answer.children:
            trace["nested"] = nested_totals(self.answer)
        if self.answer.kept_as:
            trace["kept_as"] = self.answer.kept_as
        if self.answer.pending and call.is_by_model:
            trace["by_model"] = True
        if call.plan.is_summarized:
            trace["summarized"] = True
        return trace


def record_one(call: Call, answer: Answer, keep_result: bool = False) -> Answer:
    """Write and log a call that is closed."""
    events = [CallEvent(call, answer)]
    is_recorded = write(events, keep_result)
    log(events)
    return answer if is_recorded else unrecorded(answer)


def unrecorded(answer: Answer) -> Answer:
    """Reading on in a preview takes the call's record. A write can't be made again, so it is given whole."""
    return replace(answer, shortened=None) if answer.side_effects.wrote else answer


def write(events: Sequence[CallEvent], keep_results: bool = False) -> bool:
    """Write calls' history and conversation entries in one request. It never fails a call.

    With `keep_results` someone will come back for them, so it tries harder. False if they weren't written.
    """
    if events:
        try:
            events[0].call.context.write_in_time(partial(_write, events, keep_results))
        except StoreUnavailable as error:
            telemetry.report_store_trouble(error, "writing history")
            telemetry.logger().warning("history gap", calls=[event.answer.id for event in events])
            return False
    return True


def amend(event: CallEvent) -> None:
    """Replace the record of a call that has just been written."""
    call = event.call
    with telemetry.tolerating_store_trouble("writing history"):
        call.context.write_in_time(lambda: call.store.table.write_many(_closed_records([event])))


def log(events: Sequence[CallEvent]) -> None:
    for event in events:
        if event.call.context.is_prefetch:
            telemetry.count("Prefetches")
            continue
        telemetry.count(_METRICS[event.answer.cache.status])
        if event.answer.error:
            telemetry.count("FailedCalls")
    telemetry.log_calls(_log_line(event.call, event.answer) | event.traced() for event in events)


def _write(events: Sequence[CallEvent], keep_results: bool) -> None:
    first = events[0].call
    if all(event.call.context.erasures.is_due for event in events):
        first.learn_of_erasures()
    puts, deletes = _other_changes(events)
    if not keep_results:
        _write_at_once(events, puts, deletes)
        return
    write_many = first.store.table.write_many
    # A quarter of the time left: seconds in a request, and minutes in a worker.
    deadline = time.time() + (first.deadline - time.time()) / 4
    # Whoever sees a call ended must find its result and its conversation entry there already.
    with telemetry.tolerating_store_trouble("keeping a result"):
        retry_until(deadline, lambda: write_many([*puts, *filter(None, map(_kept, events))], deletes))
    retry_until(deadline, partial(write_many, _closed_records(events)))


def _write_at_once(events: Sequence[CallEvent], puts: list[Item], deletes: list[Address]) -> None:
    write_many = events[0].call.store.table.write_many
    patience = PATIENCE_SECONDS
    if all(event.answer.hit for event in events):
        patience = _HIT_PATIENCE_SECONDS
    try:
        write_many([*_closed_records(events), *puts], deletes, patience)
    except Throttled:
        # Later calls rely on these, so they must not be given up with a lane that is full.
        write_many(puts, deletes)
        raise


def _other_changes(events: Sequence[CallEvent]) -> tuple[list[Item], list[Address]]:
    """What to put and to delete in named caches and conversations."""
    puts: list[Item] = []
    deletes: list[Address] = []
    for event in events:
        puts += event.call.effects.viewed_values
        if event.call.state.at.conversation and not event.call.context.is_prefetch:
            with telemetry.tolerating_store_trouble("saving to a conversation"):
                saved, replaced = changes_for(event.call, event.answer)
                puts += saved
                deletes += replaced
    # A batch may name each item only once.
    latest = {item.address: item for item in puts}
    return list(latest.values()), list(dict.fromkeys(deletes))


def _closed_records(events: Sequence[CallEvent]) -> list[Item]:
    """As few items as hold these calls, which are all of one scope."""
    history, at = events[0].call.store.history, events[0].call.state.at
    shared, alone = history.new_step_records(at, (CallData(each.summary(), each.detail()) for each in events))
    records: list[Item] = [*shared]
    for summary, detail in alone:
        try:
            records.append(history.new_record(at, summary, detail))
        except StoreUnavailable as error:
            telemetry.report_store_trouble(error, "keeping a call's details")
            records.append(history.new_record(at, summary, {"arguments": None}))
    return records


def _kept(event: CallEvent) -> Item | None:
    call, answer = event.call, event.answer
    # Nobody comes back for hidden output, except a test to check it.
    is_withheld = answer.hidden and call.context.requester.source != "test"
    if answer.ok and (call.plan.makes_credential or is_withheld):
        return None
    return call.store.history.new_kept_reply(call.state.at, answer, answer.payload)


def _log_line(call: Call, answer: Answer) -> JsonObject:
    return {
        "id": answer.id,
        "agent": call.snapshot.name,
        "tool": answer.tool,
        "prefetched_after": call.context.requester.prefetched_after,
        "status": answer.status,
        "cache": answer.cache.status,
        "reason": answer.cache.reason,
        "check": answer.cache.check,
        "not_stored": answer.cache.not_stored,
        "error": answer.error and answer.error.code,
        "duration_ms": answer.duration_ms,
    }
