"""YAML 1.2 to and from plain JSON values. The server never imports this."""

import io
import re
import warnings
from decimal import Decimal
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, ReusedAnchorWarning
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from toolstash.definitions import limits
from toolstash.definitions.base import Place
from toolstash.definitions.jsontext import Json, JsonError, parse_strictly
from toolstash.definitions.wording import preview, shorten

_CORE = "tag:yaml.org,2002:"
_UNQUOTED = "!unquoted"
_TEXT_TAGS = (_CORE + "str", _CORE + "timestamp")
_TYPED_TAGS = (_UNQUOTED, *(_CORE + name for name in ("null", "bool", "int", "float")))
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
_ADVICE = {
    "'\\t'": "indent with spaces, not tabs",
    "but got '{'": "put a value that holds { in quotes",
    "but found '<scalar>'": "put a value that starts with { or a quote wholly in quotes",
    "mapping values are not allowed": "check the indentation, and put text that holds ': ' in quotes",
    "expected <block end>": "check the indentation",
    "unknown escape": "use single quotes to keep a backslash",
}

Members = dict[str, tuple[Node, Node]]


class YamlError(Exception):
    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.line = line
        self.message = message


class YamlDocument:
    """One document's value, and the line of each place in it. Raises YamlError."""

    def __init__(self, text: str) -> None:
        self._allowance = _ALIAS_ALLOWANCE + _CHARGE * len(text)
        self._merged: dict[int, Members] = {}
        try:
            self._root = _compose(text)
            self.value: Json = self._value(self._root, 0)
        except RecursionError:
            raise YamlError(None, "is nested too deeply, or has an alias inside its own anchor") from None

    def line_of(self, place: Place) -> int:
        node = marked = self._root
        for step in place:
            if isinstance(node, MappingNode) and str(step) in self._members(node):
                marked, node = self._members(node)[str(step)]
            elif isinstance(node, SequenceNode) and isinstance(step, int) and step < len(node.value):
                marked = node = node.value[step]
            else:
                break
        return _line(marked)

    def _value(self, node: Node, depth: int) -> Json:
        self._spend(node, _CHARGE + len(node.value))
        if isinstance(node, ScalarNode):
            return _scalar(node)
        if depth >= limits.ARGUMENT_DEPTH:
            raise RecursionError
        if node.tag not in (_CORE + "seq", _CORE + "map"):
            raise _unknown_tag(node)
        if isinstance(node, SequenceNode):
            return [self._value(item, depth + 1) for item in node.value]
        members = self._members(node)
        self._spend(node, sum(map(len, members)))
        return {name: self._value(member, depth + 1) for name, (_, member) in members.items()}

    def _spend(self, node: Node, amount: int) -> None:
        self._allowance -= amount
        if self._allowance < 0:
            raise YamlError(_line(node), "aliases repeat this so often that the file becomes too large")

    def _members(self, node: Node) -> Members:
        if id(node) not in self._merged:
            own = _own_members(node)
            inherited: Members = {}
            for source in _merge_sources(node):
                self._spend(source, _CHARGE * len(self._members(source)))
                inherited = inherited | self._members(source) | inherited
            self._merged[id(node)] = inherited | own
        return self._merged[id(node)]


def dump_yaml(value: Json) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 1 << 30
    yaml.indent(mapping=2, sequence=4, offset=2)
    stream = io.StringIO()
    yaml.dump(value, stream)
    return stream.getvalue()


class _Resolver(VersionedResolver):
    """Leaves unquoted scalars to `_scalar`: ruamel's own rules go beyond YAML 1.2, with dates and 1_000."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and implicit[0]:
            return Tag(suffix=_UNQUOTED)
        return super().resolve(kind, value, implicit)


class _Representer(SafeRepresenter):
    def represent_str(self, text: str) -> Any:
        style: str | None
        if not text.replace("\n", "").isprintable() or text[:1].isspace():
            style = '"'
        elif "\n" in text:
            style = '"' if text.endswith("\n\n") else "|"
        else:
            style = "'" if "{" in text or _DECIMAL.fullmatch(text) else None
        return self.represent_scalar(_CORE + "str", text, style=style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Representer.add_representer(str, _Representer.represent_str)


def _compose(text: str) -> Node:
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = _Resolver
    try:
        with warnings.catch_warnings(action="ignore", category=ReusedAnchorWarning):
            documents: list[Node] = [node for node in yaml.compose_all(text) if node.value != ""]
    except MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise YamlError(line, f"holds the control character U+{error.character:04X}") from None
    except (ValueError, AssertionError, OverflowError) as error:
        raise YamlError(None, f"is not valid YAML 1.2: {shorten(str(error))}") from None
    if len(documents) > 1:
        raise YamlError(_line(documents[1]), "starts a second document, but a file defines one agent")
    if not documents:
        raise YamlError(None, "is empty")
    return documents[0]


def _syntax_error(error: MarkedYAMLError, text: str) -> YamlError:
    problem = str(error.problem or error.context)
    line = (error.problem_mark or error.context_mark).line + 1
    opened = error.context_mark.line + 1 if error.context_mark else line
    context = f" ({error.context} from line {opened})" if opened != line else ""
    advice = next((f"; {advice}" for sign, advice in _ADVICE.items() if sign in problem), "")
    if any("\N{NO-BREAK SPACE}" in near for near in text.splitlines()[max(line - 2, 0) : line]):
        advice = "; replace the no-break space on this line or the one above"
    return YamlError(line, f"syntax error: {problem}{context}{advice}")


def _own_members(node: Node) -> Members:
    members: Members = {}
    for key, member in node.value:
        if not isinstance(key, ScalarNode):
            raise YamlError(_line(key), "a key must be text; put a value that starts with { in quotes")
        if _is_merge(key):
            continue
        if (name := _text(key)) in members:
            raise YamlError(
                _line(key), f"duplicate key {preview(name)}, first on line {_line(members[name][0])}"
            )
        members[name] = (key, member)
    return members


def _merge_sources(node: Node) -> list[Node]:
    sources: list[Node] = []
    for key, member in node.value:
        if _is_merge(key):
            sources.extend(member.value if isinstance(member, SequenceNode) else [member])
            if not all(isinstance(source, MappingNode) for source in sources):
                raise YamlError(_line(key), "<< takes a mapping, or a list of mappings")
    return sources


def _is_merge(key: Node) -> bool:
    return bool(key.value == "<<" and key.tag in (_UNQUOTED, _CORE + "merge"))


def _scalar(node: Node) -> Json:
    text = node.value
    if node.tag in _TEXT_TAGS:
        return _text(node)
    if node.tag not in _TYPED_TAGS:
        raise _unknown_tag(node)
    if text in _WORDS:
        return _WORDS[text]
    if _OTHER_BASE.fullmatch(text):
        return int(text, 0)
    return _number(node) if _DECIMAL.fullmatch(text) or _NOT_FINITE.fullmatch(text) else text


def _number(node: Node) -> Json:
    """Read as the server will read it, so that 60.0 is 60 here too."""
    try:
        return parse_strictly(str(Decimal(node.value)), 1)
    except (JsonError, ArithmeticError):
        message = f"{shorten(node.value)} is not a number that JSON can hold; if it is text, put it in quotes"
        raise YamlError(_line(node), message) from None


def _text(node: Node) -> str:
    """JSON writes an emoji as two escapes, which the parser leaves apart."""
    text: str = node.value
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _unknown_tag(node: Node) -> YamlError:
    tag = shorten(str(node.tag).replace(_CORE, "!!"))
    return YamlError(_line(node), f"the tag {tag} is not supported; if it is text, put it in quotes")


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
