"""Arguments that stand for a named cache's value, by its ID."""

from collections.abc import Mapping

from toolstash.definitions.jsontext import Json, JsonObject, strings
from toolstash.definitions.templates import Reference, cache_id_reference
from toolstash.rules.plans import ToolPlan


def argument_references(plan: ToolPlan, arguments: JsonObject) -> dict[str, Reference]:
    """The arguments' strings that stand for a cache that the tool accepts."""
    texts = (text for _, text in strings(arguments)) if plan.accepted_cache_ids else ()
    return {text: found for text in texts if (found := cache_id_reference(text, plan.accepted_cache_ids))}


def substituted(plan: ToolPlan, arguments: JsonObject, values: Mapping[Reference, Json]) -> JsonObject:
    """The arguments, with each such string replaced where its value is among these."""
    references = argument_references(plan, arguments)
    known = {text: values[reference] for text, reference in references.items() if reference in values}
    return dict(_replaced(arguments, known)) if known else arguments


def _replaced(value: Json, known: Mapping[str, Json]) -> Json:
    if isinstance(value, dict):
        return {key: _replaced(member, known) for key, member in value.items()}
    if isinstance(value, list):
        return [_replaced(member, known) for member in value]
    return known.get(value, value) if isinstance(value, str) else value
