"""Whom a client acts for: as it was made, as `acting_for` says, and as it was bound, in rising order."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias, TypedDict

from toolstash.client.transport import header_value


class Scope(TypedDict, total=False):
    environment: str | None
    account: str | None
    person: str | None
    conversation: str | None


# Each part as a header's value. None unsets it.
Parts: TypeAlias = Mapping[str, str | None]


@dataclass(frozen=True)
class Scopes:
    defaults: Parts
    bound: Parts = field(default_factory=dict)
    # Shared by a client and all that are bound from it.
    acting: ContextVar[Parts] = field(default_factory=lambda: ContextVar("acting_for"))

    def bind(self, parts: Parts) -> Self:
        return replace(self, bound={**self.bound, **parts})

    def now(self, inherited: Parts) -> Parts:
        """`inherited` fills in what this client leaves open, unless the client is for someone else."""
        own = {**self.defaults, **self.acting.get({}), **self.bound}
        if any(own.get(part) not in (None, inherited.get(part)) for part in ("account", "person")):
            inherited = {}
        return {**dict.fromkeys(Scope.__annotations__), **inherited, **own}

    @contextmanager
    def acting_for(self, parts: Parts) -> Iterator[None]:
        if fixed := [part for part, value in parts.items() if self.bound.get(part, value) != value]:
            raise TypeError(f"This client is bound to another {fixed[0]}. Use the one that it came from.")
        token = self.acting.set({**self.acting.get({}), **self.bound, **parts})
        try:
            yield
        finally:
            self.acting.reset(token)


def checked(scope: Mapping[str, Any]) -> Parts:
    if unknown := [part for part in scope if part not in Scope.__annotations__]:
        raise TypeError(f"Unknown argument {unknown[0]!r}. A scope has: {', '.join(Scope.__annotations__)}.")
    return {
        part: None if value is None else header_value(f"The {part}", value) for part, value in scope.items()
    }


def as_headers(parts: Parts) -> dict[str, str]:
    return {f"Toolstash-{part.title()}": value for part, value in parts.items() if value is not None}
