"""Amazon Bedrock's Converse API."""

from typing import Any

from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError, ReadTimeoutError
from botocore.parsers import ResponseParserError

from toolstash.definitions.jsontext import JsonObject, decode, encode
from toolstash.definitions.kinds.ai import AiModel
from toolstash.definitions.tool_formats import described
from toolstash.protocol.replies import CallError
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
from toolstash.runners.aws import client_for, refusal
from toolstash.runners.deadline import finish_by
from toolstash.runners.job import Job
from toolstash.runners.results import well_formed

_FAULTS = {
    "max_tokens": CUT_SHORT,
    "model_context_window_exceeded": CUT_SHORT,
    "content_filtered": FILTERED,
    "guardrail_intervened": FILTERED,
}
_ADVICE = {
    "AccessDenied": "toolstash may not use this model. Add it to the stack's `bedrockModels` setting, "
    "and its guardrail, if it has one, to `bedrockGuardrails`."
}
_INPUT_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")


class Chat:
    def __init__(self, job: Job, model: AiModel, instruction: str) -> None:
        self._job = job
        self._messages: list[JsonObject] = []
        self._request: JsonObject = {
            **model.options,
            "modelId": job.expander.text(model.id),
            "system": [{"text": instruction}],
        }
        if tools := [described(name, tool, "bedrock") for name, tool in job.nested_tools.items()]:
            self._request["toolConfig"] = {"tools": tools}

    def say(self, text: str) -> None:
        self._messages.append({"role": "user", "content": [{"text": text}]})

    def answer(self, answers: list[ToolAnswer]) -> None:
        # Only some models take a `status`; the text of a failure says that it is one.
        results = [
            {"toolResult": {"toolUseId": each.id, "content": [{"text": each.text}]}} for each in answers
        ]
        self._messages.append({"role": "user", "content": results})

    def ask(self) -> Turn:
        try:
            client = client_for("bedrock-runtime", self._request["modelId"], self._job.tool.seconds_allowed)
            client.meta.events.register("after-call", _keep_body, unique_id=__name__)
            reply = finish_by(
                self._job.tool_deadline, lambda: client.converse(messages=self._messages, **self._request)
            )
            return self._take(reply)
        except (TimeoutError, ReadTimeoutError):
            raise CallFailed("timeout", "The model did not answer within the tool's timeout.") from None
        except ClientError as error:
            raise ModelFailed(refusal(error, "model_error", "Bedrock", _ADVICE)) from None
        except ParamValidationError as error:
            message = "Converse doesn't take this request. See that `model.options` has only its fields."
            raise ModelFailed(CallError("model_error", message, body=well_formed(str(error)))) from None
        except BotoCoreError as error:
            raise CallFailed(
                "model_error", f"The request to Bedrock failed ({type(error).__name__})."
            ) from None
        except (ResponseParserError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise CallFailed("model_error", UNREADABLE) from None

    def _take(self, reply: JsonObject) -> Turn:
        blocks, usage = reply["output"]["message"]["content"], reply.get("usage", {})
        # Bedrock refuses blank text and empty messages, even where its model wrote them.
        kept = [block for block in blocks if block.get("text", "-").strip()]
        self._messages.append({"role": "assistant", "content": kept or [{"text": "(nothing)"}]})
        # botocore has rounded long numbers, so the calls are read from the body.
        as_sent = decode(reply["body"])["output"]["message"]["content"]
        uses = [block["toolUse"] for block in as_sent if block.get("toolUse")]
        return Turn(
            well_formed("".join(block.get("text", "") for block in blocks)),
            [ToolCall(use["toolUseId"], use["name"], encode(use.get("input", {}))) for use in uses],
            input_tokens=sum(usage.get(kind, 0) for kind in _INPUT_TOKENS),
            output_tokens=usage.get("outputTokens", 0),
            fault=_FAULTS.get(reply["stopReason"]),
            malformed=reply["stopReason"].startswith("malformed_"),
        )


def _keep_body(http_response: Any, parsed: JsonObject, **_: object) -> None:
    parsed["body"] = http_response.content
