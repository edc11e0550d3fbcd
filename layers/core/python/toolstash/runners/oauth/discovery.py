"""Finding an MCP server's provider, and becoming its client, as MCP's authorization pages describe."""

from collections.abc import Iterable
from typing import Annotated, TypeVar
from urllib.parse import urlsplit

from msgspec import Meta, Struct, ValidationError, convert

from toolstash.definitions.jsontext import JsonObject, to_bytes
from toolstash.definitions.oauth import SCOPE_PATTERN, ClientAuth
from toolstash.definitions.sign_in import is_secure_url
from toolstash.rules.challenges import bearer_challenge, scopes_in
from toolstash.runners.net.redirects import MAX_REDIRECTS, redirected
from toolstash.runners.net.transport import Reply, Request, origin_of, stream
from toolstash.runners.oauth.provider import Client, OAuthFailed, Provider, Requests, denial, json_object

T = TypeVar("T")
_PROBE = to_bytes({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
_PROBE_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
_NAME_THE_URLS = "Set `authorize_url`, `token_url` and `client_id` under `oauth`."
_CONFIGURE = "Register a client with the provider yourself, and set `oauth.client_id`."


class _Resource(Struct, frozen=True):
    """RFC 9728."""

    resource: str
    authorization_servers: Annotated[list[str], Meta(min_length=1)]
    scopes_supported: list[Annotated[str, Meta(pattern=rf"^{SCOPE_PATTERN}\Z")]] | None = None


class _Issuer(Struct, frozen=True):
    """RFC 8414."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    revocation_endpoint: str | None = None
    registration_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    client_id_metadata_document_supported: bool | None = None
    authorization_response_iss_parameter_supported: bool | None = None


class _Registered(Struct, frozen=True):
    """RFC 7591."""

    client_id: str
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None


class Discovered(Struct, frozen=True):
    provider: Provider
    # What to ask for, where the upstream's settings don't say.
    scopes: list[str]
    registration_url: str | None
    takes_client_documents: bool
    auth_methods: list[str]

    @property
    def client_auth(self) -> ClientAuth:
        """How a client that has a secret is to send it."""
        methods = self.auth_methods
        return "post" if "client_secret_post" in methods and "client_secret_basic" not in methods else "basic"


def discover(requests: Requests, url: str, issuer: str | None = None) -> Discovered:
    """With `issuer`, no other will do. Raises OAuthFailed, or another CallFailed for an outage."""
    challenge = _challenge(requests, url)
    resource = _resource(requests, url, challenge.get("resource_metadata"))
    if issuer and issuer not in resource.authorization_servers:
        raise OAuthFailed(
            f"The server names the provider {resource.authorization_servers[0][:200]}, but this client is "
            f"for {issuer}. If the server has moved, set `oauth.issuer`, with a client of the new provider."
        )
    found = _issuer(requests, issuer or resource.authorization_servers[0])
    scopes = scopes_in(challenge) or resource.scopes_supported or []
    # By itself it would take the place of the provider's default scopes.
    if scopes and "offline_access" in (found.scopes_supported or ()):
        scopes = list(dict.fromkeys([*scopes, "offline_access"]))
    provider = Provider(
        authorize_url=found.authorization_endpoint,
        token_url=found.token_endpoint,
        revoke_url=found.revocation_endpoint,
        issuer=found.issuer,
        names_itself=bool(found.authorization_response_iss_parameter_supported),
        resource=resource.resource,
    )
    return Discovered(
        provider,
        scopes,
        found.registration_endpoint,
        bool(found.client_id_metadata_document_supported),
        found.token_endpoint_auth_methods_supported or ["client_secret_basic"],
    )


def register(requests: Requests, found: Discovered, callback: str) -> Client:
    if not found.registration_url:
        raise OAuthFailed(f"The provider doesn't let clients register themselves. {_CONFIGURE}")
    methods = ("client_secret_basic", "client_secret_post", "none")
    method = next((each for each in methods if each in found.auth_methods), "none")
    body = to_bytes(client_metadata(callback) | {"token_endpoint_auth_method": method})
    headers = {"Content-Type": "application/json"}
    reply = requests.send(Request("POST", found.registration_url, headers, body, repeatable=False))
    fields = json_object(reply) or {}
    if not reply.ok:
        raise OAuthFailed(f"The provider refused to register a client ({denial(fields).error}). {_CONFIGURE}")
    client = _read(fields, _Registered, "The provider's registration")
    method = client.token_endpoint_auth_method or method
    if method == "none" or not client.client_secret:
        return Client(client.client_id)
    return Client(
        client.client_id, client.client_secret, "post" if method == "client_secret_post" else "basic"
    )


def client_metadata(callback: str) -> JsonObject:
    return {
        "client_name": "toolstash",
        # Only a native client may be sent back to a loopback address.
        "application_type": "web" if callback.startswith("https://") else "native",
        "redirect_uris": [callback],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }


def issuer_metadata_urls(issuer: str) -> Iterable[str]:
    """Where RFC 8414 and OpenID Connect put an issuer's metadata, in MCP's order."""
    origin, path = _split(issuer)
    return dict.fromkeys(
        [
            f"{origin}/.well-known/oauth-authorization-server{path}",
            f"{origin}/.well-known/openid-configuration{path}",
            f"{origin}{path}/.well-known/openid-configuration",
        ]
    )


def _challenge(requests: Requests, url: str) -> dict[str, str]:
    """What the server says to a request without a token."""
    request = Request("POST", url, _PROBE_HEADERS, _PROBE, repeatable=True)
    for _ in range(MAX_REDIRECTS):
        with stream(request, requests.allowed, requests.deadline) as reply:
            following = redirected(request, reply)
            if following is None:
                return bearer_challenge(reply.headers) if reply.status == 401 else {}
        request = following
    return {}


def _resource(requests: Requests, url: str, named: str | None) -> _Resource:
    origin, path = _split(url)
    well_known = f"{origin}/.well-known/oauth-protected-resource"
    document = _first_document(requests, [named] if named else dict.fromkeys([well_known + path, well_known]))
    if document is None:
        # Under revision 2025-03-26 a server was its own provider.
        return _Resource(url, [origin])
    resource = _read(document, _Resource, "The server's metadata")
    # Or a server could have us fetch, and then send it, a token that is good for another.
    is_its_own = origin_of(resource.resource) == origin_of(url)
    if not (is_its_own and f"{path}/".startswith(f"{_split(resource.resource)[1]}/")):
        raise OAuthFailed(f"The server's metadata is for another resource, {resource.resource[:200]}.")
    return resource


def _issuer(requests: Requests, issuer: str) -> _Issuer:
    document = _first_document(requests, issuer_metadata_urls(issuer))
    if document is None:
        raise OAuthFailed(f"No provider describes itself at {issuer[:200]}. {_NAME_THE_URLS}")
    found = _read(document, _Issuer, "The provider's metadata")
    if found.issuer != issuer:
        raise OAuthFailed(f"The metadata of {issuer[:200]} names another issuer, {found.issuer[:200]}.")
    if "S256" not in (found.code_challenge_methods_supported or ()):
        raise OAuthFailed(f"The provider doesn't say that it supports PKCE with S256. {_NAME_THE_URLS}")
    for url in (found.authorization_endpoint, found.token_endpoint):
        if not (is_secure_url(url) and url.isascii() and url.isprintable()):
            raise OAuthFailed("The provider has a URL that doesn't start with https://.")
    return found


def _first_document(requests: Requests, urls: Iterable[str]) -> JsonObject | None:
    for url in urls:
        reply = _get(requests, url)
        if reply.ok and (document := json_object(reply)):
            return document
    return None


def _get(requests: Requests, url: str) -> Reply:
    request: Request | None = Request("GET", url, {"Accept": "application/json"}, None, repeatable=True)
    for _ in range(MAX_REDIRECTS):
        if request:
            reply = requests.send(request)
            request = redirected(request, reply)
    return reply


def _read(document: JsonObject, shape: type[T], what: str) -> T:
    try:
        return convert(document, shape)
    except ValidationError as error:
        raise OAuthFailed(f"{what} can't be used: {error}.") from None


def _split(url: str) -> tuple[str, str]:
    """A URL's origin, and its path without a last slash."""
    origin_of(url)
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
