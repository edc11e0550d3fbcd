"""Making the calls both ways, and saying how the two runs differ."""

from contextlib import ExitStack
from itertools import zip_longest
from typing import NamedTuple

from tests.differential.book import READS, WRITES, exactly
from tests.support.front import client_of


class Observed(NamedTuple):
    """All that a run shows. Each member is a list of lines."""

    answers: list
    # In order, with every repeat.
    writes_received: list
    # A hit spares the tool a repeat, and reads go side by side. So neither their number nor order counts.
    reads_received: list
    final_state: list


class Comparison(NamedTuple):
    # By member of `Observed`: the first line that differs, as it is directly and through toolstash.
    differences: dict
    runs_saved: int


def compare(way_class, stack, turns, is_singly):
    with ExitStack() as closing:
        way = way_class(stack, closing.enter_context(client_of(stack)), closing)
        direct = _observed(way, turns, lambda owner, calls: [way.direct(owner, each) for each in calls])
        way.start_anew()
        if is_singly:
            cached = _observed(way, turns, lambda owner, calls: [way.through(owner, each) for each in calls])
        else:
            cached = _observed(way, turns, way.in_one_turn)
    differences = {
        name: next(pair for pair in zip_longest(expected, found) if pair[0] != pair[1])
        for name, expected, found in zip(Observed._fields, direct, cached, strict=True)
        if expected != found
    }
    return Comparison(
        differences, len(direct.answers) - sum(len(book.received) for book in way.books.values())
    )


def _observed(way, turns, make):
    answers = [
        f"{owner} {asked.tool} {exactly(asked.arguments)} -> {exactly(answer)}"
        for owner, calls in turns
        for asked, answer in zip(calls, make(owner, calls), strict=True)
    ]
    received = [(owner, *call) for owner, book in way.books.items() for call in book.received]
    return Observed(
        answers,
        [" ".join(each) for each in received if each[1] in WRITES],
        sorted({" ".join(each) for each in received if each[1] in READS}),
        [exactly(book.contacts) for book in way.books.values()],
    )
