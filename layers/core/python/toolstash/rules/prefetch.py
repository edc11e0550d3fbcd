"""What a `prefetch` rule asks for, given a call's arguments and its result."""

import time

from toolstash.definitions.jsontext import Json, JsonObject, as_input, digest, size_of
from toolstash.definitions.models import Prefetch
from toolstash.protocol.model_text import REFRESH
from toolstash.rules.expressions import ExpressionError, evaluate
from toolstash.rules.metering import Meter

# A turn's fetches travel to the worker in one event.
_ARGUMENT_BYTES = 2_000
# For all the rules of a turn, whose reply waits for them.
_SECONDS = 1


def new_meter() -> Meter:
    return Meter(time.monotonic() + _SECONDS)


def arguments_to_fetch(
    rule: Prefetch, arguments: Json, result: Json, meter: Meter | None = None
) -> list[JsonObject]:
    """The arguments of each call, in order and each once. Raises ExpressionError."""
    meter = meter or new_meter()
    meter.check_time()
    call = {"arguments": arguments, "result": result}
    given = evaluate(rule.arguments, call, meter.search)
    # Inside a list, JMESPath can't reach anything outside it.
    common = evaluate(rule.with_, call, meter.search) if rule.with_ else {}
    if not isinstance(common, dict):
        raise ExpressionError(f"`{rule.with_}` must give an object of arguments")
    if not isinstance(given, list):
        given = [given]
    found: dict[str, JsonObject] = {}
    for each in given:
        meter.check_time()
        if each is None:
            continue
        if not isinstance(each, dict):
            raise ExpressionError(f"`{rule.arguments}` must give an object of arguments, or a list of them")
        # A result must not be able to force a run.
        wanted = {name: value for name, value in (common | each).items() if name != REFRESH}
        if size_of(wanted) <= _ARGUMENT_BYTES and not _found_nothing(each):
            found.setdefault(digest(as_input(wanted)), wanted)
        if len(found) == rule.max:
            break
    return list(found.values())


def _found_nothing(arguments: JsonObject) -> bool:
    """JMESPath gives null for a path that a result doesn't have."""
    return bool(arguments) and all(value is None for value in arguments.values())
