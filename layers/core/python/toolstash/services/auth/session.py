"""Who is asking, and what they may do."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from toolstash.definitions import limits
from toolstash.definitions.base import NAME_PATTERN
from toolstash.definitions.findings import Invalid
from toolstash.definitions.models import Tool
from toolstash.definitions.scope import DEFAULT, LEVELS, Scope
from toolstash.rules.snapshots import Snapshot
from toolstash.services.errors import Forbidden, Malformed, NotFound, Refused, Unauthenticated
from toolstash.services.runtime import Runtime
from toolstash.store.agents import Head, head_address
from toolstash.store.keys import Key
from toolstash.store.read_set import ReadSet

T = TypeVar("T")
ANYONE = "*"
LABEL_PATTERN = r"^[ -~]{1,256}$"
_BAD_KEY = "The key is missing, unknown or revoked. Send it as `Authorization: Bearer KEY`."


class RequestedScope(NamedTuple):
    """The scope and conversation that a request names."""

    environment: str | None = None
    account: str | None = None
    person: str | None = None
    conversation: str | None = None


@dataclass
class Session:
    """A key at one agent's door."""

    runtime: Runtime
    key: Key
    snapshot: Snapshot
    reads: ReadSet
    began: float = field(default_factory=lambda: time.time())

    @property
    def deadline(self) -> float:
        return self.began + limits.REQUEST_SECONDS

    def require(self, ability: str) -> None:
        if not self.key.is_admin and ability not in self.key.grant["can"]:
            raise Forbidden(f"This key's `can` doesn't include `{ability}`.")

    def scope(self, requested: RequestedScope, needed: tuple[str, ...] = LEVELS) -> Scope:
        """The key's own values, and where it has `*` the request's. Those in `needed` must be given."""
        self.check_requested(requested)
        if self.key.is_admin:
            environment = requested.environment or next(iter(self.snapshot.environments))
            if environment not in self.snapshot.environments:
                raise NotFound(f"The agent has no environment {environment!r}.")
            return Scope(environment, requested.account or DEFAULT, requested.person or DEFAULT)
        values = []
        for level in LEVELS:
            granted, claimed = self.key.grant[level], getattr(requested, level)
            if granted == ANYONE and claimed is None and level in needed:
                raise Malformed(
                    f"This key serves any {level}: name one in the Toolstash-{level.title()} header."
                )
            values.append((claimed or DEFAULT) if granted == ANYONE else granted)
        return Scope(*values)

    def check_requested(self, requested: RequestedScope) -> None:
        for name, value in zip(requested._fields, requested, strict=True):
            if value is not None:
                check_label(f"The {name}", value)
        if self.key.is_admin:
            return
        for level in LEVELS:
            claimed = getattr(requested, level)
            if claimed is not None and self.key.grant[level] not in (ANYONE, claimed):
                raise Forbidden(f"This key is for another {level}.")

    def tool(self, name: str) -> Tool:
        tool = self.snapshot.tools.get(name)
        if tool is None or (tool.internal and not self.key.is_admin):
            raise NotFound(f"The agent has no tool {name[:80]!r}.")
        return tool


def check_label(what: str, value: object) -> None:
    if not (isinstance(value, str) and re.fullmatch(LABEL_PATTERN, value)):
        raise Malformed(f"{what} must be 1 to 256 printable ASCII characters.")


def authenticate_admin(runtime: Runtime, token: str) -> Key:
    key = runtime.store.keys.verify(token, runtime.store.new_read_set())
    if key is None:
        raise Unauthenticated(_BAD_KEY)
    if not key.is_admin:
        raise Forbidden("This route needs an admin key.")
    return key


def open_session(runtime: Runtime, token: str, agent: str) -> Session:
    return _verified(runtime, token, agent, runtime.store.new_read_set(), time.time())


def with_session(runtime: Runtime, token: str, agent: str, action: Callable[[Session], T]) -> T:
    """Run `action`, checking key and definition within its first read instead of before it.

    `action` must change nothing before it has fetched from `session.reading`. It starts from the key and
    snapshot that this instance saw last, and starts again if the definition turns out to have moved.
    """
    store = runtime.store
    key, snapshot = store.keys.remembered(token), store.agents.remembered.get(agent)
    if not (key and snapshot and _opens(key, snapshot)):
        return action(open_session(runtime, token, agent))
    session = Session(runtime, key, snapshot, store.new_read_set())

    def confirm() -> None:
        head = session.reads.get(head_address(agent), Head)
        if not (store.keys.verify(token, session.reads) and head and head.version == snapshot.version):
            raise _WrongGuess

    session.reads.with_next_fetch([key.address, head_address(agent)], confirm)
    try:
        try:
            result = action(session)
        except (Refused, Invalid):
            session.reads.fetch()
            raise
        session.reads.fetch()
    except _WrongGuess:
        return action(_verified(runtime, token, agent, session.reads, session.began))
    return result


class _WrongGuess(BaseException):
    """Not an Exception, so that no handler inside the action takes it for a failure."""


def _verified(runtime: Runtime, token: str, agent: str, reads: ReadSet, began: float) -> Session:
    store = runtime.store
    address = store.keys.address_of(token)
    is_name = re.fullmatch(NAME_PATTERN, agent) is not None
    if address and is_name:
        reads.fetch([address, head_address(agent)])
    key = store.keys.verify(token, reads)
    if key is None:
        raise Unauthenticated(_BAD_KEY)
    if not key.is_admin and key.grant["agent"] != agent:
        raise Forbidden("This key belongs to another agent.")
    snapshot = store.agents.current(agent, reads) if is_name else None
    if not key.is_admin and not (snapshot and _opens(key, snapshot)):
        raise Unauthenticated(_BAD_KEY)
    if snapshot is None:
        raise NotFound(f"There is no agent {agent[:80]!r}.")
    return Session(runtime, key, snapshot, reads, began)


def _opens(key: Key, snapshot: Snapshot) -> bool:
    """An agent key ends with its agent or its environment, even before its item is deleted."""
    return key.is_admin or (key.owner == snapshot.uid and key.grant["environment"] in snapshot.environments)
