"""A call's closing work: the writes that follow its answer, and can't change its result."""

from msgspec import Struct

from toolstash.services.answers import Answer
from toolstash.services.call import Call
from toolstash.services.pipeline import invalidation, storing
from toolstash.services.pipeline.run import Ticket


class Ended(Struct, frozen=True):
    """A call that has its answer. Whoever holds it must `close` it."""

    call: Call
    answer: Answer
    # The run whose marks are still to be taken away, and whose lease is still to be ended.
    ticket: Ticket | None = None
    # That run may still take effect, so its own mark must stay.
    unsettled: bool = False

    @property
    def holds_others_up(self) -> bool:
        """Whether other callers wait, or store nothing, until it is closed."""
        return self.ticket is not None and bool(self.ticket.marks or self.ticket.permit.lease)

    @property
    def will_store(self) -> bool:
        return self.ticket is not None and storing.may_store(self.ticket, self.answer)


def close(ended: Ended) -> Answer:
    """Do the closing work. The answer comes back saying whether its result was stored."""
    call, ticket = ended.call, ended.ticket
    if ticket is None:
        return ended.answer
    invalidation.end_write(call, ticket.marks, ended.unsettled)
    return storing.end_lease(call, ticket, ended.answer)
