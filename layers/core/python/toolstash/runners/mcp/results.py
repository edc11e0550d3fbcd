"""Turns the result of `tools/call` into an outcome."""

from contextlib import suppress

from toolstash.definitions.jsontext import Json, JsonError, JsonObject, encode
from toolstash.protocol.mcp_content import file_in
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import Outcome
from toolstash.rules.soft_failures import looks_failed
from toolstash.runners.results import parse_result


def outcome_of(result: JsonObject, *, wants_json: bool) -> Outcome:
    """With `wants_json`, a text that is JSON is read as such. Most servers send their JSON so."""
    blocks, structured = result.get("content") or [], result.get("structuredContent")
    if result.get("isError"):
        said = _texts(blocks) or (None if structured is None else encode(structured))
        return Outcome(error=CallError("tool_error", "The tool reported an error.", body=said))
    if structured is not None:
        # FastMCP wraps whatever is no object, such as the text "Error: no such note".
        is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
        return Outcome(structured, looks_failed=is_wrapped and _tells_of_failure(structured["result"]))
    match blocks:
        case [{"type": "text", "text": str(text)}]:
            return Outcome(_json_or_text(text) if wants_json else text, looks_failed=_tells_of_failure(text))
        case [block] if file := file_in(block):
            return Outcome({"file": file}, is_file=True)
    return Outcome({"content": blocks}, looks_failed=looks_failed(_texts(blocks)))


def _tells_of_failure(value: Json) -> bool:
    """Many tools return their errors, as text or as JSON in a text, and never set `isError`."""
    return looks_failed(_json_or_text(value) if isinstance(value, str) else value)


def _texts(blocks: Json) -> str:
    listed = blocks if isinstance(blocks, list) else [blocks]
    texts = (block.get("text") if isinstance(block, dict) else block for block in listed)
    return "\n".join(text for text in texts if isinstance(text, str))


def _json_or_text(text: str) -> Json:
    if text.lstrip().startswith(("{", "[")):
        with suppress(JsonError):
            return parse_result(text)
    return text
