"""A definition, with the answers that take more than one of its parts to give.

Tools and JWTs are both *producers*. A tool goes by its name and a JWT by `jwt:NAME`.
"""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from toolstash.definitions.base import Place, Scalar
from toolstash.definitions.jsontext import digest, strings
from toolstash.definitions.kinds.kind import TemplateRules
from toolstash.definitions.kinds.remote import Remote, Upstream, origin_of, with_variables
from toolstash.definitions.models import DEFAULT_TTL, AgentDefinition, Jwt, Secret, Tool
from toolstash.definitions.oauth import CONNECTION, REGISTRATION, OAuth
from toolstash.definitions.scope import LEVELS, Level, Scope, narrowest
from toolstash.definitions.templates import Part, Reference, Templates

JWT = "jwt:"
_CREDENTIAL_HEADER = re.compile(r"auth|cookie|key|password|secret|token", re.IGNORECASE)


class Uses(Struct, frozen=True):
    """What one producer names directly. Caches are given by name."""

    references: tuple[Reference, ...]
    secrets: frozenset[str]
    caches: frozenset[str]
    tools: tuple[str, ...]


class Agent:
    """Works things out on first use, so that a call pays only for its own tool."""

    def __init__(self, definition: AgentDefinition) -> None:
        self.definition = definition
        self.name = definition.agent
        self.upstreams = definition.upstreams
        self.caches = definition.caches
        self.oauth_upstreams = {name: each.oauth for name, each in self.upstreams.items() if each.oauth}
        # Those that are declared, and those in which toolstash keeps what providers have given it.
        self.secrets = dict(definition.secrets)
        for name, oauth in self.oauth_upstreams.items():
            self.secrets[CONNECTION + name] = Secret(per=oauth.per)
            self.secrets[REGISTRATION + name] = Secret(redact=False)
        self.environments = definition.environments
        self.cache_ids = {cache.id: name for name, cache in self.caches.items() if cache.id}
        # Each as it runs: with what its upstream supplies, and as a write where there is doubt.
        self.tools = {
            name: self._with_safe_effects(name, self._with_upstream(tool))
            for name, tool in definition.tools.items()
        }
        self._uses: dict[str, Uses] = {}

    @property
    def producers(self) -> list[str]:
        return [*self.tools, *(JWT + name for name in self.definition.jwts)]

    @cached_property
    def fillers(self) -> dict[str, str]:
        """The producer that fills each cache."""
        return {cache: producer for producer in self.producers if (cache := self.cache_filled_by(producer))}

    @cached_property
    def credentials(self) -> frozenset[str]:
        declared = (name for name, cache in self.caches.items() if cache.credential)
        return frozenset((*declared, *(jwt.cache for jwt in self.definition.jwts.values())))

    @cached_property
    def substituted_caches(self) -> frozenset[str]:
        return frozenset(cache for producer in self.producers for cache in self.uses(producer).caches)

    def jwt(self, producer: str) -> Jwt | None:
        return self.definition.jwts[producer.removeprefix(JWT)] if producer.startswith(JWT) else None

    def cache_name(self, name_or_id: str) -> str:
        return self.cache_ids.get(name_or_id.lower(), name_or_id)

    def cache_filled_by(self, producer: str) -> str | None:
        if jwt := self.jwt(producer):
            return jwt.cache
        reuse = self.tools[producer].reuse
        return reuse.cache if reuse else None

    def makes_credential(self, producer: str) -> bool:
        return self.cache_filled_by(producer) in self.credentials

    def plain_value(self, reference: Reference, scope: Scope) -> Scalar:
        """The value of a `${var:...}` or a `${scope:...}`."""
        values = self.environments[scope.environment] if reference.kind == "var" else scope._asdict()
        return values[reference.name]

    def is_confidential(self, reference: Reference) -> bool:
        """Whether the reference stands for a secret or a credential."""
        is_credential = reference.kind == "cache" and self.cache_name(reference.name) in self.credentials
        return is_credential or reference.kind == "secret"

    def is_hidden(self, tool: str) -> bool:
        return self.tools[tool].hide_output or self.makes_credential(tool)

    def is_for_model(self, tool: str) -> bool:
        """Whether its results may be shown in a conversation's context."""
        return not (self.tools[tool].context == "skip" or self.tools[tool].internal or self.is_hidden(tool))

    def is_listed(self, tool: str) -> bool:
        """Whether a model is given it from the start. Otherwise the model finds it by a search."""
        for_models = self.definition.for_models
        if for_models.tools == "all" or self.tools[tool].caller:
            return True
        return any(fnmatchcase(tool, glob) for glob in for_models.always)

    def may_write(self, tool: str) -> bool:
        return any(self.tools[name].is_write for name in self.may_call(tool))

    def ttl(self, producer: str) -> int | None:
        """How long the producer's results last; None if they aren't reused."""
        if cache := self.cache_filled_by(producer):
            return self.caches[cache].ttl
        reuse = self.tools[producer].reuse
        return (reuse.ttl or DEFAULT_TTL) if reuse else None

    def share(self, producer: str) -> Level:
        """Who may share the producer's results. A JWT is shared as widely as what it is made from."""
        if not self.jwt(producer):
            reuse = self.tools[producer].reuse
            return reuse.share if reuse else "person"
        uses = self.uses(producer)
        named = {reference.name for reference in uses.references if reference.kind == "scope"}
        return narrowest(
            *(self.secrets[name].per for name in uses.secrets),
            *(level for level in LEVELS if level in named),
            *(self.cache_level(cache) for cache in uses.caches),
        )

    def cache_level(self, cache: str) -> Level:
        """Whose current value it is: a credential may be shared, any other is one person's."""
        filler = self.fillers.get(cache)
        return self.share(filler) if filler and cache in self.credentials else "person"

    def templates(self, producer: str) -> Templates:
        return Templates(() if self.jwt(producer) else self.tools[producer].parameter_names, self.cache_ids)

    def parsed_templates(self, producer: str) -> Iterator[tuple[Place, list[Part]]]:
        """Each template of a producer, with its place inside the producer's definition."""
        templates = self.templates(producer)
        jwt = self.jwt(producer)
        fields = {"claims": jwt.claims, "headers": jwt.headers} if jwt else _templated(self.tools[producer])
        for place, text in strings(fields):
            is_url = self.template_rules(producer, place).is_url
            yield place, templates.parse_url(text) if is_url else templates.parse(text)

    def template_rules(self, producer: str, place: Place) -> TemplateRules:
        if self.jwt(producer):
            return TemplateRules(braces_are_text=True)
        kind = self.tools[producer].kind
        return kind.template_rules(place[1:]) if place[0] == kind.name else TemplateRules()

    def uses(self, producer: str) -> Uses:
        if producer not in self._uses:
            self._uses[producer] = self._find_uses(producer)
        return self._uses[producer]

    def may_call(self, producer: str) -> list[str]:
        """The producer itself, and every tool that a run of it may call."""
        return self._reach(producer, through_credentials=False)

    def shaped_by(self, producer: str) -> list[str]:
        """As `may_call`, with whatever makes their credentials: all whose definition shapes a result."""
        return self._reach(producer, through_credentials=True)

    def secrets_behind(self, producer: str) -> list[str]:
        return sorted({secret for each in self.shaped_by(producer) for secret in self.uses(each).secrets})

    def upstream_for(self, remote: Remote) -> Upstream:
        """What a tool inherits. An upstream's credentials are for its own origin alone."""
        upstream = self.upstreams[remote.upstream or ""]
        if not any(remote.leaves(upstream, variables) for variables in self.environments.values()):
            return upstream
        harmless = {
            name: value for name, value in upstream.headers.items() if not self._is_credential(name, value)
        }
        return replace(upstream, headers=harmless, basic=None, oauth=None)

    def connection_used_by(self, tool: str) -> str | None:
        """The upstream whose access token the tool sends."""
        written = self.definition.tools[tool].kind
        if not (isinstance(written, Remote) and written.upstream in self.oauth_upstreams):
            return None
        if "authorization" in written.headers_set or not self.upstream_for(written).oauth:
            return None
        return written.upstream

    def oauth(self, upstream: str, environment: str) -> OAuth:
        """An upstream's `oauth`, with the environment's variables filled in."""
        oauth, variables = self.oauth_upstreams[upstream], self.environments[environment]
        texts = {name: text for name, text in oauth.as_dict().items() if isinstance(text, str)}
        return replace(oauth, **{name: with_variables(text, variables) for name, text in texts.items()})

    def audience(self, upstream: str, environment: str) -> str:
        """Where an upstream's tokens may go: its origin, or the URL of a server that names its provider."""
        url, variables = self.upstreams[upstream].url, self.environments[environment]
        if self.oauth_upstreams[upstream].is_discovered:
            return with_variables(url, variables).partition("?")[0]
        return origin_of(url, variables)

    def binding(self, upstream: str, environment: str) -> str:
        """A digest of all that a connection is held to. With another, its tokens are never sent."""
        oauth = self.oauth(upstream, environment)
        provider = [(oauth.authorize_url or "").partition("?")[0], oauth.token_url, oauth.issuer]
        return digest(self.audience(upstream, environment), provider, oauth.client_id, oauth.per)[:32]

    def _is_credential(self, header: str, value: Scalar) -> bool:
        parts = Templates((), self.cache_ids).parse(str(value))
        has_one = any(isinstance(part, Reference) and self.is_confidential(part) for part in parts)
        return has_one or _CREDENTIAL_HEADER.search(header) is not None

    def _with_upstream(self, tool: Tool) -> Tool:
        kind = tool.kind if self.upstreams else None
        if not (isinstance(kind, Remote) and kind.upstream in self.upstreams):
            return tool
        upstream = self.upstream_for(kind)
        timeout = tool.timeout or upstream.timeout
        return replace(tool, timeout=timeout, **{kind.name: kind.with_upstream(upstream)})

    def _with_safe_effects(self, name: str, tool: Tool) -> Tool:
        if tool.is_write_by_its_words(name):
            tool = replace(tool, read_only=False)
        # The check refuses reuse on a write, but an earlier release may have stored it.
        if not tool.reuse or tool.does_both:
            return tool
        cache = self.definition.caches.get(tool.reuse.cache or "")
        # A login is often a mutation, and not to repeat it is what a credential's cache is for.
        if (cache and cache.credential) or not (tool.is_write or tool.sends_mutation):
            return tool
        if cache:
            # Other tools may need the cache, which no write can fill. In shadow the tool runs each time.
            return replace(tool, read_only=True, reuse=replace(tool.reuse, mode="shadow", verify=0))
        return replace(tool, read_only=False, reuse=None)

    def _reach(self, producer: str, through_credentials: bool) -> list[str]:
        found = [producer]
        for each in found:
            uses = self.uses(each)
            credentials = sorted(uses.caches & self.credentials) if through_credentials else []
            following = [*uses.tools, *(self.fillers[name] for name in credentials if name in self.fillers)]
            found.extend(name for name in dict.fromkeys(following) if name not in found)
        return found

    def _find_uses(self, producer: str) -> Uses:
        parts = (part for _, parts in self.parsed_templates(producer) for part in parts)
        references = tuple(dict.fromkeys(part for part in parts if isinstance(part, Reference)))
        secrets = {reference.name for reference in references if reference.kind == "secret"}
        caches = {reference.name for reference in references if reference.kind == "cache"}
        if jwt := self.jwt(producer):
            secrets.add(jwt.key)
            tools: list[str] = []
        else:
            tool = self.tools[producer]
            secrets.update(tool.saves)
            if upstream := self.connection_used_by(producer):
                secrets.add(CONNECTION + upstream)
            caches.update(tool.accepts_caches)
            tools = tool.nested_tools
        return Uses(references, frozenset(secrets), frozenset(map(self.cache_name, caches)), tuple(tools))


def _templated(tool: Tool) -> dict[str, object]:
    return {"reads": tool.reads, "writes": tool.writes, tool.kind.name: tool.kind.templated_fields()}
