"""From a call's arguments to its cache key, and to all that its result would depend on."""

from collections.abc import Mapping
from itertools import islice

from msgspec import Struct

from toolstash.definitions import limits, repairs
from toolstash.definitions.findings import Finding, Invalid, dotted
from toolstash.definitions.jsontext import Json, JsonObject, as_input, depth, ordered, size_of, strings
from toolstash.definitions.templates import Reference, cache_id_reference
from toolstash.definitions.wording import shorten
from toolstash.protocol.model_text import REFRESH
from toolstash.rules.basis import VALUE
from toolstash.rules.plans import ToolPlan, stamps_of_call
from toolstash.rules.redaction import marked_name, marker
from toolstash.rules.snapshots import Snapshot
from toolstash.services.call import Inputs
from toolstash.services.errors import Malformed, TooLarge
from toolstash.store.addresses import Address, ScopeAddresses

_MOST_DROPPED_NAMED = 50


class OpeningRead(Struct, frozen=True):
    """The items that a call reads first, and its inputs if they can be known before that."""

    addresses: list[Address]
    inputs: Inputs | None


def accept_arguments(plan: ToolPlan, given: Json, quote_values: bool = True) -> tuple[JsonObject, bool]:
    """The arguments as they are compared and run, and whether they ask for a refresh."""
    if not isinstance(given, dict):
        raise Invalid([Finding(("arguments",), "must be an object")])
    if depth(given) > limits.ARGUMENT_DEPTH:
        raise Malformed(f"The arguments are nested more than {limits.ARGUMENT_DEPTH} levels deep.")
    _require_small(given)
    sent = dict(given)
    refresh = _asks_for_refresh(sent.pop(REFRESH, None))
    arguments = plan.schema.prepared(sent)
    if arguments is not sent:  # A repair can turn "1e308" into 309 digits.
        _require_small(arguments)
    # With a cache's ID among them, it is the substituted arguments that must fit.
    has_cache_ids = plan.accepted_cache_ids and argument_references(plan, arguments)
    if not has_cache_ids and (findings := plan.schema.findings(arguments, quote_values)):
        raise Invalid(findings)
    return arguments, refresh


def dropped_from_write(plan: ToolPlan, given: Json, arguments: JsonObject) -> list[str] | None:
    """In a write, a null may have meant "clear this". So its caller is told of any that wasn't sent."""
    if not plan.may_write:
        return None
    places = (place for place in repairs.dropped(given, arguments) if place != (REFRESH,))
    return [shorten(dotted(place)) for place in islice(places, _MOST_DROPPED_NAMED)] or None


def refuse_markers(snapshot: Snapshot, plan: ToolPlan, arguments: JsonObject) -> None:
    """A write that saves a redacted text would put the marker where the secret was."""
    if not (plan.is_write and why_not_written(snapshot, arguments)):
        return
    for name, value in arguments.items():
        if why := why_not_written(snapshot, {name: value}):
            raise Invalid([Finding(("arguments", shorten(name)), why)])


def why_not_written(snapshot: Snapshot, value: Json) -> str | None:
    names = [*snapshot.secrets, *snapshot.caches]
    if not (names and (name := marked_name(value, names))):
        return None
    return (
        f"holds {marker(name)}, which stands for a secret that was taken out of a result. "
        "Writing it would destroy that secret. Change only the other parts, or ask a person to do it"
    )


def _require_small(arguments: JsonObject) -> None:
    if size_of(arguments) > limits.ARGUMENT_BYTES:
        raise TooLarge("The arguments are larger than 1 MB.")


def _asks_for_refresh(value: Json) -> bool:
    """With the repairs that any other boolean gets."""
    if not (isinstance(value, bool) or value in (None, "", "true", "false")):
        raise Invalid([Finding(("arguments", REFRESH), "must be true or false")])
    return value in (True, "true")


def argument_references(plan: ToolPlan, arguments: JsonObject) -> dict[str, Reference]:
    """The arguments' strings that stand for a cache that the tool accepts."""
    if not plan.accepted_cache_ids:
        return {}
    texts = (text for _, text in strings(arguments))
    return {text: found for text in texts if (found := cache_id_reference(text, plan.accepted_cache_ids))}


def substituted(plan: ToolPlan, arguments: JsonObject, values: Mapping[Reference, Json]) -> JsonObject:
    """The arguments, with each such string replaced where its value is among these."""
    references = argument_references(plan, arguments)
    known = {text: values[reference] for text, reference in references.items() if reference in values}
    if not known:
        return arguments
    return dict(_replaced(arguments, known))


def _replaced(value: Json, known: Mapping[str, Json]) -> Json:
    if isinstance(value, dict):
        return {key: _replaced(member, known) for key, member in value.items()}
    if isinstance(value, list):
        return [_replaced(member, known) for member in value]
    if isinstance(value, str):
        return known.get(value, value)
    return value


def plan_opening_read(at: ScopeAddresses, plan: ToolPlan, arguments: JsonObject) -> OpeningRead:
    """For a top-level call, without the store: so the read that authenticates it can bring these too."""
    if caches := caches_in_input(at, plan, arguments):
        return OpeningRead(addresses_deciding_input(at, plan, caches), None)
    # For a credential's filler, its default arguments are the guess.
    inputs = inputs_of(at, plan, arguments, {}, {}, plan.ttl is not None)
    return OpeningRead(addresses_to_read(at, plan, arguments, inputs, is_top_level=True), inputs)


def addresses_deciding_input(at: ScopeAddresses, plan: ToolPlan, caches: list[str]) -> list[Address]:
    return [
        *at.of_dependencies(VALUE + cache for cache in caches),
        *map(at.value, plan.credentials_with_arguments),
    ]


def caches_in_input(at: ScopeAddresses, plan: ToolPlan, arguments: JsonObject) -> list[str]:
    if not plan.reads_caches:
        return []
    references = (*plan.open_references, *argument_references(plan, arguments).values())
    caches = (at.snapshot.cache_name(each.name) for each in references if each.kind == "cache")
    return [cache for cache in caches if cache not in at.snapshot.credentials]


def inputs_of(
    at: ScopeAddresses,
    plan: ToolPlan,
    arguments: JsonObject,
    values: Mapping[Reference, Json],
    filler_arguments: Mapping[str, JsonObject | None],
    reuses: bool,
) -> Inputs:
    stamps = plan.stamps_read
    if plan.is_write or stamps is None:
        stamps = tuple(stamps_of_call(at.snapshot, plan, at.scope, arguments, values))
    cached = [ordered(values[each]) for each in plan.open_references if each.kind == "cache"]
    chosen = [[cache, as_input(given)] for cache, given in filler_arguments.items() if given is not None]
    identity = [as_input(arguments), cached, *chosen]
    if plan.code:
        identity.append(plan.code)
    entry = at.entry(plan, identity) if reuses else None
    if plan.is_write:
        return Inputs(entry, list(plan.dependencies), stamps_written=list(stamps), identity=identity)
    return Inputs(entry, [*plan.dependencies, *stamps], stamps_written=[], identity=identity)


def addresses_to_read(
    at: ScopeAddresses, plan: ToolPlan, arguments: JsonObject, inputs: Inputs, is_top_level: bool
) -> list[Address]:
    addresses = list(at.of_dependencies(inputs.dependencies))
    if inputs.entry:
        addresses.append(inputs.entry)
    elif is_top_level:
        # Without an entry the call is sure to run, and a run needs to know what to redact.
        addresses += at.sensitive()
    if plan.fills and plan.is_substituted:
        addresses += at.values(plan.fills)
    if is_top_level and at.conversation and plan.is_for_model and not plan.is_write:
        addresses.append(at.conversation_slot([plan.name, as_input(arguments)]))
    return addresses
