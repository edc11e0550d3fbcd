"""Turns the result of `tools/call` into an outcome."""

from contextlib import suppress

from toolstash.definitions.jsontext import Json, JsonError, JsonObject, encode
from toolstash.protocol.mcp_content import file_in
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
        case [block] if file := file_in(block):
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
