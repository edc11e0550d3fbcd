"""Which stamps a read depends on, and which a write moves. A write reaches a read where they meet."""

from collections.abc import Iterable
from decimal import Decimal
from itertools import product
from math import prod

from toolstash.definitions import limits
from toolstash.definitions.jsontext import as_text, digest
from toolstash.definitions.templates import Expander

_ANY_WRITE, _UNDECLARED_WRITE = "any", "undeclared"


def stamps_read(records: list[str] | None, prefixes: Iterable[str]) -> list[str]:
    """`prefixes` says whose stamps: STAMP for the account's, SHARED_STAMP for the environment's."""
    names = [_ANY_WRITE] if records is None else [_UNDECLARED_WRITE, *_stamps_of(records)] if records else []
    return [prefix + name for prefix in prefixes for name in names]


def stamps_written(records: list[str] | None, prefix: str) -> list[str]:
    if records is None or len(set(records)) > limits.RECORDS:
        return [prefix + _ANY_WRITE, prefix + _UNDECLARED_WRITE]
    return [prefix + name for name in (_ANY_WRITE, *_stamps_of(records))] if records else []


def name_records(templates: list[str] | None, expander: Expander) -> list[str] | None:
    """The records of one call; None where it can't name them all, which makes it undeclared."""
    if templates is None:
        return None
    records: set[str] = set()
    for template in templates:
        choices = [_choices(expander.part(part)) for part in expander.templates.parse(template)]
        if not 0 < prod(map(len, choices)) <= limits.RECORDS:
            return None
        records.update("".join(pieces) for pieces in product(*choices))
    return sorted(records) if len(records) <= limits.RECORDS else None


def _choices(value: object) -> set[str]:
    # To many APIs a null or an empty list of IDs means "all", and an object may hold any number of IDs.
    elements = value if isinstance(value, list) else [value]
    if not all(isinstance(element, str | int | float | Decimal) for element in elements):
        return set()
    return {as_text(_whole(element)).casefold() for element in elements}


def _whole(value: object) -> object:
    """Unlike an argument, a cache's value may spell 42 as 42.0."""
    return int(value) if isinstance(value, float | Decimal) and value == int(value) else value


def _stamps_of(records: Iterable[str]) -> list[str]:
    return sorted({digest(record.casefold())[:20] for record in records})
