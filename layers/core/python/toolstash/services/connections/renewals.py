"""Renewing a connection's tokens, one caller at a time.

A refresh token may work only once, and providers take a second use for theft. So it is noted on the item
before it is sent, and one whose answer never came is sent again only where it is known to work again.
"""

import secrets
import time

from msgspec import structs

from toolstash.definitions.oauth import CONNECTION
from toolstash.rules.outcome import CallFailed
from toolstash.runners.net.transport import NoReply
from toolstash.runners.oauth.provider import Denied, Requests, Tokens
from toolstash.services import telemetry
from toolstash.services.call import Call
from toolstash.services.connections import clients, saving
from toolstash.services.connections.grants import (
    ENDED,
    LOST,
    REFUSED,
    SPENDING,
    Connection,
    connection_of,
    with_own_secret,
)
from toolstash.services.retries import until
from toolstash.store.errors import StoreUnavailable
from toolstash.store.secrets import StoredSecret

RENEWING_SECONDS = 20
# With less time than this, a renewal would spend the refresh token and not live to hear of the next.
SHORTEST_RENEWAL = 3
_PROBING_SECONDS = 8
_SAVING_SECONDS = 2
# How long whoever finds a note waits for its end, which a slow holder or a worker may still bring.
_GRACE_SECONDS = 5
# The second is GitHub's.
_DEAD_GRANT = ("invalid_grant", "bad_refresh_token")


class Renewal:
    """One caller's try. What comes of it is in the store, unless it returns a connection or raises."""

    def __init__(self, call: Call, upstream: str, is_needed: bool) -> None:
        """`is_needed` says that the access token no longer serves."""
        self._call, self._state, self._upstream, self._is_needed = call, call.state, upstream, is_needed
        self._address = call.state.at.secret(CONNECTION + upstream)
        # A hasty parent doesn't cut a renewal short, or the new token would be lost.
        self._deadline = min(time.time() + RENEWING_SECONDS, call.context.deadline - _SAVING_SECONDS)

    def of(self, seen: Connection) -> Connection | None:
        """Raises Denied if the provider refuses, and another CallFailed if it can't be asked."""
        locks, owner = self._call.store.locks, secrets.token_hex(8)
        lapses = time.time() + RENEWING_SECONDS - _GRACE_SECONDS
        if not (self._has_time() and locks.acquire(self._address, owner, lapses)):
            return None
        try:
            connection = self._read()
            if not (connection and connection.refresh_token and connection.grant.tokens == seen.grant.tokens):
                return None
            if connection.stored.note == SPENDING:
                self._await_ending(connection)
                return None
            return self._renewed(connection, connection.refresh_token)
        finally:
            with telemetry.tolerating_store_trouble("releasing a lock"):
                locks.release(self._address, owner)

    def _renewed(self, connection: Connection, refresh_token: str) -> Connection | None:
        grant, allowed = connection.grant, self._call.context.runtime.allowed_networks
        client = with_own_secret(self._state, self._upstream, grant.client)
        if not grant.is_reusable:
            # A provider that has fallen silent would leave the token in doubt, so it isn't sent one.
            Requests(allowed, min(time.time() + _PROBING_SECONDS, self._deadline)).probe(grant.provider)
        held = self._hold(connection.stored)
        if held is None:
            return None
        try:
            if not self._has_time():
                raise CallFailed("timeout", "No time was left to ask the provider.")
            tokens = Requests(allowed, self._deadline).renew(grant.provider, client, refresh_token)
        except NoReply:
            self._settle_doubt(Connection(held, grant))
            raise
        except Denied as denied:
            saving.save(self._call, held, self._after_denial(connection, denied.error))
            raise
        except CallFailed:
            saving.save(self._call, held, held.with_note(connection.stored.note))
            raise
        return self._keep(Connection(held, grant), tokens)

    def _hold(self, stored: StoredSecret) -> StoredSecret | None:
        held = stored.with_note(SPENDING)
        try:
            return held if self._call.store.secrets.put_note(stored, held) else None
        except StoreUnavailable:
            # The note may have landed all the same, for a token that was never sent.
            saving.save(self._call, held, held.with_note(stored.note))
            raise

    def _keep(self, before: Connection, tokens: Tokens) -> Connection | None:
        old = before.grant.tokens
        kept = structs.replace(
            tokens, refresh=tokens.refresh or old.refresh, scopes=tokens.scopes or old.scopes
        )
        grant = structs.replace(before.grant, tokens=kept, is_reusable=kept.refresh == old.refresh)
        ending = self._call.store.secrets.resealed(before.stored, grant.as_text())
        if not saving.save(self._call, before.stored, ending):
            return None
        if grant.is_reusable != before.grant.is_reusable:
            with telemetry.tolerating_store_trouble("noting how a provider renews"):
                clients.learn_from_renewal(self._state, self._upstream, grant)
        return Connection(ending, grant)

    def _after_denial(self, connection: Connection, error: str) -> StoredSecret:
        """Only the provider's word that the grant or a registered client is gone ends a connection."""
        stored = connection.stored
        if error == "invalid_client":
            if self._state.snapshot.oauth_upstreams[self._upstream].client_id:
                return stored.with_note(stored.note)
            with telemetry.tolerating_store_trouble("forgetting a client"):
                clients.forget_registration(self._state, self._upstream, connection.grant.client)
        elif error not in _DEAD_GRANT:
            return stored.with_note(REFUSED if self._is_needed else None, drops_results=True)
        return stored.with_note(ENDED, drops_results=True)

    def _await_ending(self, connection: Connection) -> None:
        """The last holder has died, is slow, or couldn't reach the store."""
        patience = 0 if connection.grant.is_reusable else _GRACE_SECONDS
        for _ in until(min(time.time() + patience, self._deadline)):
            latest = self._read()
            if not (latest and latest.stored.serial == connection.stored.serial):
                return
        self._settle_doubt(connection)

    def _settle_doubt(self, connection: Connection) -> None:
        """For a refresh token that may have been spent. It counts as lost, unless it works more than once."""
        held, grant = connection.stored, connection.grant
        is_reusable = grant.is_reusable
        if is_reusable is None:
            is_reusable = clients.has_reusable_tokens(self._state, self._upstream, grant)
        if is_reusable:
            noted = held.with_note(None)
        else:
            noted = held.with_note(LOST)
            # So that an ending which comes even later still takes its place.
            noted.serial = held.serial
        self._call.store.secrets.put_note(held, noted)

    def _read(self) -> Connection | None:
        self._state.reads.read_again([self._address])
        return connection_of(self._state, self._upstream)

    def _has_time(self) -> bool:
        return time.time() + SHORTEST_RENEWAL <= self._deadline
