"""Which stamps a read depends on, and which a write moves. A write reaches a read where they meet."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import product
from math import prod

from toolstash.definitions import limits
from toolstash.definitions.jsontext import as_text, digest
from toolstash.definitions.scope import Scope
from toolstash.definitions.templates import Expander, Part
from toolstash.rules.basis import SHARED_STAMP, STAMP

ANY_WRITE, UNDECLARED_WRITE = "any", "undeclared"
# A write of unknown outcome may land 30 s after its timeout; the rest allows for clocks that differ.
IN_FLIGHT_SECONDS = 32
# Longer names aren't worth their memory.
_LONGEST_REMEMBERED = 200


def stamps_read(records: list[str] | None, prefixes: Iterable[str]) -> list[str]:
    """`prefixes` says whose stamps: STAMP for the account's, SHARED_STAMP for the environment's."""
    names = [ANY_WRITE] if records is None else [UNDECLARED_WRITE, *_stamps_of(records)] if records else []
    return [prefix + name for prefix in prefixes for name in names]


def stamps_written(records: list[str] | None, prefix: str) -> list[str]:
    if records is None or len(set(records)) > limits.RECORDS:
        return [prefix + ANY_WRITE, prefix + UNDECLARED_WRITE]
    return [prefix + name for name in (ANY_WRITE, *_stamps_of(records))] if records else []


def is_any_write(dependency: str) -> bool:
    return dependency in (STAMP + ANY_WRITE, SHARED_STAMP + ANY_WRITE)


def stamp_owner(name: str, scope: Scope) -> tuple[str, ...]:
    """The environment or the account that a stamp of this name belongs to."""
    return scope[: 1 if name.startswith(SHARED_STAMP) else 2]


def name_records(templates: list[str] | None, expander: Expander) -> list[str] | None:
    """The records of one call; None where it can't name them all, which makes it undeclared."""
    return None if templates is None else name_parsed(map(expander.templates.parse, templates), expander)


def name_parsed(templates: Iterable[Sequence[Part]], expander: Expander) -> list[str] | None:
    """As `name_records`, for templates that have been parsed."""
    records: set[str] = set()
    for parts in templates:
        choices = [spellings(expander.part(part)) for part in parts]
        if not 0 < prod(map(len, choices)) <= limits.RECORDS:
            return None
        records.update(map("".join, product(*choices)))
    return sorted(records) if len(records) <= limits.RECORDS else None


def spellings(value: object) -> set[str]:
    """What a value stands for in a record's name: one text, one for each element, or none."""
    if isinstance(value, str):
        return {value.casefold()}
    # To many APIs a null or an empty list of IDs means "all", and an object may hold any number of IDs.
    elements = value if isinstance(value, list) else [value]
    if not all(isinstance(element, str | int | float | Decimal) for element in elements):
        return set()
    return {as_text(_whole(element)).casefold() for element in elements}


def _whole(value: object) -> object:
    """Unlike an argument, a cache's value may spell 42 as 42.0."""
    return int(value) if isinstance(value, float | Decimal) and value == int(value) else value


def _stamps_of(records: Iterable[str]) -> list[str]:
    return sorted({(_known_stamp if len(each) <= _LONGEST_REMEMBERED else _stamp)(each) for each in records})


def _stamp(record: str) -> str:
    return digest(record.casefold())[:20]


_known_stamp = lru_cache(maxsize=8192)(_stamp)
