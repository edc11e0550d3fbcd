"""Writes JSON values as the fields of a query or a form, and reads them back."""

import re
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from toolstash.definitions.jsontext import Json, JsonObject, as_text, encode
from toolstash.definitions.kinds.http import Style
from toolstash.rules.outcome import CallFailed

Fields: TypeAlias = list[tuple[str, str]]

_SEPARATORS = {"comma": ",", "space": " ", "pipe": "|", "tab": "\t"}


class _Spread(dict[str, Json]):
    """An object whose members are fields in their own right."""


def form_fields(members: JsonObject) -> Fields:
    """A flat array repeats its name, nesting is written as `items[0][price]`, and null is an empty value."""
    return [(name, "" if value is None else as_text(value)) for name, value in _fields(members)]


def query_fields(members: JsonObject) -> Fields:
    """As in a form, except that null is left out."""
    return [(name, as_text(value)) for name, value in _fields(members) if value is not None]


def as_object(fields: Fields) -> JsonObject:
    """A name that is repeated gets an array."""
    values: dict[str, list[str]] = {}
    for name, value in fields:
        values.setdefault(name, []).append(value)
    return {name: each if len(each) > 1 else each[0] for name, each in values.items()}


def styled(value: Json, style: Style | None) -> Json:
    """An array or an object in the form that `styles` asks for."""
    if not (style and isinstance(value, dict | list)):
        return value
    if style == "repeat":
        return _Spread(value) if isinstance(value, dict) else value
    if style == "json":
        return encode(value)
    if style == "brackets":
        return value if isinstance(value, dict) else {str(index): each for index, each in enumerate(value)}
    if isinstance(value, dict):
        value = [each for pair in value.items() if pair[1] is not None for each in pair]
    return _SEPARATORS[style].join(as_text(each) for each in value if each is not None)


def split_spread(members: JsonObject, names: Iterable[str]) -> tuple[JsonObject, JsonObject, list[str]]:
    """The members that the tool names, those that a caller names, and the names that a caller can't take."""
    spread = {name: member for name, member in members.items() if isinstance(member, _Spread)}
    return (
        {name: member for name, member in members.items() if name not in spread},
        {name: value for member in spread.values() for name, value in member.items()},
        [name for name in names if name not in spread],
    )


def with_spread(members: JsonObject, names: Iterable[str]) -> JsonObject:
    own, spread, taken = split_spread(members, names)
    refuse_taken(spread, taken)
    return own | spread


def refuse_taken(names: Iterable[str], taken: Iterable[str]) -> None:
    """A field that a caller names must not override one that the tool sets."""
    paths = [_field_path(name) for name in taken]
    for name in names:
        path = _field_path(name)
        if any(path[: len(other)] == other[: len(path)] for other in paths):
            raise CallFailed("invalid_argument", f"The tool sets the field {name[:80]!r}; an argument can't.")


def _field_path(name: str) -> list[str]:
    """A field's name as lenient servers read it: in any case, with `a[b]` inside `a`, and `a.b` as `a_b`."""
    return re.findall(r"[^\[\]]+", re.sub(r"[. ]", "_", name.strip().casefold())) or [""]


def _fields(members: JsonObject) -> Iterator[tuple[str, Json]]:
    for name, member in members.items():
        if isinstance(member, list) and not any(isinstance(each, dict | list) for each in member):
            yield from ((name, each) for each in member)
        else:
            yield from _flattened(name.removesuffix("[]") if isinstance(member, list) else name, member)


def _flattened(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{name}[{key}]", member)
    else:
        yield name, value
