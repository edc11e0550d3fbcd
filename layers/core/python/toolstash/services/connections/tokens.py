"""A run's access token: sent while it lasts, renewed one at a time, and explained when there is none."""

import time
from collections.abc import Callable
from dataclasses import replace

from toolstash.definitions.oauth import CONNECTION
from toolstash.protocol.replies import NOT_CONNECTED, CallError
from toolstash.rules.basis import SECRET
from toolstash.rules.lifetimes import token_renewal
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.runners.http.urls import with_query
from toolstash.runners.oauth.provider import Denied, Tokens
from toolstash.services import telemetry
from toolstash.services.call import Call
from toolstash.services.connections.grants import ENDED, LOST, REFUSED, SPENDING, Connection, connection_of
from toolstash.services.connections.links import new_link
from toolstash.services.connections.renewals import RENEWING_SECONDS, SHORTEST_RENEWAL, Renewal
from toolstash.services.retries import until

_GIVE_LINK = "Give the user the link in `connect_url`, and call again when they have connected their account."
_GIVE_LINK_AND_CONFIRM = (
    "Give the user the link in `connect_url`. It ends in a code. "
    "When they give you that, pass it to confirm_connection and call again."
)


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
        if not self._is_usable(connection) or _is_due(connection):
            before_renewing(RENEWING_SECONDS)
        if not self._is_usable(connection):
            connection = self._await_renewal()
        elif _is_due(connection):
            connection = self._renewed_if_possible(connection)
        self._sent = connection
        return connection.grant.tokens.access

    def reject(self) -> bool:
        """After a 401: have the token renewed. False if it can't be."""
        assert self._sent
        self._rejected = self._sent.grant.tokens.access
        return self._sent.refresh_token is not None

    def explained(self, outcome: Outcome) -> Outcome:
        """Where connecting again would mend the upstream's refusal, the outcome says so."""
        if outcome.error and not outcome.unsettled:
            # The tool has run, so a store that can't keep a link mustn't make it seem that it hasn't.
            with telemetry.tolerating_store_trouble("making a link"):
                return replace(outcome, error=self._explained(outcome.error, outcome.scopes_needed))
        elif not outcome.error and self._sent and self._sent.stored.note == REFUSED:
            with telemetry.tolerating_store_trouble("noting that a connection works"):
                self._call.store.secrets.put_note(self._sent.stored, self._sent.stored.with_note(None))
        return outcome

    def _explained(self, error: CallError, needed: list[str] | None) -> CallError:
        assert self._sent
        stored, status = self._sent.stored, error.status
        # An MCP server refuses a renewed token too when it has moved to another provider.
        may_have_moved = self._rejected and self._oauth.is_discovered
        if status == 401 and (may_have_moved or not self._sent.refresh_token):
            if stored.note != SPENDING:
                note = ENDED if stored.note == LOST else REFUSED
                self._call.store.secrets.put_note(stored, stored.with_note(note, drops_results=True))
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
        withheld = [scope for scope in needed or () if scope not in grant.scopes]
        if listed is None:
            return withheld
        return [scope for scope in listed if scope in withheld or scope not in grant.asked]

    def _connection(self) -> Connection:
        connection = connection_of(self._state, self._upstream)
        if connection is None:
            raise CallFailed.of(self._not_connected("is not connected"))
        self._mark(connection.grant.tokens)
        if connection.is_over:
            raise CallFailed.of(self._not_connected("was connected, but that has expired or been revoked"))
        return connection

    def _is_usable(self, connection: Connection) -> bool:
        return not connection.grant.has_expired and connection.grant.tokens.access != self._rejected

    def _renewed_if_possible(self, connection: Connection) -> Connection:
        """A token that is still good waits for no other caller, and for no provider that is down."""
        try:
            with telemetry.tolerating_store_trouble("renewing a connection"):
                connection = self._renewed(connection) or connection
        except CallFailed:
            connection = self._connection()
            if not self._is_usable(connection):
                raise
        return connection if self._is_usable(connection) else self._await_renewal()

    def _await_renewal(self) -> Connection:
        for _ in until(self._call.deadline - SHORTEST_RENEWAL):
            connection = self._latest()
            if self._is_usable(connection):
                return connection
            if not connection.refresh_token:
                raise CallFailed.of(self._not_connected("no longer accepts its token"))
            if renewed := self._renewed(connection):
                return renewed
        raise CallFailed("timeout", f"No time was left to renew the connection to `{self._upstream}`.")

    def _renewed(self, seen: Connection) -> Connection | None:
        """None if another caller is renewing it, or has changed it."""
        try:
            renewed = Renewal(self._call, self._upstream, is_needed=not self._is_usable(seen)).of(seen)
        except CallFailed as failed:
            raise self._not_renewed(failed) from None
        if renewed:
            self._mark(renewed.grant.tokens)
            self._call.effects.inherit({SECRET + self._name: renewed.stored.version})
        return renewed

    def _not_renewed(self, failed: CallFailed) -> CallFailed:
        if not self._latest().refresh_token:
            return CallFailed.of(self._not_connected("was connected, but its renewal was never answered"))
        why = f"The connection to `{self._upstream}` could not be renewed. {failed.failure.message}"
        if not isinstance(failed, Denied):
            return CallFailed(failed.failure.code, f"{why} It is still connected, so try again later.")
        if failed.error == "invalid_client":
            return CallFailed("oauth_failed", f"{why} Check the upstream's `client_id` and `client_secret`.")
        return CallFailed.of(
            self._not_connected(f"was connected, but its provider won't renew that ({failed.error})")
        )

    def _latest(self) -> Connection:
        self._state.reads.read_again([self._address])
        return self._connection()

    def _mark(self, tokens: Tokens) -> None:
        for token in filter(None, (tokens.access, tokens.refresh)):
            self._call.context.sensitive.mark_secrets({self._name: token})

    def _not_connected(self, why: str, lacking: list[str] | None = None) -> CallError:
        per, origin, url = self._oauth.per, self._call.context.requester.origin, None
        problem = f"The service `{self._upstream}` {why}."
        if not origin:
            # It is fetched ahead, so nobody would see a link.
            return CallError(NOT_CONNECTED, problem)
        if lacking and self._oauth.scopes is None and (per != "person" or self._oauth.start_url):
            # Such a connection is begun with `connect`, whose link knows nothing of this call.
            advice = "The agent's owner must list all that it needs in the upstream's `oauth.scopes`."
        elif per != "person":
            command = f"toolstash connect {self._upstream}"
            advice = f"Someone who may set this {per}'s secrets must connect it: `{command}`."
        else:
            url = self._link(origin, lacking or [])
            advice = _GIVE_LINK if self._oauth.return_url else _GIVE_LINK_AND_CONFIRM
        return CallError(NOT_CONNECTED, f"{problem} {advice}", connect_url=url)

    def _link(self, origin: str, lacking: list[str]) -> str:
        if self._oauth.start_url:
            # Others may see what a call gives. The app knows who opens this, and makes that person a link.
            return with_query(self._oauth.start_url, [("upstream", self._upstream)])
        # The new connection replaces the old, so it must be able to do all that the old one could.
        known = connection_of(self._state, self._upstream) if self._oauth.scopes is None else None
        scopes = [*(known.grant.asked if known else ()), *lacking]
        return new_link(self._call.store, self._state.at, self._upstream, origin, scopes)


def _is_due(connection: Connection) -> bool:
    tokens = connection.grant.tokens
    if tokens.expires_at is None or not connection.refresh_token:
        return False
    return time.time() >= token_renewal(tokens.issued_at, tokens.expires_at)
