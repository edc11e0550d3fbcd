"""Setting secrets. Nothing here gives a value back."""

import time

from toolstash.definitions import limits
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import JsonObject, strings
from toolstash.definitions.scope import DEFAULT, LEVELS, Scope
from toolstash.rules.redaction import SHORTEST_SECRET
from toolstash.rules.signing import BadKey, load_key
from toolstash.rules.times import iso
from toolstash.services.admin.definitions import part_of
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Session
from toolstash.services.errors import Conflict
from toolstash.services.retries import until
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.secrets import StoredSecret

_CONTESTED = "Other changes to this secret kept getting in first. Try again."


def set_secret(session: Session, name: str, owner: RequestedScope, value: str) -> None:
    store, snapshot = session.runtime.store, session.snapshot
    scope = _owning_scope(session, name, owner)
    if snapshot.secrets[name].redact and len(value.strip()) < SHORTEST_SECRET:
        advice = "If it is no secret, declare it with `redact: false`"
        raise Invalid(
            [Finding(("value",), f"must have {SHORTEST_SECRET} characters or more, to be redacted. {advice}")]
        )
    _require_no_second_scheme(session, name, value)
    _require_fit_for_signing(session, name, value)
    secret = store.secrets.seal(ScopeAddresses(snapshot, scope), name, value, version=None)
    for _ in until(time.time() + limits.WAIT_SECONDS):
        seen = store.table.find(secret.address)
        # The same value again is no change, and costs no hits.
        is_same = isinstance(seen, StoredSecret) and store.secrets.reveal(seen) == value
        if is_same or store.secrets.replace(seen, secret):
            return
    raise Conflict(_CONTESTED)


def delete_secret(session: Session, name: str, owner: RequestedScope) -> None:
    scope = _owning_scope(session, name, owner)
    store, address = session.runtime.store, ScopeAddresses(session.snapshot, scope).secret(name)
    for _ in until(time.time() + limits.WAIT_SECONDS):
        if store.secrets.unset(address, store.table.find(address)):
            return
    raise Conflict(_CONTESTED)


def list_secrets(session: Session) -> list[JsonObject]:
    snapshot, stored = session.snapshot, session.runtime.store.secrets.of(session.snapshot.uid)
    stored.sort(key=lambda secret: secret.owner)
    return [
        {
            "name": name,
            **secret.as_dict(),
            "set": [_owner(each) for each in stored if each.secret_id == snapshot.secret_id(name)],
        }
        for name, secret in snapshot.definition.secrets.items()
    ]


def _owner(secret: StoredSecret) -> JsonObject:
    levels: JsonObject = dict.fromkeys(LEVELS) | dict(zip(LEVELS, secret.owner, strict=False))
    return {**levels, "updated_at": iso(secret.updated_at)}


def _owning_scope(session: Session, name: str, owner: RequestedScope) -> Scope:
    session.principal.require("secrets")
    session.principal.check_requested(owner)
    part_of(session.snapshot, "secrets", name)
    per = session.snapshot.secrets[name].per
    for level in LEVELS[1:]:
        is_needed, is_given = LEVELS.index(level) <= LEVELS.index(per), getattr(owner, level) is not None
        if is_needed != is_given:
            advice = "is required" if is_needed else "must be left out"
            message = f"{advice}: `{name}` is set per {per}"
            if is_needed:
                message += f". For the calls that name no {level}, give the {level} `{DEFAULT}`"
            raise Invalid([Finding((level,), message)])
    session.principal.require_reach(f"`{name}`", per)
    if owner.environment is None and session.principal.is_admin and len(session.snapshot.environments) > 1:
        raise Invalid([Finding(("environment",), "is required: the agent has more than one")])
    if owner.environment and owner.environment not in session.snapshot.environments:
        raise Invalid([Finding(("environment",), f"the agent has no environment {owner.environment!r}")])
    return session.scope(owner, needed=())


def _require_no_second_scheme(session: Session, name: str, value: str) -> None:
    """A token is often copied with its header's first word, which would give `Bearer Bearer …`."""
    scheme, _, token = value.strip().partition(" ")
    template = f"{scheme} ${{secret:{name}}}".lower()
    if token and any(text.lower() == template for _, text in strings(session.snapshot.document)):
        message = (
            f'must not start with "{scheme} ", since the header that it is sent in has that word already'
        )
        raise Invalid([Finding(("value",), message)])


def _require_fit_for_signing(session: Session, name: str, value: str) -> None:
    for jwt_name, jwt in session.snapshot.definition.jwts.items():
        if jwt.key == name:
            try:
                load_key(jwt, value)
            except BadKey as error:
                raise Invalid([Finding(("value",), f"can't sign the JWT `{jwt_name}`: {error}")]) from None
