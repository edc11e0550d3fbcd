"""Runs an `ai` tool: a model that calls tools until it has an answer."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from toolstash import memory
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import Json, JsonError, JsonObject, encode
from toolstash.definitions.kinds.ai import Ai, Price
from toolstash.definitions.schemas import ArgumentSchema
from toolstash.protocol.mcp_content import without_file_contents
from toolstash.protocol.model_text import HIDDEN_OUTPUT, content_texts
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.runners.ai.chat import Chat, ToolAnswer, ToolCall, Turn
from toolstash.runners.job import Job, NestedReply
from toolstash.runners.nested import CALLS_AT_ONCE, call_nested
from toolstash.runners.results import parse_result

# Asked for in words, since models and servers differ in which schemas they can enforce beside tools.
_OUTPUT_RULE = "\n\nGive your final answer as JSON alone, with no other text. It must fit this JSON Schema:\n"
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
# Nova, and open models on many servers, think aloud before they answer. Further on, such a tag is content.
_THOUGHTS = re.compile(r"\A(?:\s*<(thinking|think)>.*?(?:</\1>\s*|\Z))+", re.DOTALL)
# Every result goes to the model again at each step. This is some two million tokens.
_RESULT_BYTES_IN_ALL = 8 * 1024 * 1024
_NO_ROOM = "The call succeeded, but its result can't be shown: one run's results may take 8 MB in all."


class _Unfit(Exception):
    """An answer that the model is asked to correct."""


def run(job: Job) -> Outcome:
    assert job.tool.ai
    loop = _Loop(job, job.tool.ai)
    try:
        return Outcome(loop.result(), cost=loop.cost)
    except CallFailed as failed:
        return Outcome(error=failed.failure, cost=loop.cost)


class _Loop:
    def __init__(self, job: Job, ai: Ai) -> None:
        self._job = job
        self._ai = ai
        self.cost = 0.0
        self._room = _RESULT_BYTES_IN_ALL
        self._room_lock = threading.Lock()

    def result(self) -> Json:
        chat = self._open_chat()
        for steps_left in reversed(range(self._ai.max_steps)):
            turn = self._ask(chat)
            complaint = ""
            if not turn.calls:
                try:
                    return _final_answer(turn, self._ai.output)
                except _Unfit as unfit:
                    complaint = f" Its last answer {unfit}."
                    chat.say(f"Your answer {unfit}. Correct it.")
            elif steps_left:  # Otherwise the model would never learn what its calls did.
                chat.answer(self._call_tools(turn.calls))
        message = f"The model gave no usable answer within max_steps ({self._ai.max_steps})."
        raise CallFailed("step_limit", message + complaint)

    def _open_chat(self) -> Chat:
        ai = self._ai
        instruction = (
            ai.instruction if ai.output is None else ai.instruction + _OUTPUT_RULE + encode(ai.output)
        )
        provider = import_module(f"{__package__}.{ai.model.provider}")
        chat: Chat = provider.Chat(self._job, ai.model, instruction)
        chat.say(encode(self._job.arguments))
        return chat

    def _ask(self, chat: Chat) -> Turn:
        turn = chat.ask()
        price = self._ai.model.price or Price()
        self.cost += (turn.input_tokens * price.input + turn.output_tokens * price.output) / 1_000_000
        if turn.fault:
            raise CallFailed("model_error", turn.fault)
        return turn

    def _call_tools(self, calls: list[ToolCall]) -> list[ToolAnswer]:
        memory.step_aside()
        with ThreadPoolExecutor(CALLS_AT_ONCE) as threads:
            return list(threads.map(self._call_tool, calls))

    def _call_tool(self, call: ToolCall) -> ToolAnswer:
        with memory.sharing_room(self._job.tool_deadline):
            return ToolAnswer(call.id, self._told(call_nested(self._job, call.name, call.arguments)))

    def _told(self, reply: NestedReply) -> str:
        if reply.error:
            return encode({"error": reply.error.as_json()})
        if reply.hidden:
            return HIDDEN_OUTPUT
        result = encode(without_file_contents(reply.result))
        text = "\n".join([result, *content_texts(reply.content), *reply.notices])
        size = len(text.encode())
        with self._room_lock:
            if size > self._room:
                return _NO_ROOM
            self._room -= size
        return text


def _final_answer(turn: Turn, schema: JsonObject | None) -> Json:
    answer = _THOUGHTS.sub("", turn.text)
    text = answer.strip()
    if turn.malformed or not text:
        raise _Unfit("was malformed" if turn.malformed else "was empty")
    if schema is None:
        return answer
    fenced = _FENCED.fullmatch(text)
    try:
        value = parse_result(fenced[1] if fenced else text)
    except JsonError as error:
        raise _Unfit(f"is not JSON: {error}") from None
    if findings := ArgumentSchema(schema, names_are_closed=False).findings(value, quote_values=False):
        faults = (Finding(("answer", *finding.place[1:]), finding.message) for finding in findings)
        raise _Unfit(f"does not fit the schema: {'; '.join(map(str, faults))}")
    return value
