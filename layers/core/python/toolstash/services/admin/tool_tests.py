"""Running a tool's own tests, through the same cache as any other call."""

from dataclasses import replace

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.models import ToolTest
from toolstash.rules.expressions import ExpressionError, holds
from toolstash.services.auth.session import RequestedScope, Session
from toolstash.services.calls.submit import CallRequest, place_call_and_peek


def run_tests(session: Session, requested: RequestedScope, tool: str) -> list[JsonObject]:
    session.scope(requested)
    return [_run(session, requested, tool, test) for test in session.tool(tool).tests]


def _run(session: Session, requested: RequestedScope, tool: str, test: ToolTest) -> JsonObject:
    # Each test reads for itself, so that it sees what the ones before it did.
    own = replace(session, reads=session.runtime.store.new_read_set())
    reply, result = place_call_and_peek(own, requested, CallRequest(tool, test.arguments, source="test"))
    try:
        passed = reply["status"] == "succeeded" and (test.expect is None or holds(test.expect, result))
    except ExpressionError:
        passed = False
    return {"name": test.name, "passed": passed, "call": reply}
