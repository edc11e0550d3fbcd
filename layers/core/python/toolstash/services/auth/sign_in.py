"""Sign-in: from an OpenID provider's access token to a principal. A call with a key never imports this."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import jwt

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import Scope
from toolstash.definitions.sign_in import Claim, SignIn
from toolstash.rules.access_tokens import is_access_token, is_addressed_to, scopes_of
from toolstash.rules.snapshots import Snapshot
from toolstash.services.auth.issuers import IssuerKeys, keys_of
from toolstash.services.auth.principal import ANYONE, Principal, check_label
from toolstash.services.errors import InsufficientScope, Malformed, Refused, Unauthenticated
from toolstash.services.runtime import Runtime

# No shared secrets: with one of those, an issuer's public key would serve to sign.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
# How far ahead of ours an issuer's clock may be.
_CLOCK_SKEW_SECONDS = 60
_FindKeys: TypeAlias = Callable[[IssuerKeys, str | None, str], list[jwt.PyJWK]]


def authenticate(runtime: Runtime, snapshot: Snapshot, token: str) -> Principal:
    return _principal(snapshot, _verified_claims(runtime, snapshot, token, IssuerKeys.current))


def expected_principal(runtime: Runtime, snapshot: Snapshot, token: str) -> Principal | None:
    """Whom `authenticate` will find, going by the keys that this instance has. Sends no request."""
    with suppress(Refused):
        return _principal(snapshot, _verified_claims(runtime, snapshot, token, IssuerKeys.known))
    return None


def resource_metadata(snapshot: Snapshot, resource: str) -> JsonObject:
    """RFC 9728's document. Clients take the first issuer, so the scopes are those of the first sign-in."""
    sign_ins = list(snapshot.definition.sign_in.values())
    metadata: JsonObject = {
        "resource": resource,
        "resource_name": snapshot.name,
        "authorization_servers": list(dict.fromkeys(each.issuer for each in sign_ins)),
        "bearer_methods_supported": ["header"],
    }
    if scopes := sign_ins[0].scopes_to_ask_for:
        metadata["scopes_supported"] = scopes
    return metadata


def _verified_claims(runtime: Runtime, snapshot: Snapshot, token: str, find_keys: _FindKeys) -> JsonObject:
    try:
        unverified = jwt.decode_complete(token, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError):
        raise _refusal("is not a well-formed JWT") from None
    header, issuer = unverified["header"], unverified["payload"].get("iss")
    if not any(each.issuer == issuer for each in snapshot.definition.sign_in.values()):
        raise _refusal(f"is from the issuer {str(issuer)[:200]!r}, which this agent doesn't list")
    if header.get("alg") not in ALGORITHMS:
        raise _refusal(f"must be signed with one of {', '.join(ALGORITHMS)}")
    claims = _decode(token, find_keys(keys_of(runtime, issuer), header.get("kid"), header["alg"]))
    if not is_access_token(header, claims):
        raise _refusal("is not an access token; an ID token won't do")
    if "cnf" in claims:
        raise _refusal("is bound to a key of its client, and only bearer tokens are accepted")
    return claims


def _decode(token: str, keys: list[jwt.PyJWK]) -> JsonObject:
    decode = partial(
        jwt.decode, options={"require": ["exp"], "verify_aud": False}, leeway=_CLOCK_SKEW_SECONDS
    )
    for key in keys:
        try:
            claims: JsonObject = decode(token, key, [key.algorithm_name])
            # The leeway is for a token that seems to be from the future, and lengthens no token's life.
            if int(claims["exp"]) <= time.time():
                raise jwt.ExpiredSignatureError
            return claims
        except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
            continue
        except jwt.ExpiredSignatureError:
            raise _refusal("has expired") from None
        except (jwt.PyJWTError, TypeError, OverflowError) as error:
            raise _refusal(f"is not valid: {error}") from None
    raise _refusal("was not signed with any of its issuer's keys")


def _principal(snapshot: Snapshot, claims: JsonObject) -> Principal:
    name, sign_in = _first_that_admits(snapshot, claims)
    account = _claim(claims, sign_in.account) if isinstance(sign_in.account, Claim) else sign_in.account
    person = f"{name}:{_claim(claims, sign_in.person)}"
    try:
        check_label("Its account", account)
        check_label("Its person", person)
    except Malformed as error:
        raise Unauthenticated(f"The token can't be used. {error}") from None
    if account == ANYONE:
        raise _refusal("names the account `*`, which is no account")
    return Principal(
        f"sign_in:{name}",
        Scope(sign_in.environment or next(iter(snapshot.environments)), account, person),
        # The only person whom it can name is its own.
        frozenset({"call", "impersonate"}),
        None if sign_in.tools is None else tuple(sign_in.tools),
    )


def _first_that_admits(snapshot: Snapshot, claims: JsonObject) -> tuple[str, SignIn]:
    addressed = [
        (name, each)
        for name, each in snapshot.definition.sign_in.items()
        if each.issuer == claims["iss"] and is_addressed_to(each, claims)
    ]
    if not addressed:
        raise _refusal("is for another audience or client")
    granted = scopes_of(claims)
    for name, each in addressed:
        if granted.issuperset(each.scopes):
            return name, each
    raise InsufficientScope(addressed[0][1].scopes_to_ask_for)


def _claim(claims: JsonObject, wanted: Claim) -> str:
    value = claims.get(wanted.claim)
    if type(value) not in (str, int) or value == "":
        raise _refusal(f"needs the claim `{wanted.claim}`, as a string or a whole number")
    return str(value)


def _refusal(why: str) -> Unauthenticated:
    return Unauthenticated(f"The token {why}.")
