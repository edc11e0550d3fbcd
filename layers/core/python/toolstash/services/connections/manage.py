"""What a scope does with its connections: asks for a link, confirms it, lists them and disconnects."""

import re
import time
from hmac import compare_digest

from msgspec import convert

from toolstash.definitions import limits
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.oauth import CONNECTION
from toolstash.definitions.scope import LEVELS
from toolstash.reply_models import ConnectionState, Disconnected
from toolstash.rules.outcome import CallFailed
from toolstash.rules.times import iso
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Session
from toolstash.services.built_ins import Asker
from toolstash.services.connections.grants import Grant, connection_of
from toolstash.services.connections.links import new_link
from toolstash.services.connections.revoking import revocations, revoke
from toolstash.services.errors import Conflict, NotFound, Refused
from toolstash.services.retries import until
from toolstash.services.scope_state import ScopeState
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.consents import TRIES

_CONTESTED = "Other changes to this connection kept getting in first. Try again."


def begin(session: Session, requested: RequestedScope, upstream: str) -> str:
    state = _state_to_change(session, requested, upstream)
    return new_link(state.store, state.at, upstream, session.origin, more_scopes=[])


def confirm(session: Session, requested: RequestedScope, upstream: str, code: str) -> ConnectionState:
    """Whoever finished has the code, so this shows that they are who began."""
    state = _state_to_change(session, requested, upstream)
    consents = state.store.consents
    consent = consents.waiting(state.at, upstream)
    if consent is None:
        raise Conflict(
            f"No connection to `{upstream}` is waiting for this person's code. A code is good for ten "
            "minutes, and only for whoever asked for its link. Ask for a new link."
        )
    held = consents.open_for_a_try(consent)
    if held is None:
        raise Conflict(f"The code has been tried {TRIES} times, and is no longer good. Ask for a new link.")
    if not compare_digest(_letters(code), _letters(held["code"])):
        raise Invalid([Finding(("code",), "is not the one that was shown after connecting")])
    grant = convert(held["grant"], Grant)
    if grant.binding != state.snapshot.binding(upstream, state.scope.environment):
        raise Conflict(f"The settings of `{upstream}` have changed since that consent. Ask for a new link.")
    _store(state, upstream, grant, consent.serial)
    consents.drop(consent)
    return _described(state, upstream)


def confirm_for_model(asker: Asker, arguments: JsonObject) -> ConnectionState:
    """The built-in tool `confirm_connection`."""
    assert isinstance(asker.by, Session)
    try:
        return confirm(asker.by, RequestedScope(*asker.at.scope), arguments["upstream"], arguments["code"])
    except (Refused, Invalid) as error:
        raise CallFailed("not_confirmed", str(error)) from None


def list_connections(session: Session, requested: RequestedScope) -> list[ConnectionState]:
    _require_own(session)
    state, upstreams = _state(session, requested, LEVELS), session.snapshot.oauth_upstreams
    state.reads.fetch(state.at.secret(CONNECTION + upstream) for upstream in upstreams)
    return [_described(state, upstream) for upstream in upstreams]


def disconnect(session: Session, requested: RequestedScope, upstream: str) -> Disconnected:
    state = _state_to_change(session, requested, upstream)
    store, address = state.store, state.at.secret(CONNECTION + upstream)
    if consent := store.consents.waiting(state.at, upstream):
        store.consents.drop(consent)
    for _ in until(time.time() + limits.WAIT_SECONDS):
        state.reads.read_again([address])
        wanted = revocations(state, [upstream])
        if store.secrets.unset(address, state.reads.find(address)):
            return {"revoked": revoke(session.runtime, wanted) > 0}
    raise Conflict(_CONTESTED)


def _store(state: ScopeState, upstream: str, grant: Grant, version: str) -> None:
    secrets, name = state.store.secrets, CONNECTION + upstream
    secret = secrets.seal(state.at, name, grant.as_text(), version)
    for _ in until(time.time() + limits.WAIT_SECONDS):
        state.reads.read_again([secret.address])
        stored = state.stored_secret(name)
        # A code that is confirmed twice at once must not bring back a refresh token that was spent meanwhile.
        if stored and stored.version == version:
            return
        secrets.replace(state.reads.find(secret.address), secret)
    raise Conflict(_CONTESTED)


def _described(state: ScopeState, upstream: str) -> ConnectionState:
    connection, per = connection_of(state, upstream), state.snapshot.secrets[CONNECTION + upstream].per
    described: ConnectionState = {
        "upstream": upstream,
        "per": per,
        "state": "not_connected",
        "scopes": [],
        "connected_at": None,
        "expires_at": None,
    }
    if connection:
        grant = connection.grant
        described["state"], described["scopes"] = connection.state, grant.scopes
        described["connected_at"] = iso(grant.connected_at)
        if grant.tokens.expires_at and not connection.refresh_token:
            described["expires_at"] = iso(grant.tokens.expires_at)
    return described


def _letters(code: str) -> bytes:
    """People leave out the dash, and type in lower case."""
    return re.sub(r"[^A-Z]", "", code.upper()).encode()


def _state_to_change(session: Session, requested: RequestedScope, upstream: str) -> ScopeState:
    _require_own(session)
    if upstream not in session.snapshot.oauth_upstreams:
        raise NotFound(f"The agent has no upstream {upstream[:80]!r} with `oauth`.")
    per = session.snapshot.secrets[CONNECTION + upstream].per
    if per != "person":
        session.principal.require("secrets")
        session.principal.require_reach(f"The connection to `{upstream}`", per)
    return _state(session, requested, LEVELS[: LEVELS.index(per) + 1])


def _require_own(session: Session) -> None:
    if not session.principal.can("secrets"):
        session.principal.require("call")


def _state(session: Session, requested: RequestedScope, needed: tuple[str, ...]) -> ScopeState:
    at = ScopeAddresses(session.snapshot, session.scope(requested, needed))
    return ScopeState(session.runtime.store, at, session.reads)
