"""All that is wrong with a value. msgspec stops at the first fault, so it is asked about each part."""

import re
from ast import literal_eval
from collections.abc import Iterator
from enum import EnumType
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, Union, cast, get_args, get_origin

from msgspec import ValidationError

from toolstash.definitions.base import Model, Place, fields_of
from toolstash.definitions.jsontext import Json

Rule: TypeAlias = Literal[
    "unknown", "missing", "type", "choice", ">=", "<=", "length >=", "length <=", "pattern", "other"
]


class Fault(NamedTuple):
    place: Place
    rule: Rule
    # By the rule: the known names, the types, the choices, the limit, the pattern, or a message.
    wanted: Any = None
    given: Json = None
    is_of_key: bool = False


def faults(model: type[Model], value: Json) -> Iterator[Fault]:
    return _faults(model, model, model.without_ignored(value), ())


def _faults(model: type[Model], annotation: Any, value: Json, place: Place) -> Iterator[Fault]:
    try:
        model.convert(value, annotation)
    except (ValidationError, UnicodeError) as error:
        options = _options(annotation)
        inner = (fault for option in options for fault in _inside(model, option, value, place))
        yield next(inner, None) or Fault(place, *_broken_rule(str(error), options), value)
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


def _options(annotation: Any) -> list[Any]:
    """The types that a value may have, without their constraints, and without None."""
    if get_origin(annotation) is Annotated:
        return _options(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [option for member in get_args(annotation) for option in _options(member)]
    return [] if annotation is NoneType else [annotation]


def _broken_rule(message: str, options: list[Any]) -> tuple[Rule, Any]:
    """msgspec names the rule only in its message."""
    first = options[0]
    if get_origin(first) is Literal or isinstance(first, EnumType):
        return "choice", get_args(first) or tuple(first)
    if bound := re.search(r"((?:length )?[<>]=) (\S+)$", message):
        return cast(Rule, bound[1]), int(float(bound[2]))
    if pattern := re.search(r"matching regex (.+)", message):
        return "pattern", literal_eval(pattern[1]).replace(r"\Z", "$")
    if message.startswith(("Expected", "Number", "Invalid")):
        return "type", [dict if _is_model(each) else get_origin(each) or each for each in options]
    return "other", message


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Model)
