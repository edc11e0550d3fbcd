"""What must be redacted: every secret and credential of the scope, whichever tool sent it upstream."""

from collections.abc import Iterator

from toolstash.rules.redaction import sensitive_parts
from toolstash.services.facts import Facts
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.items import Address


def addresses(facts: Facts) -> Iterator[Address]:
    yield from map(facts.secret_address, facts.snapshot.secrets)
    yield from map(facts.value_address, facts.snapshot.credentials)


def secrets_of(facts: Facts) -> Iterator[str]:
    for name, secret in facts.snapshot.secrets.items():
        if secret.redact and (stored := facts.stored_secret(name)):
            yield facts.store.secrets.reveal(stored)


def known_sensitive(facts: Facts) -> list[str]:
    """As much as can be read. What a run itself sends is added as it is resolved, and is never missed."""
    found: list[str] = []
    with tolerating_store_trouble("reading what to redact"):
        facts.reading.fetch(addresses(facts))
        found.extend(secrets_of(facts))
        for cache in facts.snapshot.credentials:
            # Even one that has ended here may still be good upstream.
            if (stored := facts.stored_value(cache)) and stored.value:
                found.extend(sensitive_parts(facts.store.payloads.load(stored.value, stored.address)))
    return found
