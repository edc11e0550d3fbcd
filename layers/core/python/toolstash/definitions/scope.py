"""Whom a call is for."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

Level: TypeAlias = Literal["environment", "account", "person"]
LEVELS: tuple[Level, ...] = ("environment", "account", "person")
DEFAULT = "default"


class Scope(NamedTuple):
    environment: str
    account: str = DEFAULT
    person: str = DEFAULT

    def at(self, level: Level) -> tuple[str, ...]:
        """The part of this scope that everyone at that level has in common."""
        return self[: LEVELS.index(level) + 1]


def environments_in(document: Mapping[str, Any]) -> list[str]:
    """Those of a definition as JSON, with the default first."""
    return list(document.get("environments") or ["production"])


def narrowest(*levels: Level) -> Level:
    return max(levels, key=LEVELS.index, default="environment")
