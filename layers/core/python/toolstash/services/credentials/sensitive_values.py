"""The values that must be redacted: marked where they enter a call, and read from the store once."""

import threading
from collections.abc import Iterable, Mapping
from functools import partial

from msgspec import Struct, field, json

from toolstash.definitions.jsontext import Json
from toolstash.definitions.oauth import CONNECTION
from toolstash.rules.credential_parts import sensitive_parts, sent_parts
from toolstash.rules.redaction import Redactor
from toolstash.rules.snapshots import Snapshot
from toolstash.services.scope_state import ScopeState
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.secrets import StoredSecret

# A secret that is shorter can't be told from data even as a word. None can be set any more.
_SHORTEST_WORD = 4


class SensitiveValues(Struct):
    """Those of one top-level call and every call below it. Safe from any thread."""

    # By value, the name of its secret or cache.
    _secrets: dict[str, str] = field(default_factory=dict)
    _tokens: dict[str, str] = field(default_factory=dict)
    # A result may show these, if its tool returns them. An error or a log line may not.
    _hidden: list[tuple[str, Json]] = field(default_factory=list)
    _redactor: Redactor | None = None
    _is_loaded: bool = False
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def mark_secrets(self, by_name: Mapping[str, str]) -> None:
        self._mark_secrets(by_name.items())

    def mark_credential(
        self, snapshot: Snapshot, cache: str, content: Json, also_sent: Iterable[str] = ()
    ) -> None:
        """`also_sent` has JSON Pointers to parts that a request carries, beside those in the definition."""
        self._add(self._tokens, cache, sensitive_parts(content, [*snapshot.sent_pointers[cache], *also_sent]))

    def mark_tokens_in(self, name: str, reply: Json) -> None:
        """For a reply on the way to a credential."""
        self._add(self._tokens, name, sensitive_parts(reply))

    def mark_hidden(self, name: str, content: Json) -> None:
        with self._lock:
            self._hidden.append((name, content))

    def load(self, state: ScopeState) -> bool:
        """Mark the scope's secrets and credentials, since any upstream may echo any. False on failure."""
        snapshot, at = state.snapshot, state.at
        with self._lock, tolerating_store_trouble("reading what to redact"):
            if not self._is_loaded:
                self._mark_secrets(state.reads.once(("secrets", state.scope), partial(secrets_of, state)))
                # Another call of the turn may have renewed these since, so each reads them for itself.
                saved = [name for name in snapshot.unstamped_secrets if name in snapshot.saved_secrets]
                state.reads.fetch([*map(at.secret, saved), *map(at.value, snapshot.credentials)])
                self._mark_secrets(_revealed(state, {name: state.stored_secret(name) for name in saved}))
                for cache in snapshot.credentials:
                    stored = state.stored_value(cache)
                    for content in state.store.values.credentials(stored) if stored else ():
                        self.mark_credential(snapshot, cache, content)
                self._is_loaded = True
        return self._is_loaded

    def redactor(self) -> Redactor:
        with self._lock:
            self._redactor = self._redactor or Redactor(self._tokens, words=self._secrets)
            return self._redactor

    def hidden_redactor(self) -> Redactor:
        with self._lock:
            return Redactor({}, {part: name for name, each in self._hidden for part in sent_parts([each])})

    def _mark_secrets(self, named: Iterable[tuple[str, str]]) -> None:
        for name, value in named:
            if len(value.strip()) >= _SHORTEST_WORD:
                self._add(self._secrets, name, [value])

    def _add(self, known: dict[str, str], name: str, values: list[str]) -> None:
        with self._lock:
            if any(known.get(value) != name for value in values):
                known.update(dict.fromkeys(values, name))
                self._redactor = None


def secrets_of(state: ScopeState) -> list[tuple[str, str]]:
    """The names and values of the scope's secrets that are redacted."""
    state.reads.fetch(state.at.sensitive())
    found = {name: state.stored_secret(name) for name in state.snapshot.unstamped_secrets}
    for names in state.snapshot.stamped_secrets:
        stored = state.store.secrets.under_stamp([state.at.secret(name) for name in names], state.reads)
        found.update(zip(names, stored, strict=True))
    return _revealed(state, found)


def _revealed(state: ScopeState, found: Mapping[str, StoredSecret | None]) -> list[tuple[str, str]]:
    named = []
    for name, stored in found.items():
        values = state.store.secrets.to_redact(stored) if stored else []
        if name.startswith(CONNECTION):
            values = [token for grant in values for token in _tokens_in(grant)]
        named += [(name, value) for value in values]
    return named


def _tokens_in(grant: str) -> list[str]:
    tokens = json.decode(grant)["tokens"]
    return [tokens[kind] for kind in ("access", "refresh") if kind in tokens]
