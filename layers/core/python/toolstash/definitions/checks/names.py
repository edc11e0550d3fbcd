"""Messages about names that match nothing."""

from collections.abc import Collection

from toolstash.definitions.agent import JWT
from toolstash.definitions.base import Place
from toolstash.definitions.wording import closest, listed, preview


def hint(name: str, known: Collection[str], otherwise: str = "") -> str:
    """The end of a message: the nearest name, or else other advice, or else the names to choose from."""
    if match := closest(name, known):
        return f"; did you mean {preview(match)}?"
    if otherwise:
        return f"; {otherwise}"
    return f"; choose from {listed(known)}" if known else ""


def undeclared(what: str, name: str, known: Collection[str]) -> str:
    return f"there is no {what} {preview(name)}{hint(name, known, f'declare it under `{what}s`')}"


def place_of(producer: str) -> Place:
    return ("jwts", producer.removeprefix(JWT)) if producer.startswith(JWT) else ("tools", producer)


def title_of(producer: str) -> str:
    return f"the JWT {producer.removeprefix(JWT)}" if producer.startswith(JWT) else producer
