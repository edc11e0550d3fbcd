"""An agent as applied: one version of its definition, and what follows from that for each tool."""

import math
import re
from functools import cached_property
from typing import NotRequired, TypedDict, cast

from msgspec import UNSET, structs

from toolstash.definitions import limits
from toolstash.definitions.agent import Agent
from toolstash.definitions.base import RateLimit
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.models import AgentDefinition, Tool
from toolstash.definitions.oauth import CONNECTION
from toolstash.definitions.read_rules import ReadRule
from toolstash.definitions.schemas import ArgumentSchema
from toolstash.definitions.scope import LEVELS
from toolstash.definitions.templates import Part, Reference
from toolstash.rules.basis import ARGUMENTS, CLEAR, REVISION, SECRET, SERVERS, SHARED_STAMP, STAMP
from toolstash.rules.people import People, people_in
from toolstash.rules.plans import ToolPlan
from toolstash.rules.records import stamps_read

_FEW_SECRETS = 3
_PAST_ORIGIN = re.compile(r"https?://[^/?#]+[/?#]", re.IGNORECASE)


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
    # The rest is absent in format 1, which has a list of names as `withdrawn`.
    # Counts the agent's snapshots.
    serial: NotRequired[int]
    # For each deleted tool whose results were not for the model: the serial and the time of its deletion.
    withdrawn_at: NotRequired[dict[str, tuple[int, float]]]
    # Until then a write may be in flight that marked its stamps under another `accounts` setting.
    accounts_settle_at: NotRequired[float]
    # From when the "any write" stamp tells of every write, which is always where this is absent.
    # None while nothing reads it, and writes pass it by.
    any_write_from: NotRequired[float | None]
    # By owner's tag, the serial and the time at which its data was erased.
    erasures: NotRequired[dict[str, tuple[int, float]]]
    # Since format 3. Each sign-in that the agent has or has had, since its people's data outlasts it.
    people: NotRequired[dict[str, People]]


class Snapshot(Agent):
    """One immutable version of an agent."""

    def __init__(self, applied: Applied, is_readable: bool = True) -> None:
        """Raises ValidationError for a document that this release doesn't understand.

        Without `is_readable` the snapshot has no tools, and serves only to be replaced or deleted.
        """
        document = applied["document"]
        super().__init__(AgentDefinition.read(document if is_readable else {"agent": document["agent"]}))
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
        self.serial = applied.get("serial", 1)
        self.erasures = {tag: serial for tag, (serial, _) in applied.get("erasures", {}).items()}
        # Whose stamps a write moves, and whose a read depends on: both, while old marks may be about.
        self.stamps_written = SHARED_STAMP if self.definition.accounts == "shared" else STAMP
        is_settled = applied.get("accounts_settle_at") == 0
        self.stamps_read = (self.stamps_written,) if is_settled else (STAMP, SHARED_STAMP)
        self.any_write_from = applied.get("any_write_from", 0)
        self._standing: dict[str, list[str]] = {}

    def secret_id(self, name: str) -> str:
        return self.applied["identities"][f"secret:{name}"][1]

    def edition(self, producer: str, environment: str) -> Edition | None:
        return self.applied["editions"].get(producer, {}).get(environment)

    def withholds(self, tool: str, saved_under: int) -> bool:
        """Whether an edit since the apply with that serial has hidden the tool's results from the model."""
        if tool in self.withdrawn_at and saved_under < self.withdrawn_at[tool][0]:
            return True
        return tool in self.tools and not self.is_for_model(tool)

    @cached_property
    def people(self) -> dict[str, People]:
        return self.applied.get("people") or people_in(self.document)

    @cached_property
    def withdrawn_at(self) -> dict[str, tuple[int, float]]:
        in_format_1 = dict.fromkeys(
            cast(JsonObject, self.applied).get("withdrawn", ()), (self.serial, math.inf)
        )
        return self.applied.get("withdrawn_at", in_format_1)

    @cached_property
    def sent_pointers(self) -> dict[str, set[str]]:
        """By credential, the JSON Pointers of the parts that some request carries beyond its URL's origin."""
        sent: dict[str, set[str]] = {cache: set() for cache in self.credentials}
        for producer in self.producers:
            for place, parts in (
                self.parsed_templates(producer) if self.uses(producer).caches & sent.keys() else ()
            ):
                for part in _past_origin(parts) if str(place[-1]).endswith("url") else parts:
                    if isinstance(part, Reference) and part.kind == "cache":
                        sent.get(self.cache_name(part.name), set()).add(part.pointer)
        return sent

    @cached_property
    def saved_secrets(self) -> set[str]:
        """Those that a run may replace."""
        connections = {CONNECTION + upstream for upstream in self.oauth_upstreams}
        return connections | {name for tool in self.tools.values() for name in tool.saves}

    @cached_property
    def stamped_secrets(self) -> list[list[str]]:
        """By level, the secrets to redact, where they are so many that a run reads their stamp instead.

        Those that a tool replaces are left out, since they change all the time.
        """
        steady = [
            name for name, secret in self.secrets.items() if secret.redact and name not in self.saved_secrets
        ]
        levels = ([name for name in steady if self.secrets[name].per == level] for level in LEVELS)
        return [names for names in levels if len(names) > _FEW_SECRETS]

    @cached_property
    def unstamped_secrets(self) -> list[str]:
        """The other secrets to redact."""
        stamped = {name for names in self.stamped_secrets for name in names}
        return [name for name, secret in self.secrets.items() if secret.redact and name not in stamped]

    def rate_limits(self, tool: str) -> dict[str, RateLimit]:
        """The limits on a tool's runs, by what each one counts."""
        counted = {f"tool:{tool}": self.tools[tool].limit}
        if upstream := self.tools[tool].kind.upstream_name:
            counted[f"upstream:{upstream}"] = self.upstreams[upstream].limit
        return {subject: limit for subject, limit in counted.items() if limit}

    def takes_arguments(self, cache: str) -> bool:
        """Whether the cache is a credential that differs by its filler's arguments: `login(tenant)`."""
        filler = self.tools.get(self.fillers.get(cache, "")) if cache in self.credentials else None
        return filler is not None and filler.parameters is not None

    def credentials_with_arguments(self, producer: str) -> list[str]:
        """Those such credentials that a run of the producer may send, or fill through a nested call."""
        caches = {
            cache
            for each in self.shaped_by(producer)
            for cache in (*self.uses(each).caches, self.cache_filled_by(each))
            if cache and cache != self.cache_filled_by(producer)
        }
        return sorted(filter(self.takes_arguments, caches))

    def standing_dependencies(self, producer: str) -> list[str]:
        """What every result of the producer depends on, whatever its arguments."""
        if producer not in self._standing:
            self._standing[producer] = [
                REVISION + producer,
                *(CLEAR + name for name in self.may_call(producer)),
                *(SECRET + name for name in self.secrets_behind(producer)),
                *(ARGUMENTS + cache for cache in self.credentials_with_arguments(producer)),
                *([SERVERS] if self._rests_on_stdio(producer) else []),
            ]
        return self._standing[producer]

    def _rests_on_stdio(self, producer: str) -> bool:
        tools = (self.tools[name] for name in self.shaped_by(producer) if name in self.tools)
        return any(tool.mcp and tool.mcp.server for tool in tools)


class ToolPlans(dict[str, ToolPlan]):
    """Each tool's plan, made on first use."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self._snapshot = snapshot

    def __missing__(self, name: str) -> ToolPlan:
        return self.setdefault(name, _plan(self._snapshot, name))


def _plan(snapshot: Snapshot, name: str) -> ToolPlan:
    tool = snapshot.tools[name]
    plan = _plan_as(snapshot, name, tool.as_write)
    if isinstance(tool.read_only, ReadRule):
        return structs.replace(plan, both=(tool.read_only, _plan_as(snapshot, name, tool.as_read)))
    return plan


def _plan_as(snapshot: Snapshot, name: str, tool: Tool) -> ToolPlan:
    uses, fills = snapshot.uses(name), snapshot.cache_filled_by(name)
    may_write = tool.is_write or any(map(snapshot.may_write, tool.nested_tools))
    records = [] if tool.is_write or snapshot.makes_credential(name) else snapshot.tools[name].records_read
    declared = tool.writes if tool.is_write else records
    in_shadow = tool.reuse is not None and not tool.is_reused
    filled_below = map(snapshot.cache_filled_by, snapshot.may_call(name))
    agents_chars = snapshot.definition.for_models.result_chars
    return ToolPlan(
        name=name,
        tool=tool,
        id=snapshot.applied["identities"][f"tool:{name}"][1],
        schema=ArgumentSchema(tool.schema_of_arguments),
        templates=snapshot.templates(name),
        ttl=snapshot.ttl(name) if tool.reuse and not tool.approval else None,
        share_depth=LEVELS.index(tool.reuse.share if tool.reuse else "person") + 1,
        timeout=tool.seconds_allowed,
        is_write=tool.is_write,
        may_write=may_write,
        is_hidden=snapshot.is_hidden(name),
        is_for_model=snapshot.is_for_model(name),
        is_deferred=tool.approval or (tool.seconds_allowed > limits.WAIT_SECONDS and not tool.caller),
        fills=fills,
        makes_credential=snapshot.makes_credential(name),
        is_substituted=fills is not None and fills in snapshot.substituted_caches,
        open_references=tuple(
            each for each in uses.references if each.kind != "call" and not snapshot.is_confidential(each)
        ),
        reads_caches=bool(tool.accepts_caches or uses.caches - snapshot.credentials),
        accepted_cache_ids=tuple(
            snapshot.caches[snapshot.cache_name(cache)].id or "" for cache in tool.accepts_caches
        ),
        credentials_with_arguments=tuple(snapshot.credentials_with_arguments(name)),
        has_effects=may_write or not snapshot.substituted_caches.isdisjoint(filled_below),
        is_checked=in_shadow or bool(tool.reuse and tool.reuse.verify),
        in_shadow=in_shadow,
        is_summarized=(tool.history or snapshot.definition.history) == "summary",
        result_chars=agents_chars if tool.result_chars is UNSET else tool.result_chars,
        dependencies=tuple(snapshot.standing_dependencies(name)),
        stamps_read=None if records else tuple(stamps_read(records, snapshot.stamps_read)),
        stamp_prefix_written=snapshot.stamps_written,
        stamp_prefixes_read=snapshot.stamps_read,
        records=None if declared is None else tuple(map(snapshot.templates(name).parse, declared)),
    )


def _past_origin(url: list[Part]) -> list[Part]:
    """A URL's parts, less those that may be its scheme, host and port."""
    start = ""
    for index, part in enumerate(url):
        if _PAST_ORIGIN.match(start):
            return url[index:]
        start += part if isinstance(part, str) else "host" if start else "https://host"
    return []
