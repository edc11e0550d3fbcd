"""The browser's part of connecting: a link leads to the provider, whose callback ends in a code.

Neither request has a key. Whoever has a link can finish it, so that gives nobody anything by itself.
"""

import secrets
import time
from collections.abc import Mapping

from msgspec import Struct, convert, to_builtins

from toolstash.definitions.scope import Scope
from toolstash.runners.oauth.provider import (
    Client,
    Denied,
    OAuthFailed,
    Provider,
    Requests,
    authorization_url,
    denial,
)
from toolstash.services.auth.session import find_agent
from toolstash.services.connections.clients import find_provider, forget_registration, redirect_uri
from toolstash.services.connections.grants import Grant, with_own_secret
from toolstash.services.errors import NotFound
from toolstash.services.runtime import Runtime
from toolstash.services.scope_state import ScopeState
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.consents import Link
from toolstash.store.reads import ReadSet
from toolstash.store.store import Store

_LINK_PATH = "/v1/oauth/connect"
_PROVIDER_SECONDS = 15
# No vowels, so that a code is never a word, and nothing that looks like a digit.
_CODE_LETTERS = "BCDFGHJKMNPQRTVWX"
_CHECK_CLIENT = (
    "Check the upstream's `client_id` and `client_secret`. "
    "If they are right, the provider may want another `client_auth`, such as `post`."
)
_MIXED_UP = "The answer came from another provider than the one that was asked, so it was not used."
_NO_LINK = "This link has been used, or is more than ten minutes old. Ask for a new one."


class _About(Struct, frozen=True):
    agent: str
    uid: str
    scope: Scope
    upstream: str
    binding: str
    # The gateway's own, as the request for the link reached it.
    origin: str
    # Beside those that any connection asks for.
    more_scopes: list[str]


class _Authorization(Struct, frozen=True):
    """What was asked of the provider."""

    provider: Provider
    client: Client
    scopes: list[str]
    verifier: str
    # Of the redirect URI.
    slug: str | None = None


class Consented(Struct, frozen=True):
    agent: str
    upstream: str
    code: str
    return_url: str | None


def new_link(store: Store, at: ScopeAddresses, upstream: str, origin: str, more_scopes: list[str]) -> str:
    """It costs one write, since the provider isn't asked anything until the link is opened."""
    snapshot = at.snapshot
    binding = snapshot.binding(upstream, at.scope.environment)
    about = _About(snapshot.name, snapshot.uid, at.scope, upstream, binding, origin, more_scopes)
    return f"{origin}{_LINK_PATH}?link={store.consents.add_link(at, to_builtins(about))}"


def open_link(runtime: Runtime, link_id: str) -> str:
    """The provider's URL. A link may be opened again until it is finished, since chats fetch previews."""
    consents = runtime.store.consents
    link, about, state = _find(runtime.store, link_id)
    if not link.request:
        provider, client, slug, scopes = find_provider(
            state, about.upstream, _requests(runtime), about.origin
        )
        # Nobody should be asked for a consent that can't be used.
        with_own_secret(state, about.upstream, client)
        scopes = list(dict.fromkeys([*scopes, *about.more_scopes]))
        verifier = secrets.token_urlsafe(48)
        consents.open_link(link, to_builtins(_Authorization(provider, client, scopes, verifier, slug)))
        link, about, state = _find(runtime.store, link_id)
    asked = convert(consents.request_of(link), _Authorization)
    callback = redirect_uri(about.origin, asked.slug)
    return authorization_url(asked.provider, asked.client, asked.scopes, callback, link_id, asked.verifier)


def receive_callback(runtime: Runtime, query: Mapping[str, str], slug: str | None) -> Consented:
    """Redeem the provider's code, and hold the tokens until the scope that asked has confirmed them.

    `slug` is that of the redirect URI to which the request came.
    """
    consents = runtime.store.consents
    link, about, state = _find(runtime.store, query.get("state", ""))
    if not link.request:
        raise NotFound(_NO_LINK)
    asked = convert(consents.request_of(link), _Authorization)
    client = with_own_secret(state, about.upstream, asked.client)
    if not consents.use_link(link):
        raise NotFound(_NO_LINK)
    if slug != asked.slug:
        raise OAuthFailed(_MIXED_UP)
    if not asked.provider.is_sender(query.get("iss")):
        raise OAuthFailed(
            f"{_MIXED_UP} Check `oauth.issuer`: it is what the provider sends as `iss`, if it sends that."
        )
    if "error" in query or not query.get("code"):
        raise denial(dict(query))
    try:
        callback = redirect_uri(about.origin, slug)
        tokens = _requests(runtime).redeem(asked.provider, client, query["code"], asked.verifier, callback)
    except Denied as denied:
        if denied.error != "invalid_client":
            raise
        if state.snapshot.oauth(about.upstream, about.scope.environment).client_id:
            raise OAuthFailed(f"{denied.failure.message} {_CHECK_CLIENT}") from None
        forget_registration(state, about.upstream, client)
        raise
    grant = Grant(about.binding, asked.provider, asked.client, asked.scopes, tokens, time.time())
    # The provider may have taken long enough for the person to be erased.
    find_agent(runtime.store, about.agent)
    code = "-".join("".join(secrets.choice(_CODE_LETTERS) for _ in range(4)) for _ in range(2))
    consents.hold(state.at, about.upstream, {"code": code, "grant": to_builtins(grant)})
    return_url = state.snapshot.oauth(about.upstream, about.scope.environment).return_url
    return Consented(about.agent, about.upstream, code, return_url)


def _find(store: Store, link_id: str) -> tuple[Link, _About, ScopeState]:
    link = store.consents.link(link_id)
    if link is None:
        raise NotFound(_NO_LINK)
    about = convert(link.about, _About)
    snapshot = find_agent(store, about.agent)
    # Only with the agent's definition does the store know who has been erased.
    if not (snapshot and snapshot.uid == about.uid and store.table.screened(link) is link):
        raise NotFound(_NO_LINK)
    upstream, environment = about.upstream, about.scope.environment
    still_exists = upstream in snapshot.oauth_upstreams and environment in snapshot.environments
    if not (still_exists and snapshot.binding(upstream, environment) == about.binding):
        raise NotFound("The service's settings have changed since this link was made. Ask for a new one.")
    return link, about, ScopeState(store, ScopeAddresses(snapshot, about.scope), ReadSet(store.table))


def _requests(runtime: Runtime) -> Requests:
    return Requests(runtime.allowed_networks, time.time() + _PROVIDER_SECONDS)
