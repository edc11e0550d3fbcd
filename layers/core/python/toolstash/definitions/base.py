"""The base class and the field types that the models of agent files and of requests share."""

from collections.abc import Collection
from functools import cache
from typing import Annotated, Any, ClassVar, Self, TypeAlias, dataclass_transform

from msgspec import Meta, Struct, StructMeta, convert, field
from msgspec.structs import FieldInfo, fields

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.scope import Level

NAME_PATTERN = r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$"
TOOL_GLOB_PATTERN = r"^[A-Za-z0-9_*?\[\]!-]{1,128}$"
# Shorter, to leave room for the secrets that are named after an import.
IMPORT_NAME_PATTERN = r"^[A-Za-z_][A-Za-z0-9_-]{0,39}$"
HEADER_NAME_PATTERN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
UUID_PATTERN = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def doc(description: str) -> Meta:
    """What editors, OpenAPI and the builder's tools say of a field."""
    return Meta(description=description)


def matching(pattern: str) -> Meta:
    """A pattern as JSON Schema reads it. Python's own `$` would let a last line break pass."""
    return Meta(pattern=pattern.removesuffix("$") + r"\Z" if pattern.endswith("$") else pattern)


def described_as(*models: type) -> Meta:
    """For a field of any type: its schema says that it is one of these, and nothing checks that."""
    return Meta(extra_json_schema={"describedAs": [f"{each.__module__}:{each.__name__}" for each in models]})


Name: TypeAlias = Annotated[str, matching(NAME_PATTERN)]
Text: TypeAlias = Annotated[str, Meta(min_length=1)]
Ttl: TypeAlias = Annotated[int, Meta(ge=1, le=limits.TTL_SECONDS)]
Timeout: TypeAlias = Annotated[float, Meta(ge=1, le=limits.TIMEOUT_SECONDS)]
Dollars: TypeAlias = Annotated[float, Meta(ge=0, le=1_000_000)]
Scalar: TypeAlias = str | bool | int | float
# The path to a member of a JSON document.
Place: TypeAlias = tuple[str | int, ...]


class _KeywordsOnly(StructMeta):
    """Lets a required field follow an optional one. msgspec doesn't pass `kw_only` on to subclasses."""

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> Any:
        return super().__new__(cls, name, bases, namespace, kw_only=True, **options)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Model(Struct, metaclass=_KeywordsOnly, frozen=True, forbid_unknown_fields=True):
    # Without it, text is read as the number or the boolean that a field wants.
    is_strict: ClassVar[bool] = True
    # What its JSON Schema says beside the fields.
    schema_keywords: ClassVar[JsonObject] = {}

    @classmethod
    def read(cls, value: Json) -> Self:
        """Raises ValidationError for the first fault. `faults` finds them all."""
        model: Self = cls.convert(cls.without_ignored(value), cls)
        return model

    @classmethod
    def convert(cls, value: Json, annotation: Any) -> Any:
        return convert(value, annotation, strict=cls.is_strict, dec_hook=read_own_type)

    @classmethod
    def without_ignored(cls, value: Json) -> Json:
        return value

    def as_dict(self, without: Collection[str] = (), with_defaults: bool = True) -> JsonObject:
        """Its fields, and those of the models in them. `without` names those as `model.price`."""
        members = {}
        for each in fields_of(type(self)):
            name, member = each.name, getattr(self, each.name)
            if name not in without and (with_defaults or member != _default(each)):
                inner = [path.removeprefix(f"{name}.") for path in without if path.startswith(f"{name}.")]
                members[name] = member.as_dict(inner, with_defaults) if isinstance(member, Model) else member
        return members


def read_own_type(own: Any, given: Json) -> Any:
    """A type that msgspec doesn't know has a `read` of its own."""
    return own.read(given)


@cache
def fields_of(model: type[Model]) -> tuple[FieldInfo, ...]:
    return fields(model)


def _default(of: FieldInfo) -> Any:
    return of.default_factory() if callable(of.default_factory) else of.default


class RateLimit(Model):
    """At most `runs` runs in `seconds`, across all instances. Hits are free."""

    runs: Annotated[int, Meta(ge=1, le=1_000_000_000)]
    seconds: Annotated[int, Meta(ge=1, le=31 * limits.DAY)]
    per: Annotated[Level, doc("Who shares the allowance.")] = "environment"
