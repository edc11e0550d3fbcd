"""Sharing the size of one reply among a turn's results."""

import threading
from collections.abc import Callable, Iterable

from toolstash import memory
from toolstash.definitions import limits
from toolstash.definitions.jsontext import size_of
from toolstash.protocol.replies import CallReply
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Session
from toolstash.services.calls.preparing import Prepared, Reply, Step
from toolstash.services.history.record import Ended, record
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses


class ReplyRoom:
    """A result that doesn't fit is set aside as soon as it comes, since 25 of them wouldn't fit in memory."""

    def __init__(self, session: Session, requested: RequestedScope, steps: Iterable[Step]) -> None:
        self._session, self._requested, self._lock = session, requested, threading.Lock()
        # A `caller` tool's arguments come back with the order to run it.
        orders = (
            each for step in steps for each in step if isinstance(each, Prepared) and each.plan.tool.caller
        )
        self._left = limits.RESULT_BYTES - sum(size_of(each.arguments) for each in orders)

    def fit_answer_of(self, work: Callable[[], Ended | Reply]) -> Ended | Reply:
        with memory.taking_turns(self._session.deadline):
            return self.fit(work())

    def fit(self, answered: Ended | Reply) -> Ended | Reply:
        reply = answered.answer if isinstance(answered, Ended) else answered
        if isinstance(reply, Exception) or reply.result is None:
            return answered
        size = size_of(reply.result)
        with self._lock:
            if size <= self._left:
                self._left -= size
                return answered
        return self._set_aside(record([answered])[0] if isinstance(answered, Ended) else reply)

    def _set_aside(self, reply: CallReply) -> CallReply:
        if reply.hidden:
            return CallReply.from_json(reply.summary())
        session, store = self._session, self._session.runtime.store
        at = ScopeAddresses(session.snapshot, session.scope(self._requested))
        with tolerating_store_trouble("keeping a result"):
            store.table.put(store.history.new_kept_reply(at, reply, None))
        return CallReply.from_json(reply.summary(), truncated=True, collect=True)
