"""Digests of all in a definition that shapes a producer's results. An edit that changes one drops them."""

from toolstash.definitions.agent import Agent
from toolstash.definitions.jsontext import Json, digest
from toolstash.definitions.models import KINDS

# A tool's fields that shape no result. Every other field does, so that one that is forgotten drops results.
COSMETIC_FIELDS = frozenset(
    {"description", "context", "context_note", "cost", "tests", "timeout", "limit", "history", "result_chars"}
    | {"reuse", "read_only", "writes", "hide_output", "internal", "approval", "annotations", "prefetch"}
)
_HOLD_SCHEMAS = {"items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf", "then", "else"}
_HOLD_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}


class Fingerprints:
    """The fingerprints of one definition. Fields that have their default count as absent."""

    def __init__(self, agent: Agent, identities: dict[str, list[str]]) -> None:
        self._agent, self._identities = agent, identities
        self._behaviours: dict[tuple[str, str], str] = {}

    def of(self, producer: str, environment: str) -> str:
        """Covers the producer, the tools that it may call, and whatever makes their credentials."""
        agent = self._agent
        nested = sorted(agent.may_call(producer)[1:])
        return digest(
            {name: self._behaviour(name, environment) for name in agent.shaped_by(producer)},
            [(name, agent.is_hidden(name), agent.tools[name].approval) for name in nested],
            any(agent.tools[name].is_write for name in nested),
            # Under another rule, a call that a stored result made may be a write.
            *(repr(agent.tools[name].read_only) for name in nested if agent.tools[name].does_both),
        )[:16]

    def _behaviour(self, producer: str, environment: str) -> str:
        if (producer, environment) not in self._behaviours:
            parts = self._settings(producer), self._referred_to(producer, environment)
            self._behaviours[producer, environment] = digest(*parts)
        return self._behaviours[producer, environment]

    def _settings(self, producer: str) -> Json:
        if jwt := self._agent.jwt(producer):
            return jwt.as_dict(with_defaults=False)
        tool = self._agent.tools[producer]
        settings = tool.as_dict(without={*COSMETIC_FIELDS, *KINDS}, with_defaults=False)
        return settings | {
            tool.kind.name: tool.kind.fingerprinted_fields(),
            "parameters": _without_descriptions(tool.parameters),
        }

    def _referred_to(self, producer: str, environment: str) -> Json:
        agent, uses = self._agent, self._agent.uses(producer)
        variables = agent.environments[environment]
        referred: list[Json] = [
            {each.name: variables[each.name] for each in uses.references if each.kind == "var"},
            {name: (self._identities[f"secret:{name}"], agent.secrets[name].redact) for name in uses.secrets},
            {cache: agent.fillers.get(cache) for cache in uses.caches & agent.credentials},
        ]
        if producer in agent.tools and (upstream := agent.connection_used_by(producer)):
            referred.append(agent.binding(upstream, environment))
        return referred


def _without_descriptions(schema: Json) -> Json:
    """A schema less its descriptions, which are for the model and change no result."""
    if isinstance(schema, list):
        return [_without_descriptions(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {keyword: value for keyword, value in schema.items() if keyword != "description"}
    for keyword, value in kept.items():
        if keyword in _HOLD_SCHEMAS:
            kept[keyword] = _without_descriptions(value)
        elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            kept[keyword] = {name: _without_descriptions(member) for name, member in value.items()}
    return kept
