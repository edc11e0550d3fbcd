"""An agent as applied: its definition, and what an edit does to stored results."""

from collections.abc import Callable
from typing import TypedDict

from toolstash.definitions import limits
from toolstash.definitions.agent import Agent
from toolstash.definitions.jsontext import Json, JsonObject, digest
from toolstash.definitions.models import AgentDefinition
from toolstash.definitions.schemas import ArgumentSchema
from toolstash.rules.basis import CLEAR, REVISION, SECRET

_BEHAVIOUR = {"http", "lambda_", "code", "ai", "select", "fails_when", "reads", "accepts_caches", "saves"}
_HOLD_SCHEMAS = {"items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf", "then", "else"}
_HOLD_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}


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
    def __init__(self, applied: Applied) -> None:
        super().__init__(AgentDefinition.model_validate(applied["document"]))
        self.applied = applied
        self.uid = applied["uid"]
        self.version = applied["version"]
        self.document = applied["document"]
        self._schemas: dict[str, ArgumentSchema] = {}
        self._standing: dict[str, list[str]] = {}

    def tool_id(self, name: str) -> str:
        return self.applied["identities"][f"tool:{name}"][1]

    def secret_id(self, name: str) -> str:
        return self.applied["identities"][f"secret:{name}"][1]

    def edition(self, producer: str, environment: str) -> Edition | None:
        return self.applied["editions"].get(producer, {}).get(environment)

    def revision(self, producer: str, environment: str) -> str | None:
        edition = self.edition(producer, environment)
        return edition["revision"] if edition else None

    def withholds(self, tool: str) -> bool:
        """An edit may have taken the tool's results away from the model since they were saved."""
        return not self.is_for_model(tool) if tool in self.tools else tool in self.applied["withdrawn"]

    def schema(self, tool: str) -> ArgumentSchema:
        if tool not in self._schemas:
            self._schemas[tool] = ArgumentSchema(self.tools[tool].schema_of_arguments)
        return self._schemas[tool]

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
    editions: dict[str, dict[str, Edition]] = {producer: {} for producer in agent.producers}
    for environment in agent.environments:
        behaviours = {producer: _behaviour(agent, producer, environment, identities) for producer in editions}
        for producer, by_environment in editions.items():
            fingerprint = _fingerprint(agent, producer, behaviours)
            old = previous.edition(producer, environment) if previous else None
            # A token signed under an old definition is no result, and is never kept.
            keep = keep_results and not agent.jwt(producer)
            revision = old["revision"] if old and (keep or old["fingerprint"] == fingerprint) else new_id()
            by_environment[environment] = Edition(fingerprint=fingerprint, revision=revision)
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


def _fingerprint(agent: Agent, producer: str, behaviours: dict[str, str]) -> str:
    nested = [
        (name, agent.is_hidden(name), agent.tools[name].approval) for name in agent.may_call(producer)[1:]
    ]
    writes = [agent.tools[name].is_write for name, _, _ in nested]
    return digest(
        {name: behaviours[name] for name in agent.shaped_by(producer)}, sorted(nested), any(writes)
    )[:16]


def _behaviour(agent: Agent, producer: str, environment: str, identities: dict[str, list[str]]) -> str:
    """A digest of what the producer itself does in an environment."""
    uses = agent.uses(producer)
    variables = {
        ref.name: agent.environments[environment][ref.name] for ref in uses.references if ref.kind == "var"
    }
    secrets = {name: (identities[f"secret:{name}"], agent.secrets[name].redact) for name in uses.secrets}
    fillers = {cache: agent.fillers.get(cache) for cache in uses.caches & agent.credentials}
    if jwt := agent.jwt(producer):
        return digest(jwt.model_dump(), variables, secrets, fillers)
    tool = agent.tools[producer]
    behaviour = tool.model_dump(include=_BEHAVIOUR, exclude={"ai": {"model": {"price"}}})
    return digest(behaviour, _undescribed(tool.parameters), variables, secrets, fillers)


def _undescribed(schema: Json) -> Json:
    """A schema less its descriptions, which are for the model and change no result."""
    if isinstance(schema, list):
        return [_undescribed(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {keyword: value for keyword, value in schema.items() if keyword != "description"}
    for keyword, value in kept.items():
        if keyword in _HOLD_SCHEMAS:
            kept[keyword] = _undescribed(value)
        elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            kept[keyword] = {name: _undescribed(member) for name, member in value.items()}
    return kept
