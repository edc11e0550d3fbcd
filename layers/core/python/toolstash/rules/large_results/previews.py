"""Previews. Each looks at little more than it shows, so that a large result costs no more than a small one.

An ellipsis stands wherever something is left out, and a number is shown whole or not at all.
"""

import math
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from toolstash.definitions.jsontext import Json, JsonObject, depth, encode
from toolstash.rules.large_results.readable import as_data

# A preview takes about this share of its result, within these bounds.
_SHARE, _SHORTEST, _LONGEST = 1 / 16, 800, 3_000
# For the notes that may follow it, such as a reused result's age.
_NOTES_CHARACTERS = 150
# What the longest ID, a nested call's, takes beyond `{id}`.
_ID_CHARACTERS = 28
# With less room, a list or an object is only counted.
_LEAST_TO_OPEN = 70
# What the shortest stand-in for a value takes.
_STAND_IN = 14
# A text with this much room is shown by lines.
_ROOM_FOR_LINES = 500
_MOST_FIELDS, _DEEPEST = 80, 20
# The fields that say which record one is, the most telling first.
_NAMING_FIELDS = ("id", "number", "key", "name", "title", "path", "filename", "login", "sha", "summary")
_SCANNED_CHARACTERS, _MOST_LANDMARKS = 400_000, 500
_LOG_LINE = re.compile(r"^.{0,30}\d\d:\d\d:\d\d|\b(?:INFO|DEBUG|WARN)\b", re.MULTILINE)
_TROUBLE = re.compile(r"ERROR|FATAL|FAIL|CRITICAL|Traceback|Exception|\[E\]|error[:\"\]]|=error")
_DIFF_FILE = re.compile(r"\ndiff --git ")
_HEADING = re.compile(r"\n(?:#{1,3} |(?:export |pub |async )*(?:class|def|func|function|fn) )")
# Matched from a text's end, since a search would start again at each digit of every long number.
_NUMBER_BACKWARDS = re.compile(r"(?:[\d.]*\d)?")


class Preview(NamedTuple):
    value: Json
    # With `{id}` in place of the call's ID, so that it serves every call that has this result.
    wording: str

    def notice(self, call_id: str) -> str:
        return self.wording.format(id=call_id)


def preview_of(whole: Json, chars: int, limit: int) -> Preview:
    """A preview of a value of `chars` characters. With its notice it fits in `limit`."""
    value = as_data(whole)
    wording = (
        f'[Preview only: the result is {_described(value)}, {chars} characters. "…" marks what is left out. '
        f'To see more, call read_result with id "{{id}}" and {_ways_to_read(value)}.]'
    )
    left = limit - len(wording) - _ID_CHARACTERS - _NOTES_CHARACTERS
    return Preview(sketch(value, min(max(int(chars * _SHARE), _SHORTEST), _LONGEST, left)), wording)


def sketch(value: Json, room: int) -> Json:
    """A likeness of the value, whose JSON has `room` characters at most."""
    aim = room
    while aim > _STAND_IN:
        drawn = _drawn(value, aim)
        size = len(encode(drawn))
        if size <= room and depth(drawn) <= _DEEPEST:
            return drawn
        aim = min(aim * room // size, aim * 9 // 10)
    return "…"


def cut_short(text: str, length: int) -> str:
    """The start of a text, less any number that the cut would split."""
    start = text[: max(length, 0)]
    if text[len(start) : len(start) + 2].lstrip(".")[:1].isdigit():
        return _NUMBER_BACKWARDS.sub("", start[::-1], count=1)[::-1]
    return start


def _described(value: Json) -> str:
    if isinstance(value, str):
        return f"text of {_counted(_lines_in(value), 'line')}"
    if isinstance(value, list):
        return f"a list of {_counted(len(value), 'item')}"
    if isinstance(value, dict):
        return f"an object with {_counted(len(value), 'key')}"
    return "a number"


def _ways_to_read(value: Json) -> str:
    return "find or offset" if isinstance(value, str) else "select (JMESPath), find or offset"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _lines_in(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n"))


def _drawn(value: Json, room: int) -> Json:
    if _size_up_to(value, room) <= max(room, _STAND_IN):
        return value
    if isinstance(value, str):
        return _text(value, room)
    if isinstance(value, list):
        return _list(value, room)
    if isinstance(value, dict):
        return _object(value, room)
    return value if len(str(value)) <= _LEAST_TO_OPEN else "…(a long number)"


def _size_up_to(value: Json, most: int) -> int:
    """About as long as its JSON. Counting stops once it passes `most`."""
    size, waiting = 0, [value]
    while waiting and size <= most:
        member = waiting.pop()
        if isinstance(member, dict | list):
            size += 2 + len(member)
            if size <= most:
                waiting += chain(member, member.values()) if isinstance(member, dict) else member
                size += len(member) if isinstance(member, dict) else 0
        else:
            size += len(member) + 2 if isinstance(member, str) else len(str(member))
    return size


def _list(items: list[Json], room: int) -> Json:
    """The first item shows what all are like, and those after it say little more than which they are."""
    if room < _LEAST_TO_OPEN:
        return f"[…{_counted(len(items), 'item')}]"
    left = room - len('["…(1000 more items)"]')
    shown = [_drawn(items[0], left if len(items) == 1 else left * 2 // 3)]
    left -= len(encode(shown[0]))
    for item in islice(items, 1, None):
        brief = _in_brief(item, items[0], max(room // 8, _LEAST_TO_OPEN))
        left -= len(encode(brief)) + 1
        if left < 0:
            break
        shown.append(brief)
    if len(shown) < len(items):
        shown.append(f"…({_counted(len(items) - len(shown), 'more item')})")
    return shown


def _in_brief(item: Json, first: Json, room: int) -> Json:
    if not (isinstance(item, dict) and isinstance(first, dict)) or _size_up_to(item, room) <= room:
        return _drawn(item, room)
    differing = [
        name
        for name, member in islice(item.items(), _MOST_FIELDS)
        if not isinstance(member, dict | list) and member != first.get(name)
    ]
    names = [name for name in _NAMING_FIELDS if name in differing] or differing
    brief = {name: _drawn(item[name], _LEAST_TO_OPEN) for name in names[:3]}
    if len(brief) < len(item):
        brief["…"] = f"{len(item) - len(brief)} more"
    return brief


def _object(members: JsonObject, room: int) -> Json:
    if room < _LEAST_TO_OPEN:
        return f"{{…{_counted(len(members), 'key')}}}"
    if len(members) > _MOST_FIELDS:
        return _first_member(members, room)
    sizes = {name: _size_up_to(member, room) for name, member in members.items()}
    left = room - _STAND_IN - sum(len(name) + 4 for name in members)
    if left < sum(min(size, _STAND_IN) for size in sizes.values()):
        return _first_member(members, room)
    # The small ones go first, and what they don't need is shared among the larger.
    drawn = {}
    for place, name in enumerate(sorted(members, key=sizes.__getitem__)):
        drawn[name] = _drawn(members[name], left // (len(members) - place))
        left -= len(encode(drawn[name]))
    return {name: drawn[name] for name in members}


def _first_member(members: JsonObject, room: int) -> JsonObject:
    """For an object whose keys alone are too many: one member, and the names of some others."""
    first = next(iter(members))
    shown = {first: _drawn(members[first], room // 3)} if len(first) <= room // 3 else {}
    left, names = room - len(encode(shown)) - len('"…":"1000 more keys: , …",'), []
    for name in islice(members, len(shown), None):
        left -= len(name) + 2
        if left < 0:
            names.append("…")
            break
        names.append(name)
    return shown | {"…": f"{_counted(len(members) - len(shown), 'more key')}: {', '.join(names)}"}


def _text(text: str, room: int) -> str:
    """Its start. With room for more, also its end and some lines by which to find one's way."""
    if room < _ROOM_FOR_LINES:
        return f"{cut_short(text, room - _STAND_IN - 4)}…({len(text)} chars)"
    room -= len("[… 1000000 characters are left out, from offset 1000. Among them: …]")
    is_log = len(_LOG_LINE.findall(text[:2_000])) >= 5
    landmarks = dict(islice(_landmarks(text, is_log), _MOST_LANDMARKS))
    room_for_landmarks = min(sum(map(len, landmarks.values())), room * 2 // 5)
    room -= room_for_landmarks
    # A log's news is at its end.
    tail = _last_lines(text, room // 2 if is_log else room // 5)
    head = _first_lines(text, room - len(tail))
    left_out = [line for offset, line in landmarks.items() if len(head) <= offset < len(text) - len(tail)]
    listed = _spread(left_out, room_for_landmarks)
    gap = f"[… {len(text) - len(head) - len(tail)} characters are left out, from offset {len(head)}"
    gap += f". Among them:\n{''.join(listed)}…]" if listed else " …]"
    return "\n".join([head.removesuffix("\n"), gap, tail])


def _first_lines(text: str, length: int) -> str:
    """Whole lines where they are short enough, so that a table's last row isn't cut."""
    end = text.rfind("\n", length // 2, length) + 1
    return text[:end] if end else cut_short(text, length)


def _last_lines(text: str, length: int) -> str:
    tail = text[len(text) - length :]
    start = tail.find("\n", 0, length // 2) + 1
    return tail[start:] if start else tail.lstrip("0123456789.")


def _landmarks(text: str, is_log: bool) -> Iterator[tuple[int, str]]:
    """A log's errors, a diff's files, or headings and definitions, each with its offset."""
    pattern = _HEADING
    if "diff --git " in text[:2_000]:
        pattern = _DIFF_FILE
    elif is_log:
        pattern = _TROUBLE
    line_end = 0
    while found := pattern.search(text, line_end, _SCANNED_CHARACTERS):
        line_start = text.rfind("\n", 0, found.start() + 1) + 1
        line = text[line_start : line_start + 120].partition("\n")[0]
        if pattern is _DIFF_FILE:
            line = line.partition(" b/")[0].removeprefix("diff --git a/")
        shown = cut_short(line, 110 if is_log else 70)
        yield line_start, f"offset {line_start}: {shown}{'' if shown == line else '…'}\n"
        if (line_end := text.find("\n", found.end())) < 0:
            return


def _spread(lines: list[str], room: int) -> list[str]:
    """As many as fit, taken evenly from all."""
    if not lines:
        return []
    return lines[:: math.ceil(sum(map(len, lines)) / room)]
