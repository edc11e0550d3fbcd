"""Pieces of the messages about a definition, arguments or a result. Each stays short whatever it is given."""

from collections.abc import Collection
from decimal import Decimal

from toolstash.definitions.jsontext import Json, encode

_LONGEST = 80
_MOST_LISTED = 12


def shorten(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"


def kind_of(value: Json) -> str:
    kinds = {dict: "an object", list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
    return kinds.get(type(value), "a number")


def preview(value: Json) -> str:
    """A single value as JSON, and an object or array by its kind."""
    if isinstance(value, str):
        return encode(shorten(value))
    if isinstance(value, bool | int | float | Decimal):
        return shorten(encode(value))
    return kind_of(value)


def listed(names: Collection[str]) -> str:
    shown = ", ".join(map(shorten, list(names)[:_MOST_LISTED]))
    return shown if len(names) <= _MOST_LISTED else f"{shown} and {len(names) - _MOST_LISTED} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{round(seconds / size, 1):,g} {unit}"
    return f"{seconds * 1000:.0f} ms"


def either(choices: Collection[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


def closest(name: str, known: Collection[str]) -> str | None:
    """The known name that is most like this one, if any is near."""
    from difflib import get_close_matches

    by_lower_case = {each.lower(): each for each in known}
    matches = get_close_matches(shorten(name).lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[matches[0]] if matches else None
