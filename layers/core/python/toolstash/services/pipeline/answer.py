"""The call pipeline: resolve, look up, claim, run, judge, store. Nested calls take the same way."""

from toolstash.definitions.findings import Invalid
from toolstash.rules.outcome import CallFailed, Failure
from toolstash.services import telemetry
from toolstash.services.call import Answer, Call
from toolstash.services.endings import invalid_arguments, refusal
from toolstash.services.pipeline import named_caches
from toolstash.services.pipeline.finish import judge_run, store_result
from toolstash.services.pipeline.lookup import RunPermit, look, look_up
from toolstash.services.pipeline.resolve import Inputs, resolve
from toolstash.services.pipeline.run import run
from toolstash.store.errors import StoreUnavailable


def answer(call: Call, may_run: bool = True) -> Answer:
    """Raises Invalid or StoreUnavailable only where the tool has not run.

    Without `may_run`, a call that would have to run comes back as `running`, for a worker to take on.
    """
    try:
        inputs = resolve(call)
    except CallFailed as failed:
        return _concluded(refusal(call, failed.failure), None)
    found = look_up(call, inputs) if may_run else look(call, inputs)
    if isinstance(found, Answer):
        return _concluded(found, inputs)
    if not may_run:
        named_caches.before_run(call, inputs.entry)
        return Answer(call, found.cache, "running")
    return _concluded(_take_turn(call, inputs, found), inputs)


def answer_nested(call: Call) -> Answer:
    """Its parent may have written already, so what would refuse a request only fails this call."""
    try:
        return answer(call)
    except Invalid as error:
        return invalid_arguments(call, error)
    except StoreUnavailable as error:
        telemetry.report_store_trouble(error, "starting a nested call")
        return refusal(
            call, Failure("store_unavailable", f"`{call.name}` did not run: the store is unavailable.")
        )


def _take_turn(call: Call, inputs: Inputs, turn: RunPermit) -> Answer:
    try:
        named_caches.before_run(call, inputs.entry)
        result = judge_run(call, turn, run(call, inputs))
    except StoreUnavailable:
        if inputs.entry and turn.number:
            with telemetry.tolerating_store_trouble("giving up a turn"):
                call.store.entries.finish(inputs.entry, turn.number, None)
        raise
    if inputs.entry:
        store_result(result, inputs.entry, turn)
    return result


def _concluded(result: Answer, inputs: Inputs | None) -> Answer:
    named_caches.after_call(result, inputs.entry if inputs else None)
    result.duration_ms = result.call.elapsed_ms
    return result
