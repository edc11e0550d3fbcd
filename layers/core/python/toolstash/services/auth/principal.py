"""Authorization: who is asking, and what they may do."""

import re
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

from toolstash.definitions.models import Tool
from toolstash.definitions.scope import DEFAULT, LEVELS, Level, Scope
from toolstash.rules.snapshots import Snapshot
from toolstash.services.errors import Forbidden, Malformed

Ability: TypeAlias = Literal["call", "invalidate", "secrets", "approve", "run", "impersonate"]
# In a grant, in place of an account or a person: whichever the request names.
ANYONE = "*"
LABEL_PATTERN = r"^[^\x00-\x1f\x7f-\x9f]{1,256}$"


class RequestedScope(NamedTuple):
    """The scope and conversation that a request names."""

    environment: str | None = None
    account: str | None = None
    person: str | None = None
    conversation: str | None = None


class Principal(Struct, frozen=True):
    """An authenticated caller."""

    # As the history shows it.
    id: str
    # The scopes that it reaches, and what it may do there. An admin has neither, and may do anything.
    grant: Scope | None = None
    abilities: frozenset[str] = frozenset()
    # Globs for the only tools that it knows of; None for all.
    tools: tuple[str, ...] | None = None
    # Its key's, which may be empty.
    name: str = ""

    def signature(self, member: str) -> dict[str, str]:
        """Who did something, as a record tells it. The name is kept, since the key may be revoked."""
        return {member: self.name or self.id, f"{member}_key_id": self.id}

    @property
    def is_admin(self) -> bool:
        return self.grant is None

    @property
    def share_depth(self) -> int:
        """How many levels of a scope must tell apart the results that it supplies: all that it is held to."""
        if self.grant and self.grant.person != ANYONE:
            return 3
        return 2 if self.grant and self.grant.account != ANYONE else 1

    def can(self, ability: Ability) -> bool:
        return self.is_admin or ability in self.abilities

    def require(self, ability: Ability) -> None:
        if not self.can(ability):
            raise Forbidden(f"This key's `can` doesn't include `{ability}`.")

    def require_admin(self) -> None:
        if not self.is_admin:
            raise Forbidden("This route needs an admin key.")

    def require_reach(self, what: str, per: Level) -> None:
        """Only a key that reaches all who share a secret may set it."""
        for index, level in enumerate(LEVELS[LEVELS.index(per) + 1 :]):
            granted = getattr(self.grant, level, ANYONE)
            # Under any account, a key that leaves its person out isn't one person's.
            if granted != ANYONE and (index == 0 or granted != DEFAULT):
                raise Forbidden(
                    f"{what} is shared by the whole {per}, so only a key whose {level} is `*` may set it."
                )

    def covers(self, tool: str) -> bool:
        return self.tools is None or any(fnmatchcase(tool, glob) for glob in self.tools)

    def may_call(self, name: str, tool: Tool | None) -> bool:
        """Whether it may see and call a tool. `tool` is None for one that has been deleted."""
        return self.is_admin or (self.covers(name) and not (tool and tool.internal))

    def check_requested(self, requested: RequestedScope) -> None:
        """Refuse a scope that is malformed, or that contradicts the grant."""
        for name, value in zip(requested._fields, requested, strict=True):
            if value is not None:
                check_label(f"The {name}", value)
        for level, granted, named in zip(LEVELS, self.grant or (), requested, strict=False):
            if named is not None and granted not in (ANYONE, named):
                raise Forbidden(f"This key is for another {level}.")

    def scope(self, requested: RequestedScope, default_environment: str, needed: tuple[str, ...]) -> Scope:
        """The grant's own values, and where it has `*` the request's. Those in `needed` must be named."""
        self.check_requested(requested)
        if self.grant is None:
            environment, account, person, _ = requested
            return Scope(environment or default_environment, account or DEFAULT, person or DEFAULT)
        values = []
        for level, granted, named in zip(LEVELS, self.grant, requested, strict=False):
            if granted == ANYONE and named is None and level in needed:
                raise Malformed(
                    f"This key serves any {level}: name one in the Toolstash-{level.title()} header."
                )
            values.append((named or DEFAULT) if granted == ANYONE else granted)
        return Scope(*values)

    def account_meant(self, requested: RequestedScope) -> str:
        """The account that the request names or the grant fixes. With neither, it is `*`."""
        if requested.account:
            return requested.account
        return self.grant.account if self.grant else ANYONE

    def reaches(self, scope: Scope, requested: RequestedScope) -> bool:
        """Whether a scope lies within the grant, as far as the request narrows it."""
        levels = zip(self.grant or (), requested, scope, strict=False)
        return all((named or granted) in (ANYONE, value) for granted, named, value in levels)


def sign_in_of(snapshot: Snapshot, person: str) -> str | None:
    """The sign-in to which a person's name belongs: `staff` for `staff:SUBJECT`, if the agent ever had it."""
    prefix, colon, _ = person.partition(":")
    return prefix if colon and prefix in snapshot.people else None


def check_label(what: str, value: object) -> None:
    if not (isinstance(value, str) and re.fullmatch(LABEL_PATTERN, value) and _is_unicode(value)):
        raise Malformed(f"{what} must be text of 1 to 256 characters, with no control characters.")


def _is_unicode(text: str) -> bool:
    """A token's claim may hold half of a surrogate pair, which can't be stored."""
    return text.encode(errors="replace").decode() == text
