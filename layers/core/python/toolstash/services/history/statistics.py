"""Hourly figures: what the roll-up has counted, plus the calls since."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, islice, takewhile

from toolstash.admin_models import Period, StatsPage
from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.statistics import Totals, add, count_call, summed
from toolstash.rules.times import iso
from toolstash.services.auth.session import Session
from toolstash.services.history.summaries import current_summary, trace_of
from toolstash.services.runtime import Runtime
from toolstash.services.telemetry import report_store_trouble, tolerating_store_trouble
from toolstash.store.addresses import DEFERRED_LANE, END_OF_TIME, QUICK_LANES, id_floor, started_at
from toolstash.store.history import ReadRecord, Record
from toolstash.store.rollups import new_rollup

# Counted apart, so that a call that waits a day for approval holds up only its own lane.
_LANE_GROUPS = (QUICK_LANES, DEFERRED_LANE)
# A request lasts under 30 s, so by then every record is there and no late write will change it.
SETTLING_SECONDS = 90
# An agent's share of a round. What it has read ahead by the end is read again, so this is not too short.
_SECONDS_AT_A_TIME = 5
# A request counts no more calls than this beyond the roll-up's, so its work doesn't grow with the call rate.
_MOST_UNROLLED = 2_000
_MINUTE = 60


def statistics(session: Session, hours: int, step: int | None = None, origin: float = 0) -> StatsPage:
    """The figures of the current hour and the `hours - 1` before it: by tool and hour, by tool, and in all.

    With `step`, also by periods of that many seconds from `origin`; and with 60, of the last hour alone.
    """
    now, kept = time.time(), session.runtime.history_seconds
    if step == _MINUTE:
        by_time, counted_until = _by_minute(session, now)
    else:
        by_time, counted_until = _by_hour(
            session, max(_hour(now) - (hours - 1) * limits.HOUR, _hour(now - kept))
        )
    by_hour: dict[int, Totals] = defaultdict(dict)
    by_tool: Totals = {}
    for start, totals in by_time.items():
        add(by_hour[_hour(start)], totals)
        add(by_tool, totals)
    return {
        "items": [
            {"tool": tool, "hour": iso(hour, "seconds"), **summed(figures)}
            for hour, totals in sorted(by_hour.items())
            for tool, figures in sorted(totals.items())
        ],
        "cursor": None,
        "tools": {tool: summed(figures) for tool, figures in sorted(by_tool.items())},
        "total": summed(*by_tool.values()),
        "periods": _periods(by_time, step, origin) if step else [],
        "counted_until": iso(counted_until) if counted_until else None,
        "last_erased_at": _last_erasure(session),
    }


def _last_erasure(session: Session) -> str | None:
    """An erasure takes calls out of the history, and so out of all figures but those rolled up before it."""
    moments = [moment for _, moment in session.snapshot.applied.get("erasures", {}).values()]
    return iso(max(moments)) if moments else None


def _by_hour(session: Session, since: int) -> tuple[dict[int, Totals], float | None]:
    """The roll-up's totals and the calls since, and the moment at which counting stopped short, if it did."""
    store, uid = session.runtime.store, session.snapshot.uid
    by_hour: dict[int, Totals] = defaultdict(dict)
    stops = []
    for lanes in _LANE_GROUPS:
        # Newest first: if that item is there, all before it are final.
        rollups = list(store.rollups.newest_first(uid, lanes, since))
        for rollup in rollups:
            add(by_hour[rollup.hour], rollup.totals)
        after = rollups[0].through if rollups else id_floor(since)
        records = store.history.with_reads_between(
            uid, lanes, after, END_OF_TIME, page_size=_page_size(lanes)
        )
        for record in islice(records, _MOST_UNROLLED):
            _count(by_hour[_hour_of(record)], record)
        stops += [started_at(record.id) for record in islice(records, 1)]
    return by_hour, min(stops, default=None)


def _by_minute(session: Session, now: float) -> tuple[dict[int, Totals], float | None]:
    since, lanes = int(now) // _MINUTE * _MINUTE - 59 * _MINUTE, "".join(_LANE_GROUPS)
    records = session.runtime.store.history.with_reads_between(
        session.snapshot.uid, lanes, id_floor(since), END_OF_TIME, page_size=_page_size(lanes)
    )
    by_minute: dict[int, Totals] = defaultdict(dict)
    for record in islice(records, _MOST_UNROLLED):
        _count(by_minute[int(started_at(record.id)) // _MINUTE * _MINUTE], record)
    return by_minute, next((started_at(record.id) for record in records), None)


def _periods(by_time: dict[int, Totals], step: int, origin: float) -> list[Period]:
    """Only those that had calls."""
    periods: dict[float, list[JsonObject]] = defaultdict(list)
    for start, totals in sorted(by_time.items()):
        periods[origin + (start - origin) // step * step] += totals.values()
    return [
        {"start": iso(start, "seconds"), **summed(*figures)} for start, figures in periods.items() if figures
    ]


def _page_size(lanes: str) -> int:
    return _MOST_UNROLLED // len(lanes) + 100


def _count(totals: Totals, record: Record | ReadRecord) -> None:
    if isinstance(record, ReadRecord):
        add(totals, {record.tool: {"read_chars": int(record.chars)}})
        return
    count_call(totals, current_summary(record), trace_of(record).get("nested", {}))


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
    records = store.history.with_reads_between(
        uid, lanes, rollup.through if rollup else id_floor(0), id_floor(settled)
    )
    final = takewhile(lambda record: _is_final(record, settled), records)
    stop_at = time.time() + _SECONDS_AT_A_TIME
    for hour, calls in groupby(_until(stop_at, final), _hour_of):
        if rollup is None or rollup.hour != hour:
            rollup = new_rollup(uid, lanes, hour, ttl=hour + runtime.history_seconds + 3 * limits.DAY)
        through_before = rollup.through
        for record in calls:
            _count(rollup.totals, record)
            rollup.through = record.id
        if not store.rollups.advance(rollup, through_before):
            return False
    return next(final, None) is not None


def _is_final(record: Record | ReadRecord, settled: float) -> bool:
    return isinstance(record, ReadRecord) or not record.state or record.expires_at < settled


def _until(moment: float, records: Iterator[Record | ReadRecord]) -> Iterator[Record | ReadRecord]:
    """At least one, so that counting goes forward however slow the table is."""
    for record in records:
        yield record
        if time.time() > moment:
            return


def _hour(moment: float) -> int:
    return int(moment) // limits.HOUR * limits.HOUR


def _hour_of(record: Record | ReadRecord) -> int:
    return _hour(started_at(record.id))
