"""The end of a run: its outcome is redacted and judged, and stored where it may be.

`finish` is the only way from an upstream's reply to an Answer, and so to a caller, an item or a parent tool.
"""

import time
from dataclasses import replace
from functools import partial

from toolstash.protocol.replies import CallError, NotStored
from toolstash.rules.basis import STAMP, without
from toolstash.rules.freshness import Provenance
from toolstash.rules.lifetimes import credential_end
from toolstash.rules.outcome import Outcome
from toolstash.rules.storability import judge
from toolstash.services import telemetry
from toolstash.services.call import Answer, Call, Inputs
from toolstash.services.pipeline import invalidation
from toolstash.services.pipeline.lookup import Run
from toolstash.services.pipeline.run import Ticket
from toolstash.store.addresses import Address
from toolstash.store.entries import PackedResult
from toolstash.store.errors import StoreUnavailable
from toolstash.store.payloads import Origin

_LOG_CHARACTERS = 2_000


def finish(call: Call, ticket: Ticket, outcome: Outcome) -> Answer:
    invalidation.end_write(call, ticket.marks, outcome)
    answer = _judged(call, ticket, outcome)
    return _stored(call, answer, ticket.entry, ticket.permit) if ticket.entry else answer


def give_up(call: Call, inputs: Inputs, permit: Run) -> None:
    """End a turn in which nothing ran, so that nobody waits for it."""
    if inputs.entry and permit.turn:
        with telemetry.tolerating_store_trouble("giving up a turn"):
            call.store.entries.finish(inputs.entry, permit.turn, None)


def _judged(call: Call, ticket: Ticket, outcome: Outcome) -> Answer:
    plan, effects, redactor = call.plan, call.effects, call.context.sensitive.redactor()
    wrote = (plan.is_write and ticket.started) or any(nested.wrote for nested in effects.nested)
    verdict = judge(plan.tool, outcome, redactor, wrote, call.handles_credential)
    own_cost = (plan.tool.cost if ticket.started else 0) + outcome.cost
    cost = round(own_cost + sum(child.cost for child in effects.children), 9)
    began = min([ticket.began, *(nested.provenance.began for nested in effects.nested if nested.provenance)])
    ttl = call.snapshot.ttl(call.name) or 0
    ends = (
        credential_end([outcome.result, verdict.result], began, ttl) if plan.makes_credential else began + ttl
    )
    inherited = without(effects.inherited, STAMP) if plan.makes_credential else effects.inherited
    flaws = (verdict.uncacheable, *(nested.uncacheable for nested in effects.nested))
    return call.answer(
        replace(ticket.permit.cache, age=None if verdict.error else round(max(time.time() - began, 0), 3)),
        result=verdict.result,
        error=verdict.error and _fit_for_caller(call, verdict.error),
        truncated=verdict.truncated,
        uncacheable=next(filter(None, flaws), None),
        provenance=Provenance(call.id, began, ends, call.elapsed_ms, cost),
        # The run's own reading came first, and the earlier state is the safe one.
        basis=inherited | ticket.permit.basis,
        race=None if plan.makes_credential else _race(call, ticket.permit),
        wrote=wrote,
        logs=tuple(redactor.text(line)[:_LOG_CHARACTERS] for line in outcome.logs),
        cost=cost,
    )


def _stored(call: Call, answer: Answer, address: Address, permit: Run) -> Answer:
    """End the turn whatever the result, so that nobody waits for it any longer."""
    not_leader = None if permit.turn else answer.cache.not_stored or "superseded"
    not_stored, packed = answer.uncacheable or answer.race or not_leader, None
    if permit.turn:
        try:
            packed = None if not_stored else call.context.write_in_time(partial(_pack, call, answer, address))
        except StoreUnavailable as error:
            not_stored = _could_not_store(error)
        try:
            if not call.context.write_in_time(
                partial(call.store.entries.finish, address, permit.turn, packed)
            ):
                not_stored = not_stored or "superseded"
        except StoreUnavailable as error:
            trouble = _could_not_store(error)
            not_stored = not_stored or trouble
    report = replace(answer.cache, stored=not not_stored, not_stored=not_stored)
    return replace(answer, cache=report, payload=packed and packed.value, duration_ms=call.elapsed_ms)


def _pack(call: Call, answer: Answer, address: Address) -> PackedResult:
    assert answer.provenance
    nested = {cache: value for cache, value in answer.filled.items() if value}
    whose, seal_to = (
        call.state.at.whose(call.plan.share_depth),
        address if call.plan.makes_credential else None,
    )
    return call.store.entries.pack(
        answer.result, Origin(answer.provenance, answer.basis), nested, whose, seal_to
    )


def _could_not_store(error: StoreUnavailable) -> NotStored:
    telemetry.report_store_trouble(error, "storing a result")
    return "store_unavailable"


def _fit_for_caller(call: Call, error: CallError) -> CallError:
    if call.plan.is_hidden and (error.status or 0) < 400:
        # The body of a reply that HTTP calls good is the output itself.
        error = replace(error, body=None)
    if writers := ", ".join(dict.fromkeys(f"`{each.tool}`" for each in call.effects.nested if each.wrote)):
        warning = f"By then it had called {writers}, so calling it again may repeat a change."
        error = replace(error, message=f"{error.message} {warning}")
    return error


def _race(call: Call, permit: Run) -> NotStored | None:
    if permit.write_in_flight:
        return "write_in_flight"
    nested_race = next((nested.race for nested in call.effects.nested if nested.race), None)
    return nested_race or ("superseded" if call.effects.conflicted else None)
