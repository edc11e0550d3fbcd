"""Checks of named caches, and of the JWTs that fill some of them."""

import math
from collections.abc import Iterator

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import Place
from toolstash.definitions.checks.names import place_of, title_of, undeclared
from toolstash.definitions.findings import Finding
from toolstash.definitions.models import Jwt
from toolstash.definitions.wording import either

_ADDED_CLAIMS = ("iat", "exp", "jti")


def check_caches(agent: Agent) -> Iterator[Finding]:
    owners: dict[str, str] = {}
    for name, cache in agent.caches.items():
        if cache.id and owners.setdefault(cache.id, name) != name:
            yield Finding(("caches", name, "id"), f"is already the ID of the cache {owners[cache.id]}")
    fillers: dict[str, str] = {}
    for producer in agent.producers:
        filled = agent.cache_filled_by(producer)
        if filled and fillers.setdefault(filled, producer) != producer:
            field = ("cache",) if agent.jwt(producer) else ("reuse", "cache")
            message = f"{filled} is already filled by {title_of(fillers[filled])}, and a cache has one filler"
            yield Finding((*place_of(producer), *field), message)


def check_jwts(agent: Agent) -> Iterator[Finding]:
    for name, jwt in agent.definition.jwts.items():
        place = ("jwts", name)
        if jwt.key not in agent.secrets:
            yield Finding((*place, "key"), undeclared("secret", jwt.key, agent.secrets))
        if jwt.cache in agent.caches:
            yield from _lifetime(jwt, agent.caches[jwt.cache].ttl, place)
        else:
            yield Finding((*place, "cache"), undeclared("cache", jwt.cache, agent.caches))
        yield from _contents(jwt, place)


def _lifetime(jwt: Jwt, ttl: int, place: Place) -> Iterator[Finding]:
    """A new token must have a fifth of its life left, though `iat` is cut to a whole second."""
    most = ttl - 1 - math.ceil(ttl / 5)
    if most < 0:
        yield Finding(("caches", jwt.cache, "ttl"), "must be at least 2 for a JWT")
    elif jwt.backdate > most:
        message = f"leaves a new token too little of its {ttl} s; use at most {most}, or a longer ttl"
        yield Finding((*place, "backdate"), message)


def _contents(jwt: Jwt, place: Place) -> Iterator[Finding]:
    fitting = ("secret", "base64", "base64url", "hex") if jwt.algorithm.startswith("HS") else ("pem", "der")
    if jwt.key_type and jwt.key_type not in fitting:
        yield Finding((*place, "key_type"), f"must be {either(fitting)} for {jwt.algorithm}")
    for claim in _ADDED_CLAIMS:
        if claim in jwt.claims:
            yield Finding((*place, "claims", claim), "is added to each token when it is signed; leave it out")
    if "alg" in jwt.headers:
        yield Finding((*place, "headers", "alg"), "comes from `algorithm`; leave it out")
