"""Finding one's way in a JSON Schema: which of its parts apply to a value, and what they allow."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from urllib.parse import unquote

from jsonpointer import resolve_pointer

from toolstash.definitions.base import Place
from toolstash.definitions.jsontext import Json, JsonObject

# An integer counts as a number here. A schema that allows other numbers too also has this among its types.
FRACTION = "fraction"
ANY_TYPE = frozenset({"string", "number", FRACTION, "boolean", "object", "array", "null"})
_TYPE_NAMES = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}
_HOLD_NAMED_SCHEMAS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
)
_HOLD_DATA = ("const", "default", "enum", "example", "examples", "dependentRequired")
_MAY_REFUSE_NULL = ("type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else")


class Subschemas:
    """The parts of one valid schema. A list of them stands for all that apply to one value."""

    def __init__(self, root: JsonObject) -> None:
        self.root = root
        self._applying: dict[int, list[JsonObject]] = {}
        self._types: dict[int, frozenset[str]] = {}
        # By the schemas' IDs. Every item of a long array asks the same.
        self._joint_types: dict[tuple[int, ...], frozenset[str]] = {}
        self._for_type: dict[tuple[str, tuple[int, ...]], list[JsonObject]] = {}

    def all_of(self, schema: Json) -> list[JsonObject]:
        """The schema, and those that apply wherever it does."""
        if not isinstance(schema, dict):
            return []
        if id(schema) not in self._applying:
            self._applying[id(schema)] = self._reach(schema, lambda each: [_unless_null(each)])
        return self._applying[id(schema)]

    def any_of(self, schema: JsonObject) -> list[JsonObject]:
        """The schema, and all that may apply to the same value."""
        return self._reach(schema, _alternatives)

    def of_member(self, schemas: list[JsonObject], name: str) -> list[JsonObject]:
        members = (schema.get("properties", {}).get(name) or _of_others(schema, name) for schema in schemas)
        return self._all_of_each(members)

    def of_item(self, schemas: list[JsonObject], index: int) -> list[JsonObject]:
        return self._all_of_each(_of_position(schema, index) for schema in schemas)

    def of_items(self, schemas: list[JsonObject]) -> Iterator[list[JsonObject]]:
        """For each position in turn, without end."""
        special = max((len(_positions(schema)[0]) for schema in schemas), default=0)
        first = (self.of_item(schemas, index) for index in range(special))
        return chain(first, repeat(self.of_item(schemas, special)))

    def for_type(self, schemas: list[JsonObject], type_name: str) -> list[JsonObject]:
        """These schemas, and of each choice in them the branch that alone allows this type."""
        if (key := (type_name, tuple(map(id, schemas)))) in self._for_type:
            return self._for_type[key]
        found = list(schemas)
        for schema in found:
            for choice in _choices(schema):
                branches = [branch for branch in choice if type_name in self._types_of(branch)]
                if len(branches) == 1:
                    found += [each for each in self.all_of(branches[0]) if not _is_among(each, found)]
        self._for_type[key] = found
        return found

    def types(self, schemas: list[JsonObject]) -> frozenset[str]:
        """A value of any other type is sure not to fit them."""
        if (key := tuple(map(id, schemas))) in self._joint_types:
            return self._joint_types[key]
        # `all_of` passes over the null of `anyOf: [X, null]`, so X has no say where a union led to it.
        optional = [each for schema in schemas for each in self.all_of(_unless_null(schema))]
        self._joint_types[key] = ANY_TYPE.intersection(
            *(self._types_of(each) | ({"null"} if _is_among(each, optional) else set()) for each in schemas)
        )
        return self._joint_types[key]

    def target(self, schema: JsonObject) -> Json:
        """What its `$ref` points at, if that is a JSON Pointer."""
        reference = schema.get("$ref", "")
        if reference == "#" or reference.startswith("#/"):
            return resolve_pointer(self.root, unquote(reference[1:]), None)
        return None

    def _types_of(self, schema: Json, inside: tuple[int, ...] = ()) -> frozenset[str]:
        if not isinstance(schema, dict) or id(schema) in inside:
            return frozenset() if schema is False else ANY_TYPE
        if id(schema) not in self._types:
            inside = (*inside, id(schema))
            parts = (self._types_of(each, inside) for each in (self.target(schema), *schema.get("allOf", ())))
            choices = (
                {name for branch in choice for name in self._types_of(branch, inside)}
                for choice in _choices(schema)
            )
            self._types[id(schema)] = ANY_TYPE.intersection(*_own_types(schema), *parts, *choices)
        return self._types[id(schema)]

    def _all_of_each(self, schemas: Iterator[Json]) -> list[JsonObject]:
        return list({id(each): each for schema in schemas for each in self.all_of(schema)}.values())

    def _reach(self, schema: JsonObject, more: Callable[[JsonObject], Iterable[Json]]) -> list[JsonObject]:
        found = [schema]
        for each in found:
            for other in (self.target(each), *each.get("allOf", ()), *more(each)):
                if isinstance(other, dict) and not _is_among(other, found):
                    found.append(other)
        return found


def type_of(value: Json) -> str:
    return _TYPE_NAMES.get(type(value), "number")


def subschemas(schema: Json, place: Place = ()) -> Iterator[tuple[Place, JsonObject]]:
    """The schema itself, then all within it. Each may be edited as it is given."""
    if isinstance(schema, list):
        for index, each in enumerate(schema):
            yield from subschemas(each, (*place, index))
    elif isinstance(schema, dict):
        yield place, schema
        for keyword, value in schema.items():
            if keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
                for name, each in value.items():
                    yield from subschemas(each, (*place, keyword, name))
            elif keyword not in _HOLD_DATA:
                yield from subschemas(value, (*place, keyword))


def rewritten(schema: Json, change: Callable[[JsonObject], JsonObject]) -> Json:
    """A copy with `change` applied to every subschema, the innermost first. The schema may be invalid."""
    if isinstance(schema, list):
        return [rewritten(member, change) for member in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, member in schema.items():
        if keyword in _HOLD_NAMED_SCHEMAS and isinstance(member, dict):
            copy[keyword] = {name: rewritten(each, change) for name, each in member.items()}
        elif keyword not in _HOLD_DATA:
            copy[keyword] = rewritten(member, change)
    return change(copy)


def without_nullable(schema: JsonObject) -> JsonObject:
    """One subschema, with OpenAPI 3.0's `nullable` said in JSON Schema's own keywords."""
    if "nullable" not in schema:
        return schema
    rest = {keyword: member for keyword, member in schema.items() if keyword != "nullable"}
    rules = {keyword: rest[keyword] for keyword in _MAY_REFUSE_NULL if keyword in rest}
    if schema["nullable"] is not True or not rules:
        return rest
    if rules.keys() <= {"type", "enum"}:
        nulls = {"type": "null", "enum": None}
        return rest | {keyword: _including(rules[keyword], nulls[keyword]) for keyword in rules}
    # The other keywords stay where they are, since a `$ref` may point into them.
    others = {keyword: member for keyword, member in rest.items() if keyword not in rules}
    return others | {"anyOf": [rules, {"type": "null"}]}


def _including(options: Json, option: Json) -> list[Json]:
    options = _as_list(options)
    return options if option in options else [*options, option]


def _as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [value]


def _own_types(schema: JsonObject) -> Iterator[set[str]]:
    if "type" in schema:
        yield _as_types(_as_list(schema["type"]))
    if "enum" in schema:
        yield _as_types(map(type_of, schema["enum"]))
    if "const" in schema:
        yield _as_types([type_of(schema["const"])])


def _as_types(names: Iterable[str]) -> set[str]:
    numbers = {"integer": ["number"], "number": ["number", FRACTION]}
    return {each for name in names for each in numbers.get(name, [name])}


def _is_among(schema: JsonObject, schemas: list[JsonObject]) -> bool:
    return any(schema is each for each in schemas)


def _choices(schema: JsonObject) -> list[list[Json]]:
    return [schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in schema]


def _alternatives(schema: JsonObject) -> Iterator[Json]:
    yield from (branch for choice in _choices(schema) for branch in choice)
    yield from map(schema.get, ("if", "then", "else"))
    for keyword in ("dependentSchemas", "dependencies"):
        if isinstance(schema.get(keyword), dict):
            yield from schema[keyword].values()


def _of_others(schema: JsonObject, name: str) -> Json:
    is_other = name not in schema.get("properties", ()) and "patternProperties" not in schema
    return schema.get("additionalProperties") if is_other else None


def _of_position(schema: JsonObject, index: int) -> Json:
    first, rest = _positions(schema)
    return first[index] if index < len(first) else rest


def _positions(schema: JsonObject) -> tuple[list[Json], Json]:
    """The schemas of an array's first items, and that of the rest."""
    items = schema.get("items")
    # Before draft 2020-12, a list under `items` did the job of `prefixItems`.
    return (items, None) if isinstance(items, list) else (schema.get("prefixItems", []), items)


def _unless_null(schema: JsonObject) -> Json:
    """The X of `anyOf: [X, null]`, which is how generated schemas say that X is optional."""
    others = [branch for branch in schema.get("anyOf", ()) if branch != {"type": "null"}]
    return others[0] if len(others) == 1 else None
