"""Judging a run: what its caller gets, and whether anyone else may get it too."""

from contextlib import suppress
from dataclasses import dataclass, replace

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, as_text, to_bytes
from toolstash.definitions.models import Tool
from toolstash.protocol.mcp_content import whole_output
from toolstash.protocol.replies import CallError, NotStored
from toolstash.rules.expressions import ExpressionError, evaluate, holds
from toolstash.rules.links import has_expiring_link
from toolstash.rules.outcome import Outcome
from toolstash.rules.redaction import Redactor
from toolstash.rules.soft_failures import looks_failed

ERROR_CHARACTERS = 2_000
CUT_RESULT_CHARACTERS = 100_000


@dataclass(frozen=True)
class Verdict:
    result: Json = None
    error: CallError | None = None
    content: list[Json] | None = None
    # Why the result may never be reused.
    uncacheable: NotStored | None = None
    truncated: bool = False
    withheld: bool = False


def failed(error: CallError) -> Verdict:
    return Verdict(error=error, uncacheable="failed")


def judge(tool: Tool, outcome: Outcome, redactor: Redactor, wrote: bool, is_credential: bool) -> Verdict:
    """`select` and `fails_when` see the data as it came. What they give is redacted."""
    # A credential is never shown, and must stay whole to work.
    result_redactor = Redactor({}) if is_credential else redactor
    if outcome.error:
        verdict = failed(outcome.error)
    elif outcome.oversized:
        verdict = _too_large(result_redactor.value(outcome.result), wrote)
    elif outcome.is_file:
        verdict = _check_whole(Verdict(result_redactor.file(outcome.result), uncacheable="file"), wrote)
    else:
        verdict = _check_whole(_judge_data(tool, outcome, result_redactor, wrote), wrote)
    if verdict.error:
        return replace(verdict, error=redacted(verdict.error, redactor))
    if wrote:
        return replace(verdict, uncacheable="wrote")
    return replace(verdict, uncacheable="called_tools") if outcome.called_tools else verdict


def withhold(tool: Tool, outcome: Outcome, wrote: bool) -> Verdict:
    """The verdict where it isn't known what to redact. Nothing that the upstream said is in it."""
    error = outcome.error or (
        None if outcome.is_file or outcome.oversized else _interpret(tool, outcome, wrote).error
    )
    why = "toolstash couldn't read the secrets that it must redact"
    if error:
        return failed(
            replace(error, message=f"The call failed. The details are withheld, as {why}.", body=None)
        )
    if wrote:
        return Verdict(uncacheable="wrote", withheld=True)
    return failed(CallError("store_unavailable", f"The result is withheld, as {why}. Call again."))


def redacted(error: CallError, redactor: Redactor) -> CallError:
    return replace(error, message=redactor.text(error.message), body=error.body and redactor.text(error.body))


def shortened(error: CallError) -> CallError:
    """Only after redaction, since a cut could split a secret."""
    return replace(
        error, message=error.message[:ERROR_CHARACTERS], body=error.body and error.body[:ERROR_CHARACTERS]
    )


def declared_failure(tool: Tool, result: Json) -> CallError | None:
    """The error, if the tool's `fails_when` holds. Raises ExpressionError."""
    if not (tool.fails_when and holds(tool.fails_when, result)):
        return None
    body = None if result is None else as_text(result)
    return CallError("fails_when", "The tool's reply says that it failed.", body=body)


def _judge_data(tool: Tool, outcome: Outcome, redactor: Redactor, wrote: bool) -> Verdict:
    verdict = _interpret(tool, outcome, wrote)
    # Where a failure comes untrimmed, its blocks may be all that tells of it.
    is_whole_failure = verdict.uncacheable == "looks_failed" and verdict.result is outcome.result
    content = outcome.content if not verdict.error and (is_whole_failure or not tool.select) else None
    result = verdict.result
    if outcome.holds_files and not verdict.error:
        result, content = redactor.binary_blocks(result), redactor.binary_blocks(content)
        verdict = replace(verdict, uncacheable="file")
    return replace(verdict, result=redactor.value(result), content=redactor.value(content))


def _interpret(tool: Tool, outcome: Outcome, wrote: bool) -> Verdict:
    result = outcome.result
    try:
        if not outcome.is_joined and (declared := declared_failure(tool, result)):
            return failed(declared)
        if outcome.incomplete:
            return Verdict(result, uncacheable="incomplete")
        if not tool.fails_when and (outcome.looks_failed or looks_failed(result)):
            return Verdict(_trimmed_if_possible(tool, result), uncacheable="looks_failed")
        return Verdict(evaluate(tool.select, result) if tool.select else result)
    except ExpressionError as error:
        # A write that took effect must not look as if it hadn't.
        return Verdict(result) if wrote else failed(CallError("bad_expression", f"{error}."))


def _trimmed_if_possible(tool: Tool, result: Json) -> Json:
    """What looks like a failure may be data, which `select` must trim; or a failure, which it would hide."""
    with suppress(ExpressionError):
        if tool.select and _holds_anything(trimmed := evaluate(tool.select, result)):
            return trimmed
    return result


def _holds_anything(value: Json) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_anything, value.values() if isinstance(value, dict) else value))
    return value is not None


def _check_whole(verdict: Verdict, wrote: bool) -> Verdict:
    # As it will be sent: `encode` writes some floats shorter.
    whole = whole_output(verdict.result, verdict.content)
    data = to_bytes(whole)
    if len(data) > limits.RESULT_BYTES:
        return _too_large(whole, wrote)
    if not verdict.uncacheable and has_expiring_link(data.decode()):
        return replace(verdict, uncacheable="expiring_link")
    return verdict


def _too_large(result: Json, wrote: bool) -> Verdict:
    if wrote:
        return Verdict(as_text(result)[:CUT_RESULT_CHARACTERS], truncated=True)
    return failed(CallError("result_too_large", "The result is larger than 4 MB. Ask for less of it."))
