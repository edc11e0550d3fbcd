"""The part of a result that a reader asks for, within a size."""

import time
from typing import NamedTuple

from toolstash.definitions import limits
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, depth, encode
from toolstash.definitions.reading import Reading
from toolstash.rules.large_results.finding import Search
from toolstash.rules.large_results.previews import cut_short
from toolstash.rules.large_results.readable import as_data, text_of
from toolstash.rules.large_results.selecting import select_from

# For a selection and a search together.
SECONDS = 3


class Part(NamedTuple):
    result: Json
    # None where nothing follows.
    next_offset: int | None


def part_of(whole: Json, reading: Reading, room: int) -> Part:
    """A part whose JSON has `room` characters at most. Raises Invalid."""
    deadline, value = time.monotonic() + SECONDS, whole
    if reading.select or reading.find:
        value = as_data(whole)
    if reading.select:
        value = select_from(value, reading.select, deadline)
    if reading.find:
        return Part(*Search(reading.find, reading.select, deadline).page(value, reading.offset, room))
    text = text_of(value)
    is_short = len(text) <= room and len(encode(value)) <= room
    if reading.offset == 0 and is_short and depth(value) <= limits.RESULT_DEPTH:
        return Part(value, None)
    if reading.offset > len(text):
        raise Invalid([Finding(("offset",), f"is past the end, which is at {len(text)}")])
    piece = _piece(text, reading.offset, room)
    end = reading.offset + len(piece)
    return Part(piece, end if end < len(text) else None)


def _piece(text: str, start: int, room: int) -> str:
    """It ends at a line or a record where one is near, and otherwise outside a number."""
    piece = text[start : start + room]
    while len(piece) > 1 and (size := len(encode(piece))) > room:
        piece = piece[: max(len(piece) * room // size, 1)]
    if start + len(piece) == len(text):
        return piece
    for mark in ("\n", "},"):
        if (place := piece.rfind(mark, len(piece) * 3 // 4)) >= 0:
            return piece[: place + len(mark)]
    return cut_short(text[start : start + len(piece) + 2], len(piece)) or piece
