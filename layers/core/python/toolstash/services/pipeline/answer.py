"""The pipeline that every call takes, top-level or nested."""

from dataclasses import replace
from typing import assert_never

from toolstash.definitions.findings import Invalid
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import CallFailed
from toolstash.services import telemetry
from toolstash.services.call import Answer, Call, Inputs
from toolstash.services.pipeline import named_caches
from toolstash.services.pipeline.finish import finish
from toolstash.services.pipeline.lookup import Defer, Hit, Joined, Run, look_up
from toolstash.services.pipeline.nested import invalid_arguments
from toolstash.services.pipeline.outages import in_place_of_outage
from toolstash.services.pipeline.resolve import resolve
from toolstash.services.pipeline.run import begin, run
from toolstash.services.pipeline.single_flight import decide
from toolstash.services.pipeline.storing import give_up
from toolstash.store.errors import StoreUnavailable


def answer(call: Call, may_run: bool = True, miss: Run | None = None) -> Answer:
    """Answer a call from the cache, or by running its tool.

    Without `may_run`, a call that would have to run comes back as `running`, for a worker to take on.
    A `caller` tool's run is only begun, and comes back as `run`.
    `miss` spares a second look where `first_look` has found one.
    Raises Invalid or StoreUnavailable only where the tool has not run.
    """
    try:
        inputs = resolve(call)
    except CallFailed as failed:
        return named_caches.publish(call, call.refusal(failed.failure), None)
    found = miss or look_up(call, inputs)
    match decide(call, inputs, found, may_run):
        case Hit(reused):
            answered = reused
        case Joined(shared):
            answered = in_place_of_outage(call, inputs, shared)
        case Run() as permit:
            checked = found if isinstance(found, Hit) and not call.plan.in_shadow else None
            answered = in_place_of_outage(call, inputs, _run(call, inputs, permit, checked))
        case Defer(report):
            named_caches.before_run(call, inputs.entry, is_starting=False)
            return replace(call.answer(report, status="running"), duration_ms=0, cost=0)
        case other:
            assert_never(other)
    return (
        named_caches.publish(call, answered, inputs.entry) if call.plan.fills or answered.filled else answered
    )


def answer_nested(call: Call) -> Answer:
    """As `answer`, but a refusal only fails this call, since its parent may have written already."""
    try:
        return answer(call)
    except Invalid as error:
        return invalid_arguments(call, error)
    except StoreUnavailable as error:
        telemetry.report_store_trouble(error, "starting a nested call")
        return call.refusal(
            CallError("store_unavailable", f"`{call.name}` did not run: the store is unavailable.")
        )


def _run(call: Call, inputs: Inputs, permit: Run, checked: Hit | None) -> Answer:
    """`checked` is the hit that the run is to verify, which answers if the run can't begin."""
    try:
        if call.plan.tool.caller:
            from toolstash.services.pipeline.in_caller import begin_in_caller

            return begin_in_caller(call, inputs, permit)
        ticket, outcome = run(call, begin(call, inputs, permit))
    except StoreUnavailable as error:
        give_up(call, inputs.entry, permit)
        if checked is None:
            raise
        telemetry.report_store_trouble(error, "starting a check")
        return checked.answer
    return finish(call, ticket, outcome)
