"""Turning a run into an answer, and storing it where it may be stored."""

import time
from dataclasses import replace
from functools import partial

from toolstash.rules.basis import STAMP, without
from toolstash.rules.freshness import Provenance
from toolstash.rules.lifetimes import credential_end
from toolstash.rules.outcome import Failure
from toolstash.rules.storability import judge
from toolstash.services import telemetry
from toolstash.services.call import Answer, Call
from toolstash.services.pipeline.lookup import RunPermit
from toolstash.services.pipeline.run import Run
from toolstash.services.retries import write_by
from toolstash.store.entries import StoredResult
from toolstash.store.errors import StoreUnavailable
from toolstash.store.items import Address

_LOG_CHARACTERS = 2_000


def judge_run(call: Call, turn: RunPermit, run: Run) -> Answer:
    is_credential = call.snapshot.makes_credential(call.name)
    wrote = (call.tool.is_write and run.started) or any(nested.wrote for nested in call.nested)
    verdict = judge(call.tool, run.outcome, run.redactor, wrote, call.handles_credential)
    cost = (
        (call.tool.cost if run.started else 0) + run.outcome.cost + sum(child.cost for child in call.children)
    )
    began = min([run.began, *(nested.made.began for nested in call.nested if nested.made)])
    ttl = call.snapshot.ttl(call.name) or 0
    ends = credential_end([run.outcome.result, verdict.result], began, ttl) if is_credential else began + ttl
    inherited = without(call.inherited, STAMP) if is_credential else call.inherited
    return Answer(
        call,
        replace(turn.cache, age=None if verdict.error else round(max(time.time() - began, 0), 3)),
        status="failed" if verdict.error else "succeeded",
        result=verdict.result,
        error=verdict.error and _fit_for_caller(call, verdict.error),
        truncated=verdict.truncated,
        uncacheable=verdict.uncacheable
        or next((nested.uncacheable for nested in call.nested if nested.uncacheable), None),
        made=Provenance(call.id, began, ends, call.elapsed_ms, round(cost, 9)),
        # The run's own reading came first, and the earlier state is the safe one.
        basis=inherited | turn.basis,
        race=None if is_credential else _doubt(call, turn),
        wrote=wrote,
        logs=[run.redactor.text(line)[:_LOG_CHARACTERS] for line in run.outcome.logs],
        cost=round(cost, 9),
    )


def store_result(answer: Answer, address: Address, turn: RunPermit) -> None:
    """End the turn whatever the result, so that nobody waits for it any longer."""
    report, store, cutoff = answer.cache, answer.call.store, answer.call.tree.reply_deadline
    not_leader = None if turn.number else report.not_stored or "superseded"
    report.not_stored = answer.uncacheable or answer.race or not_leader
    if turn.number is None:
        return
    result = None
    try:
        if not report.not_stored:
            result = write_by(cutoff, partial(_storable, answer, address))
    except StoreUnavailable as error:
        _could_not_store(answer, error)
    try:
        finished = write_by(cutoff, partial(store.entries.finish, address, turn.number, result))
        report.stored = finished and result is not None
    except StoreUnavailable as error:
        _could_not_store(answer, error)
    if not report.stored:
        report.not_stored = report.not_stored or "superseded"


def _storable(answer: Answer, address: Address) -> StoredResult:
    call, dump = answer.call, answer.call.store.payloads.dump
    assert answer.made
    is_credential = call.snapshot.makes_credential(call.name)
    answer.payload = dump(answer.result, seal_to=address if is_credential else None)
    left = {
        cache: value.as_json()
        for cache, value in call.filled.items()
        if value and cache not in call.snapshot.credentials
    }
    return StoredResult(answer.payload, answer.made, answer.basis, dump(left) if left else None)


def _could_not_store(answer: Answer, error: StoreUnavailable) -> None:
    telemetry.report_store_trouble(error, "storing a result")
    answer.cache.not_stored = answer.cache.not_stored or "store_unavailable"


def _fit_for_caller(call: Call, error: Failure) -> Failure:
    if call.snapshot.is_hidden(call.name) and (error.status or 0) < 400:
        # The body of a reply that HTTP calls good is the output itself.
        error = replace(error, body=None)
    if writers := ", ".join(dict.fromkeys(f"`{nested.call.name}`" for nested in call.nested if nested.wrote)):
        warning = f"By then it had called {writers}, so calling it again may repeat a change."
        error = replace(error, message=f"{error.message} {warning}")
    return error


def _doubt(call: Call, turn: RunPermit) -> str | None:
    if turn.write_in_flight:
        return "write_in_flight"
    nested_doubt = next((nested.race for nested in call.nested if nested.race), None)
    return nested_doubt or ("superseded" if call.conflicted else None)
