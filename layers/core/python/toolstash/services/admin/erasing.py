"""Erasing an account's or a person's data: unreadable at once, and then deleted by the sweep."""

import re
import secrets
import time

from toolstash import admin_models
from toolstash.definitions import limits
from toolstash.definitions.scope import DEFAULT, Scope, environments_in
from toolstash.rules.snapshots import Applied, Snapshot
from toolstash.rules.times import iso
from toolstash.services.admin import sweeping
from toolstash.services.admin.definitions import amend_agent
from toolstash.services.auth.session import Session
from toolstash.services.connections.revoking import Revocation, revocations, revoke
from toolstash.services.errors import NotFound
from toolstash.services.history.listing import CallFilter, list_calls
from toolstash.services.scope_state import ScopeState
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import ScopeAddresses, owner_tag
from toolstash.store.erasures import Erasure, Erasures

# By then all that format 1 stored under a hash has ended.
_REMEMBERED_SECONDS = limits.TTL_SECONDS + 2 * limits.DAY
# Time for the last write of a call that began just before, and hasn't noticed.
_FIRST_PASS_SECONDS = limits.ERASURE_NOTICE_SECONDS + 2


def erase(session: Session, environment: str, account: str, person: str | None) -> admin_models.Erasure:
    store, uid = session.runtime.store, session.snapshot.uid
    if environment not in session.snapshot.environments and not _was_listed(session, environment):
        raise NotFound(f"The agent has no environment {environment!r}.")
    owner = owner_tag(uid, (environment, account) if person is None else (environment, account, person))
    erasures = Erasures(store.table, store.payloads)

    def with_erasure(current: Snapshot, applied: Applied) -> Applied:
        kept = _still_needed(applied.get("erasures", {}), erasures)
        return applied | {"erasures": kept | {owner: (current.serial + 1, time.time())}}

    granted = _own_connections(session, environment, account, person)
    serial = amend_agent(store, session.snapshot, with_erasure)["serial"]
    erasure = erasures.add(secrets.token_hex(12), uid, owner, serial, time.time() + _FIRST_PASS_SECONDS)
    # Should this fail, the schedule wakes it within a minute.
    with tolerating_store_trouble("starting a sweep"):
        sweeping.wake(session.runtime)
    revoke(session.runtime, granted)
    return _described(erasure)


def _own_connections(
    session: Session, environment: str, account: str, person: str | None
) -> list[Revocation]:
    """An account's people may be any number, so theirs are only deleted."""
    snapshot, level = session.snapshot, "account" if person is None else "person"
    upstreams = [name for name, oauth in snapshot.oauth_upstreams.items() if oauth.per == level]
    if upstreams and environment in snapshot.environments:
        at = ScopeAddresses(snapshot, Scope(environment, account, person or DEFAULT))
        with tolerating_store_trouble("reading connections to revoke"):
            return revocations(ScopeState(session.runtime.store, at, session.reads), upstreams)
    return []


def _still_needed(known: dict[str, tuple[int, float]], erasures: Erasures) -> dict[str, tuple[int, float]]:
    """An owner is forgotten once its erasure is old and finished.

    To tell that takes a read of all the open erasures, so an hour's worth are forgotten together.
    """
    old = time.time() - _REMEMBERED_SECONDS
    if all(erased_at > old - limits.HOUR for _, erased_at in known.values()):
        return known
    unfinished = {erasure.owner for erasure in erasures.open()}
    return {tag: known[tag] for tag in known if tag in unfinished or known[tag][1] > old}


def describe_erasure(session: Session, id: str) -> admin_models.Erasure:
    store = session.runtime.store
    erasure = None
    if re.fullmatch("[0-9a-f]{24}", id):
        erasure = Erasures(store.table, store.payloads).find(id)
    if not (erasure and erasure.uid == session.snapshot.uid):
        raise NotFound("There is no such erasure.")
    if erasure.done_at is None:
        sweeping.wake_if_stalled(session.runtime, erasure)
    return _described(erasure)


def _was_listed(session: Session, environment: str) -> bool:
    """The history of an environment that has been removed is still there to be erased.

    It may outlast the versions that list the environment.
    """
    agents = session.runtime.store.agents
    documents = filter(None, map(agents.document, agents.versions(session.snapshot)))
    if any(environment in environments_in(document) for document in documents):
        return True
    return bool(list_calls(session, CallFilter(environment=environment), limit=1, cursor=None)["items"])


def _described(erasure: Erasure) -> admin_models.Erasure:
    return {
        "id": erasure.id,
        "status": "running" if erasure.done_at is None else "done",
        "asked_at": iso(erasure.asked_at),
        "done_at": iso(erasure.done_at) if erasure.done_at else None,
        "counts": dict.fromkeys(sweeping.KINDS, 0) | erasure.counts,
    }
