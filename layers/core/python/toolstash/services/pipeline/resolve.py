"""A call's inputs, where they depend on what named caches hold."""

from toolstash.definitions.findings import Invalid
from toolstash.services.call import Call, Inputs
from toolstash.services.pipeline.inputs import (
    addresses_deciding_input,
    addresses_to_read,
    argument_references,
    caches_in_input,
    inputs_of,
    substituted,
)
from toolstash.services.pipeline.references import References


def resolve(call: Call) -> Inputs:
    """Make the opening read: one request, or two where a cache's value is part of the input."""
    at, plan, reads = call.state.at, call.plan, call.state.reads
    if call.inputs and not plan.credentials_with_arguments:
        return call.inputs
    reads.fetch(addresses_deciding_input(at, plan, caches_in_input(at, plan, call.arguments)))
    chosen = {cache: call.state.filler_arguments(cache) for cache in plan.credentials_with_arguments}
    standing_for = argument_references(plan, call.arguments).values()
    wanted = [
        *plan.open_references,
        *(each for each in standing_for if not at.snapshot.is_confidential(each)),
    ]
    values = References(call).resolve(each for each in wanted if each.kind == "cache")
    arguments = substituted(plan, call.arguments, values)
    if standing_for and (findings := plan.schema.findings(arguments, quote_values=False)):
        raise Invalid(findings)
    inputs = inputs_of(at, plan, arguments, values, chosen, call.ttl is not None)
    reads.fetch(addresses_to_read(at, plan, call.arguments, inputs, call.is_top_level))
    return inputs
