"""A caller's arguments, in the one form in which they are compared and run."""

from collections.abc import Callable

from toolstash.definitions import limits
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, JsonObject, depth, encode, strings
from toolstash.definitions.templates import Reference, cache_id_reference
from toolstash.rules.snapshots import Snapshot
from toolstash.services.errors import Malformed, TooLarge

REFRESH = "_refresh"


def accept_arguments(snapshot: Snapshot, tool: str, given: Json) -> tuple[JsonObject, bool]:
    """The arguments with their defaults, and whether they asked for a refresh."""
    if not isinstance(given, dict):
        raise Invalid([Finding(("arguments",), "must be an object")])
    if depth(given) > limits.ARGUMENT_DEPTH:
        raise Malformed(f"The arguments are nested more than {limits.ARGUMENT_DEPTH} levels deep.")
    if len(encode(given).encode()) > limits.ARGUMENT_BYTES:
        raise TooLarge("The arguments are larger than 1 MB.")
    arguments = dict(given)
    refresh = arguments.pop(REFRESH, None)
    if not isinstance(refresh, bool | None):
        raise Invalid([Finding(("arguments", REFRESH), "must be true or false")])
    schema = snapshot.schema(tool)
    arguments = schema.with_defaults(arguments)
    # With a cache's ID among them, it is the substituted arguments that must fit.
    if not argument_references(snapshot, tool, arguments) and (findings := schema.findings(arguments)):
        raise Invalid(findings)
    return arguments, bool(refresh)


def argument_references(snapshot: Snapshot, tool: str, arguments: JsonObject) -> dict[str, Reference]:
    """The arguments' strings that stand for a cache that the tool accepts."""
    accepted = [
        snapshot.caches[snapshot.cache_name(name)].id or "" for name in snapshot.tools[tool].accepts_caches
    ]
    texts = (text for _, text in strings(arguments)) if accepted else ()
    return {text: reference for text in texts if (reference := cache_id_reference(text, accepted))}


def substitute(value: Json, replace: Callable[[str], Json]) -> Json:
    if isinstance(value, dict):
        return {key: substitute(member, replace) for key, member in value.items()}
    if isinstance(value, list):
        return [substitute(member, replace) for member in value]
    return replace(value) if isinstance(value, str) else value
