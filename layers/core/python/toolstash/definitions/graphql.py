"""Tells GraphQL's own braces from a template's, so that `{shop(id:$id){id}}` keeps its last `{id}`.

It also tells a mutation from a query.
"""

import re
from typing import Literal, TypeAlias

from toolstash.definitions.jsontext import Json, as_text, encode

# What a `{name}` is to the document: a selection set, an argument's value, part of a string, or other.
Position: TypeAlias = Literal["selection", "value", "string", "block_string", "bare"]

_OPENING = re.compile(
    r"(?:\s|#[^\n]*\n)*(?:(?:query|mutation|subscription|fragment)\b[^{(]*(?:\([^)]*\)[^{]*)?)?\\?\{\s*[A-Za-z_.#]"
)
# Prose such as "query for {a} and {b}" has neither nested braces nor a spread.
_STRUCTURE = re.compile(r"\{[^{}]*(?:\{|\.\.\.)")
_BRACES = re.compile(r"\{[^{}\s()\"]+\}")
_LEXEME = re.compile(
    r'(?P<block_string>"""(?:\\"""|.)*?""")|(?P<string>"(?:\\.|[^"\\\n])*")|(?P<comment>#[^\n]*)'
    rf"|(?P<braces>{_BRACES.pattern})|\S",
    re.DOTALL,
)
_BEFORE_SELECTION = re.compile(r"[\w).]")
# No selection set is followed by one of these, but part of a field's name may be.
_AFTER_NAME = re.compile(r"\s*[:({]")
# A number, an enum's name, or a string that has its quotes already.
_ONE_VALUE = re.compile(r'[A-Za-z_][A-Za-z0-9_]*|-?[0-9]+(\.[0-9]+)?|"[^"\\\n]*"')
_STRING_OR_COMMENT = re.compile(r'"""(?:\\"""|.)*?"""|"(?:\\.|[^"\\\n])*"|#[^\n]*', re.DOTALL)
_INNERMOST_BRACKETS = re.compile(r"\{[^{}]*\}|\([^(){}]*\)")
# Of a document whose brackets have each become `;`: a definition that opens with `mutation`.
_MUTATION = re.compile(r"(?:^|;)[\s,\ufeff]*mutation\b\s*\w*\s*[;@]")


def has_mutation(text: str) -> bool:
    """Whether it is a GraphQL document in which some operation is a mutation."""
    if "mutation" not in text:
        return False
    outline, replaced = _STRING_OR_COMMENT.sub(" ", text.replace("\\{", "{")), 1
    has_selection = "{" in outline
    while replaced:
        outline, replaced = _INNERMOST_BRACKETS.subn(";", outline)
    return has_selection and _MUTATION.search(outline) is not None


def positions(text: str) -> dict[int, Position]:
    """By offset, what each `{name}` is. Empty unless the text is a GraphQL document."""
    if not (text.rstrip().endswith("}") and _OPENING.match(text) and _STRUCTURE.search(text)):
        return {}
    found: dict[int, Position] = {}
    parentheses, previous = 0, ""
    for lexeme in _LEXEME.finditer(text):
        if lexeme["string"] or lexeme["block_string"]:
            inside = (each.start() for each in _BRACES.finditer(text, *lexeme.span()))
            found |= dict.fromkeys(inside, "string" if lexeme["string"] else "block_string")
        elif lexeme["braces"]:
            follows_field = parentheses == 0 and _BEFORE_SELECTION.fullmatch(previous)
            is_selection = follows_field and not _AFTER_NAME.match(text, lexeme.end())
            is_value = parentheses > 0 and previous in (":", "[")
            found[lexeme.start()] = "selection" if is_selection else "value" if is_value else "bare"
        parentheses += {"(": 1, ")": -1}.get(lexeme[0], 0)
        previous = previous if lexeme["comment"] else lexeme[0]
    return found


def escaped(value: Json, position: Position) -> str:
    """The value as text that can't reach beyond the string or the value that it is placed in."""
    text = as_text(value)
    if position == "value" and isinstance(value, str) and not _ONE_VALUE.fullmatch(text):
        return encode(text)
    if position == "string":
        return encode(text)[1:-1]
    if position == "block_string":
        # A last quote or backslash would join the closing quotes. GraphQL drops a blank last line.
        return text.replace('"""', '\\"""') + ("\n" if text.endswith(('"', "\\")) else "")
    return text
