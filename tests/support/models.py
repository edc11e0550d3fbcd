"""Scripted model servers on loopback, which speak Bedrock's Converse and OpenAI's chat completions."""

import json
from dataclasses import dataclass

from tests.support.upstream import Upstream

INPUT_TOKENS = 1000
OUTPUT_TOKENS = 100


@dataclass
class Says:
    """One turn of a model. A call is (name, arguments); `stop` is the API's own word for why it ended."""

    text: str = ""
    calls: tuple = ()
    stop: str | None = None


def calls(*pairs):
    return Says(calls=pairs)


class _Model(Upstream):
    def script(self, *turns):
        """The Nth turn of every conversation: text, Says, or anything else that `Upstream.on` takes."""

        def answer(request):
            number = sum(message["role"] == "assistant" for message in request.json["messages"])
            turn = turns[min(number, len(turns) - 1)]
            turn = turn(request) if callable(turn) else turn
            turn = Says(turn) if isinstance(turn, str) else turn
            return self._reply(turn, f"call-{number}") if isinstance(turn, Says) else turn

        self.on(self.path, answer)

    def body_of(self, turn):
        return json.dumps(self._reply(turn, "call-0")).encode()

    @property
    def messages(self):
        return self.requests[-1].json["messages"]


class OpenAi(_Model):
    path = "/v1/chat/completions"
    cut_short, filtered = "length", "content_filter"

    @property
    def settings(self):
        return {"provider": "openai", "id": "model-1", "base_url": f"{self.url}/v1"}

    def tool_answers(self):
        return {each["tool_call_id"]: each["content"] for each in self.messages if each["role"] == "tool"}

    def user_texts(self):
        return [each["content"] for each in self.messages if each["role"] == "user"]

    def _reply(self, turn, prefix):
        message = {"role": "assistant", "content": turn.text or None}
        for index, (name, given) in enumerate(turn.calls):
            function = {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
            call = {"id": f"{prefix}-{index}", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        stop = turn.stop or ("tool_calls" if turn.calls else "stop")
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        return {
            "id": prefix,
            "object": "chat.completion",
            "created": 1,
            "model": "model-1",
            "choices": [{"index": 0, "message": message, "finish_reason": stop}],
            "usage": usage | {"total_tokens": INPUT_TOKENS + OUTPUT_TOKENS},
        }


class Bedrock(_Model):
    """Point `AWS_ENDPOINT_URL_BEDROCK_RUNTIME` at it."""

    path = "/model/model-1/converse"
    cut_short, filtered = "max_tokens", "guardrail_intervened"

    @property
    def settings(self):
        return {"provider": "bedrock", "id": "model-1"}

    def tool_answers(self):
        return {each["toolUseId"]: each["content"][0]["text"] for each in self._from_user("toolResult")}

    def user_texts(self):
        return self._from_user("text")

    def _from_user(self, kind):
        blocks = (block for each in self.messages if each["role"] == "user" for block in each["content"])
        return [block[kind] for block in blocks if kind in block]

    def _reply(self, turn, prefix):
        content = [{"text": turn.text}] + [
            {"toolUse": {"toolUseId": f"{prefix}-{index}", "name": name, "input": given}}
            for index, (name, given) in enumerate(turn.calls)
        ]
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": turn.stop or ("tool_use" if turn.calls else "end_turn"),
            "usage": {"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS},
        }


def point_aws_at(monkeypatch, service, url):
    """Sends tools' requests for one AWS service to a loopback server, under fake keys."""
    from toolstash.runners import aws

    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv(f"AWS_ENDPOINT_URL_{service}", url)
    aws._session.cache_clear()
    aws._client.cache_clear()
