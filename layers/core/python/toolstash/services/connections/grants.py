"""What a provider has granted, kept as a secret of the scope.

So results depend on it, and it is sealed, redacted, erased and deleted as any secret is.
"""

import time
from typing import Literal, TypeAlias

from msgspec import Struct, json, structs

from toolstash.definitions.oauth import CONNECTION
from toolstash.definitions.templates import Reference
from toolstash.runners.oauth.provider import Client, Provider, Tokens
from toolstash.services.credentials.jwts import fixed_value
from toolstash.services.scope_state import ScopeState
from toolstash.store.secrets import StoredSecret

State: TypeAlias = Literal["connected", "expired", "not_connected"]
# A secret's `note`: its refresh token is on the way to the provider; or no answer to that ever came.
SPENDING, LOST = "spending", "lost"
# Its tokens were refused when last tried, which may pass; or its grant has ended for good.
REFUSED, ENDED = "refused", "ended"


class Grant(Struct, frozen=True, omit_defaults=True):
    # The upstream's `Agent.binding` at the time of the consent. The tokens serve no other.
    binding: str
    provider: Provider
    # Without its secret, where that is one of the agent's own.
    client: Client
    asked: list[str]
    tokens: Tokens
    connected_at: float
    # Whether the last renewal kept the refresh token, which can then be used more than once.
    is_reusable: bool | None = None

    @property
    def scopes(self) -> list[str]:
        return self.tokens.scopes or self.asked

    @property
    def has_expired(self) -> bool:
        return self.tokens.expires_at is not None and time.time() >= self.tokens.expires_at

    def as_text(self) -> str:
        return json.encode(self).decode()


class Connection(Struct, frozen=True):
    """A grant, and the item that it was read from."""

    stored: StoredSecret
    grant: Grant

    @property
    def refresh_token(self) -> str | None:
        """None too for one that must not be sent again."""
        return None if self.stored.note in (LOST, ENDED) else self.grant.tokens.refresh

    @property
    def is_over(self) -> bool:
        return self.stored.note == ENDED or (self.grant.has_expired and not self.refresh_token)

    @property
    def state(self) -> State:
        return "expired" if self.is_over or self.stored.note == REFUSED else "connected"


def connection_of(state: ScopeState, upstream: str) -> Connection | None:
    """None also for one that was made while the upstream had another host, provider or client."""
    stored = state.stored_secret(CONNECTION + upstream)
    text = state.store.secrets.reveal(stored) if stored else None
    if not (stored and text):
        return None
    grant = json.decode(text, type=Grant)
    if grant.binding != state.snapshot.binding(upstream, state.scope.environment):
        return None
    return Connection(stored, grant)


def with_own_secret(state: ScopeState, upstream: str, client: Client) -> Client:
    """A configured client's secret is read each time, so that it can be changed without reconnecting."""
    oauth = state.snapshot.oauth(upstream, state.scope.environment)
    if not oauth.secret_name:
        return client
    secret = fixed_value(state, Reference("secret", oauth.secret_name)).strip()
    return structs.replace(client, secret=secret, auth=oauth.client_auth or client.auth)
