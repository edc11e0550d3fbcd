"""Runs a `code` tool: JavaScript in a child process, whose nested calls cross a pipe."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from toolstash import memory
from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonError, JsonObject
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.runners.code.crowd import MOST_ENGINES, crowd
from toolstash.runners.code.engine import Engine
from toolstash.runners.code.syntax import syntax_error
from toolstash.runners.job import Job
from toolstash.runners.nested import CALLS_AT_ONCE, call_nested
from toolstash.runners.results import parse_result

__all__ = ["run", "syntax_error"]

_FEWER = "Call fewer `code` tools at once."
_CROWDED_OUT = f"The code was stopped, because it and others beside it took too much memory. {_FEWER}"


def run(job: Job) -> Outcome:
    memory.step_aside()
    if not crowd.places.acquire(blocking=False):
        return _failed("code_error", f"The code did not run: {MOST_ENGINES} others were running. {_FEWER}")
    try:
        with closing(Engine(job.tool_deadline)) as engine:
            return _Run(job, engine).finish()
    finally:
        crowd.places.release()


class _Run:
    def __init__(self, job: Job, engine: Engine) -> None:
        self._job = job
        self._engine = engine
        self._threads = ThreadPoolExecutor(CALLS_AT_ONCE)
        self._calls: list[Future[None]] = []
        self._logs: list[str] = []

    def finish(self) -> Outcome:
        try:
            outcome = self._follow()
        except JsonError as error:
            outcome = _failed("code_error", f"The code's result is not usable JSON: {error}.")
        self._engine.kill()
        if not all(call.done() for call in self._calls):
            memory.step_aside()
        # A call that the code didn't await may be a write, whose effect must be known when we return.
        self._threads.shutdown(cancel_futures=outcome.error is not None)
        try:
            for call in self._calls:
                if not call.cancelled():
                    call.result()
        except CallFailed as fatal:
            outcome = Outcome(error=fatal.failure)
        return replace(outcome, logs=self._logs)

    def _follow(self) -> Outcome:
        job = self._job
        assert job.tool.code
        self._engine.send(
            {"source": job.tool.code.source, "args": job.arguments, "tools": [*job.nested_tools]}
        )
        while True:
            match self._engine.receive():
                case "log", text, False:
                    self._logs.append(str(parse_result(text)))
                case "call", _, True:
                    return _failed("code_error", "A nested call's arguments are over the limit of 1 MB.")
                case "call", _, _ if len(self._calls) == limits.NESTED_CALLS:
                    return _failed(
                        "nested_limit", f"A call may make {limits.NESTED_CALLS} nested calls at most."
                    )
                case "call", text, _:
                    self._calls.append(self._threads.submit(self._answer, text))
                case "done", text, is_cut:
                    self._engine.kill()
                    memory.make_room(text)
                    return Outcome(text, oversized=True) if is_cut else Outcome(parse_result(text))
                case "fail", text, False:
                    return _failed("code_error", str(parse_result(text)))
                case _ if self._engine.was_crowded_out:
                    return _failed("code_error", _CROWDED_OUT)
                case _ if self._engine.timed_out:
                    return _failed("timeout", "The code did not finish within the tool's timeout.")
                case _:
                    return _failed("code_error", "The code ran out of memory, or crashed its engine.")

    def _answer(self, request: str) -> None:
        with memory.sharing_room(self._job.tool_deadline):
            self._engine.send(self._reply_to(request))

    def _reply_to(self, request: str) -> JsonObject:
        try:
            number, name, arguments = request.split(" ", 2)
            reply = call_nested(self._job, name, arguments)
        except Exception:
            self._engine.kill()  # The code may not catch this one; `finish` reports it.
            raise
        error = reply.error.as_json() if reply.error else None
        result = None if reply.hidden else reply.result
        beside = {"nextPage": reply.next_page, "content": reply.content}
        return {"id": int(number), "result": result, "error": error, **beside}


def _failed(code: str, message: str) -> Outcome:
    return Outcome(error=CallError(code, message))
