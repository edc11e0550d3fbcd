"""Where each item lives in the table.

Keys carry the agent's random `uid`, so an agent that is deleted and made again inherits nothing. Scopes are
hashed as JSON arrays, so no choice of names can make two keys meet.
"""

import re
import secrets
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from toolstash.definitions.jsontext import Json, digest
from toolstash.definitions.scope import Level, Scope
from toolstash.rules.basis import ARGUMENTS, CLEAR, SECRET, STAMP, VALUE
from toolstash.rules.plans import ToolPlan
from toolstash.rules.records import stamp_owner
from toolstash.rules.snapshots import Snapshot
from toolstash.store import layout

# A step is the calls of a turn that go side by side. Its ID is its start in microseconds, and random digits.
# A call's ID is its step's, its place in the step, and its lane: so IDs sort by time and say where their
# record is. Steps spread over four lanes. Calls that may stay open long have a fifth.
QUICK_LANES = "0123"
DEFERRED_LANE = "d"
_STEP_DIGITS = 25
# Sorts after every call's ID.
END_OF_TIME = "g"
CALL_ID = re.compile(r"[0-9a-f]{27}[0-3d]")
# The sort keys of a conversation's two kinds of item.
SAVED, SLOT = "saved#", "slot#"


class Address(NamedTuple):
    """An item's primary key."""

    pk: str
    sk: str = "-"


def head_address(agent: str) -> Address:
    return Address(f"{layout.DEFINITIONS}head#{agent}")


def new_step_id(now: float) -> str:
    return id_floor(now) + secrets.token_hex(6)


def call_id_in(step_id: str, place: int, deferred: bool) -> str:
    quick_lane = QUICK_LANES[int(step_id[-1], 16) % len(QUICK_LANES)]
    return f"{step_id}{place:02x}{DEFERRED_LANE if deferred else quick_lane}"


def new_call_id(now: float, deferred: bool) -> str:
    """For a call that has a step to itself."""
    return call_id_in(new_step_id(now), 0, deferred)


def step_of(call_id: str) -> str:
    return call_id[:_STEP_DIGITS]


def id_floor(moment: float) -> str:
    """Sorts before the ID of every call that began at that moment or later."""
    return f"{int(moment * 1e6):013x}"


def started_at(call_id: str) -> float:
    return int(call_id[:13], 16) / 1e6


def record_address(agent_uid: str, call_id: str) -> Address:
    return Address(f"{layout.HISTORY}{agent_uid}#{call_id[-1]}", call_id)


def step_address(agent_uid: str, call_id: str) -> Address:
    """Where a call is recorded with the others of its step and lane. It sorts just before their IDs."""
    return Address(record_address(agent_uid, call_id).pk, step_of(call_id))


def reply_address(agent_uid: str, call_id: str) -> Address:
    return Address(f"{layout.REPLIES}{agent_uid}#{call_id}")


def prefetch_slot(number: int) -> Address:
    """What a lock guards that lets one worker fetch ahead. All agents share these."""
    return Address(f"{layout.LOCKS}prefetch", str(number))


def kept_result_address(agent_uid: str, name: str) -> Address:
    return reply_address(agent_uid, name)._replace(sk="whole")


def secrets_stamp(secret: Address) -> Address:
    """The stamp that moves with this secret, and with every other of the same owner."""
    return Address(layout.STAMPS + digest(secret.pk, secret.sk.partition("#")[2])[:40])


@lru_cache(maxsize=1024)
def owner_tag(agent_uid: str, owner: tuple[str, ...]) -> str:
    """`ACCOUNT/` or `ACCOUNT/PERSON/`, as digests. It is empty for a whole environment."""
    return "".join(f"{digest(agent_uid, owner[:depth])[:16]}/" for depth in range(2, len(owner) + 1))


class ScopeAddresses(NamedTuple):
    """The addresses of one scope's items, in one conversation or in none."""

    snapshot: Snapshot
    scope: Scope
    conversation: str | None = None

    def whose(self, depth: int = 3) -> str:
        """What items and objects carry for an erasure to find: their owner, and the snapshot's serial."""
        return f"{owner_tag(self.snapshot.uid, self.scope[:depth])}{self.snapshot.serial}-"

    @property
    def account_tag(self) -> str:
        return owner_tag(self.snapshot.uid, self.scope[:2])

    @property
    def was_erased(self) -> bool:
        """Whether format 1's items must be passed over in this scope, as they don't say whose they are."""
        erasures, uid = self.snapshot.erasures, self.snapshot.uid
        return bool(erasures) and any(owner_tag(uid, self.scope[:depth]) in erasures for depth in (2, 3))

    def entry(self, plan: ToolPlan, inputs: Json) -> Address:
        parts = digest(self.scope[: plan.share_depth], plan.id, inputs)
        return Address(f"{layout.ENTRIES}{self.snapshot.uid}#{parts}")

    def stamp(self, name: str) -> Address:
        return _stamp_address(self.snapshot.uid, self.scope, name)

    def secret(self, name: str) -> Address:
        owner = digest(self.scope.at(self.snapshot.secrets[name].per))
        return Address(layout.SECRETS + self.snapshot.uid, f"{self.snapshot.secret_id(name)}#{owner}")

    def value(self, cache: str) -> Address:
        """A named cache's current value. A credential belongs to the scope, not to a conversation."""
        snapshot, is_credential = self.snapshot, cache in self.snapshot.credentials
        owner = self.scope.at(snapshot.cache_level(cache))
        parts = digest(
            snapshot.caches[cache].id, is_credential, owner, None if is_credential else self.conversation
        )
        return Address(f"{layout.VALUES}{snapshot.uid}#{parts}")

    def values(self, cache: str) -> list[Address]:
        """Where a filler's call leaves its value: the caller's own, and in a conversation the scope's too."""
        return list(dict.fromkeys([self.value(cache), self._replace(conversation=None).value(cache)]))

    def conversation_key(self) -> str:
        return layout.CONVERSATIONS + digest(self.snapshot.uid, self.scope, self.conversation)

    def conversation_slot(self, identity: Json) -> Address:
        return Address(self.conversation_key(), SLOT + digest(identity)[:32])

    def idempotency_key(self, key: str) -> Address:
        return Address(layout.IDEMPOTENCY + digest(self.snapshot.uid, self.scope, key))

    def limit(self, subject: str, per: Level) -> Address:
        return Address(layout.LIMITS + digest(self.snapshot.uid, subject, self.scope.at(per)))

    def sensitive(self) -> list[Address]:
        """What a run reads to know what to redact: credentials, and secrets or their stamps."""
        snapshot = self.snapshot
        return [
            *(secrets_stamp(self.secret(names[0])) for names in snapshot.stamped_secrets),
            *map(self.secret, snapshot.unstamped_secrets),
            *map(self.value, snapshot.credentials),
        ]

    def of_dependencies(self, names: Iterable[str]) -> Iterator[Address]:
        """The items that hold the state of these dependencies."""
        snapshot = self.snapshot
        for name in names:
            subject = name.partition(":")[2]
            if name.startswith(STAMP):
                yield self.stamp(name)
            elif name.startswith(CLEAR):
                yield head_address(snapshot.name)
            elif name.startswith(SECRET) and subject in snapshot.secrets:
                yield self.secret(subject)
            elif name.startswith(ARGUMENTS) and subject in snapshot.fillers:
                yield self.value(subject)
            elif name.startswith(VALUE) and subject in snapshot.fillers:
                yield self.value(subject)
                yield from self.of_dependencies(snapshot.standing_dependencies(snapshot.fillers[subject]))


# One call asks for each address several times.
@lru_cache(maxsize=256)
def _stamp_address(agent_uid: str, scope: Scope, name: str) -> Address:
    return Address(layout.STAMPS + digest(agent_uid, stamp_owner(name, scope), name)[:40])
