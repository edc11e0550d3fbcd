"""What an edit does to stored results: the snapshot that follows another."""

from collections.abc import Callable

from toolstash.definitions import limits
from toolstash.definitions.agent import Agent
from toolstash.definitions.jsontext import JsonObject, digest
from toolstash.definitions.models import Tool
from toolstash.definitions.templates import Argument, Part, Reference
from toolstash.rules.fingerprints import Fingerprints
from toolstash.rules.people import people_in
from toolstash.rules.records import IN_FLIGHT_SECONDS
from toolstash.rules.snapshots import Applied, Edition, Snapshot

_LONGEST_WRITE_SECONDS = limits.TIMEOUT_SECONDS + 120
# Only a write that ends within a request's time of reading its definition passes the "any write" stamp by.
# The rest is for the edit to be stored.
_UNSTAMPED_WRITE_SECONDS = limits.REQUEST_SECONDS + IN_FLIGHT_SECONDS + 15
_SINGLE_VALUES = ("string", "integer", "number", "boolean")


def succeed(
    previous: Snapshot | None,
    agent: Agent,
    document: JsonObject,
    keep_results: bool,
    new_id: Callable[[], str],
    now: float = 0,
) -> Applied:
    """The snapshot that follows `previous` when `agent` is applied."""
    known = previous.applied["identities"] if previous else {}
    identities = {
        name: known[name] if name in known and known[name][0] == essence else [essence, new_id()]
        for name, essence in _essences(agent).items()
    }
    after = Fingerprints(agent, identities)
    # Worked out again, since the release that stored the old ones may have digested otherwise.
    before = Fingerprints(previous, known) if previous and previous.is_readable else None
    switches_accounts = (
        previous is not None and previous.document.get("accounts", "shared") != agent.definition.accounts
    )

    def edition(producer: str, environment: str) -> Edition:
        fingerprint = after.of(producer, environment)
        old = previous.edition(producer, environment) if previous and not switches_accounts else None
        if old and fingerprint in (old["fingerprint"], before and before.of(producer, environment)):
            return old
        # A token signed under an old definition is no result, and is never kept.
        keeps = keep_results and not agent.jwt(producer)
        return Edition(fingerprint=fingerprint, revision=old["revision"] if old and keeps else new_id())

    editions = {
        producer: {environment: edition(producer, environment) for environment in agent.environments}
        for producer in agent.producers
    }
    settles_at = previous.applied.get("accounts_settle_at", 0) if previous else 0
    if switches_accounts:
        settles_at = now + _LONGEST_WRITE_SECONDS
    return Applied(
        uid=previous.uid if previous else new_id(),
        version=new_id(),
        document=document,
        identities=identities,
        editions=editions,
        serial=previous.serial + 1 if previous else 1,
        erasures=previous.applied.get("erasures", {}) if previous else {},
        people=(previous.people if previous else {}) | people_in(document),
        withdrawn_at=_withdrawn(previous, agent, now) if previous else {},
        accounts_settle_at=settles_at if settles_at > now else 0,
        any_write_from=_any_write_from(previous, agent, keep_results, now),
    )


def _any_write_from(previous: Snapshot | None, agent: Agent, keep_results: bool, now: float) -> float | None:
    """Writes pass the "any write" stamp by where they declare records, and nothing can depend on it."""
    since = previous.any_write_from if previous else 0
    may_keep_readers = previous is not None and keep_results and since is not None
    has_readers = may_keep_readers or any(_may_read_any_write(agent, name) for name in agent.tools)
    if not has_readers and (since is None or any(tool.writes for tool in agent.tools.values())):
        return None
    if since is None:
        return now + _UNSTAMPED_WRITE_SECONDS
    return since


def _may_read_any_write(agent: Agent, name: str) -> bool:
    """Whether the tool is a read that declares no records, or of which some call could fail to name them."""
    tool = agent.tools[name]
    if tool.as_read.is_write or agent.makes_credential(name):
        return False
    if tool.records_read is None:
        return True
    templates = map(agent.templates(name).parse, tool.records_read)
    return not all(_is_one_value(part, tool) for parts in templates for part in parts)


def _is_one_value(part: Part, tool: Tool) -> bool:
    """Whether a part of a record's name is sure to be there in each call, and is no list, object or null."""
    if isinstance(part, Reference):
        return part.kind in ("var", "scope")
    if not isinstance(part, Argument):
        return isinstance(part, str)
    schema = tool.schema_of_arguments
    rule = schema.get("properties", {}).get(part.name)
    if not isinstance(rule, dict) or rule.get("nullable") or tool.accepts_caches:
        return False
    is_given = part.name in schema.get("required", ()) or rule.get("default") is not None
    return is_given and rule.get("type") in _SINGLE_VALUES


def _withdrawn(previous: Snapshot, agent: Agent, now: float) -> dict[str, tuple[int, float]]:
    """A name is remembered for as long as a conversation may hold an entry of it."""
    remembered = {
        name: (serial, min(at, now))
        for name, (serial, at) in previous.withdrawn_at.items()
        if at > now - 2 * limits.DAY - limits.HOUR
    }
    deleted = (name for name in previous.document.get("tools", ()) if name not in agent.tools)
    hidden = (name for name in deleted if not (previous.is_readable and previous.is_for_model(name)))
    return remembered | dict.fromkeys(hidden, (previous.serial + 1, now))


def _essences(agent: Agent) -> dict[str, str]:
    """A secret at another level is another secret. A tool in another cache starts with nothing."""
    essences = {f"secret:{name}": digest(secret.per)[:8] for name, secret in agent.secrets.items()}
    for name in agent.tools:
        cache = agent.cache_filled_by(name)
        essences[f"tool:{name}"] = digest(cache and agent.caches[cache].id, cache in agent.credentials)[:8]
    return essences
