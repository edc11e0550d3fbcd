"""An agent as applied: its definition, and what an edit does to stored results."""

from collections.abc import Callable
from typing import TypedDict

from toolstash.definitions import limits
from toolstash.definitions.agent import Agent
from toolstash.definitions.jsontext import JsonObject, digest
from toolstash.definitions.models import AgentDefinition
from toolstash.rules.basis import CLEAR, REVISION, SECRET
from toolstash.rules.fingerprints import Fingerprints
from toolstash.rules.plans import ToolPlans


class Edition(TypedDict):
    fingerprint: str
    # Random, so that editing A to B and back to A doesn't bring A's results back.
    revision: str


class Applied(TypedDict):
    """A snapshot in the form in which it is stored."""

    # Another for each life of an agent, so that one deleted and made again inherits nothing.
    uid: str
    version: str
    document: JsonObject
    # Likewise for each tool and secret: a digest of what makes it the same one, and its own ID.
    identities: dict[str, list[str]]
    # By producer, then by environment.
    editions: dict[str, dict[str, Edition]]
    # Deleted tools whose results were not for the model, oldest first. Conversations may still hold some.
    withdrawn: list[str]


class Snapshot(Agent):
    """One immutable version of an agent."""

    def __init__(self, applied: Applied, is_readable: bool = True) -> None:
        """Raises ValueError for a document that this release doesn't understand.

        Without `is_readable` the snapshot has no tools, and serves only to be replaced or deleted.
        """
        document = applied["document"]
        super().__init__(
            AgentDefinition.model_validate(document if is_readable else {"agent": document["agent"]})
        )
        self.applied = applied
        self.is_readable = is_readable
        self.uid = applied["uid"]
        self.version = applied["version"]
        self.document = document
        self.plans = ToolPlans(self)
        self.revisions = {
            (producer, environment): edition["revision"]
            for producer, editions in applied["editions"].items()
            for environment, edition in editions.items()
        }
        self._standing: dict[str, list[str]] = {}

    def secret_id(self, name: str) -> str:
        return self.applied["identities"][f"secret:{name}"][1]

    def edition(self, producer: str, environment: str) -> Edition | None:
        return self.applied["editions"].get(producer, {}).get(environment)

    def withholds(self, tool: str) -> bool:
        """An edit may have taken the tool's results away from the model since they were saved."""
        return not self.is_for_model(tool) if tool in self.tools else tool in self.applied["withdrawn"]

    def standing_dependencies(self, producer: str) -> list[str]:
        """What every result of the producer depends on, whatever its arguments."""
        if producer not in self._standing:
            self._standing[producer] = [
                REVISION + producer,
                *(CLEAR + name for name in self.may_call(producer)),
                *(SECRET + name for name in self.secrets_behind(producer)),
            ]
        return self._standing[producer]


def succeed(
    previous: Snapshot | None,
    agent: Agent,
    document: JsonObject,
    keep_results: bool,
    new_id: Callable[[], str],
) -> Applied:
    """The snapshot that follows `previous` when `agent` is applied."""
    known = previous.applied["identities"] if previous else {}
    identities = {
        name: known[name] if name in known and known[name][0] == essence else [essence, new_id()]
        for name, essence in _essences(agent).items()
    }
    now = Fingerprints(agent, identities)
    # Worked out again, since the release that stored the old ones may have digested otherwise.
    before = Fingerprints(previous, known) if previous and previous.is_readable else None

    def edition(producer: str, environment: str) -> Edition:
        fingerprint = now.of(producer, environment)
        old = previous.edition(producer, environment) if previous else None
        if old and fingerprint in (old["fingerprint"], before and before.of(producer, environment)):
            return old
        # A token signed under an old definition is no result, and is never kept.
        keeps = keep_results and not agent.jwt(producer)
        return Edition(fingerprint=fingerprint, revision=old["revision"] if old and keeps else new_id())

    editions = {
        producer: {environment: edition(producer, environment) for environment in agent.environments}
        for producer in agent.producers
    }
    return Applied(
        uid=previous.uid if previous else new_id(),
        version=new_id(),
        document=document,
        identities=identities,
        editions=editions,
        withdrawn=_withdrawn(previous, agent) if previous else [],
    )


def _withdrawn(previous: Snapshot, agent: Agent) -> list[str]:
    names = (*previous.applied["withdrawn"], *previous.tools)
    return [name for name in names if name not in agent.tools and previous.withholds(name)][-limits.TOOLS :]


def _essences(agent: Agent) -> dict[str, str]:
    """A secret at another level is another secret. A tool in another cache starts with nothing."""
    essences = {f"secret:{name}": digest(secret.per)[:8] for name, secret in agent.secrets.items()}
    for name in agent.tools:
        cache = agent.cache_filled_by(name)
        essences[f"tool:{name}"] = digest(cache and agent.caches[cache].id, cache in agent.credentials)[:8]
    return essences
