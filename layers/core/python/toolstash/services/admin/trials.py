"""Trials: a definition that hasn't been applied, run on the applied agent's secrets and stamps."""

from collections.abc import Iterator

from msgspec import structs

from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.rules.snapshots import Snapshot
from toolstash.services.admin.definitions import successor
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Session
from toolstash.services.errors import Malformed


def open_trial(session: Session, requested: RequestedScope, document: Json, tool: str) -> Session:
    """A session on a snapshot that is stored nowhere. Every call in it must be made with `trial`."""
    applied = session.snapshot
    draft = successor(applied, document)
    document = _reaching_stored_results(applied, draft)
    # With the next serial, what it records would pass for newer than the next erasure.
    trial = structs.replace(
        session, snapshot=Snapshot({**draft.applied, "document": document, "serial": applied.serial})
    )
    if requested.environment is None and len(draft.environments) > 1:
        raise Malformed(f"Name the environment to test in: {', '.join(draft.environments)}.")
    trial.plan(tool)
    if findings := list(_tokens_at_risk(applied, draft, tool)):
        raise Invalid(findings)
    return trial


def _reaching_stored_results(applied: Snapshot, draft: Snapshot) -> JsonObject:
    """The draft, changed so that its writes invalidate what the applied definition has stored.

    Those results go by the applied names of records, so a write that the draft declares otherwise counts as
    undeclared.
    """

    def widened(name: str, written: JsonObject) -> JsonObject:
        new, old = draft.tools[name], applied.tools.get(name)
        is_as_applied = old and (old.is_write, old.writes) == (new.is_write, new.writes)
        if is_as_applied or not (new.is_write or (old and old.is_write)) or draft.cache_filled_by(name):
            return written
        read_only = written["read_only"] if new.does_both else False
        return {**written, "writes": None, "read_only": read_only, "reuse": None}

    tools = {name: widened(name, written) for name, written in draft.document.get("tools", {}).items()}
    return {**draft.document, "accounts": applied.definition.accounts, "tools": tools}


def _tokens_at_risk(applied: Snapshot, draft: Snapshot, tool: str) -> Iterator[Finding]:
    """Using a refresh token spends it, so the next one must be saved where the applied agent will look."""
    for name in (each for each in draft.shaped_by(tool) if each in draft.tools):
        saves, place = draft.tools[name].saves, ("tools", name, "saves")
        for secret in sorted(draft.uses(name).secrets):
            is_applied = secret in applied.secrets and applied.secret_id(secret) == draft.secret_id(secret)
            if secret in saves and not is_applied:
                message = "is not applied yet, so a test would lose its new value; apply the secret first"
                yield Finding((*place, secret), message)
            elif is_applied and not _saves_as_applied(applied, name, secret, saves.get(secret)):
                message = f"must save {secret} as the applied definition does, or a test could lose its value"
                yield Finding(place, message)


def _saves_as_applied(applied: Snapshot, tool: str, secret: str, pointer: str | None) -> bool:
    pointers = {each.saves[secret] for each in applied.tools.values() if secret in each.saves}
    only_read_it = (
        tool in applied.tools and secret in applied.uses(tool).secrets - applied.tools[tool].saves.keys()
    )
    return not pointers or pointer in pointers or (pointer is None and only_read_it)
