"""Making, listing and revoking keys."""

import re
import time

from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.snapshots import Snapshot
from toolstash.rules.times import iso
from toolstash.services.errors import NotFound
from toolstash.store.keys import ADMIN, Key
from toolstash.store.store import Store


def create_admin_key(store: Store, name: str) -> JsonObject:
    return _create(store, ADMIN, {"name": name})


def create_agent_key(store: Store, snapshot: Snapshot, grant: JsonObject) -> JsonObject:
    environment = grant["environment"] or next(iter(snapshot.environments))
    if environment not in snapshot.environments:
        raise Invalid([Finding(("environment",), f"the agent has no environment {environment!r}")])
    return _create(store, snapshot.uid, {**grant, "agent": snapshot.name, "environment": environment})


def list_keys(store: Store, owner: str) -> list[JsonObject]:
    return sorted(map(_described, store.keys.of(owner)), key=lambda key: key["created_at"])


def revoke_key(store: Store, owner: str, key_id: str) -> None:
    key = store.keys.find(owner, key_id) if re.fullmatch("[0-9a-f]{12}", key_id) else None
    if key is None:
        raise NotFound("There is no such key.")
    store.keys.revoke(key)


def _create(store: Store, owner: str, grant: JsonObject) -> JsonObject:
    key, token = store.keys.create(owner, {**grant, "created_at": iso(time.time())})
    return {"id": key.id, "key": token, **key.grant}


def _described(key: Key) -> JsonObject:
    return {"id": key.id, **key.grant}
