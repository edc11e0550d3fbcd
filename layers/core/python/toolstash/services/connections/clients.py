"""An upstream's provider, and which client toolstash is there."""

import time
from urllib.parse import urlsplit

from msgspec import Struct, json, structs

from toolstash.definitions import limits
from toolstash.definitions.agent import Agent
from toolstash.definitions.jsontext import digest
from toolstash.definitions.kinds.remote import with_variables
from toolstash.definitions.oauth import REGISTRATION
from toolstash.runners.oauth.discovery import Discovered, discover, register
from toolstash.runners.oauth.provider import Client, Provider, Requests
from toolstash.services.connections.grants import Grant
from toolstash.services.scope_state import ScopeState

CLIENT_DOCUMENT_PATH = "/v1/oauth/client.json"
# The one slug of all the providers that read the client document.
DOCUMENT_READERS = "document"
# A provider that has forgotten a client only tells the person, so none is used for new connections for long.
_REGISTRATION_SECONDS = limits.DAY


class _Registration(Struct, frozen=True):
    """The client that an environment has at one issuer. Of a configured one, it pins the issuer."""

    binding: str
    issuer: str | None
    callback: str
    client: Client
    made_at: float
    # The latest connection to be renewed for the first time kept its refresh token.
    has_reusable_tokens: bool = False


def redirect_uri(origin: str, slug: str | None) -> str:
    """One provider's own; or, without a slug, the one that configured clients have by default.

    Few providers send `iss`, so only where an answer arrives shows whose it is (RFC 9700, section 4.4.2.2).
    Neither path is below the other, since some providers accept any path below a registered one.
    """
    return f"{origin}/v1/oauth/providers/{slug}/callback" if slug else f"{origin}/v1/oauth/callback"


def find_provider(
    state: ScopeState, upstream: str, requests: Requests, origin: str
) -> tuple[Provider, Client, str | None, list[str]]:
    """The provider, the client, its redirect URI's slug, and the scopes. `origin` is the gateway's own."""
    environment = state.scope.environment
    oauth = state.snapshot.oauth(upstream, environment)
    if oauth.authorize_url and oauth.token_url and oauth.client_id:
        provider = Provider(
            oauth.authorize_url,
            oauth.token_url,
            oauth.revoke_url,
            oauth.issuer,
            names_itself=oauth.sends_iss,
            resource=_mcp_server(state.snapshot, upstream, environment),
        )
        slug = _configured_slug(state.snapshot, upstream, environment)
        return provider, Client(oauth.client_id), slug, oauth.scopes or []
    known = _registration(state, upstream)
    # A configured client's secret must not follow a server that begins to name another provider.
    pinned = known.issuer if known and oauth.client_id else None
    found = discover(requests, state.snapshot.audience(upstream, environment), oauth.issuer or pinned)
    if oauth.client_id:
        client = Client(oauth.client_id, auth=found.client_auth)
        slug = _configured_slug(state.snapshot, upstream, environment)
        if not pinned:
            _remember(state, upstream, found, redirect_uri(origin, slug), client)
    elif found.takes_client_documents and origin.startswith("https://"):
        client, slug = Client(origin + CLIENT_DOCUMENT_PATH), DOCUMENT_READERS
    else:
        slug = digest(found.provider.issuer)[:32]
        callback = redirect_uri(origin, slug)
        if known and _is_usable(known, found, callback):
            client = known.client
        else:
            client = register(requests, found, callback)
            _remember(state, upstream, found, callback, client)
    return found.provider, client, slug, found.scopes if oauth.scopes is None else oauth.scopes


def _configured_slug(agent: Agent, upstream: str, environment: str) -> str | None:
    """Of an agent's providers that may not send `iss`, only the first has the default redirect URI."""

    def host(name: str) -> str:
        return urlsplit(agent.oauth(name, environment).token_url or agent.audience(name, environment)).netloc

    oauth = agent.oauth_upstreams[upstream]
    if oauth.own_callback is not None or oauth.sends_iss:
        return host(upstream) if oauth.own_callback else None
    in_doubt = [
        name
        for name, each in agent.oauth_upstreams.items()
        if each.client_id and not (each.sends_iss or each.own_callback)
    ]
    first = next(
        (name for name in in_doubt if agent.oauth_upstreams[name].own_callback is False), in_doubt[0]
    )
    return None if host(upstream) == host(first) else host(upstream)


def _mcp_server(agent: Agent, upstream: str, environment: str) -> str | None:
    """Its URL, if the upstream is one. MCP has a client name that to any provider, however it was found."""
    if not any(tool.mcp and agent.connection_used_by(name) == upstream for name, tool in agent.tools.items()):
        return None
    url = with_variables(agent.upstreams[upstream].url, agent.environments[environment]).partition("?")[0]
    # A path that is filled in for each call may hold a secret.
    return agent.audience(upstream, environment) if "{" in url else url


def forget_registration(state: ScopeState, upstream: str, client: Client) -> None:
    """For a client that its provider no longer knows."""
    known, address = _registration(state, upstream), state.at.secret(REGISTRATION + upstream)
    if known and known.client.id == client.id:
        state.store.secrets.unset(address, state.reads.find(address))


def has_reusable_tokens(state: ScopeState, upstream: str, grant: Grant) -> bool:
    """What other grants at its provider have shown, for one that has never been renewed."""
    known = _registration(state, upstream)
    return known is not None and known.issuer == grant.provider.issuer and known.has_reusable_tokens


def learn_from_renewal(state: ScopeState, upstream: str, grant: Grant) -> None:
    issuer, is_reusable = grant.provider.issuer, bool(grant.is_reusable)
    known = _registration(state, upstream) or _Registration(grant.binding, issuer, "", grant.client, 0)
    if known.issuer == issuer and known.has_reusable_tokens != is_reusable:
        _store(state, upstream, structs.replace(known, has_reusable_tokens=is_reusable))


def _is_usable(known: _Registration, found: Discovered, callback: str) -> bool:
    is_recent = time.time() < known.made_at + _REGISTRATION_SECONDS
    return is_recent and (known.issuer, known.callback) == (found.provider.issuer, callback)


def _registration(state: ScopeState, upstream: str) -> _Registration | None:
    stored = state.stored_secret(REGISTRATION + upstream)
    text = state.store.secrets.reveal(stored) if stored else None
    known = json.decode(text, type=_Registration) if text else None
    if known and known.binding == state.snapshot.binding(upstream, state.scope.environment):
        return known
    return None


def _remember(state: ScopeState, upstream: str, found: Discovered, callback: str, client: Client) -> None:
    """Of two that register at once, one is remembered. Both work, since a grant holds its own client."""
    binding = state.snapshot.binding(upstream, state.scope.environment)
    _store(state, upstream, _Registration(binding, found.provider.issuer, callback, client, time.time()))


def _store(state: ScopeState, upstream: str, registration: _Registration) -> None:
    text = json.encode(registration).decode()
    secret = state.store.secrets.seal(state.at, REGISTRATION + upstream, text, version=None)
    state.store.secrets.replace(state.reads.find(secret.address), secret)
