"""A run in the caller's own process. It begins in one request and finishes in another."""

import time
from dataclasses import replace
from decimal import Decimal

from msgspec import convert, to_builtins

from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.outcome import Outcome
from toolstash.services.call import Answer, Call, Inputs
from toolstash.services.pipeline import invalidation
from toolstash.services.pipeline.finish import finish
from toolstash.services.pipeline.lookup import Run
from toolstash.services.pipeline.outages import in_place_of_outage
from toolstash.services.pipeline.rate_limits import take_run
from toolstash.services.pipeline.run import Ticket, begin
from toolstash.services.pipeline.storing import give_up


def begin_in_caller(call: Call, inputs: Inputs, permit: Run) -> Answer:
    """An answer with the status `run` and the run's ticket, or the failure of a run that may not begin."""
    ticket = begin(call, inputs, permit)
    if refusal := take_run(call):
        return finish(call, ticket, Outcome(error=refusal))
    ticket = marked(call, replace(ticket, started=True))
    return call.answer(permit.cache, status="run", ticket=packed(ticket))


def finish_from_caller(call: Call, ticket: Ticket, outcome: Outcome) -> Answer:
    if call.ttl is None and ticket.inputs.entry:
        # An edit has turned reuse off since the run began.
        give_up(call, ticket.inputs.entry, ticket.permit)
        ticket = replace(ticket, inputs=ticket.inputs._replace(entry=None))
    return in_place_of_outage(call, ticket.inputs, finish(call, ticket, outcome))


def marked(call: Call, ticket: Ticket) -> Ticket:
    """The ticket with new marks, which cover a write for its timeout from now."""
    until = time.time() + call.plan.timeout
    return replace(ticket, marks=invalidation.begin_write(call, ticket.inputs.stamps_written, until))


def unmark(call: Call, ticket: Ticket, outcome: Outcome | None = None) -> None:
    invalidation.end_write(call, ticket.marks, outcome or Outcome())


def take_back(call: Call, ticket: Ticket) -> None:
    """Undo the beginning of a run that its caller was never told of."""
    unmark(call, ticket)
    give_up(call, ticket.inputs.entry, ticket.permit)


def packed(ticket: Ticket) -> JsonObject:
    return dict(to_builtins(ticket, builtin_types=[Decimal]))


def unpacked(stored: JsonObject | None) -> Ticket:
    return convert(stored, Ticket)
