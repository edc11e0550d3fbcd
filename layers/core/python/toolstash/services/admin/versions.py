"""An agent's last definitions, and going back to one."""

from typing import cast

from toolstash import admin_models
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.sign_in import with_same_people
from toolstash.definitions.wording import listed
from toolstash.rules.snapshots import Applied, Snapshot
from toolstash.services.admin.definitions import Terms, edit, existing, orphans, stored_agent, without_results
from toolstash.services.errors import Conflict, NotFound
from toolstash.store.agents import Version
from toolstash.store.store import Store


def list_versions(store: Store, agent: str) -> list[admin_models.Version]:
    """Newest first."""
    versions = store.agents.versions(existing(stored_agent(store, agent), agent))
    return [
        cast(
            admin_models.Version,
            {"version": each.number, "current": each is versions[0], **_UNRECORDED, **each.about},
        )
        for each in versions
    ]


def get_version(store: Store, agent: str, number: int) -> JsonObject:
    return _document(store, _find(store, existing(stored_agent(store, agent), agent), number))


def roll_back(
    store: Store, agent: str, number: int | None, terms: Terms, force: bool = False, same_people: bool = False
) -> admin_models.Rollback:
    """Apply an earlier definition as a new version: by default, the one before the current.

    Each tool that it changes starts with no results.
    """
    first_seen = existing(stored_agent(store, agent), agent)
    version = _find(store, first_seen, number)
    document = with_same_people(_document(store, version), same_people)

    def change(current: Snapshot | None) -> Json:
        if not current or current.version != first_seen.version:
            raise Conflict("The agent was edited just now, so nothing was rolled back. Look again.")
        terms.require(current.document)
        return document

    def amend(restored: Snapshot) -> Applied:
        if not force and (losses := _losses(store, first_seen, restored)):
            raise Conflict(
                f"Going back to version {version.number} would delete {losses}, for good. "
                "Nothing was changed. To go on, use `force`."
            )
        return _without_results_of_changed_tools(first_seen, restored)

    restored = edit(store, agent, change, terms, restores=version.number, amend=amend)
    return {"restored": version.number, "definition": restored}


# What an earlier release may not have recorded of a version.
_UNRECORDED: JsonObject = {
    "applied_at": None,
    "applied_by": None,
    "applied_by_key_id": None,
    "changed": [],
    "changes": 0,
    "restores": None,
}


def _find(store: Store, current: Snapshot, number: int | None) -> Version:
    versions = store.agents.versions(current)
    if number is None and len(versions) == 1:
        raise Conflict("The agent has no earlier version.")
    for version in versions[1:] if number is None else versions:
        if number in (None, version.number):
            return version
    raise NotFound(f"No such version is kept, only those from {versions[-1].number} to {versions[0].number}.")


def _document(store: Store, version: Version) -> JsonObject:
    if (document := store.agents.document(version)) is None:
        raise NotFound(f"Version {version.number} can no longer be read.")
    return document


def _without_results_of_changed_tools(current: Snapshot, restored: Snapshot) -> Applied:
    """An edit to `reuse` or a ttl leaves results stored but unused, so undoing it would revive them."""
    changed = (
        name
        for name in restored.tools.keys() & current.tools.keys()
        if restored.tools[name] != current.tools[name] or restored.ttl(name) != current.ttl(name)
    )
    return without_results(restored.applied, changed)


def _losses(store: Store, current: Snapshot, restored: Snapshot) -> str:
    """No version holds keys or secrets' values, so going forward again wouldn't bring them back."""
    keys, values = orphans(store, current.uid, restored)
    ids = {value.secret_id for value in values}
    names = [name for name in current.secrets if current.secret_id(name) in ids]
    environments = sorted({key.grant["environment"] for key in keys})
    losses = {"values of the secrets": names, "the keys of the environments": environments}
    return " and ".join(f"{what} {listed(lost)}" for what, lost in losses.items() if lost)
