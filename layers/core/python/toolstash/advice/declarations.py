"""Turns what was learnt into `reads` and `writes`. It only ever adds to what the owner has declared.

A new record is named after the read that it is for. Reads that the same writes reach in the same way share
one, and where a write would still have too many, the most alike are joined, which only widens its reach.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from toolstash.advice.links import ALWAYS, PERSON, Link
from toolstash.advice.reach import Reach, is_declared
from toolstash.definitions import limits
from toolstash.definitions.models import Tool

# An array among a call's arguments gives a record for each element, so some room is left.
_MOST_RECORDS = limits.RECORDS - 5


class _Side(NamedTuple):
    tool: str
    placeholder: str


@dataclass(eq=False)
class _Record:
    readers: list[_Side]
    writers: frozenset[_Side]


@dataclass
class Declarations:
    # The reads that some write will no longer reach.
    narrowed: set[str]
    # By tool, its whole list, where that is to change.
    records: dict[str, list[str]] = field(default_factory=dict)
    # By read and write: the records that the write is to name for it.
    added: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))


def declare(
    tools: Mapping[str, Tool], reach: Mapping[str, Mapping[str, Reach]], narrowed: set[str]
) -> Declarations:
    """`reach` is by read and then by write. Only for the reads in `narrowed` does a write declare anew."""
    writes = [name for name, tool in tools.items() if tool.is_write]
    gains = [
        (read, write)
        for read in narrowed
        for write, found in reach[read].items()
        if not (found.is_always or is_declared(tools[read], tools[write]))
        # What some statements left alone says nothing of the next one.
        and not (tools[write].does_both and tools[write].writes is None)
    ]
    declaring = {name for pair in gains for name in pair}
    declaring |= {name for name, tool in tools.items() if _declared(tool) is not None}
    lists = {name: list(_declared(tool) or ()) for name, tool in tools.items() if name in declaring}
    found = Declarations({read for read, _ in gains})
    writers_of: dict[_Side, set[_Side]] = defaultdict(set)
    for read in (name for name, tool in tools.items() if not tool.is_write):
        for write in writes:
            links = _links(tools[read], tools[write], reach.get(read, {}).get(write))
            if read in declaring and write in declaring:
                for link in links:
                    if link.kind == "record":
                        lists[read].append(link.read)
                        lists[write].append(link.write)
                        found.added[read, write].append(link.write)
                    else:
                        writers_of[_Side(read, link.read)].add(_Side(write, link.write))
            elif links and is_declared(tools[read], tools[write]):
                # One of them says "none", and the other says nothing. Any record at all lets them meet.
                silent = read if read in declaring else write
                found.added[read, write].append(silent)
                lists[silent].append(silent)
    for record in _within_limit(_grouped(writers_of), lists):
        _add(record, writers_of, lists, found)
    for name, records in lists.items():
        before = _declared(tools[name])
        # An empty list would also escape the tools that declare nothing, of which nothing was learnt.
        after = list(dict.fromkeys(records)) or ([name] if before is None else [])
        if set(after) != set(before or ()):
            found.records[name] = after
    return found


def _declared(tool: Tool) -> list[str] | None:
    return tool.writes if tool.is_write else tool.reads


def _links(read: Tool, write: Tool, reach: Reach | None) -> list[Link]:
    if reach is not None:
        return [cause.link for cause in reach.causes]
    return [] if is_declared(read, write) else [ALWAYS]


def _grouped(writers_of: Mapping[_Side, set[_Side]]) -> list[_Record]:
    groups: dict[frozenset[_Side], list[_Side]] = defaultdict(list)
    for reader, writers in writers_of.items():
        groups[frozenset(writers)].append(reader)
    return [_Record(readers, writers) for writers, readers in groups.items()]


def _within_limit(records: list[_Record], lists: Mapping[str, list[str]]) -> list[_Record]:
    sides_of: dict[str, list[_Side]] = defaultdict(list)
    for side in sorted({side for record in records for side in record.writers}):
        sides_of[side.tool].append(side)
    for write, sides in sides_of.items():
        while True:
            named = [[record for record in records if side in record.writers] for side in sides]
            *others, last = max(named, key=len)
            if not others or sum(map(len, named)) + len(set(lists[write])) <= _MOST_RECORDS:
                break
            distances = [len(other.writers ^ last.writers) for other in others]
            alike = others[distances.index(min(distances))]
            alike.readers += last.readers
            alike.writers |= last.writers
            records.remove(last)
    return records


def _add(
    record: _Record, writers_of: Mapping[_Side, set[_Side]], lists: dict[str, list[str]], found: Declarations
) -> None:
    tool, placeholder = record.readers[0]
    by = "person" if placeholder == PERSON else placeholder.strip("{}")
    prefix = f"{tool}.{by}:" if placeholder else tool
    for reader in record.readers:
        lists[reader.tool].append(prefix + reader.placeholder)
        for writer in sorted(writers_of[reader]):
            found.added[reader.tool, writer.tool].append(prefix + writer.placeholder)
    for writer in sorted(record.writers):
        lists[writer.tool].append(prefix + writer.placeholder)
