"""Counting calls."""

from collections.abc import Mapping
from typing import TypeAlias, cast

from toolstash.definitions.jsontext import JsonObject
from toolstash.reply_models import Figures

# Figures by tool.
Totals: TypeAlias = dict[str, JsonObject]
# A tool that runs for one of these reasons is `stale` where a nested call was.
_NO_LOOKUP = ("reuse_off", "no_person", "approval", "write", "volatile", "shadow")


def no_figures() -> JsonObject:
    counts = ("calls", "nested", "hits", "stale", "failed", "checked", "wrong")
    prefetches = ("prefetched", "prefetches_used")
    tallies = ("misses", "failed_misses", "invalidated_by", "prefetched_after", "used_after")
    sums = ("duration_ms", "saved_ms", "cost", "saved_cost", "previews", "held_chars", "read_chars")
    return dict.fromkeys(counts + prefetches, 0) | {name: {} for name in tallies} | dict.fromkeys(sums, 0)


def figures_of(call: JsonObject) -> JsonObject:
    """What one call adds to its tool's figures, less the zeros."""
    cache, is_failed = call["cache"], call["status"] == "failed"
    is_miss = cache["status"] in ("miss", "stale") and cache["reason"] not in _NO_LOOKUP
    miss = {cache["reason"]: 1} if is_miss else {}
    used_after = _rule_behind(call)
    figures = {
        "calls": 1,
        "hits": int(cache["status"] == "hit"),
        "stale": int(cache["status"] == "stale"),
        "failed": int(is_failed),
        "checked": int("check" in cache),
        "wrong": int(cache.get("check") == "different"),
        "prefetches_used": len(used_after),
        "used_after": used_after,
        "misses": miss,
        "failed_misses": miss if is_failed else {},
        "invalidated_by": {cache["invalidated_by"]: 1} if cache["invalidated_by"] else {},
        "previews": int("held_chars" in call),
        "held_chars": call.get("held_chars"),
        **{name: call[name] for name in ("duration_ms", "saved_ms", "cost", "saved_cost")},
    }
    return {name: figure for name, figure in figures.items() if figure}


def count_call(totals: Totals, call: JsonObject, nested: Totals, is_nested: bool = False) -> None:
    """Count a call and the calls below it. Its cost includes theirs, which is counted once."""
    if call.get("source") == "prefetch":
        # Nobody asked for it, so it is no call, and its failure is nobody's.
        after = _rule_behind(call)
        figures = {"prefetched": len(after), "prefetched_after": after, "cost": call["cost"]}
        add(totals, {call["tool"]: figures})
        return
    own = figures_of(call) | {"cost": call["cost"] - sum(each.get("cost", 0) for each in nested.values())}
    add(totals, {call["tool"]: own | ({"nested": 1} if is_nested else {})})
    add(totals, nested)


def _rule_behind(call: JsonObject) -> dict[str, int]:
    """A tally of the tool whose rule is behind a prefetch, or behind the first hit on its result."""
    return {call["prefetched_after"]: 1} if "prefetched_after" in call else {}


def summed(*all_figures: JsonObject) -> Figures:
    """Figures added up, with none left out, and the share of lookups that were hits."""
    total = no_figures()
    for figures in all_figures:
        add(total, figures)
    total["saved_chars"] = total["held_chars"] - total["read_chars"]
    lookups = total["hits"] + sum(total["misses"].values())
    return cast(Figures, total | {"hit_rate": total["hits"] / lookups if lookups else None})


def add(totals: JsonObject, more: Mapping[str, object]) -> None:
    for name, figure in more.items():
        if isinstance(figure, dict):
            add(totals.setdefault(name, {}), figure)
        else:
            totals[name] = round(totals.get(name, 0) + figure, 9)
