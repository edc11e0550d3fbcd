"""`include`: parts of a definition in other files, with the agent file's settings laid over them."""

from collections.abc import Iterator, Mapping, Sequence

from toolstash.definitions.base import Place
from toolstash.definitions.checks.names import hint
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.models import KINDS
from toolstash.definitions.wording import kind_of, listed

SECTIONS = ("tools", "upstreams", "secrets", "caches", "jwts")


def combine(own: JsonObject, included: Sequence[JsonObject]) -> JsonObject:
    """One whole definition, from documents that have passed the checks below."""
    whole = {key: value for key, value in own.items() if key != "include"}
    for section in SECTIONS:
        parts, settings = _parts(included, section), own.get(section) or {}
        if not parts or not isinstance(settings, dict):
            continue
        whole[section] = parts | settings
        for name in parts.keys() & settings.keys():
            if settings[name] is None:
                del whole[section][name]
            else:
                whole[section][name] = merge_patch(parts[name], _displacing(parts[name], settings[name]))
    return whole


def merge_patch(target: Json, patch: Json) -> Json:
    """RFC 7396: objects are merged, anything else is replaced, and null removes."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for name, member in patch.items():
        if member is None:
            merged.pop(name, None)
        else:
            merged[name] = merge_patch(merged.get(name), member)
    return merged


def check_list(names: Json) -> Iterator[Finding]:
    if names is not None and not isinstance(names, list):
        yield Finding(("include",), "must be a list of files, such as [shop.tools.yaml]")
        return
    for index, name in enumerate(names or ()):
        if not isinstance(name, str) or not name.isprintable():
            yield Finding(("include", index), "must be a file's path")


def check_included(document: Json, earlier: Mapping[str, JsonObject]) -> Iterator[Finding]:
    """`earlier` has the files that were included before this one, by their paths."""
    if not isinstance(document, dict):
        yield Finding((), f"an included file is an object with `tools`, not {kind_of(document)}")
        return
    for key, parts in document.items():
        if key.startswith("x-") or (key in SECTIONS and parts is None):
            continue
        if key not in SECTIONS:
            yield Finding((key,), f"belongs in the agent file: an included one has only {listed(SECTIONS)}")
        elif not isinstance(parts, dict):
            yield Finding((key,), f"must be an object (got {kind_of(parts)})")
        else:
            for path, other in earlier.items():
                for name in (name for name in parts if name in (other.get(key) or ())):
                    yield Finding((key, name), f"is in {path} too")


def check_overlays(own: JsonObject, included: Sequence[JsonObject]) -> Iterator[Finding]:
    tools, settings_by_name = _parts(included, "tools"), own.get("tools")
    for name, settings in settings_by_name.items() if isinstance(settings_by_name, dict) else ():
        given = settings if isinstance(settings, dict) else {}
        if name not in tools:
            # A misspelt kind is better explained by the usual check.
            if not any(
                isinstance(given.get(field), dict) for field in given.keys() - {"reuse", "parameters"}
            ):
                kinds = listed([kind.name for kind in KINDS.values()])
                advice = hint(name, tools, f"a tool of your own needs one of {kinds}")
                yield Finding(("tools", name), f"is not an included tool{advice}")
        elif _reuses_a_write(tools[name], given):
            advice = "if it changes nothing, say `read_only: true` too"
            yield Finding(("tools", name, "reuse"), f"is for a tool that is included as a write; {advice}")


def steps_present(document: Json, place: Place) -> int:
    """How far the document goes along the way to a place."""
    for count, step in enumerate(place):
        members = dict(enumerate(document)) if isinstance(document, list) else document
        if not isinstance(members, dict) or step not in members:
            return count
        document = members[step]
    return len(place)


def _parts(documents: Sequence[JsonObject], section: str) -> JsonObject:
    return {name: part for document in documents for name, part in (document.get(section) or {}).items()}


def _displacing(included: Json, settings: Json) -> Json:
    """With a null for each included setting that these rule out."""
    if not isinstance(settings, dict):
        return settings
    does_both = isinstance(merge_patch(included, settings).get("read_only"), dict)
    if not does_both and (settings.get("writes") is not None or settings.get("read_only") is False):
        return dict.fromkeys(["reuse"] if _is_marked_a_write(included) else ["reuse", "read_only"]) | settings
    if isinstance(reuse := settings.get("reuse"), dict) and reuse.get("cache"):
        return settings | {"reuse": {"ttl": None} | reuse}
    return settings


def _reuses_a_write(tool: Json, settings: JsonObject) -> bool:
    return _is_marked_a_write(tool) and settings.get("reuse") is not None and "read_only" not in settings


def _is_marked_a_write(tool: Json) -> bool:
    return isinstance(tool, dict) and tool.get("read_only") is False
