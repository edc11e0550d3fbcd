"""Authentication: from a bearer token to a principal, and the definition that it may use."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from toolstash.definitions import limits
from toolstash.definitions.base import NAME_PATTERN
from toolstash.definitions.scope import LEVELS, Scope
from toolstash.rules.plans import ToolPlan
from toolstash.rules.snapshots import Snapshot
from toolstash.services.auth.principal import Principal, RequestedScope
from toolstash.services.errors import Conflict, Forbidden, NotFound, Unauthenticated, UnknownTool
from toolstash.services.runtime import Runtime
from toolstash.store.addresses import Address, head_address
from toolstash.store.agents import UnreadableDefinition
from toolstash.store.keys import Key
from toolstash.store.table import ReadSet

_BAD_KEY = "The key is missing, unknown or revoked. Send it as `Authorization: Bearer KEY`."


class Bearer(NamedTuple):
    """A request that hasn't been authenticated yet."""

    runtime: Runtime
    token: str
    # When it reached the API, which is before any cold start.
    began: float


@dataclass(frozen=True)
class Access:
    """What a principal may do with one version of an agent. It has no way to the store."""

    principal: Principal
    snapshot: Snapshot

    def scope(self, requested: RequestedScope, needed: tuple[str, ...] = LEVELS) -> Scope:
        environments = self.snapshot.environments
        scope = self.principal.scope(requested, next(iter(environments)), needed)
        if scope.environment not in environments:
            raise NotFound(f"The agent has no environment {scope.environment!r}.")
        return scope

    def may_call(self, name: str) -> bool:
        return self.principal.may_call(name, self.snapshot.tools.get(name))

    def plan(self, name: str) -> ToolPlan:
        if not (name in self.snapshot.tools and self.may_call(name)):
            raise UnknownTool(f"The agent has no tool {name[:80]!r}.")
        return self.snapshot.plans[name]


@dataclass(frozen=True)
class Session(Access):
    """An authenticated request to one agent. Only `open_session` makes one."""

    runtime: Runtime
    reads: ReadSet
    began: float

    @property
    def deadline(self) -> float:
        return self.began + limits.REQUEST_SECONDS


def expected_access(bearer: Bearer, agent: str) -> Access | None:
    """The key and definition that this instance saw last: enough to plan a read, never to answer."""
    store = bearer.runtime.store
    key, snapshot = store.keys.remembered(bearer.token), store.agents.remembered.get(agent)
    return Access(_principal(key), snapshot) if key and snapshot and _opens(key, snapshot) else None


def open_session(bearer: Bearer, agent: str, also_read: Iterable[Address] = ()) -> Session:
    """Check the key and find the current definition, in one read that brings `also_read` too."""
    store = bearer.runtime.store
    reads, address = ReadSet(store.table), store.keys.address_of(bearer.token)
    is_name = re.fullmatch(NAME_PATTERN, agent) is not None
    if address and is_name:
        reads.fetch([address, head_address(agent), *also_read])
    key = store.keys.verify(bearer.token, reads)
    if key is None:
        raise Unauthenticated(_BAD_KEY)
    if not key.is_admin and key.grant["agent"] != agent:
        raise Forbidden("This key belongs to another agent.")
    try:
        snapshot = store.agents.current(agent, reads) if is_name else None
    except UnreadableDefinition as unreadable:
        raise Conflict(str(unreadable)) from None
    if not key.is_admin and not (snapshot and _opens(key, snapshot)):
        raise Unauthenticated(_BAD_KEY)
    if snapshot is None:
        raise NotFound(f"There is no agent {agent[:80]!r}.")
    return Session(_principal(key), snapshot, bearer.runtime, reads, bearer.began)


def authenticate_admin(bearer: Bearer) -> Key:
    store = bearer.runtime.store
    key = store.keys.verify(bearer.token, ReadSet(store.table))
    if key is None:
        raise Unauthenticated(_BAD_KEY)
    if not key.is_admin:
        raise Forbidden("This route needs an admin key.")
    return key


def _principal(key: Key) -> Principal:
    if key.is_admin:
        return Principal(key.id)
    return Principal(key.id, Scope(*(key.grant[level] for level in LEVELS)), frozenset(key.grant["can"]))


def _opens(key: Key, snapshot: Snapshot) -> bool:
    """An agent key ends with its agent or its environment, even before its item is deleted."""
    return key.is_admin or (key.owner == snapshot.uid and key.grant["environment"] in snapshot.environments)
