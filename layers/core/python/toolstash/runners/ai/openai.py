"""Chat completions, on any server that is compatible with OpenAI's."""

from dataclasses import replace

from msgspec import structs

from toolstash.definitions.jsontext import Json, JsonObject, as_text, encode
from toolstash.definitions.kinds.ai import AiModel
from toolstash.definitions.tool_formats import described
from toolstash.rules.outcome import CallFailed
from toolstash.runners.ai.chat import (
    CUT_SHORT,
    FILTERED,
    UNREADABLE,
    ModelFailed,
    ToolAnswer,
    ToolCall,
    Turn,
)
from toolstash.runners.http.headers import header_value
from toolstash.runners.http.reply import status_failure, text_of
from toolstash.runners.http.urls import build_url
from toolstash.runners.job import Job
from toolstash.runners.net.transport import Request, exchange
from toolstash.runners.results import parse_result

_DEFAULT_BASE_URL = "https://api.openai.com/v1"
_FAULTS = {"length": CUT_SHORT, "content_filter": FILTERED, "error": "The model failed part-way."}
# DeepSeek and OpenRouter refuse the next step unless they get these back.
_REASONING = ("reasoning_content", "reasoning_details")


class Chat:
    def __init__(self, job: Job, model: AiModel, instruction: str) -> None:
        self._job = job
        # With no arguments at hand, none can decide where the API key goes.
        base = build_url(model.base_url or _DEFAULT_BASE_URL, structs.replace(job.expander, arguments={}), {})
        address, mark, query = base.partition("?")
        self._url = f"{address.rstrip('/')}/chat/completions{mark}{query}"
        self._headers = {"Content-Type": "application/json", **job.trace_fields}
        if model.api_key:
            key = header_value("Authorization", job.expander.text(model.api_key))
            self._headers["Authorization"] = f"Bearer {key}"
        self._messages: list[JsonObject] = [{"role": "system", "content": instruction}]
        self._body: JsonObject = {
            **model.options,
            "model": job.expander.text(model.id),
            "messages": self._messages,
        }
        if tools := [described(name, tool, "openai") for name, tool in job.nested_tools.items()]:
            self._body["tools"] = tools

    def say(self, text: str) -> None:
        self._messages.append({"role": "user", "content": text})

    def answer(self, answers: list[ToolAnswer]) -> None:
        self._messages += [
            {"role": "tool", "tool_call_id": each.id, "content": each.text} for each in answers
        ]

    def ask(self) -> Turn:
        request = Request("POST", self._url, self._headers, encode(self._body).encode(), repeatable=True)
        reply = exchange(request, self._job.allowed_networks, self._job.tool_deadline)
        if not reply.ok:
            message = f"The model's server answered {reply.status}."
            raise ModelFailed(replace(status_failure(reply), code="model_error", message=message))
        try:
            return self._take(parse_result(text_of(reply)))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise CallFailed("model_error", UNREADABLE) from None

    def _take(self, completion: JsonObject) -> Turn:
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        message = choice["message"]
        text = _text(message.get("content"))
        calls = [_call(each) for each in message.get("tool_calls") or ()]
        # The calls go back as they came: some servers keep the model's reasoning state in them.
        said = {"content": text or None, "tool_calls": message["tool_calls"]} if calls else {"content": text}
        reasoning = {field: message[field] for field in _REASONING if message.get(field) is not None}
        self._messages.append({"role": "assistant", **said, **reasoning})
        fault = FILTERED if message.get("refusal") else _FAULTS.get(choice.get("finish_reason"))
        tokens = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
        return Turn(text, calls, *tokens, fault)


def _text(content: Json) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content or () if part["type"] == "text")


def _call(call: JsonObject) -> ToolCall:
    function = call["function"]
    return ToolCall(call["id"], as_text(function["name"]), as_text(function.get("arguments") or "{}"))
