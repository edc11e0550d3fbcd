"""What a tool call gives an MCP client: text for the model, and the same value as data for the program."""

import base64
from urllib.parse import quote

from msgspec import Struct

from toolstash.api.http import LARGEST_REPLY
from toolstash.definitions.jsontext import Json, JsonObject, encode, size_of, to_bytes
from toolstash.definitions.templates import ABSENT
from toolstash.protocol import model_text
from toolstash.protocol.mcp_content import parts_of, parts_with_files
from toolstash.protocol.replies import CallReply

# The rest is for the envelope, the notes and the start of a text that was cut.
_LARGEST_CONTENT = LARGEST_REPLY - 300_000
_START_CHARACTERS = 40_000
_CUT_NOTE = "[This is only the start of a very large result. All of it is in structuredContent.]"
# An image of any other type makes model APIs refuse the whole request.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class ToolResult(Struct):
    content: list[JsonObject]
    value: Json = ABSENT
    is_error: bool = False
    meta: JsonObject = {}
    # In place of all the rest: what the client is to ask of its user, before it calls again.
    input_requests: JsonObject | None = None

    def fields(self, is_modern: bool) -> JsonObject:
        if self.input_requests:
            return {"resultType": "input_required", "inputRequests": self.input_requests}
        fields: JsonObject = {"content": self.content, "isError": self.is_error}
        if self.value is not ABSENT:
            # The legacy era allows only an object there.
            fits = is_modern or isinstance(self.value, dict)
            fields["structuredContent"] = self.value if fits else {"result": self.value}
        return fields | ({"_meta": self.meta} if self.meta else {})


def notice(text: str, is_error: bool = False) -> ToolResult:
    return ToolResult([_text(text)], is_error=is_error)


def failure(text: str) -> ToolResult:
    return notice(f"Error: {text}", is_error=True)


def elicitation(url: str, message: str) -> ToolResult:
    """It needs no `requestState`, since the call that follows is like any other."""
    request = {"method": "elicitation/create", "params": {"mode": "url", "url": url, "message": message}}
    return ToolResult([], input_requests={"connect": request})


def data(value: Json) -> ToolResult:
    return _in_both_forms(value, _as_text(value), _LARGEST_CONTENT)


def _in_both_forms(value: Json, text: str, room: int) -> ToolResult:
    """Or once, where they don't fit: JSON inside a string can be twice as long."""
    if size_of([text, value]) <= room:
        return ToolResult([_text(text)], value)
    if text is value:
        return notice(text)
    return ToolResult([_text(text[:_START_CHARACTERS]), _text(_CUT_NOTE)], value)


def of_call(call: CallReply) -> ToolResult:
    """A call that has ended, with all that a model should know about it."""
    if text := model_text.in_place_of_result(call):
        result = notice(text, is_error=not call.ok)
    else:
        more = _blocks(parts_of(call.content or []), call.id)
        result = _of_result(call, _LARGEST_CONTENT - size_of(more))
        result.content += more
    result.content += map(_text, model_text.notes(call))
    if result.value is not ABSENT and (notices := model_text.notices(call)):
        # Many clients show a model nothing but `structuredContent`. No tool is listed with an `outputSchema`,
        # to which clients would hold this.
        result.value = {"notice": " ".join(notices), "result": result.value}
    return result


def _of_result(call: CallReply, room: int) -> ToolResult:
    value = call.result
    if parts := parts_with_files(value):
        blocks = _blocks(parts, call.id)
        if size_of(blocks) <= room:
            return ToolResult(blocks, value if size_of([blocks, value]) <= room else ABSENT)
    return _as_file(value, call.id) or _in_both_forms(value, _as_text(model_text.for_reading(call)), room)


def _blocks(parts: list[Json], call_id: str) -> list[JsonObject]:
    """An MCP server's blocks go on as blocks, since a model can't see an image inside JSON."""
    files = (_as_file(part, call_id) for part in parts)
    return [
        file.content[0] if file else _text(_as_text(part)) for part, file in zip(parts, files, strict=True)
    ]


def _as_text(value: Json) -> str:
    """Model APIs refuse a block of blank text."""
    return value if isinstance(value, str) and value.strip() else to_bytes(value).decode()


def _as_file(value: Json, call_id: str) -> ToolResult | None:
    match value:
        case {
            "file": {"media_type": str(kind), "name": str() | None as name, "base64": str(content), **more}
        }:
            # JSON that only resembles a file must lose no member, and break no client.
            if len(value) == 1 and not more and len(f"{kind}{name}") < 2_000 and _is_base64(content):
                label = _text(encode({"file": {"name": name, "media_type": kind}}))
                uri = f"toolstash://calls/{call_id}/{quote(name or 'file', safe='')}"
                return ToolResult([_file(kind, content, uri), label])
    return None


def _file(media_type: str, content: str, uri: str) -> JsonObject:
    if media_type in _IMAGES or media_type.startswith("audio/"):
        return {"type": media_type.partition("/")[0], "data": content, "mimeType": media_type}
    return {"type": "resource", "resource": {"uri": uri, "mimeType": media_type, "blob": content}}


def _is_base64(text: str) -> bool:
    try:
        base64.b64decode(text, validate=True)
    except ValueError:
        return False
    return True


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}
