"""A call's output as the one value that a preview shows and `read_result` reads."""

from typing import NamedTuple

from toolstash.definitions.jsontext import Json, from_bytes, to_bytes
from toolstash.protocol.mcp_content import (
    is_binary,
    parts_of,
    parts_with_files,
    whole_output,
    without_file_contents,
)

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
    if not isinstance(value, dict | list) or depth == _WRAPPING_DEPTH or len(value) > _WRAPPING_MEMBERS:
        return value
    if isinstance(value, list):
        return [as_data(member, depth + 1) for member in value]
    return {name: as_data(member, depth + 1) for name, member in value.items()}


def _parsed(text: str) -> Json:
    if not text[:100].lstrip("\ufeff \t\r\n").startswith(("{", "[")):
        return text
    try:
        return from_bytes(text.removeprefix("\ufeff").encode(), has_long_numbers=True)
    except (ValueError, RecursionError):
        return text


def _is_file(result: Json) -> bool:
    match result:
        case {"file": {"base64": str(), "media_type": _}}:
            return len(result) == 1
    return False
