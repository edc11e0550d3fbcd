"""Webhooks: a service reports a change of its own, with a signature in place of a key."""

import time
from functools import partial

from toolstash.definitions.scope import DEFAULT, Scope
from toolstash.rules.webhooks import BadSignature, Delivery, records_of, verify
from toolstash.services.auth.session import find_agent
from toolstash.services.errors import NotFound, Unauthenticated
from toolstash.services.pipeline.invalidation import invalidate
from toolstash.services.retries import retry_until
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.secrets import StoredSecret
from toolstash.store.store import Store

# GitHub waits 10 s for a reply, and never sends a failed delivery again. The last try begins within that.
RETRY_SECONDS = 9


def receive(
    store: Store, agent: str, name: str, environment: str | None, account: str | None, delivery: Delivery
) -> list[str] | None:
    """Invalidate what a delivery names. Returns those records, or None for an undeclared change."""
    attempt = partial(_receive, store, agent, name, environment, account, delivery)
    return retry_until(time.time() + RETRY_SECONDS, attempt)


def _receive(
    store: Store, agent: str, name: str, environment: str | None, account: str | None, delivery: Delivery
) -> list[str] | None:
    snapshot = find_agent(store, agent)
    if not (snapshot and (webhook := snapshot.definition.webhooks.get(name))):
        raise NotFound("There is no such webhook.")
    environment = environment or next(iter(snapshot.environments))
    if environment not in snapshot.environments:
        raise NotFound(f"The agent has no environment {environment!r}.")
    at = ScopeAddresses(snapshot, Scope(environment, account or DEFAULT))
    stored = store.table.get(at.secret(webhook.secret), StoredSecret)
    if not (stored and (secret := store.secrets.reveal(stored))):
        raise Unauthenticated("The webhook's secret is not set for this environment and account.")
    try:
        verify(webhook.signature, secret, delivery, time.time())
    except BadSignature as error:
        raise Unauthenticated(str(error)) from None
    records = records_of(webhook, delivery, snapshot.environments[environment])
    invalidate(store, snapshot, environment, account, records)
    return records
