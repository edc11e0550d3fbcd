"""Warns of `reads` and `writes` that would let a write pass by a result that it changes."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import Place
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import as_text
from toolstash.definitions.templates import Expression, Part, Reference, Templates
from toolstash.definitions.wording import closest, listed, preview

# A record's name or a URL, cut at its separators.
Segments: TypeAlias = tuple[str, ...]
# Stands for whatever an argument or a reference supplies.
_ANY = "\0"


class _Record(NamedTuple):
    place: Place
    template: str
    segments: Segments


def record_warnings(agent: Agent) -> Iterator[Finding]:
    readers = (name for name, tool in agent.tools.items() if not tool.as_read.is_write)
    reads = {name: _records(agent, name, "reads") for name in readers}
    writes = {name: _records(agent, name, "writes") for name, tool in agent.tools.items() if tool.is_write}
    read = [record for records in reads.values() for record in records]
    written = [record for records in writes.values() for record in records]
    written += _reported(agent)
    advice = "add it to the `writes` of each tool that changes it"
    yield from _unmatched(read, written, "is read, but no tool writes it", advice)
    advice = "add it to the `reads` of each tool that shows it"
    yield from _unmatched(written, read, "is written, but no tool reads it", advice)
    yield from _neighbours(agent, reads, writes)


def _records(agent: Agent, tool: str, field: str) -> list[_Record]:
    return _parsed(("tools", tool, field), getattr(agent.tools[tool], field), agent.templates(tool))


def _reported(agent: Agent) -> Iterator[_Record]:
    for name, webhook in agent.definition.webhooks.items():
        yield from _parsed(("webhooks", name, "records"), webhook.records, Templates(webhook.pointers, ()))


def _parsed(place: Place, written: list[str] | None, templates: Templates) -> list[_Record]:
    records = []
    for index, template in enumerate(written or ()):
        text = "".join(part if isinstance(part, str) else _ANY for part in templates.parse(template))
        records.append(_Record((*place, index), template, tuple(text.casefold().split(":"))))
    return records


def _unmatched(records: list[_Record], others: list[_Record], fault: str, advice: str) -> Iterator[Finding]:
    templates = {other.segments: other.template for other in others}
    # Arguments go by different names in different tools, so nearness is judged without them.
    by_text = {":".join(segments): template for segments, template in templates.items()}
    for place, template, segments in records:
        # A tool that names only itself meets just the tools that declare nothing, and means to.
        if template == place[1]:
            continue
        if segments not in templates and not any(_may_be_one_record(segments, each) for each in templates):
            near = closest(":".join(segments), by_text)
            ending = f"did you mean {preview(by_text[near])}?" if near else advice
            yield Finding(place, f"{preview(template)} {fault}; {ending}")


def _may_be_one_record(one: Segments, other: Segments) -> bool:
    if (_ANY,) in (one, other):
        return True
    return len(one) == len(other) and all(map(_may_be_equal, one, other))


def _may_be_equal(one: str, other: str) -> bool:
    """Judged by the fixed text at either end."""
    if _ANY not in one:
        one, other = other, one
    if _ANY not in one:
        return one == other
    start, *_, end = one.split(_ANY)
    if _ANY not in other:
        return other.startswith(start) and other.endswith(end)
    other_start, *_, other_end = other.split(_ANY)
    starts_agree = start.startswith(other_start) or other_start.startswith(start)
    return starts_agree and (end.endswith(other_end) or other_end.endswith(end))


def _neighbours(
    agent: Agent, reads: dict[str, list[_Record]], writes: dict[str, list[_Record]]
) -> Iterator[Finding]:
    """Only tools that declare their records count: where one doesn't, the write reaches the read anyway."""
    paths = {name: _path(agent, name, tool.http.url) for name, tool in agent.tools.items() if tool.http}
    readers = {
        name: tool.http.method
        for name, tool in agent.tools.items()
        if tool.http and tool.reuse and tool.reads is not None and not agent.makes_credential(name)
    }
    gets = [name for name, tool in agent.tools.items() if tool.http and tool.http.method == "GET"]
    for writer, written in writes.items():
        tool = agent.tools[writer]
        if not tool.http or tool.writes is None:
            continue
        path = paths[writer]
        missed = [
            reader
            for reader, method in readers.items()
            if _is_near(path, paths[reader], method)
            and not any(_may_be_one_record(a.segments, b.segments) for a in written for b in reads[reader])
        ]
        # A POST to a list that it reaches adds an item, and leaves those that were there as they are.
        if tool.http.method == "POST" and any(paths[name] == path and name not in missed for name in gets):
            missed = [reader for reader in missed if not _is_in_item_of(path, paths[reader])]
        if missed:
            yield Finding(
                ("tools", writer, "writes"),
                f"shares no record with {listed(missed)}, whose URL lies at, under or above this tool's, "
                "so those results would outlive this write; name one record in both",
            )


def _is_in_item_of(collection: Segments, read: Segments) -> bool:
    return _ANY not in collection[-1] and read[len(collection) :][:1] == (_ANY,)


def _is_near(write: Segments, read: Segments, read_method: str) -> bool:
    # One endpoint that takes queries and changes alike, as with GraphQL, says nothing about their data.
    if write == read and read_method not in ("GET", "HEAD"):
        return False
    # Nor does a bare origin, which lies above everything.
    if (len(write) == 1) != (len(read) == 1):
        return False
    return all(map(_may_be_equal, write, read))


def _path(agent: Agent, tool: str, url: str) -> Segments:
    """The origin and the path's segments, as in the first environment."""
    text = "".join(_in_url(agent, part) for part in agent.templates(tool).parse_url(url))
    segments = re.split("[?#]", text)[0].casefold().split("://")[-1].split("/")
    # `/orders.json` lists what `/orders/1.json` shows.
    return tuple(segment.removesuffix(".json") for segment in segments if segment)


def _in_url(agent: Agent, part: Part) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, Reference):
        variables = next(iter(agent.environments.values()))
        return as_text(variables[part.name]) if part.kind == "var" else f"<{part.kind} {part.name}>"
    operator = part.text[:1] if isinstance(part, Expression) else ""
    return operator + _ANY if operator in ("/", "?", "#") else _ANY
