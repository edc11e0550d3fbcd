"""Edits YAML by splicing its text, so that comments and layout stay as they are."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from toolstash.definitions.jsontext import Json, JsonObject, depth, encode
from toolstash.definitions.yamlnodes import Node, YamlError, compose
from toolstash.definitions.yamltext import YamlDocument, dump_yaml

# The span of the text to replace, and what with.
Splice: TypeAlias = tuple[int, int, str]

_LINE_END = re.compile(r"\r\n|[\r\n\x85\u2028\u2029]")


class _Edit(NamedTuple):
    splice: Splice
    place: tuple[str, ...]
    # It overrides what an alias or a merge key brings, which an edit under the anchor may yet mend.
    overrides_anchor: bool


def edited(text: str, wanted: JsonObject) -> str:
    """The text, changed as little as it takes to mean `wanted`. Raises YamlError where that fails.

    An edit under an anchor shows wherever that is used, and is then undone there. To undo what a merge key
    brings, a member is set to null. Parsing takes most of the time, so each round makes all the edits it can.
    """
    made = set()
    while _differs(present := YamlDocument(text).value, wanted):
        edits = list(_edits(text, compose(text, follow_aliases=False), present, wanted))
        edits = _apart([edit for edit in edits if not edit.overrides_anchor] or edits)
        for (_, _, addition), place, _ in edits:
            if (place, addition) in made:
                raise YamlError(None, f"`{'.'.join(place)}` can't be changed in place")
            made.add((place, addition))
        text = spliced(text, *(edit.splice for edit in edits))
    return text


def spliced(text: str, *splices: Splice) -> str:
    """The splices are in the text's order, and don't overlap."""
    newline = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"
    pieces, position = [], 0
    for start, end, addition in splices:
        pieces += [text[position:start], addition.replace("\n", newline)]
        position = end
    return "".join(pieces) + text[position:]


def appended(text: str, node: Node, part: Json, before: Node | None = None, is_tight: bool = False) -> Splice:
    """Adds members to a mapping, or elements to a sequence. With `is_tight`, small values take one line."""
    last = node.children[-1] if node.children else None
    if node.is_flow:
        position = last.end if last else node.end - 1
        return position, position, (", " if last else "") + (_flow if is_tight else json.dumps)(part)[1:-1]
    if before:
        keys = [key for key, _ in node.value]
        last = node.value[keys.index(before) - 1][1] if keys.index(before) else last
    assert last
    position = end_of_line(text, _end_of(text, last))
    first = node.children[0]
    line = text[first.start - first.column : first.start]
    gap = "\n" if node.column == 0 and node.kind == "mapping" else ""
    return position, position, gap + block(part, len(line) - len(line.lstrip(" ")), is_tight)


def block(value: Json, indent: int, is_tight: bool = False) -> str:
    lines = _tight_lines(value) if is_tight else dump_yaml(value).splitlines()
    return "".join(f"\n{' ' * indent}{line}" for line in lines)


def end_of_line(text: str, position: int) -> int:
    found = _LINE_END.search(text, position)
    return found.start() if found else len(text)


def _differs(present: Json, wanted: Json) -> bool:
    if not (isinstance(present, dict) and isinstance(wanted, dict)):
        return encode(present) != encode(wanted)
    return any(_differs_at(name, present, wanted) for name in present | wanted)


def _differs_at(name: str, present: JsonObject, wanted: JsonObject) -> bool:
    if name not in wanted:
        return present[name] is not None
    return name not in present or _differs(present[name], wanted[name])


def _edits(
    text: str, mapping: Node, present: JsonObject, wanted: JsonObject, place: tuple[str, ...] = ()
) -> Iterator[_Edit]:
    indexes = {key.value: index for index, (key, _) in enumerate(mapping.value)}
    differing = [name for name in present | wanted if _differs_at(name, present, wanted)]
    for name in (name for name in differing if name in indexes):
        key, node = mapping.value[indexes[name]]
        if name not in wanted:
            yield _Edit(_removal(text, mapping, indexes[name]), (*place, name), False)
        elif node.kind == "mapping" and isinstance(wanted[name], dict):
            yield from _edits(text, node, present[name], wanted[name], (*place, name))
        else:
            is_alias = text.startswith("*", node.start)
            yield _Edit(_replacement(text, mapping, key, node, wanted[name]), (*place, name), is_alias)
    if added := {name: wanted.get(name) for name in differing if name not in indexes}:
        splice = appended(text, mapping, added, is_tight=True)
        yield _Edit(splice, (*place, next(iter(added))), "<<" in indexes)


def _apart(edits: list[_Edit]) -> list[_Edit]:
    """In the text's order. One that touches the edit before it is left for the next round."""
    kept: list[_Edit] = []
    for edit in sorted(edits, key=lambda edit: edit.splice[0]):
        if not kept or edit.splice[0] > kept[-1].splice[1]:
            kept.append(edit)
    return kept


def _replacement(text: str, mapping: Node, key: Node, node: Node, value: Json) -> Splice:
    is_longer = node.kind == "sequence" and isinstance(value, list) and len(value) > len(node.value)
    if is_longer and [each.value for each in node.value] == value[: len(node.value)]:
        return appended(text, node, value[len(node.value) :], is_tight=True)
    if node.kind == "scalar" and not node.value and depth(value) > 1 and not mapping.is_flow:
        position = end_of_line(text, key.end)
        return position, position, block(value, key.column + 2, is_tight=True)
    return key.end, _end_of(text, node), f": {_flow(value)}"


def _removal(text: str, mapping: Node, index: int) -> Splice:
    key, node = mapping.value[index]
    if not mapping.is_flow:
        start = key.start - key.column
        line_break = 2 if text.endswith("\r\n", 0, start) else 1
        return max(start - line_break, 0), end_of_line(text, _end_of(text, node)), ""
    if index + 1 < len(mapping.value):
        return key.start, mapping.value[index + 1][0].start, ""
    return mapping.value[index - 1][1].end if index else key.start, node.end, ""


def _end_of(text: str, node: Node) -> int:
    while node.kind != "scalar" and not node.is_flow:
        node = node.children[-1]
    # A block scalar ends after the line breaks that follow it.
    end = node.end
    while text[end - 1].isspace():
        end -= 1
    return end


def _tight_lines(value: Json) -> list[str]:
    if isinstance(value, list):
        return [f"- {_flow(element)}" for element in value]
    lines = []
    for name, member in value.items():
        if depth(member) > 1:
            lines += [f"{_flow(name)}:", *(f"  {line}" for line in _tight_lines(member))]
        else:
            lines.append(f"{_flow(name)}: {_flow(member)}")
    return lines


def _flow(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(name)}: {_flow(member)}" for name, member in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w-]*", value, re.ASCII)
    return value if is_word and YamlDocument(value).value == value else json.dumps(value, ensure_ascii=False)
