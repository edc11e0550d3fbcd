"""Comparing a run's result with the stored one that a hit would have given."""

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.rules.basis import changes
from toolstash.rules.differences import compared_part, differences
from toolstash.rules.times import iso
from toolstash.services import telemetry
from toolstash.services.answers import Answer
from toolstash.services.call import Call
from toolstash.services.pipeline.outages import is_inconclusive
from toolstash.services.pipeline.run import Ticket
from toolstash.store.entries import Entry


def checked(call: Call, ticket: Ticket, answer: Answer) -> Answer:
    """The answer with its `check`, unless the run says nothing about the stored result."""
    address, state = ticket.inputs.entry, call.state
    entry = state.reads.get(address, Entry) if address else None
    if not (address and entry and entry.origin):
        return answer
    if answer.side_effects.wrote or answer.validity.race or is_inconclusive(answer, ticket.started):
        return answer
    provenance, then = entry.origin
    with telemetry.tolerating_store_trouble("checking a result"):
        found = _differences(call, *call.store.entries.output(entry), answer)
        if not found:
            return answer.with_report(check="same")
        # A change during the run explains the difference, and the hit would have come before it.
        state.reads.read_again(list(state.at.of_dependencies(then)))
        if not changes(then, state.observe(then)):
            telemetry.count("WrongHits")
            difference = {"stored_by": provenance.run, "stored_at": iso(provenance.began), "places": found}
            return answer.with_report(check="different").with_notes(difference=difference)
    return answer


def _differences(call: Call, stored: Json, content: list[Json] | None, answer: Answer) -> list[JsonObject]:
    tool = call.plan.tool
    if answer.error:
        return [{"path": "", "failed": answer.error.code}]
    fresh = compared_part(tool, answer.result, None if answer.hidden else answer.content)
    return differences(compared_part(tool, stored, content), fresh)
