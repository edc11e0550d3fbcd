"""An OpenID provider's signing keys: fetched through the address guard, and seldom."""

import math
import threading
import time
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from jwt import PyJWK, PyJWTError

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonError, JsonObject, parse_strictly
from toolstash.definitions.sign_in import is_secure_url
from toolstash.rules.outcome import CallFailed
from toolstash.runners.net.addresses import Networks
from toolstash.runners.net.transport import Request, exchange
from toolstash.services import telemetry
from toolstash.services.errors import IssuerUnavailable
from toolstash.services.runtime import Runtime

# A key that the issuer has withdrawn works for this long at most, while the issuer answers.
FRESH_SECONDS = 600
# While it doesn't, the keys that it last gave are good for this long.
USABLE_SECONDS = limits.DAY
# The least time between two fetches: for a key that we lack, and to renew one that we have.
MISSING_KEY_PAUSE = 10
RENEWAL_PAUSE = 60
_FETCH_SECONDS = 5


class _BadDocument(Exception):
    pass


class IssuerKeys:
    """What one instance knows of one issuer."""

    def __init__(self, issuer: str, allowed: Networks) -> None:
        self._issuer, self._allowed = issuer, allowed
        self._keys: list[JsonObject] = []
        self._fetched_at = self._tried_at = -math.inf
        self._failure: str | None = None
        self._lock = threading.Lock()

    def known(self, key_id: str | None, algorithm: str) -> list[PyJWK]:
        """The keys that may have made such a signature. Sends no request."""
        if time.time() - self._fetched_at > USABLE_SECONDS:
            return []
        named = (key for key in self._keys if key_id is None or key.get("kid") == key_id)
        return [usable for key in named if (usable := _for_algorithm(key, algorithm))]

    def current(self, key_id: str | None, algorithm: str) -> list[PyJWK]:
        """As `known`, after a fetch if one is due. Raises IssuerUnavailable."""
        with self._lock:
            found, now = self.known(key_id, algorithm), time.time()
            is_wanted = not found or now - self._fetched_at > FRESH_SECONDS
            pause = RENEWAL_PAUSE if found else MISSING_KEY_PAUSE
            if is_wanted and now - self._tried_at >= pause:
                self._refresh()
                found = self.known(key_id, algorithm)
            if not found and self._failure:
                raise IssuerUnavailable(f"The issuer's keys could not be fetched: {self._failure}")
            return found

    def _refresh(self) -> None:
        try:
            self._keys = self._fetch(time.time() + _FETCH_SECONDS)
            self._fetched_at, self._failure = time.time(), None
        except (CallFailed, _BadDocument) as error:
            self._failure = error.failure.message if isinstance(error, CallFailed) else str(error)
            telemetry.logger().warning("issuer's keys not fetched", issuer=self._issuer, cause=self._failure)
        finally:
            self._tried_at = time.time()

    def _fetch(self, deadline: float) -> list[JsonObject]:
        configuration = self._configuration(deadline)
        if (named := configuration.get("issuer")) != self._issuer:
            raise _BadDocument(f"Its configuration names another issuer, {str(named)[:200]!r}.")
        if not (isinstance(url := configuration.get("jwks_uri", ""), str) and is_secure_url(url)):
            raise _BadDocument("Its configuration has no `jwks_uri` that starts with https://.")
        if not isinstance(keys := self._get("key set", url, deadline).get("keys"), list):
            raise _BadDocument("Its key set has no list of `keys`.")
        return [key for key in keys if isinstance(key, dict) and key.get("use", "sig") == "sig"]

    def _configuration(self, deadline: float) -> JsonObject:
        """OpenID Connect's, or else RFC 8414's, whose name goes before the issuer's path."""
        issuer = self._issuer.rstrip("/")
        try:
            return self._get("configuration", f"{issuer}/.well-known/openid-configuration", deadline)
        except _BadDocument:
            parts = urlsplit(issuer)
            url = parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}").geturl()
            with suppress(_BadDocument):
                return self._get("configuration", url, deadline)
            raise

    def _get(self, what: str, url: str, deadline: float) -> JsonObject:
        reply = exchange(Request("GET", url, {}, None, repeatable=True), self._allowed, deadline)
        if not reply.ok:
            raise _BadDocument(f"The request for its {what} got HTTP {reply.status}.")
        try:
            document = parse_strictly(reply.body, limits.ARGUMENT_DEPTH)
        except JsonError:
            document = None
        if not isinstance(document, dict):
            raise _BadDocument(f"Its {what} is not a JSON object.")
        return document


@lru_cache(maxsize=1024)
def keys_of(runtime: Runtime, issuer: str) -> IssuerKeys:
    return IssuerKeys(issuer, runtime.allowed_networks)


def _for_algorithm(key: JsonObject, algorithm: str) -> PyJWK | None:
    """None for a key that is damaged, or is for another algorithm. Entra's keys name none."""
    if key.get("alg", algorithm) != algorithm:
        return None
    try:
        return PyJWK(key, algorithm)
    except (PyJWTError, ValueError, TypeError):
        return None
