"""What operators do to stored results: view them and clear them."""

from toolstash.admin_models import CacheValue
from toolstash.definitions.scope import Scope
from toolstash.rules.redaction import Redactor
from toolstash.rules.times import iso
from toolstash.services.admin.definitions import part_of
from toolstash.services.auth.session import Session
from toolstash.services.credentials import sensitive_values
from toolstash.services.scope_state import ScopeState
from toolstash.store.addresses import ScopeAddresses


def clear_tool(session: Session, name: str) -> None:
    session.plan(name)
    session.runtime.store.agents.clear(session.snapshot, name)


def clear_cache(session: Session, name: str) -> None:
    part_of(session.snapshot, "caches", name)
    if filler := session.snapshot.fillers.get(name):
        session.runtime.store.agents.clear(session.snapshot, filler)


def view_value(session: Session, name: str, scope: Scope) -> CacheValue:
    snapshot = session.snapshot
    part_of(snapshot, "caches", name)
    state = ScopeState(session.runtime.store, ScopeAddresses(snapshot, scope), session.reads)
    value, is_credential = state.current(name), name in snapshot.credentials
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
        secrets = sensitive_values.secrets_of(state)
        content = Redactor({text: secret for secret, text in secrets}).value(content)
    return {
        "empty": False,
        "value": content,
        "stored_at": iso(value.provenance.began + (jwt.backdate if jwt else 0)),
        "expires_at": iso(value.provenance.window_end(snapshot.caches[name].ttl)),
        "credential": is_credential,
    }
