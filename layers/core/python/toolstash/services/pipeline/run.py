"""Running a tool: with its secrets and credentials, under its marks, and once more after a 401."""

import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from toolstash import runners
from toolstash.definitions.templates import Expander
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.runners.job import Job
from toolstash.services import telemetry
from toolstash.services.call import Call, Inputs
from toolstash.services.credentials import refresh_tokens
from toolstash.services.pipeline import invalidation, named_caches
from toolstash.services.pipeline.inputs import argument_references, substituted, why_not_written
from toolstash.services.pipeline.invalidation import Marks
from toolstash.services.pipeline.lookup import Permit
from toolstash.services.pipeline.nested import call_nested, tools_for
from toolstash.services.pipeline.references import References
from toolstash.services.pipeline.single_flight import LeaseKeeper

if TYPE_CHECKING:
    from toolstash.services.connections.tokens import AccessToken


class Ticket(Struct, frozen=True):
    """All that `finish` needs to know of a run's beginning. It is plain data, so it can be stored."""

    permit: Permit
    inputs: Inputs
    began: float
    # False until the tool itself has been started.
    started: bool = False
    # The caller's deadline left it less than its timeout.
    was_hurried: bool = False
    # What a write has put on its stamps, and must take away.
    marks: Marks | None = None


def begin(call: Call, inputs: Inputs, permit: Permit) -> Ticket:
    """Do what must be done before a tool runs, wherever it is to run."""
    named_caches.before_run(call, inputs.entry)
    return Ticket(permit, inputs, time.time())


def run(call: Call, ticket: Ticket) -> tuple[Ticket, Outcome]:
    """Run the tool here. The outcome is as the upstream gave it, and only `finish` may show it."""
    call.context.sensitive.load(call.state)
    keeper = LeaseKeeper(call, ticket.inputs.entry, ticket.permit.lease)
    references = References(call, before_filling=keeper.cover)
    token, status = _access_token(call), None
    try:
        with refresh_tokens.one_at_a_time(call):
            ticket, outcome = _attempt(call, ticket, references, keeper, token)
            if _deserves_new_credentials(call, outcome) and _reject(references, token):
                # If the renewal fails, the upstream's last word is still a refusal, and no outage.
                status = 401
                invalidation.end_write(call, ticket.marks, outcome.unsettled)
                ticket = structs.replace(ticket, marks=None)
                ticket, outcome = _attempt(call, ticket, references, keeper, token)
            refresh_tokens.save(call, outcome.result)
        if token:
            outcome = token.explained(outcome)
    except CallFailed as failed:
        outcome = Outcome(error=replace(failed.failure, status=status))
    if call.effects.fatal:
        outcome = replace(outcome, result=None, error=call.effects.fatal)
    return ticket, outcome


def _access_token(call: Call) -> "AccessToken | None":
    upstream = call.snapshot.connection_used_by(call.name)
    if upstream is None:
        return None
    # It brings the whole OAuth client, which a hit never needs.
    from toolstash.services.connections.tokens import AccessToken

    return AccessToken(call, upstream)


def _reject(references: References, token: "AccessToken | None") -> bool:
    """After a 401, have all that was sent renewed. False if nothing can be."""
    return any([references.reject_credentials(), token and token.reject()])


def _deserves_new_credentials(call: Call, outcome: Outcome) -> bool:
    """Only a run that has done nothing else is safe to repeat, and not one that spends a rotating token."""
    tool, refused = call.plan.tool, outcome.error is not None and outcome.error.status == 401
    return refused and tool.kind.repeats_after_401 and not (call.effects.nested or tool.saves)


def _attempt(
    call: Call, ticket: Ticket, references: References, keeper: LeaseKeeper, token: "AccessToken | None"
) -> tuple[Ticket, Outcome]:
    plan = call.plan
    values = references.resolve(
        [*call.snapshot.uses(call.name).references, *argument_references(plan, call.arguments).values()]
    )
    arguments = substituted(plan, call.arguments, values)
    cached = [value for reference, value in values.items() if reference.kind == "cache"]
    if plan.is_write and cached and (why := why_not_written(call.snapshot, cached)):
        raise CallFailed("invalid_arguments", f"A value that `{call.name}` takes from a cache {why}.")
    access_token = token.current(before_renewing=keeper.cover) if token else None
    keeper.cover()
    was_hurried = call.deadline - time.time() < plan.timeout
    tool_deadline = min(time.time() + plan.timeout, call.deadline)
    if tool_deadline <= time.time():
        raise CallFailed("timeout", f"No time was left to run `{call.name}`.")
    job = Job(
        tool=plan.tool,
        arguments=arguments,
        scope=call.state.scope,
        call_id=call.id,
        expander=Expander(plan.templates, arguments, values),
        tool_deadline=tool_deadline,
        allowed_networks=call.context.runtime.allowed_networks,
        nested_tools=tools_for(call),
        call_tool=partial(call_nested, call, tool_deadline),
        trace_context=call.context.trace_context,
        makes_credential=plan.makes_credential,
        access_token=access_token,
    )
    marks = invalidation.begin_write(call, ticket.inputs.stamps_written, tool_deadline)
    return structs.replace(ticket, started=True, was_hurried=was_hurried, marks=marks), _start(job)


def _start(job: Job) -> Outcome:
    try:
        return runners.run(job)
    except CallFailed as failed:
        return Outcome(error=failed.failure)
    except Exception as error:
        telemetry.report_fault(error)
        return Outcome(
            error=CallError("internal_error", "toolstash failed while running the tool."), unsettled=True
        )
