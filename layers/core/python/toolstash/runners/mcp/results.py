"""Turns the result of `tools/call` into an outcome."""

from contextlib import suppress

from toolstash.definitions.jsontext import Json, JsonError, JsonObject, encode
from toolstash.protocol.mcp_content import file_in, is_binary, parts_with_files
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import Outcome
from toolstash.rules.soft_failures import looks_failed
from toolstash.runners.results import parse_result


def outcome_of(result: JsonObject, *, wants_json: bool) -> Outcome:
    """With `wants_json`, a text that is JSON is read as such. Most servers send their JSON so."""
    blocks, structured = result.get("content") or [], result.get("structuredContent")
    listed = blocks if isinstance(blocks, list) else [blocks]
    if result.get("isError"):
        return Outcome(error=_reported(listed, structured))
    # Many tools return their errors, as text or as JSON in a text, and never set `isError`.
    seems_failed = any(map(looks_failed, _texts(listed)))
    holds_files = any(map(is_binary, listed))
    if structured is not None:
        # FastMCP wraps whatever it doesn't know to be an object.
        is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
        return Outcome(
            structured,
            content=_beyond(listed, structured) or None,
            holds_files=holds_files,
            looks_failed=seems_failed or (is_wrapped and looks_failed(structured["result"])),
        )
    match blocks:
        case [{"type": "text", "text": str(text)}]:
            return Outcome(_json_or_text(text) if wants_json else text, looks_failed=seems_failed)
        case [block] if file := file_in(block):
            return Outcome({"file": file}, is_file=True)
    return Outcome({"content": blocks}, holds_files=holds_files, looks_failed=seems_failed)


def _beyond(blocks: list[Json], structured: Json) -> list[Json]:
    """The blocks that say more than the structured value. Most servers only repeat it, or a member of it."""
    if parts_with_files(structured) and structured["content"] == blocks:
        return []
    known = [structured, *structured.values()] if isinstance(structured, dict) else [structured]
    for value in known:
        # FastMCP gives each item of a list a block of its own.
        is_as_long = isinstance(value, list) and len(value) == len(blocks)
        if is_as_long and all(_repeats(block, [item]) for block, item in zip(blocks, value, strict=True)):
            return []
    return [block for block in blocks if not _repeats(block, known)]


def _repeats(block: Json, known: list[Json]) -> bool:
    match block:
        case {"type": "text", "text": str(text)}:
            if not text.strip() or text in known:
                return True
            with suppress(JsonError):
                return parse_result(text) in known
    # A model can't see an image inside JSON.
    return block in known and not is_binary(block)


def _reported(blocks: list[Json], structured: Json) -> CallError:
    message, said = "The tool reported an error.", "\n".join(_texts(blocks))
    details = None if structured is None else encode(structured)
    if said and details and _beyond(blocks, structured) == blocks:
        message += f" Its details: {details}"
    return CallError("tool_error", message, body=said or details)


def _texts(blocks: list[Json]) -> list[str]:
    texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
    return [text for text in texts if isinstance(text, str)]


def _json_or_text(text: str) -> Json:
    if text.lstrip().startswith(("{", "[")):
        with suppress(JsonError):
            return parse_result(text)
    return text
