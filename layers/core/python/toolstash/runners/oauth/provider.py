"""The authorization code flow with PKCE, as requests through the address guard."""

import base64
import hashlib
import re
import time
from contextlib import suppress
from urllib.parse import parse_qsl, quote_plus, urlencode

from msgspec import Struct

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonError, JsonObject, parse_strictly
from toolstash.definitions.oauth import ClientAuth
from toolstash.definitions.sign_in import is_secure_url
from toolstash.rules.outcome import CallFailed
from toolstash.rules.redaction import Redactor
from toolstash.runners.http.urls import with_query
from toolstash.runners.net.addresses import Networks
from toolstash.runners.net.transport import NoReply, Reply, Request, exchange, origin_of

LARGEST_REPLY = 100_000
# It goes in a redirect, and API Gateway takes 10 KB of headers.
_LONGEST_URL = 8_000
# It goes in a header.
_TOKEN = re.compile(r"[!-~]{1,16000}")
_ERROR_CODE = re.compile(r"[a-z_]{1,40}")
_PASSING_ERRORS = ("temporarily_unavailable", "server_error", "slow_down")
_SECRET_FIELDS = ("code", "code_verifier", "refresh_token", "client_secret")


class Provider(Struct, frozen=True, omit_defaults=True):
    """An authorization server, and what to ask of it."""

    authorize_url: str
    token_url: str
    revoke_url: str | None = None
    issuer: str | None = None
    # It says that its callbacks have `iss` (RFC 9207), so one without is refused.
    names_itself: bool = False
    # What the tokens are to be good for (RFC 8707).
    resource: str | None = None

    def is_sender(self, iss: str | None) -> bool:
        """Whether a callback is this provider's. Another's code must never reach this one's token URL."""
        if iss is None:
            return not self.names_itself
        if self.issuer:
            return iss == self.issuer
        with suppress(CallFailed):
            return origin_of(iss) == origin_of(self.authorize_url)
        return False


class Client(Struct, frozen=True, omit_defaults=True):
    id: str
    secret: str | None = None
    auth: ClientAuth = "basic"


class Tokens(Struct, frozen=True, omit_defaults=True):
    access: str
    issued_at: float
    expires_at: float | None = None
    refresh: str | None = None
    # None where the provider doesn't say, which means that it gave what was asked.
    scopes: list[str] | None = None


class OAuthFailed(CallFailed):
    """The provider has answered, and asking again won't help."""

    def __init__(self, message: str) -> None:
        super().__init__("oauth_failed", message)


class Denied(OAuthFailed):
    """With one of OAuth's errors. Its `description` is kept out of the message, which a model sees."""

    def __init__(self, error: str, description: str) -> None:
        super().__init__(f"The provider refused the request ({error}).")
        self.error, self.description = error, description


class Requests(Struct, frozen=True):
    """Sends requests to providers. Each raises OAuthFailed, or another CallFailed for an outage."""

    allowed: Networks
    deadline: float

    def redeem(self, provider: Provider, client: Client, code: str, verifier: str, callback: str) -> Tokens:
        grant = {"code": code, "code_verifier": verifier, "redirect_uri": callback}
        return self._tokens(provider, client, {"grant_type": "authorization_code", **grant})

    def renew(self, provider: Provider, client: Client, refresh_token: str) -> Tokens:
        return self._tokens(provider, client, {"grant_type": "refresh_token", "refresh_token": refresh_token})

    def probe(self, provider: Provider) -> None:
        """Raises unless the token endpoint answers, with whatever status."""
        self._exchange(Request("GET", provider.token_url, {}, None, repeatable=True))

    def revoke(self, url: str, client: Client, tokens: Tokens) -> bool:
        """Both tokens, since a provider need not end the one with the other."""
        kinds = {"refresh_token": tokens.refresh, "access_token": tokens.access}
        forms = [{"token": token, "token_type_hint": kind} for kind, token in kinds.items() if token]
        replies = [self._post(url, client, form) for form in forms]
        return replies[0].ok

    def send(self, request: Request) -> Reply:
        """No redirect is followed, since it could take a token elsewhere."""
        reply = self._exchange(request)
        if reply.status in (408, 429) or reply.status >= 500:
            raise CallFailed("connection_failed", f"The provider answered with HTTP {reply.status}.")
        return reply

    def _exchange(self, request: Request) -> Reply:
        if not is_secure_url(request.url):
            raise OAuthFailed("The provider has a URL that doesn't start with https://.")
        reply = exchange(request, self.allowed, self.deadline, LARGEST_REPLY)
        if reply.status == 504:
            raise NoReply("timeout", "The provider's proxy gave up waiting for it (HTTP 504).")
        return reply

    def _tokens(self, provider: Provider, client: Client, form: dict[str, str]) -> Tokens:
        asked_at = time.time()
        if provider.resource:
            form = form | {"resource": provider.resource}
        reply = self._post(provider.token_url, client, form)
        if reply.ok and (reply.broken or reply.oversized):
            raise NoReply("connection_failed", "The provider's reply broke off.")
        # A few providers answer with a form, and GitHub reports its errors with 200.
        fields = json_object(reply) or dict(parse_qsl(reply.body.decode(errors="replace")))
        if reply.ok and _is_token(fields.get("access_token")):
            return _read_tokens(fields, asked_at)
        if fields.get("error") in (None, *_PASSING_ERRORS):
            raise CallFailed("connection_failed", f"The provider gave no token, with HTTP {reply.status}.")
        sent = {**form, "client_secret": client.secret}
        raise denial(fields, Redactor({value: name for name in _SECRET_FIELDS if (value := sent.get(name))}))

    def _post(self, url: str, client: Client, form: dict[str, str]) -> Reply:
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        if client.secret is None:
            form = form | {"client_id": client.id}
        elif client.auth == "post":
            form = form | {"client_id": client.id, "client_secret": client.secret}
        else:
            pair = f"{quote_plus(client.id)}:{quote_plus(client.secret)}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        return self.send(Request("POST", url, headers, urlencode(form).encode(), repeatable=False))


def authorization_url(
    provider: Provider, client: Client, scopes: list[str], callback: str, state: str, verifier: str
) -> str:
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    fields = {
        "response_type": "code",
        "client_id": client.id,
        "redirect_uri": callback,
        "scope": " ".join(scopes),
        "state": state,
        "code_challenge": challenge,
        "code_challenge_method": "S256",
        "resource": provider.resource,
    }
    if provider.resource and "offline_access" in scopes:
        # Without it, OpenID Connect has a provider pass over that scope.
        fields["prompt"] = "consent"
    url = with_query(provider.authorize_url, [(name, value) for name, value in fields.items() if value])
    if len(url) > _LONGEST_URL:
        raise OAuthFailed(
            f"The provider's URL would have {len(url):,} characters, and may have {_LONGEST_URL:,}. "
            "Ask for fewer scopes, with `oauth.scopes`."
        )
    return url


def json_object(reply: Reply) -> JsonObject | None:
    try:
        document = parse_strictly(reply.body, limits.ARGUMENT_DEPTH)
    except JsonError:
        return None
    return document if isinstance(document, dict) else None


def denial(fields: JsonObject, redactor: Redactor | None = None) -> Denied:
    error, description = str(fields.get("error")), str(fields.get("error_description") or "")
    if redactor:
        error, description = redactor.text(error), redactor.text(description)
    return Denied(error if _ERROR_CODE.fullmatch(error) else "unknown_error", description[:500])


def _is_token(value: Json) -> bool:
    return isinstance(value, str) and _TOKEN.fullmatch(value) is not None


def _read_tokens(fields: JsonObject, asked_at: float) -> Tokens:
    if str(fields.get("token_type")).lower() in ("dpop", "mac"):
        raise OAuthFailed("The provider gave a token that is no bearer token.")
    seconds, refresh, scope = str(fields.get("expires_in")), fields.get("refresh_token"), fields.get("scope")
    has_end = re.fullmatch(r"[1-9]\d{0,9}(\.\d+)?", seconds)
    return Tokens(
        access=fields["access_token"],
        issued_at=asked_at,
        expires_at=asked_at + float(seconds) if has_end else None,
        refresh=refresh if _is_token(refresh) else None,
        # GitHub and Slack put commas between them.
        scopes=scope.replace(",", " ").split() if isinstance(scope, str) and scope else None,
    )
