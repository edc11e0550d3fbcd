"""What a conversation says of a call that hadn't ended when it was saved.

Its entry is never updated. It is read from the call's record, so it also follows a state that lapses.
"""

from typing import NamedTuple

from toolstash.definitions.jsontext import encode
from toolstash.protocol.replies import PENDING
from toolstash.rules.context import status_as_result
from toolstash.services.history.summaries import summary_of, trace_of
from toolstash.store.addresses import DEFERRED_LANE
from toolstash.store.history import Record

# The states in which the tool may be at work, so that nobody knows what became of it if one lapses.
_AT_WORK = ("running", "run", "ending")
# These end a call from outside, perhaps after it has run.
_ENDED_BLINDLY = ("restored", "edited")


class Standing(NamedTuple):
    guidance: str
    # JSON text, in place of the result.
    result: str


def standing_of(record: Record) -> Standing | None:
    """None where there is nothing to tell. A call that ends with a result saves an entry of its own."""
    call, trace = summary_of(record), trace_of(record)
    status, error = call["status"], call.get("error")
    shown = encode(status_as_result(record.id, status, error))
    if status in ("awaiting_approval", "denied"):
        return Standing(status, shown)
    if status in PENDING:
        return Standing("running", shown)
    if not error:
        return Standing("done", shown) if trace.get("wrote") else None
    if record.state in _AT_WORK or trace.get("unsettled") or error["code"] in _ENDED_BLINDLY:
        return Standing("unknown", shown)
    # Only a caller who was told to wait hasn't seen the failure in its reply.
    return Standing("failed", shown) if record.id.endswith(DEFERRED_LANE) else None
