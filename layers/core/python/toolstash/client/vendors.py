"""Tool calls as model APIs make them, and the messages that they want back."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from toolstash.client.errors import ToolstashError
from toolstash.protocol.numbers import read_float

Message: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    api: Literal["chat", "responses", "anthropic", "bedrock"]
    id: str
    name: str
    input: Any

    def arguments(self) -> Mapping[str, Any]:
        """OpenAI's APIs pass on the model's text, which may not be JSON."""
        arguments = self.input
        if isinstance(arguments, str):
            try:
                arguments = json.loads(
                    arguments.strip() or "{}", object_pairs_hook=_without_repeats, parse_float=read_float
                )
            except (ValueError, RecursionError) as error:
                raise ToolstashError(422, f"The arguments are not valid JSON: {error}") from None
        if not isinstance(arguments, Mapping | None):
            raise ToolstashError(422, "The arguments must be a JSON object.")
        return arguments or {}

    def reply(self, text: str, *, is_error: bool) -> Message:
        match self.api:
            case "chat":
                return {"role": "tool", "tool_call_id": self.id, "content": text}
            case "responses":
                return {"type": "function_call_output", "call_id": self.id, "output": text}
            case "anthropic":
                block = {"type": "tool_result", "tool_use_id": self.id, "content": text, "is_error": is_error}
                return {"role": "user", "content": [block]}
            case "bedrock":
                # Only some of Bedrock's models accept `status`, so the text says what went wrong.
                result = {"toolUseId": self.id, "content": [{"text": text}]}
                return {"role": "user", "content": [{"toolResult": result}]}


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(members)) < len(members):
        raise ValueError("an object has the same key twice")
    return unique


def read_tool_call(item: object) -> ToolCall | None:
    """None for what is no tool call, such as a block of text."""
    if function := _get(item, "function"):
        return ToolCall("chat", _get(item, "id"), _get(function, "name"), _get(function, "arguments"))
    if _get(item, "type") == "function_call":
        return ToolCall("responses", _get(item, "call_id"), _get(item, "name"), _get(item, "arguments"))
    if _get(item, "type") == "tool_use":
        return ToolCall("anthropic", _get(item, "id"), _get(item, "name"), _get(item, "input"))
    use = _get(item, "toolUse") or item
    if use_id := _get(use, "toolUseId"):
        return ToolCall("bedrock", use_id, _get(use, "name"), _get(use, "input"))
    return None


def _get(item: object, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def merge(messages: Iterable[Message]) -> list[Message]:
    """Anthropic and Bedrock want all of a turn's results in one user message."""
    messages = list(messages)
    if messages and messages[0].get("role") == "user":
        return [{"role": "user", "content": [block for message in messages for block in message["content"]]}]
    return messages
