"""The binary blocks of MCP content, as the files that toolstash's results hold."""

import base64
import re
from typing import Any
from urllib.parse import unquote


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


def parts_with_files(result: Any) -> list[Any] | None:
    """If the result is MCP content with a binary block: each block as a text, a `{"file"}`, or itself."""
    match result:
        case {"content": list(blocks)} if len(result) == 1 and any(files := list(map(file_in, blocks))):
            return [
                {"file": file} if file else _text_in(block) for block, file in zip(blocks, files, strict=True)
            ]
    return None


def _text_in(block: Any) -> Any:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
    return block


def _file_name(uri: str) -> str | None:
    """Without its folders, which could mislead whoever saves the file."""
    name = re.split(r"[/\\]", unquote(re.split("[?#]", uri)[0]))[-1]
    return name if name.strip(".") else None
