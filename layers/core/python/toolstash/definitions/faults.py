"""All that is wrong with a value. msgspec stops at the first fault, so it is asked about each part."""

import re
from collections.abc import Iterator
from enum import EnumType
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, Union, get_args, get_origin

from msgspec import Meta, UnsetType, ValidationError

from toolstash.definitions.base import Model, Place, fields_of
from toolstash.definitions.jsontext import Json
from toolstash.definitions.wording import either

Rule: TypeAlias = Literal[
    "unknown", "missing", "type", "choice", ">=", "<=", "length >=", "length <=", "pattern", "other"
]
_TYPES = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
_UNITS: dict[type, str] = {str: "characters", list: "items", dict: "entries"}


class Fault(NamedTuple):
    place: Place
    rule: Rule
    # By the rule: the known names, the types, the choices, the limit, the pattern, or a message.
    wanted: Any = None
    given: Json = None
    is_of_key: bool = False

    @property
    def message(self) -> str:
        """The rule in words. It never quotes the value, which may be a secret."""
        match self.rule:
            case "unknown":
                return "is not a known field"
            case "missing":
                return "is required"
            case "type":
                return f"must be {_type_names(self.wanted)}"
            case "choice":
                return f"must be {either(self.wanted)}"
            case ">=":
                return f"must be at least {self.wanted:,}"
            case "<=":
                return f"must be at most {self.wanted:,}"
            case "length >=" if self.wanted == 1:
                return "can't be empty"
            case "length >=":
                return f"must have at least {self.wanted:,} {_UNITS.get(type(self.given), 'items')}"
            case "length <=":
                return f"may have at most {self.wanted:,} {_UNITS.get(type(self.given), 'items')}"
            case "pattern":
                return f"must match the pattern {self.wanted}"
        return str(self.wanted)


class _Option(NamedTuple):
    """One of the types that a value may have."""

    annotation: Any
    constraints: tuple[Meta, ...] = ()

    @property
    def json_type(self) -> Any:
        return dict if _is_model(self.annotation) else get_origin(self.annotation) or self.annotation


def faults(model: type[Model], value: Json) -> Iterator[Fault]:
    return _faults(model, model, model.without_ignored(value), ())


def _faults(model: type[Model], annotation: Any, value: Json, place: Place) -> Iterator[Fault]:
    try:
        model.convert(value, annotation)
    except (ValidationError, UnicodeError) as error:
        options = _options(annotation)
        inner = (fault for each in options for fault in _inside(model, each.annotation, value, place))
        yield next(inner, None) or Fault(place, *_broken_rule(model, options, value, error), value)
        yield from inner


def _inside(model: type[Model], annotation: Any, value: Json, place: Place) -> Iterator[Fault]:
    kind, parameters = get_origin(annotation) or annotation, get_args(annotation)
    if kind is list and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _faults(model, parameters[0], item, (*place, index))
    elif kind is dict and isinstance(value, dict):
        for key, member in value.items():
            for fault in _faults(model, parameters[0], key, (*place, key)):
                yield fault._replace(is_of_key=True)
            yield from _faults(model, parameters[1], member, (*place, key))
    elif _is_model(kind) and isinstance(value, dict):
        known = {field.encode_name: field for field in fields_of(kind)}
        for name, field in known.items():
            if name in value:
                yield from _faults(model, field.type, value[name], (*place, name))
            elif field.required:
                yield Fault((*place, name), "missing")
        yield from (Fault((*place, name), "unknown", list(known)) for name in value if name not in known)


def _options(annotation: Any, constraints: tuple[Meta, ...] = ()) -> list[_Option]:
    """The types that a value may have, but for None."""
    if get_origin(annotation) is Annotated:
        inner, *own = get_args(annotation)
        return _options(inner, (*constraints, *own))
    if get_origin(annotation) in (Union, UnionType):
        return [option for member in get_args(annotation) for option in _options(member, constraints)]
    return [] if annotation in (NoneType, UnsetType) else [_Option(annotation, constraints)]


def _broken_rule(
    model: type[Model], options: list[_Option], value: Json, error: Exception
) -> tuple[Rule, Any]:
    first = options[0].annotation
    if get_origin(first) is Literal or isinstance(first, EnumType):
        return "choice", get_args(first) or tuple(first)
    if isinstance(error, UnicodeError) or options[0].json_type not in _TYPES:
        # A type that reads itself has a message of its own.
        return "other", str(error)
    plain_options = [option for option in options if option.json_type in _TYPES]
    for option in plain_options:
        try:
            typed = model.convert(value, option.json_type)
        except ValidationError:
            continue
        broken = (rule for meta in option.constraints for rule in _broken_constraints(meta, typed))
        # With none broken, the model's own `__post_init__` has refused it.
        return next(broken, ("other", str(error)))
    return "type", [option.json_type for option in plain_options]


def _broken_constraints(meta: Meta, value: Any) -> Iterator[tuple[Rule, Any]]:
    # Written with `not`, so that a query's NaN breaks them too.
    if meta.ge is not None and not value >= meta.ge:
        yield ">=", meta.ge
    if meta.le is not None and not value <= meta.le:
        yield "<=", meta.le
    if meta.min_length is not None and len(value) < meta.min_length:
        yield "length >=", meta.min_length
    if meta.max_length is not None and len(value) > meta.max_length:
        yield "length <=", meta.max_length
    if meta.pattern is not None and not re.search(meta.pattern, value):
        yield "pattern", meta.pattern.replace(r"\Z", "$")


def _type_names(types: list[type]) -> str:
    # Where any number will do, whole ones need no mention.
    names = [_TYPES[each] for each in _TYPES if each in types and not (each is int and float in types)]
    return ", ".join(names) if names[-1] == _TYPES[bool] else either(names)


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Model)
