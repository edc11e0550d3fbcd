"""Making, listing and revoking keys."""

import re
import time
from datetime import UTC, datetime

from toolstash.admin_models import NewKey
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.snapshots import Snapshot
from toolstash.rules.times import iso
from toolstash.services.auth.principal import sign_in_of
from toolstash.services.errors import Conflict, NotFound
from toolstash.store.keys import ADMIN, Key
from toolstash.store.store import Store

_LATEST_EXPIRY = datetime(9999, 1, 1, tzinfo=UTC)


def create_admin_key(store: Store, name: str, expires_at: datetime | None = None) -> NewKey:
    return _create(store, ADMIN, {"name": name, "expires_at": expires_at})


def create_agent_key(store: Store, snapshot: Snapshot, grant: JsonObject) -> NewKey:
    environment = grant["environment"] or next(iter(snapshot.environments))
    if environment not in snapshot.environments:
        raise Invalid([Finding(("environment",), f"the agent has no environment {environment!r}")])
    if (sign_in := sign_in_of(snapshot, grant["person"])) and "impersonate" not in grant["can"]:
        message = f"is someone who signs in through `{sign_in}`; to act as them, add `impersonate` to `can`"
        raise Invalid([Finding(("person",), message)])
    return _create(store, snapshot.uid, {**grant, "agent": snapshot.name, "environment": environment})


def list_keys(store: Store, owner: str) -> list[JsonObject]:
    return sorted(map(_described, store.keys.of(owner)), key=lambda key: key["created_at"])


def revoke_key(store: Store, owner: str, key_id: str) -> None:
    key = store.keys.find(owner, key_id) if re.fullmatch("[0-9a-f]{12}", key_id) else None
    if key is None:
        raise NotFound("There is no such key.")
    if not store.keys.revoke(key):
        raise Conflict("This is the last admin key that never expires. Make another before you revoke it.")


def _create(store: Store, owner: str, wanted: JsonObject) -> NewKey:
    grant = {member: value for member, value in wanted.items() if value is not None}
    if expires_at := grant.get("expires_at"):
        if not (time.time() < expires_at.timestamp() < _LATEST_EXPIRY.timestamp()):
            raise Invalid([Finding(("expires_at",), "must be in the future, and before the year 9999")])
        grant["expires_at"] = iso(expires_at.timestamp())
    key, token = store.keys.create(owner, {**grant, "created_at": iso(time.time())})
    return {"id": key.id, "key": token, **key.grant}


def _described(key: Key) -> JsonObject:
    return {"id": key.id, **key.grant}
