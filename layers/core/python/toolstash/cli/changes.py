"""How two definitions of an agent differ, and how to show it."""

from collections.abc import Iterator
from difflib import unified_diff
from typing import Any, Literal, NamedTuple

from toolstash.cli.output import Styled, json_text
from toolstash.definitions.jsontext import Json, JsonObject, as_text, digest, encode
from toolstash.definitions.scope import environments_in
from toolstash.definitions.sign_in import with_same_people

_MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}
_SECTIONS = ("secrets", "caches", "jwts", "upstreams", "sign_in", "webhooks", "tools")
_SHORT = 60


class Change(NamedTuple):
    path: tuple[str, ...]
    kind: Literal["added", "removed", "changed"]
    before: Any = None
    after: Any = None

    def touches(self, other: "Change") -> bool:
        shared = min(len(self.path), len(other.path))
        return self.path[:shared] == other.path[:shared]

    def as_object(self) -> JsonObject:
        return {"place": ".".join(self.path), "kind": self.kind, "before": self.before, "after": self.after}


def changes(before: JsonObject, after: JsonObject) -> list[Change]:
    """What applying `after` would do. A cache that is given no ID keeps the one it has."""
    sections: JsonObject = {section: {} for section in _SECTIONS}
    old, new = sections | before, sections | with_same_people(after, False)
    new["caches"] = {
        name: {**cache, "id": old["caches"][name].get("id")}
        if name in old["caches"] and not cache.get("id")
        else cache
        for name, cache in new["caches"].items()
    }
    return [*_new_default_environment(old, new), *_compare(old, new, ())]


def undone(applied: JsonObject, current: JsonObject, planned: list[Change]) -> list[Change]:
    """The planned changes that fall on what has been edited since `applied`."""
    edits = changes(applied, current)
    return [change for change in planned if any(map(change.touches, edits))]


def consequences(before: JsonObject, after: JsonObject) -> Iterator[str]:
    """What going from one definition to the other does beyond what its changes show."""
    old, new = environments_in(before)[0], environments_in(after)[0]
    if old != new:
        yield (
            f"The default environment changes from {old} to {new}. "
            "Admin requests, webhook URLs and sign-ins that name no environment go there."
        )
    if before.get("accounts", "shared") != after.get("accounts", "shared"):
        yield "The change to `accounts` drops all of the agent's stored results."


def _new_default_environment(old: JsonObject, new: JsonObject) -> Iterator[Change]:
    """The first environment is the default."""
    before, after = list(old.get("environments", ())), list(new.get("environments", ()))
    if before[:1] != after[:1] and before and after and before[0] in after and after[0] in before:
        yield Change(("environments",), "changed", before, after)


def _compare(before: Json, after: Json, path: tuple[str, ...]) -> Iterator[Change]:
    is_inside_body = path[2:4] == ("http", "body") and len(path) > 4
    if is_inside_body and digest(before) == digest(after):
        # There the order of keys counts, as in a `sort`.
        if encode(before) != encode(after):
            yield Change(path, "changed", before, after)
    elif isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            if name not in after:
                yield Change((*path, name), "removed", before=before[name])
            elif name not in before:
                yield Change((*path, name), "added", after=after[name])
            else:
                yield from _compare(before[name], after[name], (*path, name))
    elif digest(before) != digest(after):
        yield Change(path, "changed", before, after)


def headline(change: Change) -> Styled:
    mark, style = _MARKS[change.kind]
    values = (
        f": {' → '.join(json_text(value, None) for value in _values(change))}" if _is_short(change) else ""
    )
    return Styled(f"{mark} {'.'.join(change.path)}{values}", style)


def details(change: Change) -> Iterator[Styled]:
    """The lines of values that are too long for the headline."""
    if _is_short(change):
        return
    before = [] if change.kind == "added" else _lines(change.before)
    after = [] if change.kind == "removed" else _lines(change.after)
    for line in list(unified_diff(before, after, lineterm="", n=2))[3:]:
        style = {"+": "green", "-": "red"}.get(line[0], "dim")
        yield Styled("      …" if line[0] == "@" else f"    {line[0]} {line[1:]}", style)


def _values(change: Change) -> list[Json]:
    return {"added": [change.after], "removed": [change.before]}.get(
        change.kind, [change.before, change.after]
    )


def _is_short(change: Change) -> bool:
    is_whole_part = len(change.path) == 2 and change.path[0] in _SECTIONS
    has_lines = any(isinstance(value, str) and "\n" in value.strip() for value in _values(change))
    length = sum(len(json_text(value, None)) for value in _values(change))
    return not is_whole_part and not has_lines and length <= _SHORT


def _lines(value: Json) -> list[str]:
    from toolstash.definitions.yamltext import dump_yaml

    return (dump_yaml(value) if isinstance(value, dict | list) else as_text(value)).splitlines()
