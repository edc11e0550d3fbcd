"""A function's arguments and results as JSON, and back as their annotated types."""

import dataclasses
import json
import types
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from toolstash.client.transport import encode

_PLAIN = (Any, object, None, types.NoneType, str, int, float, bool, list, dict)


class Codec:
    """For a type that JSON has by itself. Anything else in its place is refused."""

    # Tells apart types whose values look the same as JSON.
    shape = ""

    def dump_argument(self, value: Any) -> bytes:
        """As `dump`, without a model's unset fields unless they hold more than their defaults."""
        with suppress(ValueError):
            return self.dump(value, only_set=True)
        return self.dump(value)

    def dump(self, value: Any, only_set: bool = False) -> bytes:
        """The value as JSON text. Raises ValueError unless that would give an equal value back."""
        try:
            value, text = self._written(value, only_set)
            loaded = self.load_text(text)
            survives = loaded == value or _with_lists(loaded) == _with_lists(value)
        except Exception as error:
            raise ValueError(str(error)) from None
        if not survives:
            raise ValueError("it would come back from JSON as another value")
        return text

    def load(self, value: Any) -> Any:
        """A JSON value as the annotated type. Raises ValueError."""
        return value

    def load_text(self, text: bytes) -> Any:
        return json.loads(text)

    def _written(self, value: Any, only_set: bool) -> tuple[Any, bytes]:
        """The value as its type has it, and as JSON."""
        return value, _compact(value)


class _TypedCodec(Codec):
    def __init__(self, annotation: Any, is_lenient: bool) -> None:
        try:
            import pydantic
        except ImportError:
            raise TypeError(f"{annotation} is not plain JSON, so it needs `pip install pydantic`") from None
        config = pydantic.ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
        try:
            # In a list, since a model or a dataclass takes no config from outside.
            self._adapter: Any = pydantic.TypeAdapter(list[annotation], config=config)
            self.shape = json.dumps(self._adapter.json_schema(), sort_keys=True)
        except pydantic.PydanticUserError as error:
            raise TypeError(f"{annotation} has no form in JSON: {error.message.partition('. ')[0]}") from None
        # Python lets a function return what its annotation doesn't say, such as None.
        self._forgiven = (pydantic.ValidationError,) if is_lenient else ()

    def load(self, value: Any) -> Any:
        with suppress(*self._forgiven):
            return self._adapter.validate_json(encode([value]))[0]
        return value

    def load_text(self, text: bytes) -> Any:
        with suppress(*self._forgiven):
            return self._adapter.validate_json(b"[%b]" % text)[0]
        return super().load_text(text)

    def _written(self, value: Any, only_set: bool) -> tuple[Any, bytes]:
        with suppress(*self._forgiven):
            typed = self._adapter.validate_python([value])
            text = self._adapter.dump_json(
                typed, by_alias=True, round_trip=True, exclude_unset=only_set, warnings="error"
            )
            if b"Infinity" in text:
                # A model may be set to write what JSON doesn't have, and this raises for that.
                _compact(json.loads(text))
            return typed[0], text[1:-1]
        return super()._written(value, only_set)


def _compact(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def codec_for(annotation: Any, is_lenient: bool = False) -> Codec:
    """Raises TypeError. pydantic is loaded only for a type that needs it."""
    return Codec() if _is_plain(annotation, ()) else _TypedCodec(annotation, is_lenient)


def _is_plain(annotation: Any, inside: tuple[Any, ...]) -> bool:
    origin, members = get_origin(annotation), get_args(annotation)
    if is_typeddict(annotation):
        fields = () if annotation in inside else get_type_hints(annotation).values()
        return all(_is_plain(each, (*inside, annotation)) for each in fields)
    if origin is Annotated:
        return _is_plain(members[0], inside)
    if origin is Literal:
        return all(type(each) in _PLAIN for each in members)
    if origin is dict and members and members[0] not in (str, Any):
        return False
    if origin in (list, dict, Union, types.UnionType):
        return all(_is_plain(each, inside) for each in members)
    return annotation in _PLAIN


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_lists(member) for name, member in value.items()}
    return [_with_lists(member) for member in value] if isinstance(value, list | tuple) else value


def types_in(value: Any) -> Any:
    """What JSON may not show of a value: the types in it, and which of a model's fields are set."""
    fields_set = sorted(value.model_fields_set) if _is_model(value) else None
    return type(value).__qualname__, fields_set, list(map(types_in, _members(value)))


def unset_fields(value: Any) -> list[list[str]]:
    """For each model in a value, the fields that were never set. JSON shows those as it does the others."""
    return [sorted(type(model).model_fields.keys() - model.model_fields_set) for model in _models_in(value)]


def with_unset_fields(value: Any, unset: list[list[str]]) -> Any:
    """A value that has just been loaded, with what `unset_fields` said of the original put back."""
    models = list(_models_in(value)) if unset else []
    if len(models) == len(unset):
        for model, names in zip(models, unset, strict=True):
            model.model_fields_set.difference_update(names)
    return value


def _models_in(value: Any) -> Iterator[Any]:
    if _is_model(value):
        yield value
    for member in _members(value):
        yield from _models_in(member)


def _is_model(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_fields__") and hasattr(value, "model_fields_set")


def _members(value: Any) -> list[Any]:
    if _is_model(value):
        # Not by iterating, which a model of a list often does in its own way.
        return [*map(vars(value).get, type(value).model_fields), *(value.model_extra or {}).values()]
    if dataclasses.is_dataclass(type(value)):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else []
