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
from toolstash.services.calls.polling import for_model
from toolstash.services.calls.preparing import Prepared, ReplyOrRefusal, Step, TurnCall
from toolstash.services.calls.recording import Recorder
from toolstash.services.errors import OutOfTime
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses

# Results of up to this much in all leave room for one of any size.
_SPARE_BYTES = 100_000


class ReplyRoom:
    """A result that doesn't fit is set aside as soon as it comes, since 25 of them wouldn't fit in memory."""

    def __init__(self, session: Session, requested: RequestedScope, steps: Sequence[Step]) -> None:
        self._session, self._requested, self._lock = session, requested, threading.Lock()
        calls = [each for step in steps for each in step]
        self._is_shared = len(calls) > 1
        self._left = limits.RESULT_BYTES + _SPARE_BYTES
        for each in calls:
            # A `caller` tool's arguments come back with the order to run it.
            if isinstance(each, Prepared) and each.plan.tool.caller:
                self._left -= size_of(each.arguments)

    def too_full_for(self, step: Step) -> OutOfTime | None:
        """The refusal for a call that can't be made twice, where its result might have to be set aside."""
        if self._left >= limits.RESULT_BYTES or all(map(_can_be_sent_again, step)):
            return None
        return OutOfTime("This call did not run, because the reply may have no room for it. Send it again.")

    def fit(
        self, call: TurnCall, answer_call: Callable[[], ReplyOrRefusal], recorder: Recorder
    ) -> ReplyOrRefusal:
        """Answer a call, and leave its result out if there is no room for it."""
        if not self._is_shared:
            return answer_call()
        with memory.sharing_room(self._session.deadline):
            reply = answer_call()
            if isinstance(reply, Exception) or self._take_room(reply):
                return reply
            # It is recorded now, so that nothing holds on to its result.
            [recorded] = recorder.record([reply])
            assert isinstance(recorded, CallReply)
            return self._set_aside(call, recorded)

    def _take_room(self, reply: CallReply) -> bool:
        if reply.result is None:
            return True
        size = size_of(whole_output(reply.result, reply.content))
        with self._lock:
            if size > self._left:
                return False
            self._left -= size
            return True

    def _set_aside(self, call: TurnCall, reply: CallReply) -> ReplyOrRefusal:
        if reply.hidden:
            return CallReply.from_json(reply.summary())
        if call.request.for_model and (shown := for_model(self._session, reply)).preview:
            return CallReply.from_json(shown.as_json())
        if self._keep(reply):
            return CallReply.from_json(reply.summary(), truncated=True, collect=True)
        if _can_be_sent_again(call):
            return OutOfTime("This read's result didn't fit the reply, and couldn't be kept. Send it again.")
        return CallReply.from_json(reply.summary(), withheld=True)

    def _keep(self, reply: CallReply) -> bool:
        """Whether its caller will find the result, which takes the call's record too."""
        session, store = self._session, self._session.runtime.store
        at = ScopeAddresses(session.snapshot, session.scope(self._requested))
        with tolerating_store_trouble("keeping a result"):
            store.table.put(store.history.new_kept_reply(at, reply, None))
            record = store.history.find(session.snapshot.uid, reply.id)
            return record is not None and record.state is None
        return False


def _can_be_sent_again(call: TurnCall) -> bool:
    """A repeat under an idempotency key would only be pointed at the result that is missing."""
    return not isinstance(call, Prepared) or not (call.plan.has_effects or call.request.idempotency_key)
