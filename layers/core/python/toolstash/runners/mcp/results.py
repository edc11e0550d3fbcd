"""Turns the result of `tools/call` into an outcome."""

import base64
import re
from contextlib import suppress
from urllib.parse import unquote

from toolstash.definitions.jsontext import Json, JsonError, JsonObject, encode
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import Outcome
from toolstash.runners.results import parse_result


def outcome_of(result: JsonObject, *, wants_json: bool) -> Outcome:
    """With `wants_json`, a text that is JSON is read as such. Most servers send their JSON so."""
    blocks, structured = result.get("content") or [], result.get("structuredContent")
    if result.get("isError"):
        said = _texts(blocks) or (None if structured is None else encode(structured))
        return Outcome(error=CallError("tool_error", "The tool reported an error.", body=said))
    if structured is not None:
        return Outcome(structured)
    match blocks:
        case [{"type": "text", "text": str(text)}]:
            return Outcome(_json_or_text(text) if wants_json else text)
        case [block] if file := _file(block):
            return Outcome({"file": file}, is_file=True)
    return Outcome({"content": blocks})


def _texts(blocks: Json) -> str:
    listed = blocks if isinstance(blocks, list) else [blocks]
    texts = (block.get("text") if isinstance(block, dict) else block for block in listed)
    return "\n".join(text for text in texts if isinstance(text, str))


def _json_or_text(text: str) -> Json:
    with suppress(JsonError):
        return parse_result(text)
    return text


def _file(block: Json) -> JsonObject | None:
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


def _file_name(uri: str) -> str | None:
    """Without its folders, which could mislead whoever saves the file."""
    name = re.split(r"[/\\]", unquote(re.split("[?#]", uri)[0]))[-1]
    return name if name.strip(".") else None
