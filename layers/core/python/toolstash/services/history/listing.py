"""Lists of top-level calls, by a filter."""

import time
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from itertools import islice

from msgspec import Struct, structs

from toolstash.admin_models import CallPage
from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.statistics import Totals, summed
from toolstash.rules.times import iso
from toolstash.services.auth.session import Session
from toolstash.services.history.queries import MOST_EXAMINED
from toolstash.services.history.summaries import summary_of, trace_of
from toolstash.store.addresses import DEFERRED_LANE, END_OF_TIME, QUICK_LANES, id_floor, started_at

_OUTCOMES = ("status", "cache", "check")
# The last that a call's ID has room for.
_LAST_MOMENT = 4e9


class CallFilter(Struct, frozen=True, dict=True):
    tool: str | None = None
    status: str | None = None
    cache: str | None = None
    check: str | None = None
    environment: str | None = None
    account: str | None = None
    person: str | None = None
    key: str | None = None
    # Whether a call also matches through one of its nested calls.
    nested: bool = False
    trace_id: str | None = None
    # These bound the range that is read.
    since: datetime | None = None
    until: datetime | None = None

    @cached_property
    def facts(self) -> JsonObject:
        """What a call's summary must say."""
        return {name: fact for name, fact in structs.asdict(self).items() if isinstance(fact, str)}

    def matches(self, call: JsonObject, nested: Totals) -> bool:
        """A wrong hit among its nested calls counts as its own, as only top-level ones are listed."""
        cache, is_wrong_below = call["cache"], any(figures.get("wrong") for figures in nested.values())
        facts = {
            **call,
            **call["scope"],
            "cache": cache["status"],
            "check": "different" if is_wrong_below else cache.get("check"),
            "key": call["key_id"],
            "trace_id": call.get("trace_id"),
        }
        unmet = {name for name, wanted in self.facts.items() if facts[name] != wanted}
        if unmet and self.nested and unmet <= {"tool", *_OUTCOMES}:
            return any(self._is_counted_in(tool, figures) for tool, figures in nested.items())
        return not unmet

    def _is_counted_in(self, tool: str, figures: JsonObject) -> bool:
        """Nested calls are known by their tool's figures, so each fact may be true of another of them."""
        wanted = {fact for name, fact in self.facts.items() if name in _OUTCOMES}
        return self.tool in (None, tool) and wanted <= _outcomes_in(figures)


def _outcomes_in(figures: JsonObject) -> set[str]:
    """The statuses, cache statuses and checks that at least one of the counted calls had."""
    total = summed(figures)
    lookups = sum(total["misses"].values())
    counts = {
        "succeeded": total["calls"] - total["failed"],
        "failed": total["failed"],
        "hit": total["hits"],
        "miss": lookups - total["stale"],
        "stale": total["stale"],
        "bypass": total["calls"] - total["hits"] - lookups,
        "same": total["checked"] - total["wrong"],
        "different": total["wrong"],
    }
    return {outcome for outcome, count in counts.items() if count > 0}


def list_calls(
    session: Session,
    wanted: CallFilter,
    limit: int,
    cursor: str | None,
    allows: Callable[[JsonObject], bool] = lambda _: True,
) -> CallPage:
    """A page of top-level calls, newest first. `allows` is given each summary that matches."""
    store, uid = session.runtime.store, session.snapshot.uid
    lanes = DEFERRED_LANE if wanted.status == "awaiting_approval" else QUICK_LANES + DEFERRED_LANE
    oldest, until = time.time() - session.runtime.history_seconds, _LAST_MOMENT
    if wanted.since:
        oldest = max(oldest, wanted.since.timestamp())
    if wanted.until:
        until = min(max(wanted.until.timestamp(), 0), until)
    newest = min(cursor or END_OF_TIME, id_floor(until))
    page_size = 500 if wanted.facts else limit + 2
    records = store.history.between(
        uid, lanes, id_floor(min(oldest, until)), newest, descending=True, page_size=page_size
    )
    items: list[JsonObject] = []
    last = None
    for record in islice(records, MOST_EXAMINED):
        summary = summary_of(record)
        if wanted.matches(summary, trace_of(record).get("nested", {})) and allows(summary):
            if len(items) == limit:
                return {"items": items, "cursor": last}
            items.append(summary)
        last = record.id
    if not (last and next(records, None)):
        return {"items": items, "cursor": None}
    advice = "Follow `cursor` for older ones, or say when the calls were made with `since` and `until`."
    searched = f"Searched back to {iso(started_at(last), 'seconds')}."
    return {"items": items, "cursor": last, "hint": f"{searched} {advice}"}
