"""Sharing the size of one reply among a turn's results."""

import threading
from collections.abc import Callable, Sequence

from toolstash import memory
from toolstash.definitions import limits
from toolstash.definitions.jsontext import size_of
from toolstash.protocol.mcp_content import whole_output
from toolstash.protocol.replies import CallReply
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Session
from toolstash.services.calls.preparing import Prepared, ReplyOrRefusal, Step
from toolstash.services.calls.recording import Recorder
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses


class ReplyRoom:
    """A result that doesn't fit is set aside as soon as it comes, since 25 of them wouldn't fit in memory."""

    def __init__(self, session: Session, requested: RequestedScope, steps: Sequence[Step]) -> None:
        self._session, self._requested, self._lock = session, requested, threading.Lock()
        calls = [each for step in steps for each in step]
        self._is_shared = len(calls) > 1
        self._left = limits.RESULT_BYTES
        for each in calls:
            # A `caller` tool's arguments come back with the order to run it.
            if isinstance(each, Prepared) and each.plan.tool.caller:
                self._left -= size_of(each.arguments)

    def fit(self, answer_call: Callable[[], ReplyOrRefusal], recorder: Recorder) -> ReplyOrRefusal:
        """Answer a call, and leave its result out if there is no room for it."""
        if not self._is_shared:
            return answer_call()
        with memory.taking_turns(self._session.deadline):
            reply = answer_call()
            if isinstance(reply, Exception) or self._take_room(reply):
                return reply
            # It is recorded now, so that nothing holds on to its result.
            [recorded] = recorder.record([reply])
            assert isinstance(recorded, CallReply)
            return self._set_aside(recorded)

    def _take_room(self, reply: CallReply) -> bool:
        if reply.result is None:
            return True
        size = size_of(whole_output(reply.result, reply.content))
        with self._lock:
            if size > self._left:
                return False
            self._left -= size
            return True

    def _set_aside(self, reply: CallReply) -> CallReply:
        if reply.hidden:
            return CallReply.from_json(reply.summary())
        session, store = self._session, self._session.runtime.store
        at = ScopeAddresses(session.snapshot, session.scope(self._requested))
        with tolerating_store_trouble("keeping a result"):
            store.table.put(store.history.new_kept_reply(at, reply, None))
        return CallReply.from_json(reply.summary(), truncated=True, collect=True)
