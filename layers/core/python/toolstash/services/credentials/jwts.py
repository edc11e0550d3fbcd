"""Issuing JWTs, for the rotator and for a call that finds none."""

import secrets
import time
from collections.abc import Mapping

from toolstash.definitions.jsontext import Json
from toolstash.definitions.templates import Expander, Reference
from toolstash.rules.basis import VALUE, only
from toolstash.rules.freshness import Provenance
from toolstash.rules.lifetimes import jwt_end
from toolstash.rules.outcome import CallFailed
from toolstash.rules.signing import BadKey, sign
from toolstash.services.scope_state import ScopeState, Value
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.values import filled_value, order_after


def fixed_value(facts: ScopeState, reference: Reference) -> Json:
    """The value of a variable, a part of the scope or a secret."""
    if reference.kind == "var":
        return facts.snapshot.environments[facts.scope.environment][reference.name]
    if reference.kind == "scope":
        return getattr(facts.scope, reference.name)
    secret = facts.stored_secret(reference.name)
    if secret is None:
        per = facts.snapshot.secrets[reference.name].per
        raise CallFailed("secret_missing", f"The secret `{reference.name}` is not set for this {per}.")
    value = facts.store.secrets.reveal(secret)
    if value is None:
        raise CallFailed("secret_missing", f"The secret `{reference.name}` can't be decrypted. Set it again.")
    return value


def current_token(facts: ScopeState, producer: str) -> Value | None:
    """The stored token, if it can be read and was issued for the ttl that its cache has now."""
    cache = _cache(facts, producer)
    with tolerating_store_trouble("reading a token"):
        token = facts.current(cache)
        if token and token.made.ends == jwt_end(token.made.began, facts.snapshot.caches[cache].ttl):
            return token
    return None


def issue(
    facts: ScopeState, producer: str, references: Mapping[Reference, Json], cached: Mapping[str, Value]
) -> Value:
    """`cached` has the values that its references came from. The token ends when one of them does."""
    snapshot = facts.snapshot
    jwt = snapshot.jwt(producer)
    assert jwt is not None
    basis = facts.observe(snapshot.standing_dependencies(producer))
    for cache in snapshot.uses(producer).caches:
        basis |= only(cached[cache].basis, VALUE) | {VALUE + cache: cached[cache].fingerprint}
    key = fixed_value(facts, Reference("secret", jwt.key))
    expander = Expander(snapshot.templates(producer), {}, references)
    ttl, token_id = snapshot.caches[jwt.cache].ttl, secrets.token_hex(16)
    issued_at = int(time.time()) - jwt.backdate
    claims = {**expander.value(jwt.claims), "iat": issued_at, "exp": issued_at + ttl, "jti": token_id}
    try:
        token = sign(jwt, key, claims, expander.value(jwt.headers))
    except BadKey as error:
        raise CallFailed("bad_key", f"The secret `{jwt.key}` can't sign {jwt.algorithm}: {error}") from None
    return Value(token, Provenance(token_id, issued_at, jwt_end(issued_at, ttl)), basis)


def keep(facts: ScopeState, producer: str, token: Value) -> None:
    cache = _cache(facts, producer)
    address = facts.value_address(cache)
    order = order_after(time.time(), facts.stored_value(cache))
    payload = facts.store.payloads.dump(token.content, seal_to=address)
    facts.store.values.set(filled_value(address, order, producer, payload, token.made, token.basis))


def issue_for_call(
    facts: ScopeState, producer: str, references: Mapping[Reference, Json], cached: Mapping[str, Value]
) -> Value:
    token = issue(facts, producer, references, cached)
    with tolerating_store_trouble("storing a token"):
        keep(facts, producer, token)
    # A slow store may have used up a short life.
    return token if time.time() < token.made.ends else issue(facts, producer, references, cached)


def _cache(facts: ScopeState, producer: str) -> str:
    return str(facts.snapshot.cache_filled_by(producer))
