"""Comparing a stored result with a fresh one."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from operator import eq

from toolstash.definitions.jsontext import Json, JsonObject, as_text, digest
from toolstash.definitions.models import Tool
from toolstash.protocol.mcp_content import whole_output
from toolstash.rules.expressions import ExpressionError, evaluate

_MOST_LISTED = 10
_LONGEST_SHOWN = 200
_SHOWN_BEFORE = 60
_ABSENT = object()


def compared_part(tool: Tool, result: Json, content: list[Json] | None) -> Json:
    """What `reuse.compare` picks. Where it finds nothing the whole counts, or all results would be equal."""
    with suppress(ExpressionError):
        if tool.reuse and tool.reuse.compare and (part := evaluate(tool.reuse.compare, result)) is not None:
            return part
    return whole_output(result, content)


def comparison_tag(tool: Tool) -> str | None:
    """Starts each digest of a compared part, so that parts are compared only under the same expression."""
    return digest(tool.reuse.compare)[:6] if tool.reuse and tool.reuse.compare else None


def differences(stored: Json, fresh: Json) -> list[JsonObject]:
    """The first few places where they differ, as JSON Pointers with both values. Key order doesn't count."""
    return (
        [] if digest(stored) == digest(fresh) else list(islice(_differences(stored, fresh, ""), _MOST_LISTED))
    )


def _differences(stored: Json, fresh: Json, pointer: str) -> Iterator[JsonObject]:
    if isinstance(stored, list) and isinstance(fresh, list):
        stored, fresh = dict(enumerate(stored)), dict(enumerate(fresh))
    elif not (isinstance(stored, dict) and isinstance(fresh, dict)):
        sides = {
            name: value for name, value in (("stored", stored), ("fresh", fresh)) if value is not _ABSENT
        }
        if len(sides) == 1 or digest(stored) != digest(fresh):
            start = _start_of_excerpt([as_text(value) for value in sides.values()])
            yield {"path": pointer} | {name: _shown(value, start) for name, value in sides.items()}
        return
    for key in stored | fresh:
        step = str(key).replace("~", "~0").replace("/", "~1")
        yield from _differences(stored.get(key, _ABSENT), fresh.get(key, _ABSENT), f"{pointer}/{step}")


def _start_of_excerpt(texts: list[str]) -> int:
    """Long values are shown from a little before their first difference, unless that is near their start."""
    if len(texts) == 1 or max(map(len, texts)) <= _LONGEST_SHOWN:
        return 0
    alike = sum(1 for _ in takewhile(bool, map(eq, *texts)))
    return alike - _SHOWN_BEFORE if alike > 2 * _SHOWN_BEFORE else 0


def _shown(value: Json, start: int) -> Json:
    text, end = as_text(value), start + _LONGEST_SHOWN
    if not start and len(text) <= end:
        return value
    before, after = "…" if start else "", "…" if len(text) > end else ""
    return before + text[start:end] + after
