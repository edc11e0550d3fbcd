"""Keeps `select` and `fails_when` from quietly finding nothing in a reply that is only text."""

import re
from collections.abc import Iterator
from typing import Any

import jmespath

from toolstash.definitions.models import Tool

_LOOKS_INSIDE = {"field", "index", "projection", "filter_projection", "value_projection"}
_INSIDE_BODY = re.compile(r"\bbody\s*[.\[]")


def needs_members(tool: Tool) -> bool:
    """Whether an expression looks inside the reply. One that names `@` is taken to know what it gets."""
    expressions = [each for each in (tool.select, tool.fails_when) if each]
    if tool.http and tool.http.response_headers:
        return any(map(_INSIDE_BODY.search, expressions))
    trees = (set(_node_types(jmespath.compile(each).parsed)) for each in expressions)
    return any(types & _LOOKS_INSIDE and "current" not in types for types in trees)


def _node_types(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        yield node["type"]
        # A filter's condition is about an item, and so is its `@`.
        for child in node["children"][: 1 if node["type"].endswith("projection") else None]:
            yield from _node_types(child)
