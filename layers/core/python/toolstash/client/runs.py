"""Running a `caller` tool's function here, when the gateway says so, and telling it the outcome."""

import json
import logging
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import httpx

from toolstash.client import tracing
from toolstash.client.errors import ToolstashError
from toolstash.client.exchange import Exchange, call_in
from toolstash.client.failures import report_of
from toolstash.client.functions import Arguments, Function
from toolstash.client.nesting import nested
from toolstash.client.replies import Call
from toolstash.client.transport import ATTEMPTS, Flow, Invoke, Ran, encode, may_pass, send, send_with_retries
from toolstash.client.values import unset_fields, with_unset_fields
from toolstash.protocol.mcp_content import unset_fields_in
from toolstash.protocol.replies import RunOrder

RESULT_BYTES = 4 * 1024 * 1024
# A program that is being stopped spends no longer than this on saying so.
_HASTE = httpx.Timeout(2).as_dict()
_log = logging.getLogger("toolstash")
_NO_PERSON = (
    "%s always runs, since its results are per person and nobody named one. Say whom a call is for with "
    "`acting_for(person=...)`. If it answers everyone alike, set `reuse.share` to `account` or `environment`."
)
# A call as it was sent. It is empty where only the call's ID is known.
Body: TypeAlias = dict[str, Any]


class _Report(NamedTuple):
    """What ends a call."""

    body: bytes
    # Why the result isn't in it, though the function gave one.
    notice: str | None = None


class _Outcome(NamedTuple):
    ran: Ran
    report: _Report
    # The call as the gateway ended it, unless it didn't get all that the function gave.
    ended: Call | None = None


def call_function(exchange: Exchange, function: Function, own: Arguments) -> Flow[Ran]:
    """A decorated function's call. A hit is one request."""
    body = nested(function.name, {"arguments": own.sent}) | {"code": function.code(own.unsent)}
    try:
        call = yield from _ask(exchange, function, body)
        if call.error and call.cache.joined:
            # Another process's exception can't be raised here, so this one gets its own.
            call = yield from _ask(exchange, function, body | {"max_age": 0})
    except ToolstashError as error:
        if error.status == 404:
            module = function.original.__module__
            error.add_note(f"If it is new, run `toolstash import python {module} --as NAME`, and then apply.")
        if error.resend or not (function.is_read and may_pass(error)):
            raise
        _log.warning("%s runs uncached: %s", function.name, error)
        scope = partial(exchange.running, exchange.outer_run(function, body))
        work = partial(function.run, own.sent, own)
        return _as_typed(function, (yield Invoke(work, function.is_async, scope)))
    tracing.note(call)
    if call.run:
        ran, report, ended = yield from _carry_out(exchange, function, body, call, own)
        if ended is None:
            return ran if report.notice else _as_typed(function, ran)
        if not ended.ok or ended.truncated or ended.withheld:
            return ran
        call = ended
    elif not call.ok:
        raise _without_result(call)
    function.is_read |= call.hit
    if call.cache.status == "stale":
        _log.warning("%s failed, so a stale result answers: it is %.0f s old.", function.name, call.cache.age)
    return Ran(with_unset_fields(function.result.load(call.result), unset_fields_in(call.content)))


def completed(exchange: Exchange, call: Call, body: Body) -> Flow[Call]:
    """The call at its end, having run its function if it is told to and has one."""
    call = yield from exchange.wait_for(call)
    if not (call.run and (function := exchange.function(call.tool))):
        return call
    ran, report, ended = yield from _carry_out(exchange, function, body, call)
    if not isinstance(ran.error, Exception | None):
        raise ran.error
    if ended:
        return ended
    reported = json.loads(report.body)
    status = "failed" if "error" in reported else "succeeded"
    outcome = {
        "status": status,
        "result": reported.get("result"),
        "error": reported.get("error"),
        "run": None,
    }
    return Call.from_json(call.raw | outcome)


def declined(exchange: Exchange, call: Call) -> Flow[Call]:
    """Ends a call that this program can't run, so that nobody waits for it."""
    why = f"`{call.tool}` did not run: it is a function, and this program doesn't have it."
    return end(exchange, call.id, {"error": why})


def end(exchange: Exchange, call_id: str, report: dict[str, Any] | bytes) -> Flow[Call]:
    """Ends a call whose status is `run`, with a `result` or an `error`."""
    return call_in((yield from send_with_retries(exchange.about(call_id, "result", report))))


def _ask(exchange: Exchange, function: Function, body: Body) -> Flow[Call]:
    """It needs no idempotency key: with `code`, the gateway itself runs nothing."""
    request = exchange.request("POST", f"/tools/{function.name}/calls", body)
    call = call_in((yield from exchange.send_calls(request, attempts=1 if function.is_read else ATTEMPTS)))
    if call.status == "awaiting_approval":
        function.is_read = False
    return (yield from exchange.wait_for(call))


def _carry_out(
    exchange: Exchange, function: Function, body: Body, call: Call, own: Arguments | None = None
) -> Flow[_Outcome]:
    """Runs the function for a call whose status is `run`, and ends the call with what it gave."""
    order = call.run
    assert order
    function.is_read = order.read_only
    if call.cache.reason == "no_person" and function.name not in exchange.warned:
        exchange.warned.add(function.name)
        _log.warning(_NO_PERSON, function.name)
    run = exchange.outer_run(function, body)
    run.refresh |= call.cache.reason == "refresh"
    heartbeat = exchange.about(call.id, "heartbeat"), order.heartbeat_seconds
    work, scope = partial(function.run, order.arguments, own), partial(exchange.running, run)
    # Another thread or task may have changed what it holds since the call was sent. The result must then not
    # be stored, and `called_tools` is how a report says so.
    has_changed = "code" in body and body["code"] != function.code(own.unsent if own else None)
    ran: Ran = yield Invoke(work, function.is_async, scope, heartbeat)
    report = _report(function, order, ran, run.has_called or has_changed)
    try:
        if not isinstance(ran.error, Exception | None):
            request = exchange.about(call.id, "result", report.body)
            request.extensions["timeout"] = _HASTE
            yield from send(request)
            return _Outcome(ran, report)
        ended = yield from end(exchange, call.id, report.body)
        if not report.notice:
            return _Outcome(ran, report, ended)
        _log.warning("%s", report.notice)
    except ToolstashError as error:
        _log.warning("%s has run, but the gateway didn't take its outcome: %s", function.name, error)
    return _Outcome(ran, report)


def _report(function: Function, order: RunOrder, ran: Ran, called_tools: bool) -> _Report:
    if ran.error is not None:
        return _Report(encode({"error": report_of(ran.error), "called_tools": called_tools}))
    try:
        members = function.result.dump(ran.value)
        if any(unset := unset_fields(ran.value)):
            members += b',"unset_fields":%b' % encode(unset)
        if len(members) <= RESULT_BYTES:
            return _Report(b'{"result":%b,"called_tools":%b}' % (members, encode(called_tools)))
        why = "it is larger than 4 MB"
    except ValueError as error:
        why = f"{error}. Does its annotation name its type?"
    notice = f"{function.name} has run, but its result can't be sent: {why}"
    if order.read_only:
        failure = {"code": "function_error", "message": notice}
        return _Report(encode({"error": failure, "called_tools": called_tools}), notice)
    # A write that was done must not look as if it had failed. Nothing reuses its result.
    return _Report(encode({"result": notice}), notice)


def _as_typed(function: Function, ran: Ran) -> Ran:
    """With the value that a hit would give, if JSON can carry it."""
    if ran.error is None:
        with suppress(ValueError):
            loaded = function.result.load_text(function.result.dump(ran.value))
            return Ran(with_unset_fields(loaded, unset_fields(ran.value)))
    return ran


def _without_result(call: Call) -> ToolstashError:
    why = call.error.message if call.error else f"It is still {call.status.replace('_', ' ')}."
    error = ToolstashError(
        202 if call.pending else 200, f"Call {call.id} of {call.tool} has no result. {why}"
    )
    error.call = call
    return error
