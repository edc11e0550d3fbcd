"""Changing an agent's definition: checked whole, applied at once, and with no edit lost."""

import secrets
import time
import uuid
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from toolstash.definitions import limits
from toolstash.definitions.agent import Agent
from toolstash.definitions.checks import check, warnings
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, JsonObject, digest, encode, size_of, with_floats
from toolstash.definitions.scope import environments_in
from toolstash.definitions.sign_in import with_same_people
from toolstash.definitions.wording import listed
from toolstash.rules.people import mix_ups
from toolstash.rules.signing import BadKey, load_key
from toolstash.rules.snapshots import Applied, Edition, Snapshot
from toolstash.rules.succession import succeed
from toolstash.rules.times import iso
from toolstash.runners.code.runner import syntax_error
from toolstash.services.auth.principal import Principal
from toolstash.services.errors import EDITS_CONTESTED, Conflict, NotFound, Outdated, TooLarge
from toolstash.services.retries import until
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.agents import UnreadableDefinition
from toolstash.store.keys import Key
from toolstash.store.secrets import StoredSecret
from toolstash.store.store import Store

# Each takes a request to KMS, and a key may be set for each person.
_MOST_KEYS_TRIED = 10
_NOUNS = {"tools": "tool", "caches": "cache", "jwts": "JWT", "upstreams": "upstream"}


class Terms(Struct, frozen=True):
    """Who makes an edit, and how."""

    author: Principal
    if_match: str | None = None
    if_none_match: str | None = None
    keep_results: bool = False

    def require(self, current: Json) -> None:
        if self.if_match is not None and not _is_among(current, self.if_match):
            raise Outdated("The definition has changed since you read it. Read it again, and redo the edit.")
        if self.if_none_match is not None and _is_among(current, self.if_none_match):
            raise Outdated("That exists already.")


def etag(definition: Json) -> str:
    return f'"{digest(definition)[:32]}"'


def part_of(snapshot: Snapshot, section: str, name: str) -> JsonObject:
    if name not in snapshot.document.get(section, {}):
        raise NotFound(f"The agent's {section} have none called {name[:80]!r}.")
    return dict(snapshot.document[section][name])


def get_agent(store: Store, name: str) -> JsonObject:
    """The stored document, also one that this release can't run: its owner needs it to mend it."""
    try:
        return existing(store.agents.current(name), name).document
    except UnreadableDefinition as unreadable:
        if not unreadable.remains.applied["editions"]:
            raise Conflict(str(unreadable)) from None
        return unreadable.remains.document


def put_agent(store: Store, name: str, document: Json, terms: Terms) -> JsonObject:
    def change(current: Snapshot | None) -> Json:
        terms.require(current and current.document)
        return document

    return edit(store, name, change, terms)


def put_part(store: Store, agent: str, section: str, name: str, part: Json, terms: Terms) -> JsonObject:
    def change(current: Snapshot | None) -> Json:
        document = existing(current, agent).document
        terms.require(document.get(section, {}).get(name))
        edited = {**document, section: {**document.get(section, {}), name: part}}
        if section == "jwts" and current:
            checked, _ = _checked(agent, edited, current)
            if findings := list(_unfit_keys(store, current, checked)):
                raise Invalid(findings)
        return edited

    return dict(edit(store, agent, change, terms)[section][name])


def delete_part(store: Store, agent: str, section: str, name: str, terms: Terms) -> None:
    def change(current: Snapshot | None) -> Json:
        snapshot = existing(current, agent)
        terms.require(part_of(snapshot, section, name))
        if section == "caches":
            _require_unused(snapshot, name)
        rest = {other: part for other, part in snapshot.document[section].items() if other != name}
        return {**snapshot.document, section: rest}

    try:
        edit(store, agent, change, terms)
    except Invalid as error:
        users = listed(dict.fromkeys(_part_at(finding) for finding in error.findings))
        raise Conflict(f"`{name}` is in use, so it was not deleted. First take it out of {users}.") from None


def _part_at(finding: Finding) -> str:
    """Such as "the tool `get_order`"."""
    match finding.place:
        case (str(section), name, *_) if section in _NOUNS:
            return f"the {_NOUNS[section]} `{name}`"
        case _:
            return f"`{finding.dotted_place}`"


def delete_agent(store: Store, name: str, terms: Terms) -> None:
    for _ in until(time.time() + limits.WAIT_SECONDS):
        snapshot = existing(stored_agent(store, name), name)
        terms.require(snapshot.document)
        if store.agents.delete(snapshot):
            _sweep(store, snapshot.uid, None)
            return
    raise Conflict(EDITS_CONTESTED)


class Preview(Struct, frozen=True):
    warnings: list[Finding]
    # The tools whose results applying the definition would drop.
    edited: list[str]
    may_write: list[str]


def preview(store: Store, name: str, document: Json) -> Preview:
    current = stored_agent(store, name)
    agent, document = _checked(name, document, current)
    may_write = list(filter(agent.may_write, agent.tools))
    if current is None:
        return Preview(warnings(agent), [], may_write)
    _require_same_people(current, agent)
    editions = succeed(current, agent, document, False, _new_id)["editions"]
    reusing = [tool for tool in agent.tools if tool in current.tools and current.ttl(tool)]
    edited = [
        tool
        for tool in reusing
        if any(current.edition(tool, name) not in (None, new) for name, new in editions[tool].items())
    ]
    return Preview([*warnings(agent), *_unfit_keys(store, current, agent)], edited, may_write)


def successor(current: Snapshot, document: Json) -> Snapshot:
    """The snapshot that applying a definition would give. Nothing is stored."""
    agent, document = _checked(current.name, document, current)
    return Snapshot(succeed(current, agent, document, False, _new_id))


def edit(
    store: Store,
    name: str,
    change: Callable[[Snapshot | None], Json],
    terms: Terms,
    restores: int | None = None,
    amend: Callable[[Snapshot], Applied] | None = None,
) -> JsonObject:
    """Apply what `change` makes of the current snapshot. `amend` may alter the new one, or refuse it."""
    for _ in until(time.time() + limits.WAIT_SECONDS):
        current = stored_agent(store, name)
        # An earlier version has its caches' IDs, and may bring back one that was since made anew.
        agent, document = _checked(name, change(current), current if restores is None else None)
        if current:
            _require_same_people(current, agent)
        if current and current.is_readable and _is_same(current.document, document):
            return document
        if current and current.is_readable and agent.environments.keys() - current.environments.keys():
            # An environment that comes back must find nothing of its last life, even if that sweep failed.
            _delete_orphans(store, current.uid, current)
        applied = succeed(current, agent, document, terms.keep_results, _new_id, time.time())
        if amend:
            applied = amend(Snapshot(applied))
        about = _about(current, document, restores) | terms.author.signature("applied_by")
        if store.agents.replace(name, current, applied, about):
            if current and _removes_any(current, applied, agent):
                _sweep(store, current.uid, name)
            return document
    raise Conflict(EDITS_CONTESTED)


def amend_agent(store: Store, agent: Snapshot, change: Callable[[Snapshot, Applied], Applied]) -> Applied:
    """Change what is stored beside an agent's definition, and not the definition. It makes no new version."""
    for _ in until(time.time() + limits.WAIT_SECONDS):
        current = stored_agent(store, agent.name)
        if not (current and current.is_readable and current.uid == agent.uid):
            raise Conflict("The agent was deleted or replaced meanwhile.")
        applied = change(current, succeed(current, current, current.document, False, _new_id, time.time()))
        if store.agents.amend(current, applied):
            return applied
    raise Conflict(EDITS_CONTESTED)


def without_results(applied: Applied, producers: Iterable[str]) -> Applied:
    """With a new revision for each of these, so that nothing that they have stored is used."""
    renewed = {
        producer: {
            environment: Edition(fingerprint=edition["fingerprint"], revision=_new_id())
            for environment, edition in applied["editions"][producer].items()
        }
        for producer in producers
    }
    return applied | {"editions": applied["editions"] | renewed}


def _about(current: Snapshot | None, document: JsonObject, restores: int | None) -> JsonObject:
    """What the list of versions says of an edit."""
    earlier = current.document if current else {"agent": document["agent"]}
    before, after = _parts(earlier), _parts(document)
    changed = [part for part in after | before if before.get(part) != after.get(part)]
    old, new = environments_in(earlier), environments_in(document)
    if old != new and sorted(old) == sorted(new):
        changed.insert(0, "environments")
    return {
        "applied_at": iso(time.time()),
        "changed": changed[:5],
        "changes": len(changed),
        "restores": restores,
    }


def _parts(document: JsonObject) -> JsonObject:
    """Each field of a definition, and of a section such as `tools` each member."""
    parts = {}
    for field, value in document.items():
        if isinstance(value, dict):
            parts.update({f"{field}.{name}": part for name, part in value.items()})
        else:
            parts[field] = value
    return parts


def _checked(name: str, document: Json, current: Snapshot | None) -> tuple[Agent, JsonObject]:
    if isinstance(document, dict):
        if document.get("agent", name) != name:
            raise Invalid([Finding(("agent",), f"must be {name!r}, as in the URL")])
        # An agent file's numbers are floats, and must compare equal with those that came as JSON.
        document = _with_cache_ids({"agent": name, **with_floats(document)}, current)
    if size_of(document) > limits.DEFINITION_BYTES:
        raise TooLarge("The agent's definition would be larger than 4 MB.")
    agent = check(document, syntax_error=syntax_error)
    for cache_name, cache in agent.caches.items():
        if current and cache_name in current.caches and current.caches[cache_name].id != cache.id:
            message = f"a cache's ID never changes, and this one's is {current.caches[cache_name].id}"
            raise Invalid([Finding(("caches", cache_name, "id"), message)])
    return agent, with_same_people(document, False)


def _require_same_people(current: Snapshot, agent: Agent) -> None:
    if findings := list(mix_ups(current.people, agent.definition.sign_in)):
        raise Invalid(findings)


def _unfit_keys(store: Store, current: Snapshot, agent: Agent) -> Iterator[Finding]:
    """The new or changed JWTs that a stored value can't sign. Setting a value checks it the other way round.

    For a whole definition this is only a warning, since a file is applied before its secrets are set.
    """
    if not current.is_readable:
        return
    for name, jwt in agent.definition.jwts.items():
        if jwt == current.definition.jwts.get(name) or jwt.key not in current.secrets:
            continue
        values = [
            each for each in store.secrets.of(current.uid) if each.secret_id == current.secret_id(jwt.key)
        ]
        for stored in values[:_MOST_KEYS_TRIED]:
            try:
                if value := store.secrets.reveal(stored):
                    load_key(jwt, value)
            except BadKey as error:
                value_of = f"the value of `{jwt.key}` in {' / '.join(stored.owner)}"
                advice = "Use another secret, or unset that value first"
                yield Finding(
                    ("jwts", name, "key"), f"{value_of} can't sign {jwt.algorithm}: {error}. {advice}"
                )
                break


def _with_cache_ids(document: JsonObject, current: Snapshot | None) -> JsonObject:
    def identified(name: str, cache: Json) -> Json:
        if not isinstance(cache, dict) or cache.get("id") is not None:
            return cache
        known = current.document.get("caches", {}).get(name, {}) if current else {}
        return {**cache, "id": known.get("id") or str(uuid.uuid4())}

    caches = document.get("caches")
    if not isinstance(caches, dict):
        return document
    return {**document, "caches": {name: identified(name, cache) for name, cache in caches.items()}}


def _require_unused(snapshot: Snapshot, cache: str) -> None:
    """A bare ID that names no cache is plain text, so the check of the rest wouldn't notice."""
    for producer in snapshot.producers:
        if cache in snapshot.uses(producer).caches:
            raise Conflict(f"`{cache}` is in use by `{producer}`.")


def _removes_any(current: Snapshot, applied: Applied, agent: Agent) -> bool:
    identities = current.applied["identities"]
    lost = any(
        applied["identities"].get(name) != identities[name]
        for name in identities
        if name.startswith("secret:")
    )
    return lost or not current.is_readable or bool(current.environments.keys() - agent.environments.keys())


def _sweep(store: Store, uid: str, agent: str | None) -> None:
    """What is left behind can't be reached, so failing to delete it doesn't fail the edit."""
    with tolerating_store_trouble("deleting keys and secrets"):
        _delete_orphans(store, uid, store.agents.current(agent) if agent else None)


def orphans(store: Store, uid: str, snapshot: Snapshot | None) -> tuple[list[Key], list[StoredSecret]]:
    """The stored keys and secrets' values for which a definition has no place."""
    environments = snapshot.environments if snapshot else {}
    secret_ids = {snapshot.secret_id(name) for name in snapshot.secrets} if snapshot else set()
    keys = [key for key in store.keys.of(uid) if key.grant["environment"] not in environments]
    return keys, [
        secret
        for secret in store.secrets.of(uid)
        if secret.secret_id not in secret_ids or secret.owner[0] not in environments
    ]


def _delete_orphans(store: Store, uid: str, snapshot: Snapshot | None) -> None:
    keys, values = orphans(store, uid, snapshot)
    store.keys.delete(keys)
    store.secrets.delete(values)


def _is_same(old: JsonObject, new: JsonObject) -> bool:
    """Order counts too: the first environment is the default, and tools are listed in order."""
    return encode(old) == encode(new)


def _is_among(current: Json, header: str) -> bool:
    tags = [tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")]
    return current is not None and ("*" in tags or etag(current).strip('"') in tags)


def stored_agent(store: Store, name: str) -> Snapshot | None:
    """Also what remains of a definition that can't be read, so that it can be replaced or deleted."""
    try:
        return store.agents.current(name)
    except UnreadableDefinition as unreadable:
        return unreadable.remains


def existing(snapshot: Snapshot | None, name: str) -> Snapshot:
    if snapshot is None:
        raise NotFound(f"There is no agent {name[:80]!r}.")
    return snapshot


def _new_id() -> str:
    return secrets.token_hex(8)
