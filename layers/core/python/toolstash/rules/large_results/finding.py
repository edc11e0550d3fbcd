"""Looking for plain text in a result, whatever its case, and showing the places around it."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from toolstash.definitions.base import Place
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, JsonObject, encode
from toolstash.rules.expressions import path_to
from toolstash.rules.large_results.previews import cut_short, sketch
from toolstash.rules.large_results.readable import text_of

_MOST_PLACES = 10
# On each side of a match.
_AROUND = 150
_RECORD_CHARACTERS = 300
# Down to this depth, a list or an object is walked only if its JSON holds what is wanted. That is many times
# as fast as walking it, but it writes the same members again at each level.
_SKIMMED_DEPTH = 4


class _Match(NamedTuple):
    """A key, or a value's text, that holds what is wanted `times` times."""

    place: Place
    text: str
    times: int
    # For a key, its value; for a value, the object or list that holds it.
    beside: Json = None
    is_key: bool = False


class Search:
    def __init__(self, wanted: str, select: str | None, deadline: float) -> None:
        """`select` gave the value that is searched. `deadline` is on the monotonic clock."""
        self._wanted, self._select, self._deadline = _folded(wanted), select, deadline

    def page(self, value: Json, offset: int, room: int) -> tuple[JsonObject, int | None]:
        """The places from the match numbered `offset` on, and the number of the first that isn't shown."""
        # By the number of the first match in each. One more than a page holds tells that more follow.
        matches: dict[int, _Match] = {}
        count = 0
        for match in self._matches(value):
            if count + match.times > offset and len(matches) <= _MOST_PLACES:
                matches[count] = match
            count += match.times
        places: list[Json] = []
        found = {"matches": count, "places": places}
        left = room - len(encode(found))
        for number, place in self._places(matches, offset, min(_AROUND, room // 8)):
            size = len(encode(place)) + 1
            if places and (size > left or len(places) == _MOST_PLACES):
                return found, number
            places.append(place if size <= left else sketch(place, left))
            left -= size
        return found, None

    def _matches(self, value: Json) -> Iterator[_Match]:
        among_members = self._among_members(value) if isinstance(value, dict | list) else iter(())
        if first := next(among_members, None):
            yield first
            yield from among_members
        else:
            # What is wanted may span keys and values, as `"id":7` does.
            text = text_of(value)
            yield _Match((), text, _folded(text).count(self._wanted))

    def _among_members(self, root: Json) -> Iterator[_Match]:
        """In the order of the JSON."""
        path: list[str | int] = []
        open_ones, escaped = [(root, _members(root))], encode(self._wanted)[1:-1]
        while open_ones:
            holder, members = open_ones[-1]
            for step, member in members:
                self._check_time()
                if isinstance(step, str) and self._wanted in _folded(step):
                    yield _Match((*path, step), step, 1, member, is_key=True)
                if isinstance(member, dict | list):
                    if len(path) < _SKIMMED_DEPTH and escaped not in _folded(text_of(member)):
                        continue
                    path.append(step)
                    open_ones.append((member, _members(member)))
                    break
                text = text_of(member)
                if times := _folded(text).count(self._wanted):
                    yield _Match((*path, step), text, times, holder)
            else:
                open_ones.pop()
                del path[-1:]

    def _places(
        self, matches: dict[int, _Match], first: int, around: int
    ) -> Iterator[tuple[int, JsonObject]]:
        """Each with the number of its match. A match that the place before it shows is passed over."""
        for passed, match in matches.items():
            shown_until = 0
            for number, start in enumerate(self._starts(match), passed):
                if number >= first and start + len(self._wanted) > shown_until:
                    begin, shown_until = _window(match.text, start, start + len(self._wanted), around)
                    yield number, self._place(match, begin, shown_until)

    def _starts(self, match: _Match) -> Iterator[int]:
        folded, end = _folded(match.text), 0
        for _ in range(match.times):
            self._check_time()
            start = folded.index(self._wanted, end)
            end = start + len(self._wanted)
            yield start

    def _place(self, match: _Match, begin: int, end: int) -> JsonObject:
        place: JsonObject = {"select": self._path(match.place)} if match.place else {}
        if match.is_key:
            return place | {"value": sketch(match.beside, _RECORD_CHARACTERS)}
        text = match.text
        if end - begin < len(text) or not match.place:
            place |= {"offset": begin, "line": text.count("\n", 0, begin) + 1}
        place["text"] = f"{'…' if begin else ''}{text[begin:end]}{'…' if end < len(text) else ''}"
        if isinstance(match.beside, dict):
            place["beside"] = _short_fields(match.beside, but=match.place[-1])
        return place

    def _path(self, place: Place) -> str:
        path = path_to(place)
        return f"{self._select} | {path}" if self._select else path

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise Invalid([Finding(("find",), "takes too long. Narrow the result with `select`")])


def _members(holder: Json) -> Iterator[tuple[str | int, Json]]:
    return iter(holder.items()) if isinstance(holder, dict) else enumerate(holder)


def _folded(text: str) -> str:
    """In lower case, with every character in its place: İ alone would become two."""
    return text.replace("İ", "i").lower().replace("ς", "σ")  # noqa: RUF001


def _window(text: str, start: int, end: int, around: int) -> tuple[int, int]:
    """The text around a match. It ends at line breaks where there are any, and never inside a number."""
    begin, stop = max(start - around, 0), end + around
    if begin and (line_break := text.find("\n", begin - 1, start)) >= 0:
        begin = line_break + 1
    while 0 < begin < start and text[begin - 1].isdigit():
        begin += 1
    if stop >= len(text):
        return begin, len(text)
    if (line_break := text.rfind("\n", end, stop)) >= 0:
        return begin, line_break
    return begin, end + len(cut_short(text[end : stop + 2], around))


def _short_fields(record: JsonObject, but: str | int) -> JsonObject:
    """Enough of a record to tell which it is."""
    fields: JsonObject = {}
    for name, member in record.items():
        is_short = isinstance(member, int) or (isinstance(member, str) and 0 < len(member) <= 60)
        if name != but and is_short and len(name) <= 30 and "://" not in str(member):
            fields[name] = member
        if len(fields) == 4:
            break
    return fields
