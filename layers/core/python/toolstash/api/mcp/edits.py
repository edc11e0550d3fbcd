"""Edits as an assistant makes them: it names what is to change, and all else stays."""

from contextlib import suppress

from toolstash.definitions import limits
from toolstash.definitions.checks import warnings
from toolstash.definitions.includes import merge_patch
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.rules.snapshots import Snapshot
from toolstash.services.admin import definitions
from toolstash.services.auth.session import Session
from toolstash.services.errors import EDITS_CONTESTED, Conflict, Outdated
from toolstash.services.retries import until
from toolstash.services.telemetry import tolerating_store_trouble


def read(snapshot: Snapshot, section: str, name: str) -> JsonObject:
    return _tagged(definitions.part_of(snapshot, section, name))


def create(session: Session, section: str, name: str, definition: Json) -> JsonObject:
    try:
        return _put(
            session, section, name, definition, definitions.Terms(session.principal, if_none_match="*")
        )
    except Outdated:
        raise Conflict(f"`{name}` exists already. Edit it, or choose another name.") from None


def change(
    session: Session, section: str, name: str, changes: JsonObject, etag: str | None = None
) -> JsonObject:
    """Where another edit gets in first, the changes are made again on top of it."""
    snapshot = session.snapshot
    for _ in until(session.began + limits.WAIT_SECONDS):
        part = definitions.part_of(snapshot, section, name)
        definitions.Terms(session.principal, if_match=etag).require(part)
        with suppress(Outdated):
            return _put(
                session,
                section,
                name,
                merge_patch(part, changes),
                definitions.Terms(session.principal, definitions.etag(part)),
            )
        snapshot = _latest(session)
    raise Conflict(EDITS_CONTESTED)


def draft(snapshot: Snapshot, tool: str, changes: JsonObject) -> JsonObject:
    """The whole definition as it would be with these changes to a tool, or with this new one."""
    tools = snapshot.document.get("tools", {})
    return {**snapshot.document, "tools": {**tools, tool: merge_patch(tools.get(tool), changes)}}


def _put(session: Session, section: str, name: str, part: Json, terms: definitions.Terms) -> JsonObject:
    stored = definitions.put_part(session.runtime.store, session.snapshot.name, section, name, part, terms)
    advice = []
    with tolerating_store_trouble("reading an edit's warnings"):
        advice = [str(each) for each in warnings(_latest(session)) if each.place[:2] == (section, name)]
    return _tagged(stored) | {"warnings": advice}


def _latest(session: Session) -> Snapshot:
    return session.runtime.store.agents.current(session.snapshot.name) or session.snapshot


def _tagged(definition: JsonObject) -> JsonObject:
    return {"definition": definition, "etag": definitions.etag(definition).strip('"')}
