"""A tool's arguments, from words on the command line."""

import sys
from collections.abc import Callable
from pathlib import Path

from toolstash.cli.output import CliError
from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonError, JsonObject, parse_strictly

_FORMS = "NAME=VALUE, NAME:=JSON, a JSON object, @FILE, or - for stdin"


def read_arguments(words: list[str], parameters: Callable[[], JsonObject]) -> JsonObject:
    """`parameters` fetches the tool's schema of each parameter, which says whether `n=42` means text."""
    arguments: JsonObject = {}
    for word in words:
        more = _read_word(word, parameters)
        if repeated := arguments.keys() & more.keys():
            raise CliError(f"The argument {min(repeated)} is given twice.")
        arguments |= more
    return arguments


def _read_word(word: str, parameters: Callable[[], JsonObject]) -> JsonObject:
    if word == "-":
        return _object(sys.stdin.buffer.read(), "stdin")
    if word.startswith("@"):
        return _object(Path(word[1:]).read_bytes(), word[1:])
    if word.lstrip().startswith("{"):
        return _object(word, "The arguments' text")
    name, equals, text = word.partition("=")
    if not (name and equals):
        raise CliError(f"{word!r} is not an argument. Write {_FORMS}.")
    if name.endswith(":"):
        return {name[:-1]: _json(text, f"The value of {name[:-1]}")}
    try:
        value = parse_strictly(text, limits.ARGUMENT_DEPTH)
    except JsonError:
        return {name: text}
    return {name: text if _takes_text(parameters().get(name)) else value}


def _takes_text(schema: Json) -> bool:
    if not isinstance(schema, dict):
        return True
    if "type" in schema:
        return "string" in schema["type"]
    if "enum" in schema:
        return any(isinstance(option, str) for option in schema["enum"])
    branches = schema.get("anyOf") or schema.get("oneOf")
    return any(map(_takes_text, branches)) if branches else True


def _object(text: bytes | str, subject: str) -> JsonObject:
    value = _json(text, subject)
    if not isinstance(value, dict):
        raise CliError(f"{subject} must hold a JSON object.")
    return value


def _json(text: bytes | str, subject: str) -> Json:
    try:
        return parse_strictly(text, limits.ARGUMENT_DEPTH)
    except JsonError as error:
        raise CliError(f"{subject} is not valid JSON: {error}") from None
