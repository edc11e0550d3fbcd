"""Telling the first hit on a prefetched result from the later ones."""

from toolstash.services.answers import Answer
from toolstash.services.call import Call, Inputs
from toolstash.services.telemetry import tolerating_store_trouble


def note_use(call: Call, inputs: Inputs, hit: Answer) -> Answer:
    """The first hit is the one that the prefetch was paid for. It takes a write to know which that is."""
    provenance = hit.validity.provenance
    if not (hit.cache.prefetched and provenance and inputs.entry) or call.context.is_prefetch:
        return hit
    # In doubt it is the first, which claims no cost as saved.
    is_first = True
    with tolerating_store_trouble("noting the use of a prefetch"):
        found = call.state.reads.find(inputs.entry)
        is_first = call.store.entries.take_first_use(inputs.entry, found, provenance.run, call.id)
    if is_first:
        return hit.with_notes(prefetched_after=provenance.prefetched_after)
    return hit
