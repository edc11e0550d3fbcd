"""Hourly figures: what the roll-up has counted, plus the calls since."""

import time
from collections import defaultdict
from itertools import groupby, islice, takewhile

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.statistics import Totals, add, count_call
from toolstash.rules.times import iso
from toolstash.services.auth.session import Session
from toolstash.services.history.queries import END_OF_TIME
from toolstash.services.history.summaries import summary_of
from toolstash.services.runtime import Runtime
from toolstash.services.telemetry import report_store_trouble, tolerating_store_trouble
from toolstash.store.addresses import DEFERRED_LANE, QUICK_LANES, id_floor, started_at
from toolstash.store.history import CallRecord
from toolstash.store.rollups import new_rollup

# Counted apart, so that a call that waits a day for approval holds up only its own lane.
_LANE_GROUPS = (QUICK_LANES, DEFERRED_LANE)
# A request lasts under 30 s, so by then every record is there and no late write will change it.
SETTLING_SECONDS = 90
_MOST_PER_STEP = 5_000


def statistics(session: Session, hours: int) -> list[JsonObject]:
    """The current hour and the `hours - 1` before it."""
    store, uid = session.runtime.store, session.snapshot.uid
    since = max(
        _hour(time.time()) - (hours - 1) * limits.HOUR, _hour(time.time() - session.runtime.history_seconds)
    )
    by_hour: dict[int, Totals] = defaultdict(dict)
    for lanes in _LANE_GROUPS:
        # Newest first: if that item is there, all before it are final.
        rollups = list(store.rollups.newest_first(uid, lanes, since))
        for rollup in rollups:
            add(by_hour[rollup.hour], rollup.totals)
        for record in store.history.between(
            uid, lanes, rollups[0].through if rollups else id_floor(since), END_OF_TIME
        ):
            count_call(by_hour[_hour_of(record)], summary_of(record))
    return [
        {"tool": tool, "hour": iso(hour, "seconds"), **figures}
        for hour, totals in sorted(by_hour.items())
        for tool, figures in sorted(totals.items())
    ]


def roll_up(runtime: Runtime, deadline: float) -> None:
    """Count what has settled since the last run. Runs may overlap, repeat or be missed."""
    agents = runtime.store.agents.all(lambda error: report_store_trouble(error, "rolling up"))
    backlog = [(snapshot.uid, lanes) for snapshot, _ in agents for lanes in _LANE_GROUPS]
    # In rounds, so that one busy agent can't use up the time of the rest.
    while backlog and time.time() < deadline:
        uid, lanes = backlog.pop(0)
        with tolerating_store_trouble("rolling up"):
            if _count_some(runtime, uid, lanes):
                backlog.append((uid, lanes))


def _count_some(runtime: Runtime, uid: str, lanes: str) -> bool:
    """True if there may be more."""
    store, settled = runtime.store, time.time() - SETTLING_SECONDS
    rollup = next(store.rollups.newest_first(uid, lanes, since=0, page_size=1), None)
    records = store.history.between(uid, lanes, rollup.through if rollup else id_floor(0), id_floor(settled))
    final = takewhile(lambda record: not record.state or record.expires_at < settled, records)
    step = list(islice(final, _MOST_PER_STEP))
    for hour, calls in groupby(step, _hour_of):
        if rollup is None or rollup.hour != hour:
            rollup = new_rollup(uid, lanes, hour, ttl=hour + runtime.history_seconds + 3 * limits.DAY)
        through_before = rollup.through
        for record in calls:
            count_call(rollup.totals, summary_of(record))
            rollup.through = record.id
        if not store.rollups.advance(rollup, through_before):
            return False
    return len(step) == _MOST_PER_STEP


def _hour(moment: float) -> int:
    return int(moment) // limits.HOUR * limits.HOUR


def _hour_of(record: CallRecord) -> int:
    return _hour(started_at(record.id))
