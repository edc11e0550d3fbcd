"""A scripted model, which makes a task's calls one at a time and counts what they cost it.

Calls are timed by the clock, at an API that answers as fast as it can. What a slow API would add is counted
apart, as `runs`, and the model's pauses are skipped. So a whole trace takes a minute and not half an hour.
"""

import time
from collections import Counter
from contextlib import contextmanager
from math import ceil

import jmespath

from tests.benchmarks.prefetching import with_worker
from toolstash.protocol.model_text import READ_RESULT, describe, result_text
from toolstash.protocol.replies import CallReply

API_SECONDS, PAUSE_SECONDS = 0.3, 1.5
_FETCHES_AT_ONCE = 4


class Model:
    """This one calls the API itself, with no cache."""

    def __init__(self, task, tools):
        self._task, self._list_chars = task, len(result_text(tools))
        self.tally = Counter()

    def play(self, conversations):
        self.tally = Counter()
        for conversation in conversations:
            self._begin(conversation)
            conversation.script(self._call)
            self._take_turn()
        return self.tally

    def _begin(self, conversation):
        self._conversation, self._context_chars = conversation, 0

    def _take_turn(self):
        self.tally.update(turns=1, read_chars=self._list_chars + self._context_chars)

    def _call(self, tool, arguments, select=None):
        is_read, runs, requests = (
            self._task.is_read(tool),
            self.tally["runs"],
            len(self._task.server.requests),
        )
        result, selected = self._result(tool, arguments, select)
        runs = self.tally["runs"] - runs
        self.tally.update(calls=1, upstream=len(self._task.server.requests) - requests)
        if not is_read:
            self.tally.update(writes=1, wrong=int(runs != 1))
            return None
        # The script goes on from the truth, so that every contender gets the same calls.
        truth = self._task.truth(tool, arguments)
        right = jmespath.search(selected or "@", truth)
        # What was read on comes as text. The order of keys doesn't count, since both peers change it.
        is_wrong = result not in (right, result_text(right))
        self.tally.update(reads=1, ready=int(runs == 0 and not is_wrong), wrong=int(is_wrong))
        return truth

    def _result(self, tool, arguments, select):
        """What the model has of the result, and the `select` that picked it, if that isn't the whole."""
        return self._step(tool, arguments, self._task.is_read(tool))["result"], None

    def _step(self, tool, arguments, is_read=True):
        """One turn of the model's, and the request that it ends in."""
        self._take_turn()
        requests, began = len(self._task.server.requests), time.perf_counter()
        reply = self._send(tool, arguments)
        seconds, runs = time.perf_counter() - began, len(self._task.server.requests) - requests
        shown = len(self._text_of(reply))
        self._context_chars += shown
        self.tally.update(runs=runs, seconds=seconds, result_chars=shown)
        if is_read:
            self.tally.update(read_runs=runs, read_seconds=seconds)
        return reply

    def _send(self, tool, arguments):
        return {"result": self._task.directly(tool, arguments)}

    def _text_of(self, reply):
        return result_text(reply["result"])


class BehindCache(Model):
    def __init__(self, task, tools, contender, instance):
        super().__init__(task, tools)
        self._contender, self._instance = contender, instance

    def _send(self, tool, arguments):
        account, person, _ = self._conversation
        event = self._contender.call(tool, arguments, account, person, {"Toolstash-For-Model": "true"})
        answer = self._instance.invoke(event)
        self.tally.update(requests=1, cpu_ms=answer.cpu_ms)
        return answer.json


class BehindToolstash(BehindCache):
    """It also searches for the tools that it isn't shown, and reads on after a preview."""

    def __init__(self, task, gateway, instance, run_worker):
        tools = instance.invoke(gateway.get("/tools?format=anthropic")).json["items"]
        super().__init__(task, tools, gateway, instance)
        self._listed, self._run_worker = {tool["name"] for tool in tools}, run_worker

    def _begin(self, conversation):
        super()._begin(conversation)
        # By name, the tools that its searches have shown it.
        self._found = {}

    def _result(self, tool, arguments, select):
        is_read = self._task.is_read(tool)
        if tool in self._listed:
            reply = self._step(tool, arguments, is_read)
        else:
            self._search_for(tool)
            through = "call_read_tool" if self._found[tool]["read_only"] else "call_tool"
            reply = self._step(through, {"tool": tool, "arguments": arguments}, is_read)
        self._pause()
        return (
            (self._read_on(reply["id"], select), select) if reply.get("preview") else (reply["result"], None)
        )

    def _search_for(self, tool):
        """A model that misses it tries other words. The name stands in for those."""
        for query in (self._task.queries[tool], tool):
            if tool not in self._found:
                found = self._step("find_tools", {"query": query})["result"]["tools"]
                self._found |= {each["name"]: each for each in found}

    def _read_on(self, call_id, select):
        asked, pieces, offset = {"id": call_id} | ({"select": select} if select else {}), [], 0
        while offset is not None:
            piece = self._step(READ_RESULT, asked | {"offset": offset})["result"]
            pieces.append(piece["result"])
            offset = piece["next_offset"]
        return "".join(map(result_text, pieces))

    def _pause(self):
        """The worker has the model's pause. If a slow API would take it longer, the next read waits."""
        requests, began = len(self._task.server.requests), time.perf_counter()
        answers = self._run_worker()
        rounds = ceil((len(self._task.server.requests) - requests) / _FETCHES_AT_ONCE)
        late = max(time.perf_counter() - began + rounds * API_SECONDS - PAUSE_SECONDS, 0)
        cpu_ms = sum(answer.cpu_ms for answer in answers)
        self.tally.update(wake_ups=len(answers), worker_rounds=rounds, late_seconds=late, cpu_ms=cpu_ms)

    def _text_of(self, reply):
        return describe(CallReply.from_json(reply))


@contextmanager
def behind_peer(task, tools, peer, on_wire=False):
    with peer.start(on_wire) as instance:
        yield BehindCache(task, tools, peer, instance)


@contextmanager
def behind_toolstash(task, gateway, on_wire=False):
    with with_worker(gateway, on_wire) as (instance, run_worker):
        yield BehindToolstash(task, gateway, instance, run_worker)
