"""A run's access token: sent while it lasts, renewed one at a time, and explained when there is none."""

import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from msgspec import structs

from toolstash.definitions.oauth import CONNECTION
from toolstash.protocol.replies import NOT_CONNECTED, CallError
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.runners.oauth.provider import Client, Denied, Requests, Tokens
from toolstash.services import telemetry
from toolstash.services.call import Call
from toolstash.services.connections.clients import forget_registration
from toolstash.services.connections.grants import ENDED, SPENDING, Connection, connection_of, with_own_secret
from toolstash.services.connections.links import new_link
from toolstash.services.credentials.refresh_tokens import save_rotated
from toolstash.services.retries import retry_until, until
from toolstash.store.secrets import StoredSecret

_RENEWING_SECONDS = 8
_SAVING_SECONDS = 8
# With less time than this, a renewal would spend the refresh token and not live to hear of the next.
_SHORTEST_RENEWAL = 3
# A token is renewed when a fifth of its life is left, but no earlier than this.
_EARLY_SECONDS = 60
# The second is GitHub's.
_DEAD_GRANT = ("invalid_grant", "bad_refresh_token")


class AccessToken:
    """One run's use of its upstream's connection."""

    def __init__(self, call: Call, upstream: str) -> None:
        self._call, self._state, self._upstream = call, call.state, upstream
        self._name = CONNECTION + upstream
        self._address = call.state.at.secret(self._name)
        self._oauth = call.snapshot.oauth(upstream, call.state.scope.environment)
        self._sent: Connection | None = None
        self._rejected: str | None = None

    def current(self, before_renewing: Callable[[float], None]) -> str:
        """Raises CallFailed. `before_renewing` is told for how many seconds a renewal may go on."""
        connection = self._connection()
        if not self._is_usable(connection) or _is_due(connection.grant.tokens):
            before_renewing(_RENEWING_SECONDS)
        if not self._is_usable(connection):
            connection = self._await_renewal()
        elif _is_due(connection.grant.tokens):
            connection = self._renewed_if_possible(connection)
        self._sent = connection
        return connection.grant.tokens.access

    def reject(self) -> bool:
        """After a 401: have the token renewed. False if it can't be."""
        assert self._sent
        self._rejected = self._sent.grant.tokens.access
        return self._sent.grant.tokens.refresh is not None

    def explained(self, outcome: Outcome) -> Outcome:
        """Where connecting again would mend the upstream's refusal, the outcome says so."""
        if outcome.error and not outcome.unsettled:
            # The tool has run, so a store that can't keep a link mustn't make it seem that it hasn't.
            with telemetry.tolerating_store_trouble("making a link"):
                return replace(outcome, error=self._explained(outcome.error, outcome.scopes_needed))
        return outcome

    def _explained(self, error: CallError, needed: list[str] | None) -> CallError:
        assert self._sent
        grant, status = self._sent.grant, error.status
        if status == 401 and not grant.tokens.refresh:
            self._drop_results(self._sent.stored)
            failure = self._not_connected("no longer accepts its token")
        elif status == 403 and (lacking := self._lacking(needed)):
            failure = self._not_connected(f"needs more permissions ({', '.join(lacking)})", lacking)
        elif status == 403 and needed and self._oauth.scopes is not None:
            advice = f"It needs the scopes {', '.join(needed)}; see the upstream's `oauth.scopes`."
            failure = replace(error, message=f"{error.message} {advice}")
        else:
            return error
        return replace(failure, status=status, body=error.body)

    def _lacking(self, needed: list[str] | None) -> list[str]:
        """Where the upstream lists its scopes, no server can make toolstash ask for others."""
        assert self._sent
        grant, listed = self._sent.grant, self._oauth.scopes
        if listed is None:
            return [scope for scope in needed or () if scope not in grant.scopes]
        withheld = [scope for scope in needed or () if scope not in grant.scopes]
        return [scope for scope in listed if scope in withheld or scope not in grant.asked]

    def _connection(self) -> Connection:
        connection = connection_of(self._state, self._upstream)
        if connection is None:
            raise CallFailed.of(self._not_connected("is not connected"))
        self._mark(connection.grant.tokens)
        if connection.state != "connected":
            raise CallFailed.of(self._not_connected("was connected, but that has expired or been revoked"))
        return connection

    def _is_usable(self, connection: Connection) -> bool:
        return not connection.grant.has_expired and connection.grant.tokens.access != self._rejected

    def _renewed_if_possible(self, connection: Connection) -> Connection:
        """A token that is still good waits for no other caller, and for no provider that is down."""
        try:
            with telemetry.tolerating_store_trouble("renewing a connection"):
                connection = self._renewed_under_lock(connection) or connection
        except CallFailed:
            connection = self._connection()
            if not self._is_usable(connection):
                raise
        return connection if self._is_usable(connection) else self._await_renewal()

    def _await_renewal(self) -> Connection:
        for _ in until(self._call.deadline - _SHORTEST_RENEWAL):
            self._state.reads.read_again([self._address])
            connection = self._connection()
            if self._is_usable(connection):
                return connection
            if renewed := self._renewed_under_lock(connection):
                return renewed
        raise CallFailed("timeout", f"No time was left to renew the connection to `{self._upstream}`.")

    def _renewed_under_lock(self, seen: Connection) -> Connection | None:
        """None if another caller has the lock, or has changed the connection during the renewal."""
        locks, owner, now = self._call.store.locks, secrets.token_hex(8), time.time()
        # A hasty parent doesn't cut a renewal short, or the new token would be lost.
        deadline = min(now + _RENEWING_SECONDS, self._call.context.deadline)
        if deadline < now + _SHORTEST_RENEWAL:
            return None
        if not locks.acquire(self._address, owner, deadline + _SAVING_SECONDS):
            return None
        try:
            self._state.reads.read_again([self._address])
            connection = self._connection()
            if connection.grant.tokens != seen.grant.tokens and self._is_usable(connection):
                return connection
            return self._renewed(connection, deadline)
        finally:
            with telemetry.tolerating_store_trouble("releasing a lock"):
                locks.release(self._address, owner)

    def _renewed(self, connection: Connection, deadline: float) -> Connection | None:
        grant, stored = connection.grant, connection.stored
        if stored.note == SPENDING:
            # The last holder died with the refresh token on its way. A second use is how providers detect a
            # theft, and the token that took its place is lost either way.
            self._end(stored)
            return None
        if grant.tokens.refresh is None:
            return None
        client = with_own_secret(self._state, self._upstream, grant.client)
        # The note is written before the token is sent, so that whoever has the lock next can tell.
        held = stored if grant.is_reusable else self._note(stored, SPENDING)
        if held is None:
            return None
        try:
            requests = Requests(self._call.context.runtime.allowed_networks, deadline)
            tokens = requests.renew(grant.provider, client, grant.tokens.refresh)
        except CallFailed as failed:
            raise self._after_failure(held, client, failed) from None
        self._mark(tokens)
        kept = structs.replace(
            tokens,
            refresh=tokens.refresh or grant.tokens.refresh,
            scopes=tokens.scopes or grant.tokens.scopes,
        )
        grant = structs.replace(grant, tokens=kept, is_reusable=kept.refresh == grant.tokens.refresh)
        saved = save_rotated(self._call, self._name, grant.as_text(), held, time.time() + _SAVING_SECONDS)
        return Connection(saved, grant) if saved else None

    def _after_failure(self, held: StoredSecret, client: Client, failed: CallFailed) -> CallFailed:
        """Only the provider's word that the grant or a registered client is gone ends a connection."""
        error = failed.error if isinstance(failed, Denied) else None
        client_is_gone = error == "invalid_client" and not self._oauth.client_id
        if client_is_gone:
            forget_registration(self._state, self._upstream, client)
        if error in _DEAD_GRANT or client_is_gone:
            self._end(held)
            return CallFailed.of(self._not_connected("was connected, but that has expired or been revoked"))
        if error and error != "invalid_client":
            self._drop_results(held)
            return CallFailed.of(
                self._not_connected(f"was connected, but its provider won't renew that ({error})")
            )
        if held.note == SPENDING:
            self._note(held, None)
        why = f"The connection to `{self._upstream}` could not be renewed. {failed.failure.message}"
        if error == "invalid_client":
            return CallFailed("oauth_failed", f"{why} Check the upstream's `client_id` and `client_secret`.")
        return CallFailed(failed.failure.code, f"{why} It is still connected, so try again later.")

    def _end(self, stored: StoredSecret) -> None:
        """With another version, so that no result outlasts the grant."""
        self._note(stored, ENDED, version=secrets.token_hex(8))

    def _drop_results(self, stored: StoredSecret) -> None:
        """After a refusal that may or may not mean a withdrawn consent. The tokens are tried again."""
        self._note(stored, None, version=secrets.token_hex(8))

    def _note(
        self, stored: StoredSecret, note: str | None, version: str | None = None
    ) -> StoredSecret | None:
        noted = stored.with_note(note, version)
        write = partial(self._call.store.secrets.put_note, stored, noted)
        return noted if retry_until(time.time() + _SAVING_SECONDS, write) else None

    def _mark(self, tokens: Tokens) -> None:
        for token in filter(None, (tokens.access, tokens.refresh)):
            self._call.context.sensitive.mark_secrets({self._name: token})

    def _not_connected(self, why: str, lacking: list[str] | None = None) -> CallError:
        upstream, per = self._upstream, self._oauth.per
        origin = self._call.context.requester.origin
        if not origin:
            # It is fetched ahead, so nobody would see a link.
            return CallError(NOT_CONNECTED, f"The service `{upstream}` {why}.")
        if per != "person":
            advice = (
                f"Someone who may set this {per}'s secrets must connect it: `toolstash connect {upstream}`."
            )
            return CallError(NOT_CONNECTED, f"The service `{upstream}` {why}. {advice}")
        # The new connection replaces the old, so it must be able to do all that the old one could.
        known = connection_of(self._state, upstream) if self._oauth.scopes is None else None
        scopes = [*(known.grant.asked if known else ()), *(lacking or ())]
        url = new_link(self._call.store, self._state.at, upstream, origin, scopes)
        advice = "Give the user the link in `connect_url`"
        if self._oauth.return_url:
            advice += ", and call again when they have connected their account."
        else:
            advice += (
                ". It ends in a code. When they give you that, pass it to confirm_connection and call again."
            )
        return CallError(NOT_CONNECTED, f"The service `{upstream}` {why}. {advice}", connect_url=url)


def _is_due(tokens: Tokens) -> bool:
    if tokens.expires_at is None or tokens.refresh is None:
        return False
    early = min((tokens.expires_at - tokens.issued_at) / 5, _EARLY_SECONDS)
    return time.time() >= tokens.expires_at - early
