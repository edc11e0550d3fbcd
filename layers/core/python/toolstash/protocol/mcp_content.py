"""The binary blocks of MCP content, as the files that toolstash's results hold."""

import base64
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

# The type of toolstash's own block beside a function's result. It is for the client, and no reader sees it.
UNSET_FIELDS = "unset_fields"


def file_in(block: Any) -> dict[str, Any] | None:
    """The `media_type`, `name` and `base64` of an image, a sound or a binary resource."""
    match block:
        case {"type": "image" | "audio", "data": str(content)}:
            media_type, name = block.get("mimeType"), None
        case {"type": "resource", "resource": {"blob": str(content), "uri": str(uri)} as resource}:
            media_type, name = resource.get("mimeType"), _file_name(uri)
        case _:
            return None
    try:
        # Written anew, since some encoders break their lines.
        content = base64.b64encode(base64.b64decode("".join(content.split()), validate=True)).decode()
    except ValueError:
        return None
    known = media_type.partition(";")[0].strip().lower() if isinstance(media_type, str) else None
    return {"media_type": known or "application/octet-stream", "name": name, "base64": content}


def is_binary(block: Any) -> bool:
    match block:
        case {"type": "image" | "audio", "data": str()} | {"type": "resource", "resource": {"blob": str()}}:
            return True
    return False


def with_base64(block: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """A copy of a binary block, with its content changed."""
    if block["type"] == "resource":
        return block | {"resource": block["resource"] | {"blob": change(block["resource"]["blob"])}}
    return block | {"data": change(block["data"])}


def parts_of(blocks: list[Any]) -> list[Any]:
    """Each block as a text, a `{"file"}`, or itself."""
    return [{"file": file} if (file := file_in(block)) else _text_in(block) for block in shown_blocks(blocks)]


def shown_blocks(blocks: list[Any] | None) -> list[Any]:
    """All but toolstash's own."""
    return [block for block in blocks or () if not unset_fields_in([block])]


def unset_fields_in(blocks: list[Any] | None) -> list[list[str]]:
    """For each model in a function's result, the fields that it left unset."""
    match blocks:
        case [{"type": kind, "fields": list(fields)}] if kind == UNSET_FIELDS:
            return fields
    return []


def parts_with_files(result: Any) -> list[Any] | None:
    """The parts of a result that is MCP content with a binary block."""
    match result:
        case {"content": list(blocks)} if len(result) == 1 and any(map(file_in, blocks)):
            return parts_of(blocks)
    return None


def whole_output(result: Any, content: list[Any] | None) -> Any:
    """A result and the blocks beside it, if there are any, as one value."""
    return {"result": result, "content": content} if content else result


def without_file_contents(value: Any) -> Any:
    """Files by name and type only, wherever they are: base64 tells a model nothing."""
    if isinstance(value, list):
        return [without_file_contents(member) for member in value]
    if not isinstance(value, dict):
        return value
    if is_binary(value) and file_in(value):
        return with_base64(value, lambda _: "…")
    left_out = "base64" if "media_type" in value else None
    return {name: without_file_contents(member) for name, member in value.items() if name != left_out}


def _text_in(block: Any) -> Any:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
    return block


def _file_name(uri: str) -> str | None:
    """Without its folders, which could mislead whoever saves the file."""
    name = re.split(r"[/\\]", unquote(re.split("[?#]", uri)[0]))[-1]
    return name if name.strip(".") else None
