"""What an agent has, as lists for operators."""

from toolstash.definitions.agent import JWT
from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.snapshots import Snapshot
from toolstash.services.credentials.rotation import renewals
from toolstash.store.errors import StoreUnavailable
from toolstash.store.store import Store


def list_agents(store: Store) -> list[JsonObject]:
    agents = []
    for snapshot, about in store.agents.all(_refuse):
        agent = {
            "name": snapshot.name,
            "description": snapshot.definition.description,
            "environments": list(snapshot.environments),
            "tools": len(snapshot.tools),
            **about,
        }
        if not snapshot.is_readable:
            agent["unreadable"] = True
        agents.append(agent)
    return agents


def list_tools(snapshot: Snapshot) -> list[JsonObject]:
    return [
        _part(snapshot, "tools", name)
        | {"kind": tool.kind.name, "is_write": tool.is_write, "may_write": snapshot.may_write(name)}
        | {"effective_ttl": snapshot.ttl(name)}
        for name, tool in snapshot.tools.items()
    ]


def list_caches(snapshot: Snapshot) -> list[JsonObject]:
    return [
        _part(snapshot, "caches", name)
        | {"ttl": cache.ttl, "credential": name in snapshot.credentials, "filler": _filler(snapshot, name)}
        for name, cache in snapshot.caches.items()
    ]


def list_jwts(store: Store, snapshot: Snapshot) -> list[JsonObject]:
    return [
        _part(snapshot, "jwts", name) | {"renewals": renewals(store, snapshot, name)}
        for name in snapshot.definition.jwts
    ]


def _refuse(error: StoreUnavailable) -> None:
    """A list that lacks an agent would look as if it had been deleted."""
    raise error


def _part(snapshot: Snapshot, section: str, name: str) -> JsonObject:
    return {"name": name, **snapshot.document[section][name]}


def _filler(snapshot: Snapshot, cache: str) -> JsonObject | None:
    filler = snapshot.fillers.get(cache)
    if not filler:
        return None
    return {"kind": "jwt" if snapshot.jwt(filler) else "tool", "name": filler.removeprefix(JWT)}
