"""An agent as applied: its definition, and what an edit does to stored results."""

import math
import re
from collections.abc import Callable
from functools import cached_property
from typing import NotRequired, TypedDict, cast

from toolstash.definitions import limits
from toolstash.definitions.agent import Agent
from toolstash.definitions.base import RateLimit
from toolstash.definitions.jsontext import JsonObject, digest
from toolstash.definitions.models import AgentDefinition
from toolstash.definitions.templates import Part, Reference
from toolstash.rules.basis import ARGUMENTS, CLEAR, REVISION, SECRET, SHARED_STAMP, STAMP
from toolstash.rules.fingerprints import Fingerprints
from toolstash.rules.plans import ToolPlans

_LONGEST_WRITE_SECONDS = limits.TIMEOUT_SECONDS + 120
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
    # By owner's tag, the serial and the time at which its data was erased.
    erasures: NotRequired[dict[str, tuple[int, float]]]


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
        """Those that some tool replaces when it runs."""
        return {name for tool in self.tools.values() for name in tool.saves}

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
            ]
        return self._standing[producer]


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
        withdrawn_at=_withdrawn(previous, agent, now) if previous else {},
        accounts_settle_at=settles_at if settles_at > now else 0,
    )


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


def _past_origin(url: list[Part]) -> list[Part]:
    """A URL's parts, less those that may be its scheme, host and port."""
    start = ""
    for index, part in enumerate(url):
        if _PAST_ORIGIN.match(start):
            return url[index:]
        start += part if isinstance(part, str) else "host" if start else "https://host"
    return []


def _essences(agent: Agent) -> dict[str, str]:
    """A secret at another level is another secret. A tool in another cache starts with nothing."""
    essences = {f"secret:{name}": digest(secret.per)[:8] for name, secret in agent.secrets.items()}
    for name in agent.tools:
        cache = agent.cache_filled_by(name)
        essences[f"tool:{name}"] = digest(cache and agent.caches[cache].id, cache in agent.credentials)[:8]
    return essences
