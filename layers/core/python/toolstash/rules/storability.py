"""Judging a run: what its caller gets, and whether anyone else may get it too."""

from dataclasses import dataclass, replace

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, as_text, encode
from toolstash.definitions.models import Tool
from toolstash.protocol.replies import CallError, NotStored
from toolstash.rules.expressions import ExpressionError, evaluate, holds
from toolstash.rules.links import has_expiring_link
from toolstash.rules.outcome import Outcome
from toolstash.rules.redaction import Redactor

ERROR_CHARACTERS = 2_000
CUT_RESULT_CHARACTERS = 100_000


@dataclass(frozen=True)
class Verdict:
    result: Json = None
    error: CallError | None = None
    # Why the result may never be reused.
    uncacheable: NotStored | None = None
    truncated: bool = False


def failed(error: CallError) -> Verdict:
    return Verdict(error=error, uncacheable="failed")


def judge(tool: Tool, outcome: Outcome, redactor: Redactor, wrote: bool, is_credential: bool) -> Verdict:
    # A credential is never shown, and must stay whole to work.
    result_redactor = Redactor(()) if is_credential else redactor
    if outcome.error:
        verdict = failed(outcome.error)
    elif outcome.oversized:
        verdict = _too_large(result_redactor.value(outcome.result), wrote)
    else:
        verdict = _check_whole(_interpret(tool, outcome, result_redactor, wrote), wrote)
    if verdict.error:
        return replace(verdict, error=_fit_to_show(verdict.error, redactor))
    return replace(verdict, uncacheable="wrote") if wrote else verdict


def looks_failed(result: Json) -> bool:
    if isinstance(result, dict):
        says_no = result.get("ok") is False or result.get("success") is False
        return says_no or bool(result.get("error") or result.get("errors"))
    return isinstance(result, str) and result.lstrip()[:5].lower() == "error"


def _interpret(tool: Tool, outcome: Outcome, redactor: Redactor, wrote: bool) -> Verdict:
    if outcome.is_file:
        return Verdict(redactor.file(outcome.result), uncacheable="file")
    result = redactor.value(outcome.result)
    try:
        if tool.fails_when and holds(tool.fails_when, outcome.result):
            body = None if outcome.result is None else as_text(result)
            return failed(CallError("fails_when", "The tool's reply says that it failed.", body=body))
        if outcome.incomplete:
            return Verdict(result, uncacheable="incomplete")
        if not tool.fails_when and looks_failed(outcome.result):
            return Verdict(result, uncacheable="looks_failed")
        return Verdict(evaluate(tool.select, result) if tool.select else result)
    except ExpressionError as error:
        # A write that took effect must not look as if it hadn't.
        return Verdict(result) if wrote else failed(CallError("bad_expression", f"{error}."))


def _check_whole(verdict: Verdict, wrote: bool) -> Verdict:
    text = encode(verdict.result)
    if len(text.encode()) > limits.RESULT_BYTES:
        return _too_large(verdict.result, wrote)
    if not verdict.uncacheable and has_expiring_link(text):
        return replace(verdict, uncacheable="expiring_link")
    return verdict


def _too_large(result: Json, wrote: bool) -> Verdict:
    if wrote:
        return Verdict(as_text(result)[:CUT_RESULT_CHARACTERS], truncated=True)
    return failed(CallError("result_too_large", "The result is larger than 4 MB. Ask for less of it."))


def _fit_to_show(error: CallError, redactor: Redactor) -> CallError:
    return replace(
        error,
        message=redactor.text(error.message)[:ERROR_CHARACTERS],
        body=error.body and redactor.text(error.body)[:ERROR_CHARACTERS],
    )
