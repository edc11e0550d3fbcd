"""Whom a call is for."""

from typing import Literal, NamedTuple, TypeAlias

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


def narrowest(*levels: Level) -> Level:
    return max(levels, key=LEVELS.index, default="environment")
