"""What the claims of a verified token say, in the dialects of the common OpenID providers."""

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.sign_in import SignIn

# RFC 9068 and Cognito, Auth0 and Entra, Entra's v1, Okta.
_CLIENT_CLAIMS = ("client_id", "azp", "appid", "cid")
# Auth0 gives `permissions`, and Entra gives an application `roles`.
_SCOPE_CLAIMS = ("scope", "scp", "permissions", "roles")
_ONLY_IN_ID_TOKENS = frozenset({"at_hash", "c_hash", "s_hash"})
_ONLY_IN_ACCESS_TOKENS = frozenset({"scope", "scp", "azpacr", "appidacr"})


def is_access_token(header: JsonObject, claims: JsonObject) -> bool:
    """An issuer signs ID tokens with the same keys, and few mark either kind. In doubt, it is none."""
    media_type = str(header.get("typ", "jwt")).lower().removeprefix("application/")
    if media_type != "jwt":
        return media_type == "at+jwt"
    if "token_use" in claims:  # Cognito
        return bool(claims["token_use"] == "access")
    if claims.get("typ") in ("Bearer", "ID", "Refresh", "Offline", "Logout"):  # Keycloak
        return bool(claims["typ"] == "Bearer")
    if not _ONLY_IN_ID_TOKENS.isdisjoint(claims):
        return False
    if not _ONLY_IN_ACCESS_TOKENS.isdisjoint(claims):
        # Whether or not it has a `nonce`, as those of Azure AD B2C do.
        return True
    # An ID token is addressed to the client that asked for it.
    is_for_another = client_of(claims) not in (None, *_strings(claims.get("aud")))
    return is_for_another and "nonce" not in claims


def client_of(claims: JsonObject) -> str | None:
    return next((claims[name] for name in _CLIENT_CLAIMS if isinstance(claims.get(name), str)), None)


def is_addressed_to(sign_in: SignIn, claims: JsonObject) -> bool:
    has_audience = sign_in.audience is None or sign_in.audience in _strings(claims.get("aud"))
    return has_audience and (sign_in.clients is None or client_of(claims) in sign_in.clients)


def scopes_of(claims: JsonObject) -> set[str]:
    """A string is a list with spaces in it; an element of a list is one name, whatever it holds."""
    values = (claims.get(name) for name in _SCOPE_CLAIMS)
    return {
        name for value in values for name in (value.split() if isinstance(value, str) else _strings(value))
    }


def _strings(claim: Json) -> list[str]:
    return [each for each in (claim if isinstance(claim, list) else [claim]) if isinstance(each, str)]
