"""YAML text as a tree of nodes that know where they stand. What a scalar means is left to `yamltext`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import yaml as libyaml

from toolstash.definitions import limits
from toolstash.definitions.wording import preview, shorten

CORE = "tag:yaml.org,2002:"
UNQUOTED = "!unquoted"
_ADVICE = {
    "'\\t'": "indent with spaces, not tabs",
    "but got '{'": "put a value that holds { in quotes",
    "but found '<scalar>'": "put a value that starts with { or a quote wholly in quotes",
    "mapping values are not allowed": "check the indentation, and put text that holds ': ' in quotes",
    "expected <block end>": "check the indentation",
    "unknown escape": "use single quotes to keep a backslash",
}


class YamlError(Exception):
    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.line = line
        self.message = message


@dataclass(slots=True, eq=False)
class Node:
    kind: Literal["scalar", "sequence", "mapping"]
    tag: str
    # Text, a list of nodes, or a list of pairs of nodes.
    value: Any
    line: int
    column: int
    # Offsets in the text.
    start: int
    end: int
    is_flow: bool = False

    @property
    def children(self) -> list["Node"]:
        return [each for pair in self.value for each in pair] if self.kind == "mapping" else list(self.value)


def compose(text: str, follow_aliases: bool = True) -> Node:
    """The text's one document. Raises YamlError, or RecursionError.

    Without `follow_aliases` an alias is a scalar, so that each node stands where it is written.
    """
    try:
        documents = _documents(libyaml.parse(text, Loader=libyaml.CSafeLoader), follow_aliases)
    except (libyaml.YAMLError, UnicodeError):
        # libyaml is ten times as fast, but knows only YAML 1.1, and says little about a mistake.
        documents = _documents(_events_of_yaml_1_2(text), follow_aliases)
    if len(documents) > 1:
        raise YamlError(documents[1].line, "starts a second document, but a file defines one agent")
    if not documents:
        raise YamlError(None, "is empty")
    return documents[0]


def _documents(stream: Iterable[Any], follow_aliases: bool) -> list[Node]:
    events = iter(stream if follow_aliases else map(_alias_as_scalar, stream))
    roots = (_node(next(events), events, {}, 0) for event in events if _kind(event) == "DocumentStartEvent")
    return [root for root in roots if root.value != ""]


def _alias_as_scalar(event: Any) -> Any:
    if _kind(event) != "AliasEvent":
        return event
    return libyaml.ScalarEvent(
        None, None, (True, False), f"*{event.anchor}", event.start_mark, event.end_mark
    )


def _node(event: Any, events: Iterator[Any], anchors: dict[str, Node], depth: int) -> Node:
    if depth > limits.ARGUMENT_DEPTH:
        raise RecursionError
    kind, mark = _kind(event), event.start_mark
    where = (mark.line + 1, mark.column, mark.index, event.end_mark.index)
    if kind == "AliasEvent":
        if event.anchor not in anchors:
            raise YamlError(mark.line + 1, f"syntax error: found undefined alias {preview(event.anchor)}")
        return anchors[event.anchor]
    tag = None if event.tag == "!" else event.tag
    if kind == "ScalarEvent":
        node = Node("scalar", tag or (UNQUOTED if event.implicit[0] else CORE + "str"), event.value, *where)
    elif kind == "MappingStartEvent":
        node = Node("mapping", tag or CORE + "map", [], *where, event.flow_style)
    else:
        node = Node("sequence", tag or CORE + "seq", [], *where, event.flow_style)
    if event.anchor:
        anchors[event.anchor] = node
    if node.kind != "scalar":
        while not _kind(event := next(events)).endswith("EndEvent"):
            child = _node(event, events, anchors, depth + 1)
            node.value.append(
                (child, _node(next(events), events, anchors, depth + 1)) if node.kind == "mapping" else child
            )
        node.end = event.end_mark.index
    return node


def _kind(event: object) -> str:
    """The two parsers' events differ in class, and agree in name."""
    return type(event).__name__


def _events_of_yaml_1_2(text: str) -> Iterator[Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    try:
        yield from YAML(typ="safe", pure=True).parse(text)
    except MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise YamlError(line, f"holds the control character U+{error.character:04X}") from None
    except (ValueError, AssertionError, OverflowError) as error:
        raise YamlError(None, f"is not valid YAML 1.2: {shorten(str(error))}") from None


def _syntax_error(error: Any, text: str) -> YamlError:
    problem = str(error.problem or error.context)
    line = (error.problem_mark or error.context_mark).line + 1
    opened = error.context_mark.line + 1 if error.context_mark else line
    context = f" ({error.context} from line {opened})" if opened != line else ""
    advice = next((f"; {advice}" for sign, advice in _ADVICE.items() if sign in problem), "")
    if any("\N{NO-BREAK SPACE}" in near for near in text.splitlines()[max(line - 2, 0) : line]):
        advice = "; replace the no-break space on this line or the one above"
    return YamlError(line, f"syntax error: {problem}{context}{advice}")
