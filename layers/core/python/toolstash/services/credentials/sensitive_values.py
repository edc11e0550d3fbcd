"""What must be redacted: every secret and credential of the scope, whichever tool sent it upstream."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from toolstash.definitions.jsontext import Json, as_text
from toolstash.definitions.templates import Reference
from toolstash.rules.redaction import sensitive_parts
from toolstash.rules.snapshots import Snapshot
from toolstash.services.scope_state import ScopeState, Value
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.items import Address
from toolstash.store.vault import Unreadable

_AUTHORIZING_NAME = re.compile(r"authoriz|auth\b|cookie|password|token|secret|key", re.IGNORECASE)


def addresses(facts: ScopeState) -> Iterator[Address]:
    yield from map(facts.secret_address, facts.snapshot.secrets)
    yield from map(facts.value_address, facts.snapshot.credentials)


def secrets_of(facts: ScopeState) -> Iterator[str]:
    for name, secret in facts.snapshot.secrets.items():
        stored = facts.stored_secret(name) if secret.redact else None
        if stored and (value := facts.store.secrets.reveal(stored)):
            yield value


def known_sensitive(facts: ScopeState) -> list[str]:
    """As much as can be read. What a run itself sends is in `sent_by`, and is never missed."""
    found: list[str] = []
    with tolerating_store_trouble("reading what to redact"):
        facts.reads.fetch(addresses(facts))
        found.extend(secrets_of(facts))
        for cache in facts.snapshot.credentials:
            # Even one that has ended here may still be good upstream.
            if (stored := facts.stored_value(cache)) and stored.value:
                with suppress(Unreadable):
                    found.extend(sensitive_parts(facts.store.payloads.load(stored.value, stored.address)))
    return found


def sent_by(
    snapshot: Snapshot, tool: str, resolved: Mapping[Reference, Json], cached: Mapping[str, Value]
) -> Iterator[str]:
    """The secrets and credentials among what was resolved for a run."""
    for cache in cached.keys() & snapshot.credentials:
        yield from sensitive_parts(cached[cache].content)
    for reference, value in resolved.items():
        if reference.kind == "secret":
            if snapshot.secrets[reference.name].redact:
                yield value
        elif _authorizes(snapshot, tool, reference):
            yield as_text(value)


def _authorizes(snapshot: Snapshot, tool: str, reference: Reference) -> bool:
    """What goes in a header or member that is named for a token is one, whatever the reply called it."""
    return any(
        reference in parts and _AUTHORIZING_NAME.search(str(place[-1]))
        for place, parts in snapshot.parsed_templates(tool)
    )
