"""What a tool call gives an MCP client: text for the model, and the same value as data for the program."""

import base64
from dataclasses import dataclass, field
from urllib.parse import quote

from toolstash.api.http import LARGEST_REPLY
from toolstash.definitions.jsontext import Json, JsonObject, encode, size_of, to_bytes
from toolstash.definitions.templates import ABSENT
from toolstash.protocol.mcp_content import parts_with_files

# The rest is for the envelope, the notes and the start of a text that was cut.
_LARGEST_CONTENT = LARGEST_REPLY - 300_000
_START_CHARACTERS = 40_000
_CUT_NOTE = "[This is only the start of a very large result. All of it is in structuredContent.]"
# An image of any other type makes model APIs refuse the whole request.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass
class ToolResult:
    content: list[JsonObject]
    value: Json = ABSENT
    is_error: bool = False
    meta: JsonObject = field(default_factory=dict)

    def add_note(self, note: str) -> None:
        self.content.append(_text(note))

    def fields(self, is_modern: bool) -> JsonObject:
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


def data(value: Json) -> ToolResult:
    """The value in both forms where they fit. Else once: JSON inside a string can be twice as long."""
    # Model APIs refuse a block of blank text.
    text = value if isinstance(value, str) and value.strip() else to_bytes(value).decode()
    if size_of([text, value]) <= _LARGEST_CONTENT:
        return ToolResult([_text(text)], value)
    if text is value:
        return notice(text)
    return ToolResult([_text(text[:_START_CHARACTERS]), _text(_CUT_NOTE)], value)


def file_or_data(value: Json, call_id: str) -> ToolResult:
    if parts := parts_with_files(value):
        # An MCP server's blocks go on as blocks, since a model can't see an image inside JSON.
        blocks = [_file_or_data(part, call_id).content[0] for part in parts]
        if size_of(blocks) <= _LARGEST_CONTENT:
            fits_twice = size_of([blocks, value]) <= _LARGEST_CONTENT
            return ToolResult(blocks, value if fits_twice else ABSENT)
    return _file_or_data(value, call_id)


def _file_or_data(value: Json, call_id: str) -> ToolResult:
    match value:
        case {
            "file": {"media_type": str(kind), "name": str() | None as name, "base64": str(content), **more}
        }:
            # JSON that only resembles a file must lose no member, and break no client.
            if len(value) == 1 and not more and len(f"{kind}{name}") < 2_000 and _is_base64(content):
                label = _text(encode({"file": {"name": name, "media_type": kind}}))
                uri = f"toolstash://calls/{call_id}/{quote(name or 'file', safe='')}"
                return ToolResult([_file(kind, content, uri), label])
    return data(value)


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
