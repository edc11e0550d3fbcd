"""YAML 1.2 to and from plain JSON values. No call imports this."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import yaml as libyaml

from toolstash.definitions import limits
from toolstash.definitions.base import Place
from toolstash.definitions.jsontext import Json, integer_if_whole, parse_scalar, with_floats
from toolstash.definitions.wording import preview, shorten
from toolstash.definitions.yamlnodes import CORE, UNQUOTED, Node, YamlError, compose

_TEXT_TAGS = (CORE + "str", CORE + "timestamp")
_TYPED_TAGS = (UNQUOTED, *(CORE + name for name in ("null", "bool", "int", "float")))
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_OTHER_BASE = re.compile(r"0o[0-7]+|0x[0-9a-fA-F]+")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
# What aliases may add to a file, counting each value as its characters and a fixed charge.
_ALIAS_ALLOWANCE = 8 * limits.MEBIBYTE
_CHARGE = 32

Members = dict[str, tuple[Node, Node]]


class YamlDocument:
    """One document's value, and the line of each place in it. Raises YamlError.

    `lenient` is for a document that the user can't mend: the last of two equal keys counts, and a scalar
    that JSON can't hold is text.
    """

    def __init__(self, text: str, lenient: bool = False) -> None:
        self._lenient = lenient
        self._allowance = _ALIAS_ALLOWANCE + _CHARGE * len(text)
        self._merged: dict[int, Members] = {}
        try:
            self.root = compose(text)
            self.value: Json = self._value(self.root, 0)
        except RecursionError:
            raise YamlError(None, "is nested too deeply, or has an alias inside its own anchor") from None

    def line_of(self, place: Place) -> int:
        """For a place that isn't in the document, the line of the nearest one around it."""
        node = marked = self.root
        for step in place:
            if node.kind == "mapping" and str(step) in self._members(node):
                marked, node = self._members(node)[str(step)]
            elif node.kind == "sequence" and isinstance(step, int) and step < len(node.value):
                marked = node = node.value[step]
            else:
                break
        return marked.line

    def numbers(self) -> Iterator[tuple[Place, str, Json]]:
        """The place of each number, its text, and what that is read as."""
        return self._numbers(self.root, self.value, ())

    def _numbers(self, node: Node, value: Json, place: Place) -> Iterator[tuple[Place, str, Json]]:
        if node.kind == "mapping":
            for name, (_, member) in self._members(node).items():
                yield from self._numbers(member, value[name], (*place, name))
        elif node.kind == "sequence":
            for index, item in enumerate(node.value):
                yield from self._numbers(item, value[index], (*place, index))
        elif type(value) in (int, float):
            yield place, node.value, value

    def _value(self, node: Node, depth: int) -> Json:
        self._spend(node, _CHARGE + len(node.value))
        if node.kind == "scalar":
            try:
                return _scalar(node)
            except YamlError:
                if self._lenient:
                    return node.value
                raise
        if depth >= limits.ARGUMENT_DEPTH:
            raise RecursionError
        if node.tag not in (CORE + "seq", CORE + "map"):
            raise _unknown_tag(node)
        if node.kind == "sequence":
            return [self._value(item, depth + 1) for item in node.value]
        members = self._members(node)
        self._spend(node, sum(map(len, members)))
        return {name: self._value(member, depth + 1) for name, (_, member) in members.items()}

    def _spend(self, node: Node, amount: int) -> None:
        self._allowance -= amount
        if self._allowance < 0:
            raise YamlError(node.line, "aliases repeat this so often that the file becomes too large")

    def _members(self, node: Node) -> Members:
        if id(node) not in self._merged:
            own = _own_members(node, self._lenient)
            inherited: Members = {}
            for source in _merge_sources(node):
                self._spend(source, _CHARGE * len(self._members(source)))
                inherited = inherited | self._members(source) | inherited
            self._merged[id(node)] = inherited | own
        return self._merged[id(node)]


def dump_yaml(value: Json, compact: bool = False) -> str:
    """With `compact`, a list or an object that holds no other is written on one line."""
    return libyaml.dump(
        value,
        Dumper=_Dumper,
        default_flow_style=None if compact else False,
        sort_keys=False,
        allow_unicode=True,
        width=1 << 30,
    )


class _Dumper(libyaml.CSafeDumper):
    def represent_text(self, text: str) -> libyaml.ScalarNode:
        style: str | None
        if not text.replace("\n", "").isprintable() or text[:1].isspace():
            style = '"'
        elif "\n" in text:
            style = '"' if text.endswith("\n\n") else "|"
        else:
            style = "'" if "{" in text or _DECIMAL.fullmatch(text) or _OTHER_BASE.fullmatch(text) else None
        return self.represent_scalar(CORE + "str", text, style=style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)


def _own_members(node: Node, lenient: bool) -> Members:
    members: Members = {}
    for key, member in node.value:
        if key.kind != "scalar":
            raise YamlError(key.line, "a key must be text; put a value that starts with { in quotes")
        if _is_merge(key):
            continue
        if (name := _text(key)) in members and not lenient:
            raise YamlError(key.line, f"duplicate key {preview(name)}, first on line {members[name][0].line}")
        members[name] = (key, member)
    return members


def _merge_sources(node: Node) -> list[Node]:
    sources: list[Node] = []
    for key, member in node.value:
        if _is_merge(key):
            sources.extend(member.value if member.kind == "sequence" else [member])
            if not all(source.kind == "mapping" for source in sources):
                raise YamlError(key.line, "<< takes a mapping, or a list of mappings")
    return sources


def _is_merge(key: Node) -> bool:
    return bool(key.value == "<<" and key.tag in (UNQUOTED, CORE + "merge"))


def _scalar(node: Node) -> Json:
    text = node.value
    if node.tag in _TEXT_TAGS:
        return _text(node)
    if node.tag not in _TYPED_TAGS:
        raise _unknown_tag(node)
    if text in _WORDS:
        return _WORDS[text]
    is_number = _DECIMAL.fullmatch(text) or _OTHER_BASE.fullmatch(text) or _NOT_FINITE.fullmatch(text)
    return _number(node) if is_number else text


def _number(node: Node) -> Json:
    """Read as the server will read it, so that here too 60.0 is 60 and a long decimal is rounded."""
    try:
        number = int(node.value, 0) if _OTHER_BASE.fullmatch(node.value) else Decimal(node.value)
        return with_floats(integer_if_whole(parse_scalar(str(number))))
    except (ValueError, ArithmeticError):
        message = f"{shorten(node.value)} is not a number that JSON can hold; if it is text, put it in quotes"
        raise YamlError(node.line, message) from None


def _text(node: Node) -> str:
    """JSON writes an emoji as two escapes, which the parser leaves apart."""
    text: str = node.value
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _unknown_tag(node: Node) -> YamlError:
    tag = shorten(str(node.tag).replace(CORE, "!!"))
    return YamlError(node.line, f"the tag {tag} is not supported; if it is text, put it in quotes")
