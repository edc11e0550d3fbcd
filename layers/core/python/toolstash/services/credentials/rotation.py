"""Renewing JWTs on a schedule, and saying how that is going."""

import time

from toolstash.definitions.agent import JWT
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import Scope
from toolstash.rules.basis import VALUE
from toolstash.rules.lifetimes import jwt_renewal
from toolstash.rules.outcome import CallFailed
from toolstash.rules.snapshots import Snapshot
from toolstash.rules.times import iso
from toolstash.services import telemetry
from toolstash.services.credentials import jwts
from toolstash.services.scope_state import ScopeState
from toolstash.store.addresses import ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.reads import ReadSet
from toolstash.store.renewals import FailedRenewal, failed_renewal, renewal_address
from toolstash.store.store import Store


def rotate(store: Store) -> None:
    for snapshot, _ in store.agents.all(_report_unreadable_agent):
        if not snapshot.is_readable:
            telemetry.count("RotationFailures")
            telemetry.logger().error("tokens not renewed", agent=snapshot.name, cause="unreadable definition")
        for name in snapshot.definition.jwts:
            if not _is_signed_on_first_use(snapshot, name):
                for environment in snapshot.environments:
                    _renew_or_report(_state(store, snapshot, environment), name)


def renewals(store: Store, snapshot: Snapshot, name: str) -> list[JsonObject]:
    return [_renewal(_state(store, snapshot, environment), name) for environment in snapshot.environments]


def _report_unreadable_agent(error: StoreUnavailable) -> None:
    telemetry.count("RotationFailures")
    telemetry.report_store_trouble(error, "loading an agent to renew its tokens")


def _renew_or_report(state: ScopeState, name: str) -> None:
    """One token's trouble, of whatever kind, must not stop the rest."""
    try:
        _renew_if_due(state, name)
        return
    except CallFailed as failed:
        message = failed.failure.message
    except StoreUnavailable as error:
        message = f"The store is unavailable ({error})."
    except Exception as error:
        telemetry.report_fault(error)
        message = "toolstash failed while signing the token."
    snapshot, environment = state.snapshot, state.scope.environment
    telemetry.count("RotationFailures")
    telemetry.logger().error(
        "token not renewed", agent=snapshot.name, jwt=name, environment=environment, cause=message
    )
    with telemetry.tolerating_store_trouble("noting a failed renewal"):
        state.store.table.put(failed_renewal(renewal_address(snapshot.uid, name, environment), message))


def _renew_if_due(state: ScopeState, name: str) -> None:
    snapshot, producer = state.snapshot, JWT + name
    cache = snapshot.definition.jwts[name].cache
    state.reads.fetch(state.at.of_dependencies([VALUE + cache]))
    token = jwts.current_token(state, producer)
    if token is None or time.time() >= jwt_renewal(token.provenance.began, snapshot.caches[cache].ttl):
        references = {each: jwts.fixed_value(state, each) for each in snapshot.uses(producer).references}
        jwts.keep(state, producer, jwts.issue(state, producer, references, cached={}))


def _renewal(state: ScopeState, name: str) -> JsonObject:
    snapshot, environment = state.snapshot, state.scope.environment
    jwt, on_first_use = snapshot.definition.jwts[name], _is_signed_on_first_use(snapshot, name)
    token = None if on_first_use else jwts.current_token(state, JWT + name)
    failure = state.reads.get(renewal_address(snapshot.uid, name, environment), FailedRenewal)
    ttl = snapshot.caches[jwt.cache].ttl
    renewed_at = token.provenance.began + jwt.backdate if token else 0
    # `iat` is cut to the second, so a failure within that second came before.
    is_failing = failure and not on_first_use and failure.at >= renewed_at + 1 and failure.ttl > time.time()
    return {
        "environment": environment,
        "renewed_at": token and iso(renewed_at),
        "next_renewal_at": token and iso(jwt_renewal(token.provenance.began, ttl)),
        "expires_at": token and iso(token.provenance.began + ttl),
        "error": failure.message if failure and is_failing else None,
        "on_first_use": on_first_use,
    }


def _is_signed_on_first_use(snapshot: Snapshot, name: str) -> bool:
    return snapshot.share(JWT + name) != "environment" or bool(snapshot.uses(JWT + name).caches)


def _state(store: Store, snapshot: Snapshot, environment: str) -> ScopeState:
    return ScopeState(store, ScopeAddresses(snapshot, Scope(environment)), ReadSet(store.table))
