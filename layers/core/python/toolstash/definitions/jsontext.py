"""JSON as toolstash reads, writes and compares it."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator
from decimal import Context, Decimal
from typing import Any, TypeAlias

import msgspec

from toolstash.definitions import limits
from toolstash.protocol.numbers import dumps, read_number

# A number with more digits than a float holds is a Decimal.
Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]


class JsonError(ValueError):
    """Text that isn't JSON, or that different readers would read differently."""


class _LongNumber(Exception):
    """Stops an encoder at its first Decimal."""


def encode(value: Json) -> str:
    """Refuses NaN and infinity, and lets half of a surrogate pair through."""
    try:
        return _COMPACT_ENCODER.encode(value)
    except TypeError:
        return dumps(value, **_COMPACT)


def to_bytes(value: Json) -> bytes:
    """Many times as fast as `encode`, for a value that is known to be JSON.

    It writes NaN as null, spells some floats otherwise, and takes no subclass of str, int or float.
    """
    return _BYTES_ENCODER.encode(value)


def size_of(value: Json) -> int:
    return len(to_bytes(value))


def to_bytes_and_tell(value: Json) -> tuple[bytes, bool]:
    """As `to_bytes`, and whether the value holds a number that a float would round."""
    try:
        return _FLOATS_ENCODER.encode(value), False
    except _LongNumber:
        return to_bytes(value), True


def from_bytes(data: bytes, has_long_numbers: bool) -> Json:
    """Read what `to_bytes` wrote. Floats are read several times as fast where none is long."""
    try:
        return (_EXACT_DECODER if has_long_numbers else _FLOATS_DECODER).decode(data)
    except msgspec.ValidationError:
        # msgspec counts the minus sign among an integer's 4,300 digits, and Python doesn't.
        return decode(data)


def decode(text: bytes | str) -> Json:
    """Read anyone's JSON, with all of its digits."""
    return json.loads(text, parse_float=read_number)


def with_floats(value: Json, rounded: Callable[[Decimal], float] = float) -> Json:
    """The value itself, or where it has long numbers, a copy with floats in their place."""

    def copy(member: Json) -> Json:
        if isinstance(member, dict):
            return {name: copy(each) for name, each in member.items()}
        if isinstance(member, list):
            return [copy(each) for each in member]
        return rounded(member) if isinstance(member, Decimal) else member

    return copy(value) if to_bytes_and_tell(value)[1] else value


def as_text(value: Json) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value)


def digest(*values: Json) -> str:
    """A SHA-256 that ignores key order and nothing else."""
    try:
        text = _SORTED_ENCODER.encode(values)
    except TypeError:
        text = dumps(values, **_SORTED)
    return hashlib.sha256(text.encode()).hexdigest()


def as_input(arguments: Json) -> Json:
    """What to digest for a call's arguments. The order of keys counts inside each, but not among them."""
    if not isinstance(arguments, dict):
        return arguments
    return {name: ordered(value) for name, value in arguments.items()}


def ordered(value: Json) -> Json:
    """What to digest for a value whose order of keys counts.

    Where there is only one order, that is the value itself, so what 0.2.0 stored for it is still found.
    """
    if any(isinstance(each, dict) and len(each) > 1 for level in _containers(value) for each in level):
        return {"ordered": True, "json": encode(value)}
    return value


def parse_strictly(text: bytes | str, max_depth: int, whole_as_integers: bool = False) -> Json:
    """Read a caller's JSON. NaN, lone surrogates and duplicate keys fail.

    `whole_as_integers` is for toolstash's own settings, in which 60.0 is as good as 60.
    """
    read = _whole_numbers() if whole_as_integers else _number
    try:
        value = json.loads(
            text, object_pairs_hook=_without_duplicates, parse_float=read, parse_constant=_no_constant
        )
        if depth(value) > max_depth:
            raise RecursionError
        encode(value).encode()
    except RecursionError:
        raise JsonError("it is nested too deeply") from None
    except UnicodeEncodeError:
        raise JsonError("a string holds a lone surrogate") from None
    except (ValueError, ArithmeticError) as error:
        raise JsonError(str(error)) from None
    return value


def parse_scalar(text: str) -> bool | int | float | Decimal:
    """A number or a boolean, as `parse_strictly` reads it but ten times as fast. Raises JsonError."""
    if text in ("true", "false"):
        return text == "true"
    if not (number := _NUMBER.fullmatch(text)):
        raise JsonError("it is neither a number nor a boolean")
    try:
        return _number(text) if number.lastindex else int(text)
    except (ValueError, ArithmeticError) as error:
        raise JsonError(str(error)) from None


def integer_if_whole(value: Json) -> Json:
    if isinstance(value, float | Decimal) and value == int(value):
        # By way of its digits, since the float 1e23 is not quite 10**23.
        return int(Decimal(str(value)))
    return value


def depth(value: Json) -> int:
    """How many objects and arrays the deepest member is inside."""
    return sum(1 for _ in _containers(value))


def strings(value: Json, place: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Each string value, with the path to it."""
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(member, (*place, key))


def _containers(value: Json) -> Iterator[list[Json]]:
    """The objects and arrays of each level, from the outside in."""
    level = [value]
    while containers := [member for member in level if isinstance(member, _CONTAINERS)]:
        yield containers
        level = [
            child for each in containers for child in (each.values() if isinstance(each, dict) else each)
        ]


def _without_duplicates(pairs: list[tuple[str, Json]]) -> JsonObject:
    members: JsonObject = {}
    for key, value in pairs:
        if key in members:
            raise JsonError(f"duplicate key {key[:80]!a}")
        members[key] = value
    return members


def _whole_numbers() -> Callable[[str], int | float | Decimal]:
    """`1e308` has 309 digits, so a short text could fill the memory before its size is judged."""
    digits = 0.0

    def read(text: str) -> int | float | Decimal:
        nonlocal digits
        number: int | float | Decimal = integer_if_whole(_number(text))
        digits += math.log10(abs(number) or 1) if isinstance(number, int) else 0
        if digits > limits.ARGUMENT_BYTES:
            raise JsonError("its numbers are larger than 1 MB when written in full")
        return number

    return read


def _number(text: str) -> float | Decimal:
    """One form for each number with a point or an exponent, and never that of an integer."""
    number = read_number(text)
    if not math.isfinite(number):
        raise JsonError(f"the number {text[:40]} is out of range")
    if isinstance(number, float):
        return number
    shortest = number.normalize(Context(prec=len(text)))
    return Decimal(f"{shortest}.0") if shortest.as_tuple().exponent == 0 else shortest


def _no_constant(name: str) -> None:
    raise JsonError(f"{name} is not a JSON number")


def _no_long_number(number: Decimal) -> None:
    raise _LongNumber


_CONTAINERS = (dict, list)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_COMPACT: JsonObject = {"ensure_ascii": False, "separators": (",", ":"), "allow_nan": False}
_SORTED: JsonObject = {"separators": (",", ":"), "sort_keys": True}
_COMPACT_ENCODER, _SORTED_ENCODER = json.JSONEncoder(**_COMPACT), json.JSONEncoder(**_SORTED)
_BYTES_ENCODER = msgspec.json.Encoder(decimal_format="number")
_FLOATS_ENCODER = msgspec.json.Encoder(decimal_format=_no_long_number)
_EXACT_DECODER, _FLOATS_DECODER = msgspec.json.Decoder(float_hook=read_number), msgspec.json.Decoder()
