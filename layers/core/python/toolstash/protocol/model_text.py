"""What a model is told about a call, over MCP and by the client alike."""

from typing import Any

from toolstash.protocol.mcp_content import is_binary, parts_of, parts_with_files, without_file_contents
from toolstash.protocol.numbers import dumps
from toolstash.protocol.replies import CallReply

HIDDEN_OUTPUT = "The call succeeded. Its output is hidden."
# The argument by which a model asks for a fresh result.
REFRESH = "_refresh"
# The built-in tool by which a model collects a call that was pending.
GET_CALL_RESULT = "get_call_result"
# The one by which it reads on in a result of which it got a preview.
READ_RESULT = "read_result"


def describe(call: CallReply) -> str:
    """The whole call as one text."""
    if call.pending:
        advice = "Don't make it again: it would run twice."
        return f"Call {call.id} {waiting_for(call)}, and has no result yet. {advice}"
    if text := in_place_of_result(call):
        return "\n\n".join([text, *notes(call)])
    return "\n\n".join([result_text(for_reading(call)), *content_texts(call.content), *notes(call)])


def waiting_for(call: CallReply) -> str:
    return "awaits a person's approval" if call.status == "awaiting_approval" else "is still running"


def in_place_of_result(call: CallReply) -> str | None:
    """What stands where a call that has ended has no result to show."""
    if call.status == "denied":
        return "Error: a person denied this call, so it didn't run. Don't make it again unless the user asks."
    if call.error:
        return f"Error: {_json(call.error.as_json())}"
    if call.withheld:
        return "The call succeeded, but its result can't be shown. Don't make it again: it would run twice."
    return HIDDEN_OUTPUT if call.hidden else None


def for_reading(call: CallReply) -> Any:
    """The result, less any copy that it has of a file in `content`."""
    if any(map(is_binary, call.content or ())):
        return without_file_contents(call.result)
    return call.result


def result_text(result: Any) -> str:
    if parts := parts_with_files(result):
        return "\n".join(map(result_text, parts))
    match result:
        case {"file": {"base64": str(), "media_type": media_type} as file} if len(result) == 1:
            # Base64 tells a model nothing, and can fill its context.
            return _json({"file": {"name": file.get("name"), "media_type": media_type}})
        # Model APIs refuse a block of blank text.
        case str() if result.strip():
            return result
    return _json(result)


def content_texts(content: list[Any] | None) -> list[str]:
    return [result_text(part) for part in parts_of(content or [])]


def _more_pages(next_page: dict[str, Any]) -> str:
    if not next_page:
        return "[This may not be all: there are more pages than were fetched.]"
    return f"[This is not all: there are more pages. The next one's parameters: {_json(next_page)}]"


def notices(call: CallReply) -> list[str]:
    """What the result must not be read without. Whoever shows it to a model shows these too."""
    told = []
    if call.reason:
        decided = "denied" if call.status == "denied" else "approved"
        told.append(f"[The person who {decided} this call said: {_json(call.reason)}]")
    if call.preview:
        told.append(call.preview.notice)
    if call.truncated:
        told.append("[The call succeeded, but this is only the start of its result: the rest has been cut.]")
    if call.next_page is not None and not call.hidden:
        told.append(_more_pages(call.next_page))
    if call.dropped and call.ok:
        told.append(
            f"[These can't be null or empty, so they were taken as left out: {', '.join(call.dropped)}. "
            "If you meant to clear any of them, that has not been done.]"
        )
    if call.cache.status == "stale":
        told.append(
            f"[The service is unavailable. This result was fetched {round(call.cache.age or 0)} s ago, "
            "and may be out of date.]"
        )
    return told


def notes(call: CallReply) -> list[str]:
    """All that the model should know about the result, each in brackets."""
    told = notices(call)
    if call.hit:
        told.append(
            f"[Reused result, fetched {round(call.cache.age or 0)} s ago. "
            f'For fresh data, call again with "{REFRESH}": true.]'
        )
    return told


def _json(value: Any) -> str:
    return dumps(value, ensure_ascii=False, separators=(",", ":"))
