"""The airline trace as a task, with the replay's backend behind an OpenAPI document.

The backend answers each request by its records' versions at that moment, so a prefetch that a write
overtakes is wrong. Beside a digest of those it gives the recorded result, for models and rules to read.
"""

import json
from functools import partial
from itertools import groupby
from operator import itemgetter

from tests.benchmarks.gain.tasks import Conversation, Task
from tests.benchmarks.replay import Airline, declared_settings
from toolstash.definitions.jsontext import digest

_RULES = {
    "get_user_details": [
        {"tool": "get_reservation_details", "arguments": "result.data.reservations[].{reservation_id: @}"}
    ],
    "get_reservation_details": [{"tool": "get_user_details", "arguments": "{user_id: result.data.user_id}"}],
}


class AirlineSupport(Task):
    def __init__(self, trace, server):
        self._trace, self._airline = trace, Airline(trace)
        self._recorded = {_asked(call): _result(call) for call in reversed(trace.calls) if not call["error"]}
        # The agent's latest call, which says who is asking and whether a write is to fail.
        self._call = None
        server.on("/", self._answer)
        tools = dict.fromkeys(call["tool"] for call in trace.calls)
        paths = {
            f"/{tool}": _operation([call for call in trace.calls if call["tool"] == tool]) for tool in tools
        }
        document = {"openapi": "3.1.0", "info": {"title": "Airline", "version": "1"}, "paths": paths}
        super().__init__(server, document, server.url, tools)
        first = next(call for call in trace.calls if call["tool"] in _RULES)
        self.warm_up = Conversation("warm-up", first["person"], partial(self._replay, [first]))

    def conversations(self, trace):
        grouped = groupby(trace.calls, itemgetter("run", "person", "conversation"))
        return [Conversation(run, who, partial(self._replay, [*calls])) for (run, who, _), calls in grouped]

    def declarations(self):
        declared = declared_settings(self._trace)
        return declared | {tool: declared[tool] | {"prefetch": rules} for tool, rules in _RULES.items()}

    def truth(self, tool, arguments):
        call = self._call | {"tool": tool, "arguments": dict(sorted(arguments.items()))}
        return {
            "data": self._recorded.get(_asked(call)),
            "version": digest(self._airline.right_answer(call))[:8],
        }

    def _replay(self, calls, make):
        for call in calls:
            self._call = call
            make(call["tool"], call["arguments"])

    def _answer(self, request):
        if request.method == "GET":
            return self.truth(request.path.removeprefix("/"), request.query)
        self._airline.run(self._call)
        return {"data": _result(self._call)}


def _asked(call):
    return call["tool"], json.dumps(call["arguments"], sort_keys=True)


def _result(call):
    return json.loads(call["result"]) if call["result"].startswith(("{", "[")) else call["result"]


def _operation(calls):
    """A read is a GET, and a write a POST. The trace has no descriptions."""
    names = list(dict.fromkeys(name for call in calls for name in call["arguments"]))
    operation = {"operationId": calls[0]["tool"], "responses": {"200": {"description": "The result."}}}
    if calls[0]["writes"]:
        schema = {"type": "object", "properties": {name: {} for name in names}}
        return {"post": operation | {"requestBody": {"content": {"application/json": {"schema": schema}}}}}
    parameters = [
        {"name": name, "in": "query", "required": True, "schema": {"type": "string"}} for name in names
    ]
    return {"get": operation | {"parameters": parameters}}
