"""A call's output as the one value that a preview shows and `read_result` reads."""

import math
from decimal import Decimal
from typing import NamedTuple

import msgspec

from toolstash.definitions import jsontext, limits
from toolstash.definitions.jsontext import Json, to_bytes
from toolstash.protocol.mcp_content import (
    is_binary,
    parts_of,
    parts_with_files,
    whole_output,
    without_file_contents,
)
from toolstash.protocol.numbers import read_number

# JSON that came as text is looked for in the wrapping around a result, and not in its data.
_WRAPPING_DEPTH, _WRAPPING_MEMBERS, _WRAPPED_CHARACTERS = 3, 8, 500


class Readable(NamedTuple):
    value: Json
    # MCP's binary blocks. They go to a model as images or files, and not as characters.
    files: list[Json]


def readable(result: Json, content: list[Json] | None) -> Readable:
    files = [block for block in content or () if is_binary(block)]
    texts = parts_of([block for block in content or () if not is_binary(block)])
    if parts_with_files(result):
        files += filter(is_binary, result["content"])
    if files or _is_file(result):
        result = without_file_contents(result)
    return Readable(whole_output(result, texts), files)


def text_of(value: Json) -> str:
    """What is counted and paged: a text itself, and anything else as JSON."""
    return value if isinstance(value, str) else to_bytes(value).decode()


def as_data(value: Json, depth: int = 0) -> Json:
    """The value, with JSON that came as text read as JSON."""
    if isinstance(value, str) and (depth == 0 or len(value) >= _WRAPPED_CHARACTERS):
        return _parsed(value)
    match value:
        # FastMCP wraps a text so.
        case {"result": str(text)} if depth == 0 and len(value) == 1:
            return {"result": _parsed(text)}
    if not isinstance(value, dict | list) or depth == _WRAPPING_DEPTH or len(value) > _WRAPPING_MEMBERS:
        return value
    if isinstance(value, list):
        return [as_data(member, depth + 1) for member in value]
    return {name: as_data(member, depth + 1) for name, member in value.items()}


def _parsed(text: str) -> Json:
    if not text[:100].lstrip("\ufeff \t\r\n").startswith(("{", "[")):
        return text
    try:
        value = msgspec.json.Decoder(float_hook=_finite_number).decode(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return text
    return value if jsontext.depth(value) <= limits.RESULT_DEPTH else text


def _finite_number(text: str) -> float | Decimal:
    """`1e999` would be read as infinity, which can't be written as JSON again."""
    if math.isinf(number := read_number(text)):
        raise ValueError(text)
    return number


def _is_file(result: Json) -> bool:
    match result:
        case {"file": {"base64": str(), "media_type": _}}:
            return len(result) == 1
    return False
