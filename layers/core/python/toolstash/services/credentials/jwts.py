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
from toolstash.services.scope_state import ScopeState
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.values import CacheValue, order_after


def fixed_value(state: ScopeState, reference: Reference) -> Json:
    """The value of a variable, a part of the scope or a secret."""
    if reference.kind != "secret":
        return state.snapshot.plain_value(reference, state.scope)
    secret = state.stored_secret(reference.name)
    if secret is None:
        per = state.snapshot.secrets[reference.name].per
        raise CallFailed("secret_missing", f"The secret `{reference.name}` is not set for this {per}.")
    value = state.store.secrets.reveal(secret)
    if value is None:
        raise CallFailed("secret_missing", f"The secret `{reference.name}` can't be decrypted. Set it again.")
    return value


def current_token(state: ScopeState, producer: str) -> CacheValue | None:
    """The stored token, if it can be read and was issued for the ttl that its cache has now."""
    cache = _cache(state, producer)
    with tolerating_store_trouble("reading a token"):
        token = state.current(cache)
        if token and token.provenance.ends == jwt_end(
            token.provenance.began, state.snapshot.caches[cache].ttl
        ):
            return token
    return None


def issue(
    state: ScopeState, producer: str, references: Mapping[Reference, Json], cached: Mapping[str, CacheValue]
) -> CacheValue:
    """`cached` has the values that its references came from. The token ends when one of them does."""
    snapshot = state.snapshot
    jwt = snapshot.jwt(producer)
    assert jwt is not None
    basis = state.observe(snapshot.standing_dependencies(producer))
    for cache in snapshot.uses(producer).caches:
        basis |= only(cached[cache].basis, VALUE) | {VALUE + cache: cached[cache].fingerprint}
    key = fixed_value(state, Reference("secret", jwt.key))
    expander = Expander(snapshot.templates(producer), {}, references)
    ttl, token_id = snapshot.caches[jwt.cache].ttl, secrets.token_hex(16)
    issued_at = int(time.time()) - jwt.backdate
    claims = {**expander.value(jwt.claims), "iat": issued_at, "exp": issued_at + ttl, "jti": token_id}
    try:
        token = sign(jwt, key, claims, expander.value(jwt.headers))
    except BadKey as error:
        raise CallFailed("bad_key", f"The secret `{jwt.key}` can't sign {jwt.algorithm}: {error}") from None
    return CacheValue(token, Provenance(token_id, issued_at, jwt_end(issued_at, ttl)), basis)


def keep(state: ScopeState, producer: str, token: CacheValue) -> None:
    cache = _cache(state, producer)
    values, seen = state.store.values, state.stored_value(cache)
    values.set(
        values.item(state.at, cache, seen, order_after(time.time(), seen), value=token, input=producer)
    )


def issue_for_call(
    state: ScopeState, producer: str, references: Mapping[Reference, Json], cached: Mapping[str, CacheValue]
) -> CacheValue:
    token = issue(state, producer, references, cached)
    with tolerating_store_trouble("storing a token"):
        keep(state, producer, token)
    if time.time() >= token.provenance.ends:
        # A slow store has used up a short life.
        return issue(state, producer, references, cached)
    return token


def _cache(state: ScopeState, producer: str) -> str:
    return str(state.snapshot.cache_filled_by(producer))
