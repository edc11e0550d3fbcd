"""The way of every call, hit or miss, top-level or nested. Start reading at `answer`."""

from dataclasses import replace
from typing import assert_never

from msgspec import Struct

from toolstash.definitions.findings import Invalid
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.services import telemetry
from toolstash.services.answers import Answer
from toolstash.services.call import Call, Inputs
from toolstash.services.errors import NO_TIME_LEFT, OutOfTime
from toolstash.services.pipeline import named_caches
from toolstash.services.pipeline.closing import Ended, close
from toolstash.services.pipeline.finish import finish, ready_to_read
from toolstash.services.pipeline.in_caller import WithCaller, begin_in_caller
from toolstash.services.pipeline.lookup import Defer, Hit, Joined, Permit, look_up
from toolstash.services.pipeline.nested import invalid_arguments
from toolstash.services.pipeline.outages import in_place_of_outage, wants_stand_in
from toolstash.services.pipeline.prefetched import note_use
from toolstash.services.pipeline.rate_limits import is_at_limit, take_run
from toolstash.services.pipeline.resolve import resolve
from toolstash.services.pipeline.run import begin, run
from toolstash.services.pipeline.single_flight import decide
from toolstash.services.pipeline.storing import give_up
from toolstash.store.errors import StoreUnavailable


class Deferred(Struct, frozen=True):
    """The tool must run, but only in a worker or once it is approved. The answer's status is `running`.

    A prefetch is deferred where its result couldn't be stored, and is then given up.
    """

    answer: Answer


def answer(call: Call, may_run: bool = True) -> Ended | Deferred | WithCaller:
    """Answer a call from the cache, or by running its tool.

    Without `may_run`, a call that would have to run is `Deferred`.
    Raises Invalid, OutOfTime or StoreUnavailable only where the tool has not run.
    """
    if call.plan.reads_caches and call.is_too_late_to_start:
        # Even its cache key may take a filler's run.
        raise OutOfTime(NO_TIME_LEFT)

    # 1. Work out its cache key, and all that its result would depend on.
    try:
        inputs = resolve(call)
    except CallFailed as failed:
        return Ended(call, named_caches.publish(call, call.refusal(failed.failure), None))

    # 2. Look for a stored result. 3. Decide who runs, which may mean waiting for another caller.
    found = look_up(call, inputs)
    match decide(call, inputs, found, may_run):
        case Hit(reused):
            answered = note_use(call, inputs, reused)
        case Joined(shared):
            answered = in_place_of_outage(call, inputs, shared)
        case Defer(report):
            named_caches.before_run(call, inputs.entry, is_starting=False)
            return Deferred(replace(call.answer(report, status="running"), duration_ms=0, cost=0))
        case Permit() as permit:
            # 4. Run the tool, and redact and judge its outcome.
            ran = _run(call, inputs, permit, found)
            if isinstance(ran, WithCaller) or _is_final(ran, inputs):
                return ran
            answered = in_place_of_outage(call, inputs, close(ran))
        case other:
            assert_never(other)

    # 5. Make a long result ready for a model, and bring named caches in step with the answer.
    answered = ready_to_read(call, answered, inputs.entry if answered.hit else None)
    return Ended(call, named_caches.publish(call, answered, inputs.entry))


def answer_or_fail(call: Call) -> Answer:
    """Answer and close a call that nobody could send again: a nested one, or a worker's.

    What would refuse another call only fails this one, since its parent may have written already.
    """
    try:
        ended = answer(call)
    except Invalid as error:
        return invalid_arguments(call, error)
    except StoreUnavailable as error:
        telemetry.report_store_trouble(error, "starting a nested call")
        message = f"`{call.name}` did not run: the store is unavailable."
        return call.refusal(CallError("store_unavailable", message))
    assert isinstance(ended, Ended), "a `caller` tool is neither nested nor a worker's"
    return close(ended)


def _run(call: Call, inputs: Inputs, permit: Permit, found: Hit | Permit) -> Ended | WithCaller:
    try:
        # It takes no time to be refused by a limit.
        if call.is_too_late_to_start and not is_at_limit(call):
            raise OutOfTime(NO_TIME_LEFT)
        ticket = begin(call, inputs, permit)
        if refusal := take_run(call):
            outcome = Outcome(error=refusal)
        elif call.plan.tool.caller:
            return begin_in_caller(call, ticket)
        else:
            ticket, outcome = run(call, ticket)
    except (OutOfTime, StoreUnavailable) as error:
        give_up(call, inputs.entry, permit)
        if not isinstance(found, Hit) or call.plan.in_shadow:
            raise
        # The run was only to check this hit.
        if isinstance(error, StoreUnavailable):
            telemetry.report_store_trouble(error, "starting a check")
        return Ended(call, found.answer)
    return finish(call, ticket, outcome)


def _is_final(ran: Ended, inputs: Inputs) -> bool:
    """Whether a run's answer needs nothing more, so that its closing work can be left to the caller."""
    call, answered = ran.call, ran.answer
    if answered.hit or call.plan.fills:
        return False
    return answered.ok and not wants_stand_in(call, inputs, answered)
