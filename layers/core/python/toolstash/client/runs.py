"""Running a `caller` tool's function here, when the gateway says so, and telling it the outcome."""

import logging
from contextlib import suppress
from functools import partial
from typing import Any

import httpx

from toolstash.client.errors import ToolstashError
from toolstash.client.exchange import Exchange, call_in
from toolstash.client.failures import report_of
from toolstash.client.functions import Function
from toolstash.client.replies import Call
from toolstash.client.transport import ATTEMPTS, Flow, Invoke, Ran, may_pass, send, send_with_retries
from toolstash.client.values import compact
from toolstash.protocol.replies import RunOrder

RESULT_BYTES = 4 * 1024 * 1024
# A program that is being stopped spends no longer than this on saying so.
_HASTE = httpx.Timeout(2).as_dict()
_log = logging.getLogger("toolstash")


def call_function(exchange: Exchange, function: Function, arguments: dict[str, Any]) -> Flow[Ran]:
    """A decorated function's call. A hit is one request."""
    try:
        call = yield from _ask(exchange, function, {"arguments": arguments})
        if call.error and call.cache.joined:
            # Another process's exception can't be raised here, so this one gets its own.
            call = yield from _ask(exchange, function, {"arguments": arguments, "max_age": 0})
    except ToolstashError as error:
        if error.status == 404:
            module = function.original.__module__
            error.add_note(f"If it is new, run `toolstash import python {module} --as NAME`, and then apply.")
        if error.resend or not (function.is_read and may_pass(error)):
            raise
        _log.warning("%s runs uncached: %s", function.name, error)
        ran: Ran = yield Invoke(partial(function.run, arguments), function.is_async, exchange.acting)
        with suppress(ValueError):
            return (
                ran if ran.error is not None else Ran(function.result.load(function.result.dump(ran.value)))
            )
        return ran
    if call.run:
        # The schema may have a default for a parameter that only a newer version of the function takes.
        known = function.signature.parameters
        repaired = {name: value for name, value in call.run.arguments.items() if name in known}
        # The gateway's copy has 2 for 2.0, and is needed only where it differs.
        arguments = arguments if repaired == arguments else repaired
        ran, ended = yield from _carry_out(exchange, function, call, call.run, arguments)
        if ended is None or not ended.ok or ended.truncated or ended.withheld:
            return ran
        call = ended
    elif not call.ok:
        raise _without_result(call)
    function.is_read |= call.hit
    return Ran(function.result.load(call.result))


def completed(exchange: Exchange, call: Call) -> Flow[Call]:
    """The call at its end, having run its function if it is told to and has one."""
    call = yield from exchange.wait_for(call)
    if not (call.run and (function := exchange.functions.get(call.tool))):
        return call
    ran, ended = yield from _carry_out(exchange, function, call, call.run, call.run.arguments)
    if not isinstance(ran.error, Exception | None):
        raise ran.error
    if ended:
        return ended
    report, _ = _report(function, call.run, ran)
    status = "failed" if "error" in report else "succeeded"
    return Call.from_json(call.raw | report | {"status": status, "run": None})


def declined(exchange: Exchange, call: Call) -> Flow[Call]:
    """Ends a call that this program can't run, so that nobody waits for it."""
    report = {"error": f"`{call.tool}` did not run: it is a function, and this program doesn't have it."}
    return call_in((yield from send_with_retries(exchange.about(call.id, "result", report))))


def _ask(exchange: Exchange, function: Function, body: dict[str, Any]) -> Flow[Call]:
    """It needs no idempotency key: with `code`, the gateway itself runs nothing."""
    request = exchange.request("POST", f"/tools/{function.name}/calls", body | {"code": function.code})
    call = call_in((yield from exchange.send_calls(request, attempts=1 if function.is_read else ATTEMPTS)))
    if call.status == "awaiting_approval":
        function.is_read = False
    return (yield from exchange.wait_for(call))


def _carry_out(
    exchange: Exchange, function: Function, call: Call, order: RunOrder, arguments: dict[str, Any]
) -> Flow[tuple[Ran, Call | None]]:
    """What the function did, and the call as the gateway ended it with that, if it could."""
    function.is_read = order.read_only
    heartbeat = exchange.about(call.id, "heartbeat"), order.heartbeat_seconds
    ran: Ran = yield Invoke(partial(function.run, arguments), function.is_async, exchange.acting, heartbeat)
    report, is_whole = _report(function, order, ran)
    request = exchange.about(call.id, "result", report)
    try:
        if not isinstance(ran.error, Exception | None):
            request.extensions["timeout"] = _HASTE
            yield from send(request)
            return ran, None
        ended = call_in((yield from send_with_retries(request)))
        if is_whole:
            return ran, ended
        _log.warning("%s", report["error"]["message"] if order.read_only else report["result"])
    except ToolstashError as error:
        _log.warning("%s has run, but the gateway didn't take its outcome: %s", function.name, error)
    return Ran(function.result.load(report["result"])) if is_whole and ran.error is None else ran, None


def _report(function: Function, order: RunOrder, ran: Ran) -> tuple[dict[str, Any], bool]:
    """The body that ends the call, and whether it has all of the outcome."""
    if ran.error is not None:
        return {"error": report_of(ran.error)}, True
    try:
        result = function.result.dump(ran.value)
        if len(compact(result)) <= RESULT_BYTES:
            return {"result": result}, True
        why = "it is larger than 4 MB"
    except ValueError as error:
        why = f"{error}. Does its annotation name its type?"
    notice = f"{function.name} has run, but its result can't be sent: {why}"
    if order.read_only:
        return {"error": {"code": "function_error", "message": notice}}, False
    # A write that was done must not look as if it had failed. Nothing reuses its result.
    return {"result": notice}, False


def _without_result(call: Call) -> ToolstashError:
    why = call.error.message if call.error else f"It is still {call.status.replace('_', ' ')}."
    error = ToolstashError(
        202 if call.pending else 200, f"Call {call.id} of {call.tool} has no result. {why}"
    )
    error.call = call
    return error
