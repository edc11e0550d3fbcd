"""Backtests and advice within one request, on the newest calls that it has time for."""

import time

from toolstash.admin_models import Advice, Backtest
from toolstash.advice.advise import advise
from toolstash.advice.backtest import backtest, snapshot_of
from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.snapshots import Snapshot
from toolstash.services.admin.definitions import successor
from toolstash.services.auth.session import Session
from toolstash.services.history.past_calls import recent_history

_MOST_CALLS = 20_000
# Advice weighs each repeat against each write tool, so with many of those it takes fewer calls.
_MOST_WEIGHINGS = 1_000_000
# Seconds into the request. The rest is for the last read tool, and for the backtests.
_WEIGHING_ENDS = 16


def run_backtest(session: Session, definition: JsonObject | None, hours: int | None) -> Backtest:
    snapshot = _candidate(session, definition)
    history = recent_history(session, hours, _MOST_CALLS)
    return {**backtest(snapshot, history).as_json(), "covered": history.coverage()}


def give_advice(session: Session, definition: JsonObject | None, hours: int | None) -> Advice:
    snapshot = _candidate(session, definition)
    writes = sum(tool.is_write for tool in snapshot.tools.values())
    history = recent_history(session, hours, min(_MOST_CALLS, _MOST_WEIGHINGS // max(writes, 1)))
    advice = advise(snapshot, history, lambda: time.time() < session.began + _WEIGHING_ENDS)
    return {**advice.as_json(), "covered": history.coverage()}


def _candidate(session: Session, definition: JsonObject | None) -> Snapshot:
    """By default the applied definition. Another is held to all that applying it would be."""
    if definition is None:
        return snapshot_of(session.snapshot.document)
    return snapshot_of(successor(session.snapshot, definition).document)
