"""Edits YAML by splicing its text, so that comments and layout stay as they are."""

import json
import re
from typing import TypeAlias

from toolstash.definitions.jsontext import Json, JsonObject, depth, encode
from toolstash.definitions.yamlnodes import Node, YamlError, compose
from toolstash.definitions.yamltext import YamlDocument, dump_yaml

# The span of the text to replace, and what with.
Splice: TypeAlias = tuple[int, int, str]

_LINE_END = re.compile(r"\r\n|[\r\n\x85\u2028\u2029]")
_ABSENT = object()


def edited(text: str, wanted: JsonObject) -> str:
    """The text, changed as little as it takes to mean `wanted`. Raises YamlError where that fails.

    An edit under an anchor shows wherever that is used, and is then undone there. To undo what a merge key
    brings, a member is set to null.
    """
    mended = set()
    while (place := _first_difference(YamlDocument(text).value, wanted)) is not None:
        splice = _mend(text, compose(text, follow_aliases=False), place, wanted)
        if (place, splice[2]) in mended:
            raise YamlError(None, f"`{'.'.join(place)}` can't be changed in place")
        mended.add((place, splice[2]))
        text = spliced(text, splice)
    return text


def spliced(text: str, splice: Splice) -> str:
    start, end, addition = splice
    newline = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"
    return text[:start] + addition.replace("\n", newline) + text[end:]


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
    line = _LINE_END.split(text[: node.children[0].start])[-1]
    gap = "\n" if node.column == 0 and node.kind == "mapping" else ""
    return position, position, gap + block(part, len(line) - len(line.lstrip(" ")), is_tight)


def block(value: Json, indent: int, is_tight: bool = False) -> str:
    lines = _tight_lines(value) if is_tight else dump_yaml(value).splitlines()
    return "".join(f"\n{' ' * indent}{line}" for line in lines)


def end_of_line(text: str, position: int) -> int:
    found = _LINE_END.search(text, position)
    return found.start() if found else len(text)


def _first_difference(present: Json, wanted: Json, place: tuple[str, ...] = ()) -> tuple[str, ...] | None:
    if not (isinstance(present, dict) and isinstance(wanted, dict)):
        return None if wanted is not _ABSENT and encode(present) == encode(wanted) else place
    for key in present | wanted:
        if key not in present:
            return (*place, key)
        if key in wanted or present[key] is not None:
            found = _first_difference(present[key], wanted.get(key, _ABSENT), (*place, key))
            if found is not None:
                return found
    return None


def _mend(text: str, mapping: Node, place: tuple[str, ...], wanted: JsonObject) -> Splice:
    name = place[0]
    value: Json = wanted.get(name)
    index = next((index for index, (key, _) in enumerate(mapping.value) if key.value == name), None)
    if index is None:
        return appended(text, mapping, {name: value}, is_tight=True)
    key, node = mapping.value[index]
    if name not in wanted:
        return _removal(text, mapping, index)
    if place[1:] and node.kind == "mapping":
        return _mend(text, node, place[1:], value)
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
        before = text[: key.start].rstrip(" ")
        return len(before.removesuffix("\n").removesuffix("\r")), end_of_line(text, _end_of(text, node)), ""
    if index + 1 < len(mapping.value):
        return key.start, mapping.value[index + 1][0].start, ""
    return mapping.value[index - 1][1].end if index else key.start, node.end, ""


def _end_of(text: str, node: Node) -> int:
    while node.kind != "scalar" and not node.is_flow:
        node = node.children[-1]
    # A block scalar ends after the line breaks that follow it.
    return len(text[: node.end].rstrip())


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
