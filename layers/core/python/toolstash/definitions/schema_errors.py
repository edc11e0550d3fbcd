"""The JSON Schema validator's errors, in plain words."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from jsonschema_rs import ValidationError

from toolstash.definitions.base import Place
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import Json
from toolstash.definitions.wording import closest, either, kind_of, listed, preview

_TYPES = {"null": "null", "integer": "an integer", "object": "an object", "array": "an array"}
_DEMANDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have a length of at least {}",
    "maxLength": "must have a length of at most {}",
    "minItems": "must have a length of at least {}",
    "maxItems": "must have a length of at most {}",
    "minProperties": "must have {} or more members",
    "maxProperties": "must have {} or fewer members",
    "const": "must be {}",
    "pattern": "must match the pattern {}",
    "format": "must be in the format {}",
    "uniqueItems": "must not repeat an item",
    "falseSchema": "is not allowed",
}


def explain(error: ValidationError, schema: Json, value: Json, quote: bool) -> Iterator[Finding]:
    """One of the validator's errors in plain words, placed inside `value`."""
    place, member = _follow(value, error.instance_path)
    keyword, details = error.kind.name, error.kind.as_dict()
    if keyword == "required":
        yield Finding((*place, details["property"]), "is required")
    elif keyword in ("additionalProperties", "unevaluatedProperties") or _forbids_members(error, member):
        known = _names_beside(schema, error.schema_path)
        for name in details.get("unexpected") or member:
            yield unexpected((*place, name), known)
    elif len(branches := _branches_of_this_type(error)) == 1:
        for inner in branches[0]:
            yield from explain(inner, schema, value, quote)
    else:
        given = preview(member) if quote else kind_of(member)
        says_what_came = keyword in ("type", "anyOf", "oneOf") or (quote and given != kind_of(member))
        yield Finding(place, f"{_demand(error)} (got {given})" if says_what_came else _demand(error))


def unexpected(place: Place, known: Collection[str]) -> Finding:
    """For a member whose name is none of these. All are listed, as the nearest may not be the one meant."""
    nearest = closest(str(place[-1]), known)
    guess = f" (did you mean {preview(nearest)}?)" if nearest else ""
    return Finding(
        place, f"is not expected{guess}; the names here are {listed(known)}" if known else "is not expected"
    )


def _demand(error: ValidationError) -> str:
    keyword, details = error.kind.name, error.kind.as_dict()
    branches = details.get("context", ())
    if keyword == "type":
        return f"must be {_types(details['types'])}"
    if keyword == "enum":
        return f"must be one of {listed([preview(option) for option in details['options']])}"
    if branches and not _branches_of_this_type(error):
        types = (name for branch in branches for name in _types_wanted(error, branch))
        return f"must be {_types(list(dict.fromkeys(types)))}"
    if branches:
        return "fits none of the allowed forms" if all(branches) else "must fit only one of the allowed forms"
    if keyword == "pattern" and "pattern" not in details:
        return "takes too long to match against its pattern"
    if keyword in _DEMANDS:
        return _DEMANDS[keyword].format(*map(preview, details.values()))
    return f"does not fit the schema's {preview(error.schema_path[-1])}"


def _types(names: list[str]) -> str:
    return either([_TYPES.get(name, f"a {name}") for name in sorted(names, key=lambda name: name == "null")])


def _types_wanted(union: ValidationError, branch: list[ValidationError]) -> list[str]:
    own = (error for error in branch if error.instance_path == union.instance_path)
    return [name for error in own for name in error.kind.as_dict().get("types", ())]


def _branches_of_this_type(error: ValidationError) -> list[list[ValidationError]]:
    """The errors of each alternative of an anyOf or oneOf that the caller may have meant."""
    return [branch for branch in error.kind.as_dict().get("context", ()) if not _types_wanted(error, branch)]


def _forbids_members(error: ValidationError, value: Json) -> bool:
    """`additionalProperties: false` with no `properties` beside it is reported as a false schema."""
    is_false = error.kind.name == "falseSchema" and error.schema_path[-1:] == ["additionalProperties"]
    return is_false and isinstance(value, dict) and bool(value)


def _names_beside(schema: Json, keyword_path: list[str | int]) -> list[str]:
    place, properties = _follow(schema, [*keyword_path[:-1], "properties"])
    return list(properties) if len(place) == len(keyword_path) else []


def _follow(value: Json, path: list[str | int]) -> tuple[Place, Json]:
    """As far along the path as the value goes. The validator gives a key such as "7" as a number."""
    place: Place = ()
    with suppress(LookupError, TypeError):
        for step in path:
            key = str(step) if isinstance(value, dict) else step
            value = value[key]
            place = (*place, key)
    return place, value
