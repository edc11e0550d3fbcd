"""The last step of top-level calls: their history, conversation entries, log lines and metrics."""

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject
from toolstash.services import telemetry
from toolstash.services.call import Answer, Call
from toolstash.services.history.details import detail_of_run, nested_totals
from toolstash.services.retries import retry_until
from toolstash.store.addresses import Address, ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.history import CallRecord, History
from toolstash.store.items import Item

_METRICS = {"hit": "Hits", "miss": "Misses", "bypass": "Bypasses", "stale": "StaleAnswers"}


class Requester(NamedTuple):
    """Who asked for a call: a principal's ID, and `live`, `try` or `test`."""

    key_id: str
    source: str = "live"

    @classmethod
    def of(cls, record: CallRecord) -> "Requester":
        return cls(record.summary["key_id"], record.summary["source"])


class Ended(NamedTuple):
    call: Call
    answer: Answer
    requester: Requester


class CallEvent(Struct, frozen=True):
    """A top-level call as the history sees it."""

    answer: Answer
    at: ScopeAddresses
    requester: Requester

    @property
    def is_summarized(self) -> bool:
        return self.at.snapshot.plans[self.answer.tool].is_summarized

    def summary(self) -> JsonObject:
        """`trace` is for statistics and backtests, and no route shows it."""
        answer = self.answer
        trace = answer.trace | ({"nested": nested_totals(answer)} if answer.children else {})
        trace |= {"summarized": True} if self.is_summarized else {}
        return {
            **answer.history_fields(self.is_summarized),
            "scope": self.at.scope._asdict(),
            "conversation": self.at.conversation,
            "source": self.requester.source,
            "key_id": self.requester.key_id,
        } | ({"trace": trace} if trace else {})

    def new_record(self, history: History, is_waiting: bool = False) -> CallRecord:
        """A call that `is_waiting` keeps its arguments in any case, for whoever approves or runs it."""
        answer, is_brief = self.answer, self.is_summarized and not is_waiting
        # A hit has no detail of its own: it points at the run that it reused.
        detail = {} if answer.hit else detail_of_run(answer, self.at.snapshot, is_brief)
        detail["arguments"] = None if is_brief else answer.arguments
        return history.new_record(
            self.at, self.summary(), detail, is_fleeting=self.is_summarized and is_waiting
        )


def record(calls: Sequence[Ended], keep_results: bool = False) -> list[Answer]:
    """Record calls in one request, and return their final answers. It never fails a call.

    With `keep_results` someone will come back for them, so it tries harder.
    """
    if not calls:
        return []
    context = calls[0].call.context
    with telemetry.tolerating_store_trouble("writing history"):
        context.write_in_time(partial(_write, calls, keep_results))
    answers = [_closed(ended) for ended in calls]
    for answer in answers:
        telemetry.count(_METRICS[answer.cache.status])
        if answer.error:
            telemetry.count("FailedCalls")
    telemetry.log_calls(_log_line(calls[0].call.snapshot.name, answer) for answer in answers)
    return answers


def _write(calls: Sequence[Ended], keep_results: bool) -> None:
    first = calls[0].call
    if (
        time.time() - max(each.call.context.head_read_at[-1] for each in calls)
        > limits.ERASURE_NOTICE_SECONDS
    ):
        first.learn_of_erasures()
    # By address, since a batch may name each item only once.
    puts: dict[Address, Item] = {}
    deletes: list[Address] = []
    for call, answer, _ in calls:
        puts |= call.context.closing_writes
        if call.state.at.conversation:
            from toolstash.services.conversations.save import changes_for

            with telemetry.tolerating_store_trouble("saving to a conversation"):
                saved, replaced = changes_for(call, answer)
                puts |= {item.address: item for item in saved}
                deletes += replaced
    write, deletes = first.store.table.write_many, list(dict.fromkeys(deletes))
    if not keep_results:
        write([*map(_closed_record, calls), *puts.values()], deletes)
        return
    # A quarter of the time left: seconds in a request, and minutes in a worker.
    deadline = time.time() + (first.deadline - time.time()) / 4
    # Whoever sees a call ended must find its result and its conversation entry there already.
    with telemetry.tolerating_store_trouble("keeping a result"):
        retry_until(deadline, lambda: write([*puts.values(), *filter(None, map(_kept, calls))], deletes))
    retry_until(deadline, partial(write, list(map(_closed_record, calls))))


def _closed(ended: Ended) -> Answer:
    """Wait for the run's last writes. In the rare case that they change its report, record that instead."""
    if ended.answer.closing is None:
        return ended.answer
    final = ended._replace(answer=ended.answer.closing.result())
    if final.answer.cache != ended.answer.cache:
        with telemetry.tolerating_store_trouble("writing history"):
            ended.call.context.write_in_time(
                lambda: ended.call.store.table.write_many([_closed_record(final)])
            )
    return final.answer


def _closed_record(ended: Ended) -> CallRecord:
    history, event = ended.call.store.history, CallEvent(ended.answer, ended.call.state.at, ended.requester)
    try:
        return event.new_record(history)
    except StoreUnavailable as error:
        telemetry.report_store_trouble(error, "keeping a call's details")
        return history.new_record(event.at, event.summary(), {"arguments": None})


def _kept(ended: Ended) -> Item | None:
    call, answer, requester = ended
    # Nobody comes back for hidden output, except a test to check it.
    if answer.ok and (call.plan.makes_credential or (answer.hidden and requester.source != "test")):
        return None
    return call.store.history.new_kept_reply(call.state.at, answer, answer.payload)


def _log_line(agent: str, answer: Answer) -> JsonObject:
    return {
        "id": answer.id,
        "agent": agent,
        "tool": answer.tool,
        "status": answer.status,
        "cache": answer.cache.status,
        "reason": answer.cache.reason,
        "check": answer.cache.check,
        "not_stored": answer.cache.not_stored,
        "error": answer.error and answer.error.code,
        "duration_ms": answer.duration_ms,
    }
