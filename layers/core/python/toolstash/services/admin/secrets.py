"""Setting secrets. Nothing here gives a value back."""

import time

from toolstash.definitions import limits
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import DEFAULT, LEVELS, Scope
from toolstash.rules.signing import BadKey, load_key
from toolstash.rules.times import iso
from toolstash.services.admin.definitions import part_of
from toolstash.services.auth.session import ANYONE, RequestedScope, Session
from toolstash.services.errors import Conflict, Forbidden
from toolstash.services.retries import until
from toolstash.store.secrets import StoredSecret, secret_address


def set_secret(session: Session, name: str, owner: RequestedScope, value: str) -> None:
    store, snapshot = session.runtime.store, session.snapshot
    scope = _owning_scope(session, name, owner)
    _require_fit_for_signing(session, name, value)
    secret = store.secrets.seal(snapshot, name, scope, value, version=None)
    for _ in until(time.time() + limits.WAIT_SECONDS):
        seen = store.table.get(secret.address, StoredSecret)
        # The same value again is no change, and costs no hits.
        if (seen and store.secrets.reveal(seen) == value) or store.secrets.replace(seen, secret):
            return
    raise Conflict("Other changes to this secret kept getting in first. Try again.")


def delete_secret(session: Session, name: str, owner: RequestedScope) -> None:
    scope = _owning_scope(session, name, owner)
    session.runtime.store.table.delete(secret_address(session.snapshot, name, scope))


def list_secrets(session: Session) -> list[JsonObject]:
    snapshot, stored = session.snapshot, session.runtime.store.secrets.of(session.snapshot.uid)
    stored.sort(key=lambda secret: secret.about["scope"])
    return [
        {
            "name": name,
            **secret.model_dump(),
            "set": [_owner(each) for each in stored if each.secret_id == snapshot.secret_id(name)],
        }
        for name, secret in snapshot.secrets.items()
    ]


def _owner(secret: StoredSecret) -> JsonObject:
    levels = dict.fromkeys(LEVELS) | dict(zip(LEVELS, secret.about["scope"], strict=False))
    return {**levels, "updated_at": iso(secret.about["updated"])}


def _owning_scope(session: Session, name: str, owner: RequestedScope) -> Scope:
    session.require("secrets")
    session.check_requested(owner)
    part_of(session.snapshot, "secrets", name)
    per = session.snapshot.secrets[name].per
    for level in LEVELS[1:]:
        is_needed, is_given = LEVELS.index(level) <= LEVELS.index(per), getattr(owner, level) is not None
        if is_needed != is_given:
            advice = "is required" if is_needed else "must be left out"
            raise Invalid([Finding((level,), f"{advice}: `{name}` is set per {per}")])
        if not (is_needed or session.key.is_admin or session.key.grant[level] in (ANYONE, DEFAULT)):
            raise Forbidden(f"This key is for one {level}, and `{name}` is shared by the whole {per}.")
    if owner.environment is None and session.key.is_admin and len(session.snapshot.environments) > 1:
        raise Invalid([Finding(("environment",), "is required: the agent has more than one")])
    if owner.environment and owner.environment not in session.snapshot.environments:
        raise Invalid([Finding(("environment",), f"the agent has no environment {owner.environment!r}")])
    return session.scope(owner, needed=())


def _require_fit_for_signing(session: Session, name: str, value: str) -> None:
    for jwt_name, jwt in session.snapshot.definition.jwts.items():
        if jwt.key == name:
            try:
                load_key(jwt, value)
            except BadKey as error:
                raise Invalid([Finding(("value",), f"can't sign the JWT `{jwt_name}`: {error}")]) from None
