"""Learns how each write tool reaches one read tool.

Every link starts out assumed. First each change is blamed on the link that explains it best. A link is then
given up only if it got no blame, and writes that matched it and no narrower link were seen to do no harm.
Where both tools declare their records the owner's word stands, and only what explains a change is added.
"""

from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

from toolstash.advice.links import ALWAYS, Kind, Link, Links
from toolstash.advice.sightings import RepeatSet, Sighting, Sightings, Writes
from toolstash.definitions.models import Tool

# How often a thing must have been seen to count as known.
ENOUGH = 3
# Long gaps hold both more writes and more changes, which flatters a wide link.
_WEIGHTS: dict[Kind, float] = {"record": 1.2, "argument": 1, "person": 0.9, "always": 0.7}
_OTHER_ACCOUNT_WEIGHT = 0.95
_RELIABLY = 0.75
# Against `accounts: separate`, another account's write must change the result at least this often.
_LEAST_RATE_ACROSS_ACCOUNTS = 0.5


class Cause(NamedTuple):
    """A link that is kept, with the repeats that had such a write between their runs."""

    link: Link
    is_blamed: bool
    changed: RepeatSet
    held: RepeatSet


class Reach(NamedTuple):
    # None at all where the write never reaches the read.
    causes: list[Cause]
    # The repeats that held although the tool had written, outside those links.
    harmless: int = 0
    # How many of those were another tool's.
    borrowed: int = 0
    # The repeats that held although such a write in another account matched.
    harmless_from_others: int = 0

    @property
    def is_always(self) -> bool:
        return any(cause.link == ALWAYS for cause in self.causes)


@dataclass
class Findings:
    """What the history says of one read tool."""

    # By write tool. Where both declare their records, it holds only what they lack.
    reach: dict[str, Reach] = field(default_factory=dict)
    # Changes that no write explains.
    unexplained: RepeatSet = 0
    # Changes that are blamed on a write which shared a record or an argument with the read.
    expected: RepeatSet = 0
    # Changes that only another account's write explains; and repeats that held in spite of one.
    changed_by_others: RepeatSet = 0
    held_despite_others: RepeatSet = 0
    is_changed_by_writes: bool = False


class _Suspect(NamedTuple):
    # None for all writes that the declarations already cover.
    write: str | None
    link: Link
    seen: Sighting


def is_declared(read: Tool, write: Tool) -> bool:
    """Whether the owner has said how this write reaches this read."""
    return [] in (read.reads, write.writes) or None not in (read.reads, write.writes)


def learn(read: str, sightings: Sightings, writes: Writes, links: Links) -> Findings:
    snapshot = writes.snapshot
    tool, is_shared = snapshot.tools[read], snapshot.definition.accounts == "shared"
    # A composite has its nested calls' records. A result that all accounts share can have none of one's own.
    takes_records = not tool.kind.is_composite and (is_shared or links.widest_share(read) != "environment")
    given = sightings.of_any_write() if tool.kind.is_composite else sightings.of_declarations()
    suspects = {
        write: [_Suspect(write, link, sightings.of_link(write, link)) for link in links.between(read, write)]
        for write in (writes.tools if takes_records else ())
    }
    open_changes = sightings.changed & ~(given.anywhere if is_shared else given.own)
    everyone = [_Suspect(None, ALWAYS, given), *(each for group in suspects.values() for each in group)]
    blame = _Blame(everyone, open_changes, sightings.held, is_shared)

    narrow = [suspect for suspect in blame.blamed if suspect.link.is_narrow]
    found = Findings(unexplained=blame.unexplained, expected=sightings.changed & _union(narrow))
    for write, group in suspects.items():
        if is_declared(tool, snapshot.tools[write]):
            found.reach[write] = _missing(group, blame, sightings, open_changes)
        else:
            is_blind = links.is_blind(read) or links.is_blind(write)
            found.reach[write] = _narrowest(group, blame, sightings, is_blind)
    own, anywhere = given.own, given.anywhere
    for suspect in blame.blamed:
        own, anywhere = own | suspect.seen.own, anywhere | suspect.seen.anywhere
    found.changed_by_others = sightings.changed & anywhere & ~own & ~blame.unexplained
    found.held_despite_others = sightings.held & anywhere & ~own
    found.is_changed_by_writes = bool(sightings.changed & own)
    return found


class _Blame:
    """Takes the suspect after which the result changed most reliably, until every change has one."""

    def __init__(
        self, suspects: list[_Suspect], changes: RepeatSet, held: RepeatSet, is_shared: bool
    ) -> None:
        self.blamed: list[_Suspect] = []
        # Changes whose cause was seen too seldom to clear the other writes that were there.
        self.doubtful = changes
        self._held, self._is_shared = held, is_shared
        while ranked := [each for suspect in suspects for each in self._scores(suspect, changes)]:
            _, seen, best = max(ranked, key=lambda each: (each[0], -each[1].bit_count()))
            if (seen & changes).bit_count() >= ENOUGH:
                self.doubtful &= ~seen
            self.blamed.append(best)
            changes &= ~seen
            suspects = [suspect for suspect in suspects if suspect.seen.anywhere & changes]
        self.unexplained = changes

    def _scores(self, suspect: _Suspect, changes: RepeatSet) -> list[tuple[float, RepeatSet, _Suspect]]:
        scores = []
        for seen, is_own in ((suspect.seen.own, True), (suspect.seen.anywhere, False)):
            changed, held = (seen & changes).bit_count(), (seen & self._held).bit_count()
            if changed and (
                is_own or self._is_shared or changed >= _LEAST_RATE_ACROSS_ACCOUNTS * (changed + held)
            ):
                weight = _WEIGHTS[suspect.link.kind] * (1 if is_own else _OTHER_ACCOUNT_WEIGHT)
                # The 1 ranks nine changes of nine above one of one.
                scores.append((weight * changed / (changed + held + 1), seen, suspect))
        return scores


def _narrowest(group: list[_Suspect], blame: _Blame, sightings: Sightings, is_blind: bool) -> Reach:
    """Only a write of the read's own account can clear a link: another account may have other data."""
    kept = [suspect for suspect in group if suspect in blame.blamed]
    # A write that changes only some of a person's results picks them by something that no argument shows.
    if any(each.link.kind == "person" and _rate(each, sightings) < _RELIABLY for each in kept):
        kept.append(group[-1])
    for suspect in sorted(group, key=lambda each: (not each.link.is_narrow, each.seen.own.bit_count())):
        beyond = suspect.seen.own & ~_union(_likely(kept, blame))
        if suspect not in kept and (is_blind or not _is_harmless(suspect, beyond, blame, sightings)):
            kept.append(suspect)
    from_others = reduce(or_, (each.seen.anywhere for each in kept), 0) & ~_union(kept) & sightings.held
    if any(suspect.link == ALWAYS for suspect in kept):
        culprit = next((suspect for suspect in kept if suspect in blame.blamed), None)
        cause = _cause(culprit or group[-1], culprit is not None, sightings.changed, sightings)
        return Reach([cause._replace(link=ALWAYS)], harmless_from_others=from_others.bit_count())
    causes = [_cause(suspect, suspect in blame.blamed, sightings.changed, sightings) for suspect in kept]
    harmless = group[-1].seen.own & sightings.held & ~_union(_likely(kept, blame))
    borrowed = harmless & ~sightings.unborrowed
    return Reach(causes, harmless.bit_count(), borrowed.bit_count(), from_others.bit_count())


def _rate(suspect: _Suspect, sightings: Sightings) -> float:
    seen = suspect.seen.own or suspect.seen.anywhere
    return (seen & sightings.changed).bit_count() / seen.bit_count()


def _likely(kept: list[_Suspect], blame: _Blame) -> list[_Suspect]:
    """A write that matched one of these and did no harm may have done nothing at all, so it shows nothing."""
    return [suspect for suspect in kept if suspect.link.is_narrow or suspect in blame.blamed]


def _is_harmless(suspect: _Suspect, beyond: RepeatSet, blame: _Blame, sightings: Sightings) -> bool:
    """Enough different writes, and not all within one repeat: those may be retries that did nothing."""
    needed = ENOUGH * (1 + (beyond & blame.doubtful).bit_count())
    repeats_needed = needed if suspect.link.is_narrow else needed - 1
    held, repeats, writes = beyond & sightings.held, set(), set()
    # Other tools' repeats can only confirm what its own suggest, and only of a wide link.
    if suspect.link.is_narrow or not held & sightings.unborrowed:
        held &= sightings.unborrowed
    for repeat, write in sightings.pairs(suspect.write or "", suspect.link, held):
        repeats.add(repeat)
        writes.add(write)
        if len(writes) >= needed and len(repeats) >= repeats_needed:
            return True
    return False


def _missing(group: list[_Suspect], blame: _Blame, sightings: Sightings, open_changes: RepeatSet) -> Reach:
    """The links that got the blame, and the read's own records where the write could as well have had it."""
    kept = [suspect for suspect in group if suspect in blame.blamed]
    for suspect in (each for each in group if each.link.kind == "record" and each not in kept):
        beyond = suspect.seen.own & ~_union(kept)
        if (beyond & sightings.held).bit_count() < ENOUGH * (beyond & blame.doubtful).bit_count():
            kept.append(suspect)
    return Reach([_cause(suspect, suspect in blame.blamed, open_changes, sightings) for suspect in kept])


def _cause(suspect: _Suspect, is_blamed: bool, changes: RepeatSet, sightings: Sightings) -> Cause:
    seen = suspect.seen.own if suspect.seen.own & changes else suspect.seen.anywhere
    return Cause(suspect.link, is_blamed, seen & changes, seen & sightings.held)


def _union(suspects: list[_Suspect]) -> RepeatSet:
    return reduce(or_, (suspect.seen.own for suspect in suspects), 0)
