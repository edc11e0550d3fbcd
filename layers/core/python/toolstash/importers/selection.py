"""From all that a source offers to the tools that a user gets: selected, named, classed and checked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from toolstash.admin_models import Selected
from toolstash.definitions import checks, limits
from toolstash.definitions.checks.names import hint
from toolstash.definitions.effects import changes_by_itself
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import JsonObject, size_of, strings
from toolstash.definitions.wording import listed, preview
from toolstash.importers.names import distinct_names
from toolstash.importers.offers import Candidate, CannotImport, Offer, Skipped
from toolstash.importers.read_rules import suggested_rule
from toolstash.protocol.model_text import GET_CALL_RESULT

_SECRET = re.compile(r"\$\{secret:([^{}]*)\}")
_LARGEST_NAMED = 5


@dataclass(frozen=True)
class Selection:
    # Globs, matched against a tool's name here, with or without the prefix, and its name in the source.
    only: Sequence[str] = ()
    excluded: Sequence[str] = ()
    tags: Sequence[str] = ()
    prefix: str = ""
    # The ttl to give the read-only tools.
    reuse: int | None = None
    # Whether they start in shadow mode, for which the default ttl will do.
    shadow: bool = False


@dataclass(frozen=True)
class Import:
    tools: dict[str, JsonObject]
    skipped: list[Skipped]
    upstreams: dict[str, JsonObject]
    secrets: dict[str, JsonObject]
    notes: list[str]
    tags: dict[str, tuple[str, ...]] = field(repr=False)

    @property
    def read_only(self) -> list[str]:
        return [name for name, tool in self.tools.items() if tool.get("read_only")]

    def report(self) -> Selected:
        return {
            "imported": list(self.tools),
            "skipped": [{"name": each.name, "reason": each.reason} for each in self.skipped],
            "read_only": self.read_only,
            "notes": self.notes,
        }


def select(offer: Offer, selection: Selection) -> Import:
    """Raises CannotImport if no tool is left."""
    # All are named before any is left out, so that a tool's name doesn't depend on the selection.
    names = distinct_names([selection.prefix + entry.name for entry in offer.entries], [GET_CALL_RESULT])
    entries = dict(zip(names, offer.entries, strict=True))
    chosen = {name: entry for name, entry in entries.items() if _is_selected(name, entry, selection)}
    candidates = {name: entry for name, entry in chosen.items() if isinstance(entry, Candidate)}
    tools = {name: _classed(candidate, selection) for name, candidate in candidates.items()}
    reasons = {name: entry.reason for name, entry in chosen.items() if isinstance(entry, Skipped)}
    reasons |= _faults(list(tools.items()), offer)
    tools = {name: tool for name, tool in tools.items() if name not in reasons}
    skipped = [Skipped(name, reasons[name]) for name in chosen if name in reasons]
    notes = [*_idle_filters(entries, selection), *offer.notes]
    notes += [f"{name}: {note}" for name in tools for note in candidates[name].notes]
    notes += [f"{name}: {note}" for name in tools if (note := suggested_rule(candidates[name]))]
    if selection.reuse or selection.shadow:
        notes += _withheld_reuse({name: candidates[name] for name in tools})
    if not tools:
        raise CannotImport(_why_nothing(entries, selection, skipped))
    upstreams, secrets = needed_by(list(tools.values()), offer.upstreams, offer.secrets)
    # People are asked for no more than the chosen tools need.
    scopes = sorted({scope for name in tools for scope in candidates[name].scopes})
    for name, upstream in upstreams.items():
        if scopes and "oauth" in upstream:
            upstreams[name] = upstream | {"oauth": upstream["oauth"] | {"scopes": scopes}}
    return Import(tools, skipped, upstreams, secrets, notes, {name: entries[name].tags for name in tools})


def needed_by(
    tools: list[JsonObject], upstreams: dict[str, JsonObject], secrets: dict[str, JsonObject]
) -> tuple[dict[str, JsonObject], dict[str, JsonObject]]:
    """Those of the upstreams and secrets that the tools name."""
    kinds = [tool[kind] for tool in tools for kind in ("http", "mcp") if kind in tool]
    named = {kind.get("upstream") for kind in kinds}
    upstreams = {name: upstream for name, upstream in upstreams.items() if name in named}
    used = {name for _, text in strings([kinds, upstreams]) for name in _SECRET.findall(text)}
    return upstreams, {name: secret for name, secret in secrets.items() if name in used}


def require_fit(tools: dict[str, JsonObject], others: JsonObject | None = None) -> None:
    """Raises CannotImport if an agent can't hold these tools, beside the `others` that it has."""
    sizes = {name: size_of({name: tool}) for name, tool in ((others or {}) | tools).items()}
    if len(sizes) > limits.TOOLS:
        excess = f"{len(sizes)} tools, and may have {limits.TOOLS}"
    elif sum(sizes.values()) > limits.DEFINITION_BYTES:
        excess = f"{sum(sizes.values()) / limits.MEBIBYTE:.1f} MB of tools, and may have 4 MB"
    else:
        return
    raise CannotImport(
        f"The agent would have {excess}. Select fewer, by name or by tag. The largest are {_largest(tools)}."
    )


def _largest(tools: dict[str, JsonObject]) -> str:
    sizes = sorted(((size_of(tool), name) for name, tool in tools.items()), reverse=True)
    return ", ".join(f"{name} ({size / 1024:,.1f} KB)" for size, name in sizes[:_LARGEST_NAMED])


def _is_selected(name: str, entry: Candidate | Skipped, selection: Selection) -> bool:
    def matches(globs: Sequence[str]) -> bool:
        return any(_matches(glob, name, entry, selection) for glob in globs)

    return (
        (not selection.only or matches(selection.only))
        and (not selection.tags or any(_has_tag(entry, tag) for tag in selection.tags))
        and not matches(selection.excluded)
    )


def _matches(glob: str, name: str, entry: Candidate | Skipped, selection: Selection) -> bool:
    return any(fnmatchcase(each, glob) for each in (name, name.removeprefix(selection.prefix), entry.name))


def _has_tag(entry: Candidate | Skipped, tag: str) -> bool:
    return tag.casefold() in map(str.casefold, entry.tags)


def _idle_filters(entries: dict[str, Candidate | Skipped], selection: Selection) -> Iterator[str]:
    for glob in (*selection.only, *selection.excluded):
        if not any(_matches(glob, name, entry, selection) for name, entry in entries.items()):
            yield f"No name matches {preview(glob)}{hint(glob, entries)}"
    tags = sorted({tag for entry in entries.values() for tag in entry.tags})
    for tag in selection.tags:
        if not any(_has_tag(entry, tag) for entry in entries.values()):
            yield f"Nothing has the tag {preview(tag)}{hint(tag, tags)}"


def _classed(candidate: Candidate, selection: Selection) -> JsonObject:
    tool = candidate.tool | {"read_only": candidate.is_read}
    reuse: JsonObject = {}
    if selection.reuse:
        reuse["ttl"] = selection.reuse
    if selection.shadow:
        reuse["mode"] = "shadow"
    if reuse and candidate.is_read and not changes_by_itself(candidate.name):
        tool["reuse"] = reuse
    return tool


def _withheld_reuse(candidates: dict[str, Candidate]) -> Iterator[str]:
    """Why the tools that their source gives as reads didn't all get the reuse that was asked for."""
    if writes := [name for name, each in candidates.items() if each.claims_read_only and not each.is_read]:
        yield (
            f"Taken as writes, for what their names or descriptions say: {listed(writes)}. "
            "Say `read_only: true` of any that changes nothing."
        )
    momentary = [name for name, each in candidates.items() if each.is_read and changes_by_itself(each.name)]
    if momentary:
        yield f"Not reused, since their names say that they change by themselves: {listed(momentary)}."


def _faults(tools: list[tuple[str, JsonObject]], offer: Offer) -> dict[str, str]:
    """By tool, why it fails its check. A batch that fails is halved, so that a bad tool costs only itself."""
    if len(tools) <= limits.TOOLS:
        if not (tools and (finding := _first_finding(dict(tools), offer))):
            return {}
        if len(tools) == 1:
            return {tools[0][0]: str(Finding(finding.place[2:], finding.message))}
    middle = len(tools) // 2
    return _faults(tools[:middle], offer) | _faults(tools[middle:], offer)


def _first_finding(tools: dict[str, JsonObject], offer: Offer) -> Finding | None:
    upstreams, secrets = needed_by(list(tools.values()), offer.upstreams, offer.secrets)
    # The real URL may be missing still, or use the agent's variables.
    upstreams = {
        name: each if "server" in each else each | {"url": "https://host"} for name, each in upstreams.items()
    }
    try:
        checks.check({"agent": "trial", "upstreams": upstreams, "secrets": secrets, "tools": tools})
    except Invalid as invalid:
        return invalid.findings[0]
    return None


def _why_nothing(
    entries: dict[str, Candidate | Skipped], selection: Selection, skipped: list[Skipped]
) -> str:
    if not entries:
        return "The source describes no tools."
    if not skipped:
        return " ".join(["The selection leaves no tool.", *_idle_filters(entries, selection)])
    others = f" ({len(skipped) - 1} more were skipped too)" if skipped[1:] else ""
    return f"Nothing could be imported. {skipped[0].name}: {skipped[0].reason}{others}."
