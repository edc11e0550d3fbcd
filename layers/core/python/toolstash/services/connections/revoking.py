"""Telling providers that connections have been forgotten. One that is down keeps nobody connected."""

import time
from contextlib import suppress
from typing import NamedTuple

from toolstash.rules.outcome import CallFailed
from toolstash.runners.oauth.provider import Client, Requests, Tokens
from toolstash.services.connections.grants import connection_of, with_own_secret
from toolstash.services.runtime import Runtime
from toolstash.services.scope_state import ScopeState

# For all the providers together.
_REVOKING_SECONDS = 5


class Revocation(NamedTuple):
    url: str
    client: Client
    tokens: Tokens


def revocations(state: ScopeState, upstreams: list[str]) -> list[Revocation]:
    """For those that can be revoked. They are read before the connections are deleted."""
    found = []
    for upstream in upstreams:
        connection = connection_of(state, upstream)
        if connection and (url := connection.grant.provider.revoke_url):
            with suppress(CallFailed):
                client = with_own_secret(state, upstream, connection.grant.client)
                found.append(Revocation(url, client, connection.grant.tokens))
    return found


def revoke(runtime: Runtime, wanted: list[Revocation]) -> int:
    """How many the providers have confirmed."""
    requests, revoked = Requests(runtime.allowed_networks, time.time() + _REVOKING_SECONDS), 0
    for revocation in wanted:
        with suppress(CallFailed):
            revoked += requests.revoke(*revocation)
    return revoked
