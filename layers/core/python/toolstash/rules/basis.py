"""What a result depends on.

A *basis* maps each thing that a result depends on to the state it had before the run began. No state
ever comes back once it has changed, so the result is good exactly while every one still holds.
"""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from toolstash.protocol.replies import Reason

Basis: TypeAlias = dict[str, str | int | None]

REVISION = "revision:"
# The code of the stdio servers, which a deploy may change and no definition holds.
SERVERS = "servers:"
CLEAR = "clear:"
SECRET = "secret:"
STAMP = "stamp:"
# A stamp that a whole environment shares. Any other belongs to one account.
SHARED_STAMP = "stamp:*"
VALUE = "value:"
# The arguments with which a credential's filler was last called.
ARGUMENTS = "arguments:"

# In the order in which they explain a miss. Another substituted value is another input, hence `cold`.
_REASONS: dict[str, Reason] = {
    REVISION: "edited",
    SERVERS: "edited",
    CLEAR: "cleared",
    SECRET: "edited",
    STAMP: "invalidated",
    VALUE: "cold",
}


def only(basis: Basis, *kinds: str) -> Basis:
    return {name: state for name, state in basis.items() if name.startswith(kinds)}


def without(basis: Basis, *kinds: str) -> Basis:
    return {name: state for name, state in basis.items() if not name.startswith(kinds)}


def changes(then: Basis, now: Mapping[str, str | int | None]) -> list[str]:
    """The dependencies that have moved.

    After an edit that kept results, `now` may name more than `then`. Nobody knows what state those had
    before the run, so they must have none.
    """
    return [name for name, state in now.items() if then.get(name) != state]


def explain(changed: Iterable[str]) -> tuple[Reason, str]:
    """The miss reason for some changes, and the dependency that is to blame."""
    names = list(changed)
    known = ((why, name) for kind, why in _REASONS.items() for name in names if name.startswith(kind))
    return next(known, ("cold", names[0]))
