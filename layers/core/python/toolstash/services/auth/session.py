"""Authentication: from a bearer token to a principal, and the definition that it may use."""

import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from msgspec import Struct

from toolstash.definitions import limits
from toolstash.definitions.scope import LEVELS, Scope
from toolstash.protocol.replies import ANOTHER_ACCOUNT, REPORTED_CHANGE, CallReply
from toolstash.rules.plans import ToolPlan
from toolstash.rules.snapshots import Snapshot
from toolstash.services.auth.principal import ANYONE, Principal, RequestedScope, sign_in_of
from toolstash.services.errors import Conflict, Forbidden, NotFound, Unauthenticated, UnknownTool
from toolstash.services.runtime import Runtime
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import Address, head_address
from toolstash.store.agents import UnreadableDefinition, is_agent_name
from toolstash.store.keys import ADMIN, Key, key_address
from toolstash.store.reads import ReadSet
from toolstash.store.store import Store

_BAD_KEY = "The key is missing, unknown or revoked. Send it as `Authorization: Bearer KEY`."
_OPAQUE = (
    "The token is no toolstash key, and no signed JWT. An opaque or encrypted token can't be checked. "
    "Have the issuer give a JWT, usually by naming an audience. Google never does."
)


class Bearer(Struct, frozen=True):
    """A request that hasn't been authenticated yet."""

    runtime: Runtime
    token: str
    # When it reached the API, which is before any cold start.
    began: float
    # The gateway's own scheme and host, as the request names them.
    origin: str

    @property
    def is_jwt(self) -> bool:
        """An API key has no dots."""
        return self.token.count(".") == 2


class Access(Struct, frozen=True):
    """What a principal may do with one version of an agent. It has no way to the store."""

    principal: Principal
    snapshot: Snapshot

    def scope(self, requested: RequestedScope, needed: tuple[str, ...] = LEVELS) -> Scope:
        environments = self.snapshot.environments
        scope = self.principal.scope(requested, next(iter(environments)), needed)
        if scope.environment not in environments:
            raise NotFound(f"The agent has no environment {scope.environment!r}.")
        # A backend's own name for someone must not open the secrets and results of a person who signs in.
        if (sign_in := sign_in_of(self.snapshot, scope.person)) and not self.principal.can("impersonate"):
            raise Forbidden(
                f"A person whose name starts with `{sign_in}:` is someone who signs in. "
                "To act as them, a key's `can` must include `impersonate`."
            )
        return scope

    def may_call(self, name: str) -> bool:
        return self.principal.may_call(name, self.snapshot.tools.get(name))

    def shown(self, call: CallReply) -> CallReply:
        """The reply, less the name of a write that is none of the principal's tools."""
        writer = call.cache.invalidated_by
        if not writer or writer in (REPORTED_CHANGE, ANOTHER_ACCOUNT) or self.principal.covers(writer):
            return call
        return replace(call, cache=replace(call.cache, invalidated_by=None))

    def plan(self, name: str) -> ToolPlan:
        if not (name in self.snapshot.tools and self.may_call(name)):
            raise UnknownTool(f"The agent has no tool {name[:80]!r}.")
        return self.snapshot.plans[name]


class Session(Access, frozen=True):
    """An authenticated request to one agent. Only this module makes one."""

    runtime: Runtime
    reads: ReadSet
    began: float
    # No later than the read of the head that `snapshot` came from.
    confirmed_at: float
    origin: str

    @property
    def deadline(self) -> float:
        return self.began + limits.REQUEST_SECONDS


def expected_access(bearer: Bearer, agent: str) -> Access | None:
    """The key and definition that this instance saw last: enough to plan a read, never to answer."""
    store = bearer.runtime.store
    key, snapshot = store.keys.remembered(bearer.token), store.agents.remembered.get(agent)
    if bearer.is_jwt and snapshot and snapshot.definition.sign_in:
        # It loads PyJWT and cryptography, which a call with a key doesn't need.
        from toolstash.services.auth.sign_in import expected_principal

        principal = expected_principal(bearer.runtime, snapshot, bearer.token)
        return Access(principal, snapshot) if principal else None
    if key and snapshot and _opens(key, snapshot):
        return Access(_principal(key), snapshot)
    return None


def open_session(bearer: Bearer, agent: str, also_read: Iterable[Address] = ()) -> Session:
    """Check the key and find the current definition, in one read that brings `also_read` too."""
    reads = ReadSet(bearer.runtime.store.table)
    try:
        if bearer.is_jwt:
            return _sign_in(bearer, agent, reads, also_read)
        return _use_key(bearer, agent, reads, also_read)
    except Unauthenticated as refusal:
        raise _with_directions(refusal, bearer, agent, reads) from None


def _with_directions(refusal: Unauthenticated, bearer: Bearer, agent: str, reads: ReadSet) -> Unauthenticated:
    """For an agent that has `sign_in`, a refusal says where to sign in (RFC 9728)."""
    store, snapshot = bearer.runtime.store, None
    with tolerating_store_trouble("looking for an agent's sign-in"):
        snapshot = find_agent(store, agent, reads)
    if not (snapshot and snapshot.definition.sign_in):
        return refusal
    challenge = {
        "resource_metadata": f"{bearer.origin}/.well-known/oauth-protected-resource/v1/agents/{agent}/mcp"
    }
    if scopes := next(iter(snapshot.definition.sign_in.values())).scopes_to_ask_for:
        challenge["scope"] = " ".join(scopes)
    # RFC 6750 names no error where no token was sent.
    if bearer.token:
        challenge["error"] = "invalid_token"
    is_opaque = bearer.token and not bearer.is_jwt and not store.keys.address_of(bearer.token)
    return Unauthenticated(_OPAQUE if is_opaque else str(refusal), challenge)


def _use_key(bearer: Bearer, agent: str, reads: ReadSet, also_read: Iterable[Address]) -> Session:
    store = bearer.runtime.store
    address = store.keys.address_of(bearer.token)
    if address and is_agent_name(agent):
        reads.fetch([address, head_address(agent), *also_read])
    key = _valid_key(bearer, reads)
    if not key.is_admin and key.grant["agent"] != agent:
        raise Forbidden("This key belongs to another agent.")
    try:
        snapshot = store.agents.current(agent, reads)
    except UnreadableDefinition as unreadable:
        raise Conflict(str(unreadable)) from None
    if not key.is_admin and not (snapshot and _opens(key, snapshot)):
        raise Unauthenticated(_BAD_KEY)
    if snapshot is None:
        raise NotFound(f"There is no agent {agent[:80]!r}.")
    return Session(_principal(key), snapshot, bearer.runtime, reads, bearer.began, reads.began, bearer.origin)


def reopen_session(runtime: Runtime, agent: str, principal_id: str) -> Session | None:
    """For work on behalf of one who was authenticated earlier. None if they wouldn't be any more."""
    store = runtime.store
    reads = ReadSet(store.table)
    snapshot = find_agent(store, agent, reads)
    principal = snapshot and _principal_now(snapshot, principal_id, reads)
    if not (snapshot and principal):
        return None
    return Session(principal, snapshot, runtime, reads, reads.began, reads.began, origin="")


def authenticate_admin(bearer: Bearer) -> Principal:
    principal = _principal(_valid_key(bearer, ReadSet(bearer.runtime.store.table)))
    principal.require_admin()
    return principal


def find_agent(store: Store, agent: str, reads: ReadSet | None = None) -> Snapshot | None:
    """For a request that has no key. A stranger isn't told why there is no definition."""
    try:
        return store.agents.current(agent, reads)
    except UnreadableDefinition:
        return None


def _sign_in(bearer: Bearer, agent: str, reads: ReadSet, also_read: Iterable[Address]) -> Session:
    store = bearer.runtime.store
    if is_agent_name(agent):
        reads.fetch([head_address(agent), *also_read])
    snapshot = find_agent(store, agent, reads)
    if not (snapshot and snapshot.definition.sign_in):
        raise Unauthenticated(_BAD_KEY)
    from toolstash.services.auth.sign_in import authenticate

    principal = authenticate(bearer.runtime, snapshot, bearer.token)
    return Session(principal, snapshot, bearer.runtime, reads, bearer.began, reads.began, bearer.origin)


def _valid_key(bearer: Bearer, reads: ReadSet) -> Key:
    key = bearer.runtime.store.keys.verify(bearer.token, reads)
    if key is None:
        raise Unauthenticated(_BAD_KEY)
    if unknown := key.unknown_members:
        raise Unauthenticated(f"This key was made by a newer release: its `{min(unknown)}` isn't understood.")
    if _has_expired(key):
        raise Unauthenticated(f"This key expired at {key.grant['expires_at']}.")
    return key


def _has_expired(key: Key) -> bool:
    expires_at = key.grant.get("expires_at")
    return expires_at is not None and datetime.fromisoformat(expires_at).timestamp() <= time.time()


def _principal_now(snapshot: Snapshot, principal_id: str, reads: ReadSet) -> Principal | None:
    if sign_in := snapshot.definition.sign_in.get(principal_id.partition("sign_in:")[2]):
        tools = None if sign_in.tools is None else tuple(sign_in.tools)
        return Principal(principal_id, Scope(ANYONE, ANYONE, ANYONE), frozenset({"call"}), tools)
    addresses = [key_address(owner, principal_id) for owner in (snapshot.uid, ADMIN)]
    reads.fetch(addresses)
    for key in (reads.get(address, Key) for address in addresses):
        if key and _opens(key, snapshot) and not (key.unknown_members or _has_expired(key)):
            return _principal(key)
    return None


def _principal(key: Key) -> Principal:
    grant, name = key.grant, key.grant.get("name", "")
    if key.is_admin:
        return Principal(key.id, name=name)
    tools = tuple(grant["tools"]) if "tools" in grant else None
    return Principal(key.id, Scope(*(grant[level] for level in LEVELS)), frozenset(grant["can"]), tools, name)


def _opens(key: Key, snapshot: Snapshot) -> bool:
    """An agent key ends with its agent or its environment, even before its item is deleted."""
    return key.is_admin or (key.owner == snapshot.uid and key.grant["environment"] in snapshot.environments)
