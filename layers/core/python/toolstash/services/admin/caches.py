"""What operators do to stored results: view them and clear them."""

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import Scope
from toolstash.rules.redaction import Redactor
from toolstash.rules.times import iso
from toolstash.services.admin.definitions import part_of
from toolstash.services.auth.session import Session
from toolstash.services.credentials import sensitive_values
from toolstash.services.scope_state import ScopeState


def clear_tool(session: Session, name: str) -> None:
    session.tool(name)
    session.runtime.store.agents.clear(session.snapshot, name)


def clear_cache(session: Session, name: str) -> None:
    part_of(session.snapshot, "caches", name)
    if filler := session.snapshot.fillers.get(name):
        session.runtime.store.agents.clear(session.snapshot, filler)


def view_value(session: Session, name: str, scope: Scope) -> JsonObject:
    snapshot = session.snapshot
    part_of(snapshot, "caches", name)
    facts = ScopeState(session.runtime.store, snapshot, scope, None, session.reads)
    value, is_credential = facts.current(name), name in snapshot.credentials
    if value is None:
        return {
            "empty": True,
            "value": None,
            "stored_at": None,
            "expires_at": None,
            "credential": is_credential,
        }
    content, jwt = value.content, snapshot.jwt(snapshot.fillers[name])
    if is_credential and not jwt:
        # A token's reply may hold the next refresh token, and secrets are write-only.
        content = Redactor(sensitive_values.secrets_of(facts)).value(content)
    return {
        "empty": False,
        "value": content,
        "stored_at": iso(value.made.began + (jwt.backdate if jwt else 0)),
        "expires_at": iso(value.made.window_end(snapshot.caches[name].ttl)),
        "credential": is_credential,
    }
