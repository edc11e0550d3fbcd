"""The end of a step's calls: their closing work, and beside it their history."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from toolstash.services.answers import Answer
from toolstash.services.calls.preparing import ReplyOrRefusal
from toolstash.services.history import record
from toolstash.services.history.record import CallEvent
from toolstash.services.pipeline.closing import Ended, close
from toolstash.services.retries import in_background


class Recorder:
    """Closes calls as they end, from any thread, and then records them in one request.

    The history doesn't wait for the closing work, which would cost every miss a round trip.
    """

    def __init__(self) -> None:
        self._events: dict[str, CallEvent] = {}
        self._closing: dict[str, Future[Answer]] = {}

    def add(self, ended: Ended) -> Answer:
        """Closing begins at once, since another call of this very step may be waiting for the lease."""
        call, answer = ended.call, ended.answer
        if ended.holds_others_up:
            self._closing[call.id] = in_background(partial(close, ended))
            answer = answer.with_report(stored=ended.will_store)
        else:
            answer = close(ended)
        self._events[call.id] = CallEvent(call, answer)
        return answer

    def record(self, replies: Sequence[ReplyOrRefusal]) -> list[ReplyOrRefusal]:
        """Record those that were added, and give the replies as they stand once their calls are closed."""
        added = [each.id for each in replies if isinstance(each, Answer) and each.id in self._events]
        written = [self._events.pop(call_id) for call_id in added]
        is_recorded = record.write(written)
        closed = [self._closed(event) for event in written]
        record.log(closed)
        answers = {event.answer.id: event.answer for event in closed}
        if not is_recorded:
            answers = {call_id: record.unrecorded(answer) for call_id, answer in answers.items()}
        return [answers.get(each.id, each) if isinstance(each, Answer) else each for each in replies]

    def _closed(self, written: CallEvent) -> CallEvent:
        if written.call.id not in self._closing:
            return written
        closed = CallEvent(written.call, self._closing.pop(written.call.id).result())
        if closed.answer.cache != written.answer.cache:
            # The store failed, or a later run had ended first.
            record.amend(closed)
        return closed
