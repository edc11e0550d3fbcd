"""The end of a run: its outcome is redacted and judged.

`finish` is the only way from an upstream's reply to an Answer, and so to a caller, an item or a parent tool.
"""

import time
from dataclasses import replace

from msgspec import structs

from toolstash.definitions.jsontext import JsonObject, size_of
from toolstash.protocol.replies import NOT_CONNECTED, CallError, NotStored
from toolstash.rules.basis import ARGUMENTS, STAMP, changes, only, without
from toolstash.rules.freshness import Provenance
from toolstash.rules.lifetimes import credential_end
from toolstash.rules.outcome import Outcome
from toolstash.rules.pages import Fetched, leaves_pages
from toolstash.rules.storability import Verdict, judge, redacted, shortened, withhold
from toolstash.services.answers import Answer, Notes, SideEffects, Validity
from toolstash.services.call import Call
from toolstash.services.history.traces import trace_of_run
from toolstash.services.pipeline.checks import checked
from toolstash.services.pipeline.closing import Ended
from toolstash.services.pipeline.outages import is_inconclusive
from toolstash.services.pipeline.references import note_refused_credentials
from toolstash.services.pipeline.run import Ticket
from toolstash.services.pipeline.storing import may_store
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import Address

_LOG_CHARACTERS = 2_000
# It has to fit in an item, and 25 times in a reply.
_NEXT_PAGE_BYTES = 8_000


def finish(call: Call, ticket: Ticket, outcome: Outcome) -> Ended:
    """The run's answer, which says why its result may not be stored. Storing it is closing work."""
    call.learn_of_erasures()
    if any(nested.side_effects.unsettled for nested in call.effects.nested):
        outcome = replace(outcome, unsettled=True)
    answer = _judged(call, ticket, outcome)
    if answer.error and (answer.error.status == 403 or answer.error.code == "fails_when"):
        note_refused_credentials(call)
    if ticket.permit.is_check:
        answer = checked(call, ticket, answer)
    answer = answer.with_report(not_stored=_why_not_stored(ticket, answer))
    answer = ready_to_read(call, answer, ticket.inputs.entry if may_store(ticket, answer) else None)
    return Ended(call, answer, ticket, outcome.unsettled)


def ready_to_read(call: Call, answer: Answer, entry: Address | None) -> Answer:
    """Keep and preview a long result, where its tool has `result_chars`. `entry` is where it is stored."""
    if call.plan.result_chars is None:
        return answer
    from toolstash.services.pipeline.large_results import kept_and_previewed

    return kept_and_previewed(call, answer, entry)


def _why_not_stored(ticket: Ticket, answer: Answer) -> NotStored | None:
    permit = ticket.permit
    if ticket.inputs.entry is None or (permit.is_check and not permit.lease):
        # It was never meant to be.
        return permit.cache.not_stored
    if flaw := answer.validity.uncacheable or answer.validity.race:
        return flaw
    if permit.lease:
        return None
    return permit.cache.not_stored or "superseded"


def _judged(call: Call, ticket: Ticket, outcome: Outcome) -> Answer:
    plan, effects = call.plan, call.effects
    wrote = (plan.is_write and ticket.started) or any(nested.side_effects.wrote for nested in effects.nested)
    verdict, logs, next_page = _screened(call, ticket, outcome, wrote)
    provenance = _provenance(call, ticket, outcome, verdict)
    report = ticket.permit.cache
    if not verdict.error:
        report = replace(report, age=round(max(time.time() - provenance.began, 0), 3))
        # A run that wrote must not pass for one that did nothing.
        if not wrote and any(nested.cache.status == "stale" for nested in effects.nested):
            report = replace(report, status="stale")
    validity = _validity(call, ticket, verdict, provenance)
    answer = call.answer(
        report,
        verdict.error,
        result=verdict.result,
        content=verdict.content,
        truncated=verdict.truncated,
        withheld=verdict.withheld,
        next_page=next_page,
        cost=provenance.cost,
        validity=validity,
        side_effects=SideEffects(wrote, wrote and outcome.unsettled, outcome.called_tools),
    )
    flags = {
        "unstarted": not ticket.started,
        "unsettled": plan.is_write and outcome.unsettled,
        "denied": answer.cause == "denial",
        "inconclusive": is_inconclusive(answer, ticket.started),
    }
    trace = trace_of_run(call, ticket.inputs, ticket.permit.basis, answer, flags)
    notes = Notes(logs, trace, conceals_children=call.conceals_children)
    if ticket.started:
        notes = structs.replace(notes, prefetched_after=call.prefetched_after)
    return replace(answer, notes=notes)


def _provenance(call: Call, ticket: Ticket, outcome: Outcome, verdict: Verdict) -> Provenance:
    cost = outcome.cost + sum(child.cost for child in call.effects.children)
    if ticket.started:
        cost += call.plan.tool.cost
    # A result is as old as the oldest that went into it.
    began = ticket.began
    for nested in call.effects.nested:
        if nested.validity.provenance:
            began = min(began, nested.validity.provenance.began)
    ttl = call.snapshot.ttl(call.name) or 0
    ends = began + ttl
    if call.plan.makes_credential:
        ends = credential_end([outcome.result, verdict.result], began, ttl)
    return Provenance(call.id, began, ends, call.elapsed_ms, round(cost, 9), call.prefetched_after)


def _validity(call: Call, ticket: Ticket, verdict: Verdict, provenance: Provenance) -> Validity:
    flaws = (verdict.uncacheable, *(nested.validity.uncacheable for nested in call.effects.nested))
    uncacheable = next(filter(None, flaws), None)
    if call.plan.is_volatile and not uncacheable:
        uncacheable = "volatile"
    if call.plan.makes_credential:
        # No write ends a credential.
        inherited, race = without(call.effects.inherited, STAMP), None
    else:
        inherited, race = call.effects.inherited, _race(call, ticket)
    # The run's own reading came first, and the earlier state is the safe one.
    return Validity(provenance, inherited | ticket.permit.basis, uncacheable, race)


def _screened(
    call: Call, ticket: Ticket, outcome: Outcome, wrote: bool
) -> tuple[Verdict, tuple[str, ...], JsonObject | None]:
    """The verdict, the log lines and the next page, each with nothing left in it that may not be shown."""
    tool, sensitive = call.plan.tool, call.context.sensitive
    # A credential is shown to nobody, and must not be lost.
    is_shown = ticket.started and not (call.handles_credential and not outcome.error)
    if is_shown and not sensitive.load(call.state):
        return withhold(tool, outcome, wrote), (), None
    if call.handles_credential:
        sensitive.mark_tokens_in(call.plan.fills or call.name, outcome.result)
    redactor = sensitive.redactor()
    verdict = judge(tool, outcome, redactor, wrote, call.handles_credential)
    next_page = None if verdict.error else _next_page(call, redactor.value(outcome.next_page))
    if not (verdict.error or outcome.logs):
        return verdict, (), next_page
    hidden = sensitive.hidden_redactor()
    error = verdict.error and _fit_for_caller(call, shortened(redacted(verdict.error, hidden)))
    logs = tuple(hidden.text(redactor.text(line))[:_LOG_CHARACTERS] for line in outcome.logs)
    return replace(verdict, error=error), logs, next_page


def _next_page(call: Call, own: JsonObject | None) -> JsonObject | None:
    """`{}` says that there is more, where no parameters for this tool can be given."""
    if call.plan.is_hidden:
        return None
    if own is not None and size_of(own) > _NEXT_PAGE_BYTES:
        return {}
    if own is not None:
        return own
    nested = [Fetched(each.tool, each.arguments, each.next_page) for each in call.effects.nested if each.ok]
    if leaves_pages(nested, call.snapshot.tools):
        return {}
    return None


def _fit_for_caller(call: Call, error: CallError) -> CallError:
    if call.plan.is_hidden and (error.status or 0) < 400:
        # The body of a reply that HTTP calls good is the output itself.
        error = replace(error, body=None)
    error = _with_link(call, error)
    if writers := ", ".join(
        dict.fromkeys(f"`{each.tool}`" for each in call.effects.nested if each.side_effects.wrote)
    ):
        warning = f"By then it had called {writers}, so calling it again may repeat a change."
        error = replace(error, message=f"{error.message} {warning}")
    return error


def _with_link(call: Call, error: CallError) -> CallError:
    """A tool that fails after a call which lacked a connection passes on the link that would mend that."""
    children = call.effects.children
    failures = (child.error for child in children if child.error)
    lacking = next((each for each in failures if each.connect_url or each.code == NOT_CONNECTED), None)
    if lacking is None or error.connect_url:
        return error
    if lacking.code == NOT_CONNECTED and not any(child.side_effects.wrote for child in children):
        return lacking
    # Clients repeat a call that was `not_connected`, and this one has changed something.
    return replace(error, connect_url=lacking.connect_url)


def _race(call: Call, ticket: Ticket) -> NotStored | None:
    effects, permit = call.effects, ticket.permit
    if permit.write_in_flight:
        return "write_in_flight"
    if nested_race := next((nested.validity.race for nested in effects.nested if nested.validity.race), None):
        return nested_race
    # A nested call has logged in with other arguments, which a hit couldn't do again.
    if effects.conflicted or changes(permit.basis, only(effects.inherited, ARGUMENTS)):
        return "superseded"
    # Its lease doesn't cover what its nested calls read, so only a look can tell of a write there.
    if permit.lease and (stamps := only(effects.inherited, STAMP)):
        with tolerating_store_trouble("looking for writes during a run"):
            call.state.reads.read_again(list(call.state.at.of_dependencies(stamps)))
            if changes(stamps, call.state.observe(stamps)):
                return "superseded"
    return None
