"""Finds values in JMESPath that are spelt as in other languages, and so are read as the names of fields."""

from collections.abc import Iterator

import jmespath
from jmespath.lexer import Lexer

from toolstash.definitions.jsontext import Json
from toolstash.definitions.wording import preview, shorten

_CONSTANTS = {"true": "true", "false": "false", "null": "null"}
_CONSTANTS |= {"True": "true", "False": "false", "None": "null"}
# The nodes whose children are whole values, as opposed to steps of a path.
_TAKE_VALUES = frozenset(
    {"comparator", "function_expression", "key_val_pair", "multi_select_list"}
    | {"and_expression", "or_expression", "not_expression"}
)
# For these functions, which argument is nearly always a fixed text.
_TEXT_ARGUMENT = {"contains": 1, "starts_with": 1, "ends_with": 1, "join": 0}
# The parser forgets which names were in double quotes, so those are given this prefix.
_QUOTED = "\0"


def values_read_as_fields(expression: str) -> Iterator[str]:
    """A message for each, with the right spelling. The expression must compile."""
    starts = [each["start"] for each in Lexer().tokenize(expression) if each["type"] == "quoted_identifier"]
    for start in reversed(starts):
        expression = f'{expression[:start]}"\\u0000{expression[start + 1 :]}'
    yield from _faults(jmespath.compile(expression).parsed, is_value=True)


def _faults(node: Json, is_value: bool) -> Iterator[str]:
    if is_value and node["type"] == "field" and node["value"] in _CONSTANTS:
        name = node["value"]
        yield f"{name} is read as the name of a field; for the value write `{_CONSTANTS[name]}`, in backticks"
    if (name := _text_in_double_quotes(node)) is not None:
        text = shorten(name).replace("'", "\\'")
        spellings = f"for the text write '{text}', and for the field @.{preview(name)}"
        yield f"{preview(name)} is read as the name of a field; {spellings}"
    for child in node["children"]:
        if isinstance(child, dict):
            yield from _faults(child, node["type"] in _TAKE_VALUES)


def _text_in_double_quotes(node: Json) -> str | None:
    """Beside a literal, as in `"content-type" == 'text/html'`, such a name is surely meant as a field."""
    operands = node["children"]
    if node["type"] == "comparator":
        suspects = operands[::-1] if node["value"] in ("eq", "ne") else operands[1:]
    elif node["type"] == "function_expression" and node["value"] in _TEXT_ARGUMENT:
        suspects = operands[_TEXT_ARGUMENT[node["value"]] :][:1]
        if node["value"] == "contains" and operands and operands[0]["type"] == "multi_select_list":
            suspects += operands[0]["children"]
    elif node["type"] == "or_expression" and operands[1]["type"] == "field":
        # In `name || "unknown"`, only quotes that no field would need give the mistake away.
        name = operands[1]["value"]
        suspects = operands[1:] if name == _QUOTED or name[1:].isidentifier() else []
    else:
        return None
    if any(operand["type"] == "literal" for operand in operands):
        return None
    names = (each["value"] for each in suspects if each["type"] == "field")
    return next((name[1:] for name in names if name.startswith(_QUOTED)), None)
