"""Counting calls."""

from collections.abc import Mapping
from typing import TypeAlias

from toolstash.definitions.jsontext import JsonObject

# One hour's figures, by tool.
Totals: TypeAlias = dict[str, JsonObject]


def count_call(totals: Totals, call: JsonObject) -> None:
    cache = call["cache"]
    figures = {
        "calls": 1,
        "hits": int(cache["status"] == "hit"),
        "misses": {cache["reason"]: 1} if cache["status"] == "miss" else {},
        "invalidated_by": {cache["invalidated_by"]: 1} if cache["invalidated_by"] else {},
        **{name: call[name] for name in ("duration_ms", "saved_ms", "cost", "saved_cost")},
    }
    add(totals, {call["tool"]: figures})


def add(totals: JsonObject, more: Mapping[str, object]) -> None:
    for name, figure in more.items():
        if isinstance(figure, dict):
            add(totals.setdefault(name, {}), figure)
        else:
            totals[name] = round(totals.get(name, 0) + figure, 9)
