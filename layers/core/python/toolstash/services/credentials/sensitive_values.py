"""The values that must be redacted: marked where they enter a call, and read from the store once."""

import threading
from collections.abc import Iterable, Iterator

from msgspec import Struct, field

from toolstash.definitions.jsontext import Json
from toolstash.rules.credential_parts import sensitive_parts, sent_parts
from toolstash.rules.redaction import Redactor
from toolstash.rules.snapshots import Snapshot
from toolstash.services.scope_state import ScopeState
from toolstash.services.telemetry import tolerating_store_trouble

# A secret that is shorter can't be told from data even as a word. None can be set any more.
_SHORTEST_WORD = 4


class SensitiveValues(Struct):
    """Those of one top-level call and every call below it. Safe from any thread."""

    _secrets: set[str] = field(default_factory=set)
    _tokens: set[str] = field(default_factory=set)
    # A result may show these, if its tool returns them. An error or a log line may not.
    _hidden: list[Json] = field(default_factory=list)
    _redactor: Redactor | None = None
    _is_loaded: bool = False
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def mark_secrets(self, values: Iterable[str]) -> None:
        self._add(self._secrets, [value for value in values if len(value.strip()) >= _SHORTEST_WORD])

    def mark_credential(
        self, snapshot: Snapshot, cache: str, content: Json, also_sent: Iterable[str] = ()
    ) -> None:
        """`also_sent` has JSON Pointers to parts that a request carries, beside those in the definition."""
        self._add(self._tokens, sensitive_parts(content, [*snapshot.sent_pointers[cache], *also_sent]))

    def mark_tokens_in(self, reply: Json) -> None:
        """For a reply on the way to a credential."""
        self._add(self._tokens, sensitive_parts(reply))

    def mark_hidden(self, content: Json) -> None:
        with self._lock:
            self._hidden.append(content)

    def load(self, state: ScopeState) -> bool:
        """Mark the scope's secrets and credentials, since any upstream may echo any. False on failure."""
        with self._lock, tolerating_store_trouble("reading what to redact"):
            if not self._is_loaded:
                state.reads.fetch(state.at.sensitive())
                self.mark_secrets(secrets_of(state))
                for cache in state.snapshot.credentials:
                    stored = state.stored_value(cache)
                    for content in state.store.values.credentials(stored) if stored else ():
                        self.mark_credential(state.snapshot, cache, content)
                self._is_loaded = True
        return self._is_loaded

    def redactor(self) -> Redactor:
        with self._lock:
            self._redactor = self._redactor or Redactor(self._tokens, words=self._secrets)
            return self._redactor

    def hidden_redactor(self) -> Redactor:
        with self._lock:
            return Redactor((), words=set(sent_parts(self._hidden)))

    def _add(self, known: set[str], values: list[str]) -> None:
        with self._lock:
            if not known.issuperset(values):
                known.update(values)
                self._redactor = None


def secrets_of(state: ScopeState) -> Iterator[str]:
    for name, secret in state.snapshot.secrets.items():
        stored = state.stored_secret(name) if secret.redact else None
        if stored and (value := state.store.secrets.reveal(stored)):
            yield value
