"""The values that must be redacted: marked where they enter a call, and read from the store once."""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from toolstash.definitions.jsontext import Json, as_text
from toolstash.definitions.templates import Reference
from toolstash.rules.redaction import Redactor, sensitive_parts
from toolstash.rules.snapshots import Snapshot
from toolstash.services.scope_state import ScopeState
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.errors import Unreadable

_AUTHORIZING_NAME = re.compile(r"authoriz|auth\b|cookie|password|token|secret|key", re.IGNORECASE)


@dataclass
class SensitiveValues:
    """Those of one top-level call and every call below it. Safe from any thread."""

    _values: set[str] = field(default_factory=set)
    _redactor: Redactor | None = None
    _is_loaded: bool = False
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def mark(self, values: Iterable[str]) -> None:
        with self._lock:
            for value in values:
                if value not in self._values:
                    self._values.add(value)
                    self._redactor = None

    def mark_credential(self, content: Json) -> None:
        self.mark(sensitive_parts(content))

    def mark_sent(self, snapshot: Snapshot, tool: str, reference: Reference, value: Json) -> None:
        """Mark a reference's value, if it is a secret, or a part of a credential that goes out as a token."""
        if reference.kind == "secret":
            self.mark([value] if snapshot.secrets[reference.name].redact else [])
        elif snapshot.is_confidential(reference) and _authorizes(snapshot, tool, reference):
            self.mark([as_text(value)])

    def load(self, state: ScopeState) -> None:
        """Mark every secret and credential of the scope, since any tool's upstream may echo any of them."""
        with self._lock, tolerating_store_trouble("reading what to redact"):
            if not self._is_loaded:
                state.reads.fetch(state.at.sensitive())
                self.mark(secrets_of(state))
                for cache in state.snapshot.credentials:
                    # Even one that has ended here may still be good upstream.
                    if (stored := state.stored_value(cache)) and stored.value:
                        with suppress(Unreadable):
                            self.mark_credential(state.store.values.load(stored).content)
                self._is_loaded = True

    def redactor(self) -> Redactor:
        with self._lock:
            self._redactor = self._redactor or Redactor(self._values)
            return self._redactor


def secrets_of(state: ScopeState) -> Iterator[str]:
    for name, secret in state.snapshot.secrets.items():
        stored = state.stored_secret(name) if secret.redact else None
        if stored and (value := state.store.secrets.reveal(stored)):
            yield value


def _authorizes(snapshot: Snapshot, tool: str, reference: Reference) -> bool:
    return any(
        reference in parts and _AUTHORIZING_NAME.search(str(place[-1]))
        for place, parts in snapshot.parsed_templates(tool)
    )
