"""Resolving a call: everything that tells it apart from other calls, and what its result would depend on."""

from dataclasses import dataclass
from typing import TypeAlias

from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.templates import Expander, Reference
from toolstash.rules.basis import VALUE
from toolstash.rules.records import name_records, stamps_read, stamps_written
from toolstash.services.call import Call
from toolstash.services.conversations import save as conversation_log
from toolstash.services.credentials import sensitive_values
from toolstash.services.pipeline import named_caches
from toolstash.services.pipeline.arguments import argument_references, substitute
from toolstash.services.pipeline.references import References
from toolstash.store.entries import entry_address
from toolstash.store.items import Address

Resolved: TypeAlias = dict[Reference, Json]


@dataclass
class Inputs:
    references: References
    # All but secrets and credentials, which only a run needs.
    resolved: Resolved
    # The arguments' strings that stand for a cache.
    standing_for: dict[str, Reference]
    dependencies: list[str]
    stamps_written: list[str]
    # None where reuse isn't in play.
    entry: Address | None

    def arguments(self, call: Call, values: Resolved) -> JsonObject:
        return _substituted(call.arguments, self.standing_for, values)


def resolve(call: Call) -> Inputs:
    """Makes the opening read: one request, or two where a cache's value is part of the input."""
    snapshot, facts, tool = call.snapshot, call.facts, call.tool
    references = References(call)
    standing_for = argument_references(snapshot, call.name, call.arguments)
    wanted = [*snapshot.uses(call.name).references, *standing_for.values()]
    open_to_see = [each for each in wanted if each.kind != "secret" and not references.is_credential(each)]
    if caches := [snapshot.cache_name(each.name) for each in open_to_see if each.kind == "cache"]:
        facts.reads.fetch(facts.addresses(VALUE + cache for cache in caches))
    resolved = references.resolve(open_to_see)
    arguments = _substituted(call.arguments, standing_for, resolved)
    if standing_for and (findings := snapshot.schema(call.name).findings(arguments, quote_values=False)):
        raise Invalid(findings)

    expander = Expander(snapshot.templates(call.name), arguments, resolved)
    reached_by_writes = not (tool.is_write or snapshot.makes_credential(call.name))
    stamps = stamps_read(name_records(tool.records_read, expander)) if reached_by_writes else []
    cached = [
        resolved[each]
        for each in snapshot.uses(call.name).references
        if each in resolved and each.kind == "cache"
    ]
    inputs = Inputs(
        references,
        resolved,
        standing_for,
        dependencies=[*snapshot.standing_dependencies(call.name), *stamps],
        stamps_written=stamps_written(name_records(tool.writes, expander)) if tool.is_write else [],
        entry=entry_address(snapshot, call.name, facts.scope, [arguments, cached]) if call.ttl else None,
    )
    facts.reads.fetch(
        [
            *facts.addresses(inputs.dependencies),
            # Without an entry the call is sure to run.
            *([inputs.entry] if inputs.entry else sensitive_values.addresses(facts)),
            *named_caches.addresses(call),
            *conversation_log.addresses(call),
        ]
    )
    return inputs


def _substituted(arguments: JsonObject, standing_for: dict[str, Reference], values: Resolved) -> JsonObject:
    known = {text: values[reference] for text, reference in standing_for.items() if reference in values}
    return dict(substitute(arguments, lambda text: known.get(text, text))) if known else arguments
