"""A run in the caller's own process. It begins in one request and finishes in another."""

import time
from decimal import Decimal

from msgspec import Struct, convert, structs, to_builtins

from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.outcome import Outcome
from toolstash.services.answers import Answer
from toolstash.services.call import Call
from toolstash.services.pipeline import invalidation
from toolstash.services.pipeline.closing import close
from toolstash.services.pipeline.finish import finish
from toolstash.services.pipeline.outages import in_place_of_outage
from toolstash.services.pipeline.run import Ticket
from toolstash.services.pipeline.storing import give_up


class WithCaller(Struct, frozen=True):
    """A run has begun, and its caller is to carry it out. The answer's status is `run`."""

    answer: Answer
    ticket: Ticket


def begin_in_caller(call: Call, ticket: Ticket) -> WithCaller:
    ticket = marked(call, structs.replace(ticket, started=True))
    return WithCaller(call.answer(ticket.permit.cache, status="run"), ticket)


def finish_from_caller(call: Call, ticket: Ticket, outcome: Outcome) -> Answer:
    if call.ttl is None and ticket.inputs.entry:
        # An edit has turned reuse off since the run began.
        give_up(call, ticket.inputs.entry, ticket.permit)
        ticket = structs.replace(ticket, inputs=ticket.inputs._replace(entry=None))
    answer = close(finish(call, ticket, outcome))
    if outcome.called_tools:
        # One of them may have written, and a stored result would pass the run off as one that did nothing.
        return answer
    return in_place_of_outage(call, ticket.inputs, answer)


def marked(call: Call, ticket: Ticket) -> Ticket:
    """The ticket with new marks, which cover a write for its timeout from now."""
    until = time.time() + call.plan.timeout
    return structs.replace(ticket, marks=invalidation.begin_write(call, ticket.inputs.stamps_written, until))


def unmark(call: Call, ticket: Ticket, unsettled: bool = False) -> None:
    invalidation.end_write(call, ticket.marks, unsettled)


def take_back(call: Call, ticket: Ticket) -> None:
    """Undo the beginning of a run that its caller was never told of."""
    unmark(call, ticket)
    give_up(call, ticket.inputs.entry, ticket.permit)


def packed(ticket: Ticket) -> JsonObject:
    return dict(to_builtins(ticket, builtin_types=[Decimal]))


def unpacked(stored: JsonObject | None) -> Ticket:
    return convert(stored, Ticket)
