"""Running a tool's own tests, through the same cache as any other call, or as a trial."""

from msgspec import structs

from toolstash.admin_models import TestResult
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.models import ToolTest
from toolstash.rules.expressions import ExpressionError, holds
from toolstash.rules.plans import plan_of_call
from toolstash.services.admin.trials import open_trial
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Session
from toolstash.services.calls import approvals
from toolstash.services.calls.preparing import CallRequest
from toolstash.services.calls.submit import submit_test
from toolstash.services.errors import Malformed
from toolstash.store.reads import ReadSet


def run_tests(
    session: Session,
    requested: RequestedScope,
    tool: str,
    refresh: bool = False,
    draft: JsonObject | None = None,
) -> list[TestResult]:
    """With `draft`, a whole definition, the tool and its tests are that one's."""
    is_trial = draft is not None
    if is_trial:
        session = open_trial(session, requested, draft, tool)
    session.scope(requested)
    plan, snapshot = session.plan(tool), session.snapshot
    tests = plan.tool.tests
    # The first environment, which would be taken, is usually production.
    is_unnamed = requested.environment is None and len(snapshot.environments) > 1
    plans = (plan_of_call(plan, plan.schema.prepared(test.arguments)) for test in tests)
    if is_unnamed and any(each.may_write for each in plans):
        choices = ", ".join(snapshot.environments)
        raise Malformed(f"The tests of `{tool}` really write. Name the environment to test in: {choices}.")
    return [_run(session, requested, tool, test, refresh, is_trial) for test in tests]


def _run(
    session: Session, requested: RequestedScope, tool: str, test: ToolTest, refresh: bool, is_trial: bool
) -> TestResult:
    # Each test reads for itself, so that it sees what the ones before it did.
    own = structs.replace(session, reads=ReadSet(session.runtime.store.table))
    reply = submit_test(own, requested, CallRequest(tool, test.arguments, refresh, source="test"), is_trial)
    problem = None
    if reply.status == "awaiting_approval":
        # Left waiting, it could be approved as if an agent had asked for it.
        reply = approvals.deny(own, requested, reply.id)
        problem = "A test can't wait for approval, so its call was denied."
    try:
        passed = reply.ok and (test.expect is None or holds(test.expect, reply.result))
    except ExpressionError as error:
        passed, problem = False, str(error)
    return {
        "name": test.name,
        "expect": test.expect,
        "passed": passed,
        "problem": problem,
        "call": reply.as_json(),
    }
