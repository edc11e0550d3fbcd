"""Makes one tool's schema stand alone, and no larger than it need be."""

from collections import Counter
from collections.abc import Callable
from functools import cache, reduce

from toolstash.definitions.jsontext import JsonObject, encode
from toolstash.importers.openapi.document import without
from toolstash.importers.openapi.keywords import ANNOTATIONS, described

DEFINITIONS = "#/$defs/"
# Up to this many characters, a schema reads better repeated than referred to.
_SHORT = 300
_DEEPEST_INLINED = 12
_LONGEST_DEFAULT = 100


class Bundler:
    """A schema that is used once, or is short, goes where it is used. The others go under `$defs`."""

    def __init__(self, definition: Callable[[str], JsonObject]) -> None:
        self._definition = definition
        self._uses_in = cache(lambda name: _names_used(definition(name)))
        self._is_short = cache(lambda name: not self._uses_in(name) and _size(definition(name)) <= _SHORT)

    def bundled(self, root: JsonObject) -> JsonObject:
        uses = Counter(_names_used(root))
        reached = list(uses)
        for name in reached:
            reached += [other for other in dict.fromkeys(self._uses_in(name)) if other not in uses]
            uses.update(self._uses_in(name))
        kept: list[str] = []

        def expanded(schema: JsonObject, depth: int) -> JsonObject:
            schema = _mapped(schema, lambda inner: expanded(inner, depth + 1))
            if name := schema.get("$ref", "").removeprefix(DEFINITIONS):
                if self._is_short(name) or (uses[name] == 1 and depth < _DEEPEST_INLINED):
                    schema = joined(expanded(self._definition(name), depth), without(schema, "$ref"))
                elif name not in kept:
                    kept.append(name)
            if parts := schema.get("allOf"):
                schema = reduce(joined, [*parts, without(schema, "allOf")])
            return _default_in_words(schema)

        whole = expanded(root, 0)
        definitions = {name: expanded(self._definition(name), 0) for name in kept}
        return whole | ({"$defs": definitions} if definitions else {})


def joined(general: JsonObject, special: JsonObject) -> JsonObject:
    """A schema that asks what both do, as authors mean it: the second refines the first.

    Either may say that it has no other properties, and means none but those of the whole.
    """
    whole, clashes = general | special, {}
    for keyword in (keyword for keyword in general if general[keyword] != whole[keyword]):
        inherited, own = general[keyword], special[keyword]
        if keyword == "properties":
            whole[keyword] = inherited | {name: joined(inherited.get(name, {}), own[name]) for name in own}
        elif keyword in ("required", "allOf"):
            whole[keyword] = [*inherited, *(each for each in own if each not in inherited)]
        elif keyword not in ("type", "additionalProperties", *ANNOTATIONS):
            clashes[keyword] = inherited
    return whole | {"allOf": [*whole.get("allOf", ()), clashes]} if clashes else whole


def _default_in_words(schema: JsonObject) -> JsonObject:
    """toolstash sends a schema's defaults, so an update of one field would reset all the others."""
    if "default" not in schema:
        return schema
    text = encode(schema["default"])
    return described(without(schema, "default"), f"Default: {text}." if len(text) <= _LONGEST_DEFAULT else "")


def _names_used(schema: JsonObject) -> list[str]:
    names = []

    def visit(each: JsonObject) -> JsonObject:
        if "$ref" in each:
            names.append(each["$ref"].removeprefix(DEFINITIONS))
        return _mapped(each, visit)

    visit(schema)
    return names


def _mapped(schema: JsonObject, change: Callable[[JsonObject], JsonObject]) -> JsonObject:
    """With the change made to each schema directly inside it."""
    mapped = dict(schema)
    for keyword, value in schema.items():
        if keyword in ("properties", "patternProperties"):
            mapped[keyword] = {name: change(member) for name, member in value.items()}
        elif keyword in ("allOf", "anyOf", "prefixItems"):
            mapped[keyword] = [change(member) for member in value]
        elif keyword in ("items", "additionalProperties") and isinstance(value, dict):
            mapped[keyword] = change(value)
    return mapped


def _size(schema: JsonObject) -> int:
    return len(encode(schema))
