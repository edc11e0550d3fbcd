"""`include`: parts of a definition in other files, with the agent file's settings laid over them."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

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
        globs = globs_in(settings) if section == "tools" else {}
        whole[section] = parts | {name: part for name, part in settings.items() if name not in globs}
        for name, part in parts.items():
            overlays = [settings[key] for key in keys_laid_over(name, settings, globs)]
            if overlays and overlays[-1] is None:
                del whole[section][name]
            else:
                whole[section][name] = _laid_over(part, overlays)
    return whole


def globs_in(tools: Json) -> JsonObject:
    """Those of an agent file's `tools` whose key is a glob."""
    members = tools.items() if isinstance(tools, dict) else ()
    return {key: settings for key, settings in members if any(sign in key for sign in "*?[")}


def keys_laid_over(name: str, settings: JsonObject, globs: JsonObject) -> list[str]:
    """In the order in which they apply: the globs as they are written, and then the name itself."""
    matching = [glob for glob in globs if fnmatchcase(name, glob)]
    return [*matching, name] if name in settings else matching


def _laid_over(part: Json, overlays: Sequence[Json]) -> Json:
    """A null that something follows removes nothing, so a name can spare its tool from a glob."""
    for overlay in overlays:
        if overlay is not None:
            part = merge_patch(part, _displacing(part, overlay))
    return part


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
    if not isinstance(settings_by_name, dict):
        return
    globs = globs_in(settings_by_name)
    for name, settings in settings_by_name.items():
        if name in globs:
            if not any(fnmatchcase(tool, name) for tool in tools):
                advice = hint(name, tools) or "; a glob is only for the tools of the files under `include`"
                yield Finding(("tools", name), f"matches no included tool{advice}")
        elif name not in tools and not _may_have_a_kind(settings):
            kinds = listed([kind.name for kind in KINDS.values()])
            advice = hint(name, tools, f"a tool of your own needs one of {kinds}")
            yield Finding(("tools", name), f"is not an included tool{advice}")
    for name, tool in tools.items():
        keys = keys_laid_over(name, settings_by_name, globs)
        if key := _reuses_a_write(tool, {key: settings_by_name[key] for key in keys}):
            which = "a tool that" if key == name else f"{name}, which"
            advice = "if it changes nothing, say `read_only: true` too"
            yield Finding(("tools", key, "reuse"), f"is for {which} is included as a write; {advice}")


def _may_have_a_kind(settings: Json) -> bool:
    """A misspelt kind is better explained by the usual check."""
    given = settings if isinstance(settings, dict) else {}
    return any(
        isinstance(given[field], dict) for field in given.keys() - {"reuse", "parameters", "read_only"}
    )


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


def _reuses_a_write(tool: Json, overlays: JsonObject) -> str | None:
    """The key whose `reuse` the tool ends up with, where none says that it may be a read."""
    culprit = None
    for key, settings in overlays.items():
        if not isinstance(settings, dict):
            culprit = None
        elif "read_only" in settings:
            return None
        elif "reuse" in settings:
            culprit = None if settings["reuse"] is None else key
    return culprit if _is_marked_a_write(tool) else None


def _is_marked_a_write(tool: Json) -> bool:
    return isinstance(tool, dict) and tool.get("read_only") is False
