"""Checks of how tools and JWTs depend on one another: fillers, cycles, depth and sharing."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from toolstash.definitions import limits
from toolstash.definitions.agent import Agent
from toolstash.definitions.base import Place
from toolstash.definitions.checks.names import place_of, title_of
from toolstash.definitions.findings import Finding
from toolstash.definitions.oauth import CONNECTION
from toolstash.definitions.scope import LEVELS, Level, narrowest
from toolstash.definitions.templates import Reference


def check_graph(agent: Agent) -> Iterator[Finding]:
    yield from _unfilled_caches(agent)
    needs = {producer: _needs(agent, producer) for producer in agent.producers}
    tangles = list(_cycles(needs)) or list(_too_deep(agent, needs))
    yield from tangles
    if not tangles and all(_is_resolved(agent, producer) for producer in agent.producers):
        for name, tool in agent.tools.items():
            if tool.reuse and tool.reuse.share != "person":
                place = ("tools", name, "reuse", "share")
                yield from (Finding(place, fault) for fault in _share_faults(agent, name, tool.reuse.share))


def _is_resolved(agent: Agent, producer: str) -> bool:
    uses = agent.uses(producer)
    return (
        uses.secrets <= agent.secrets.keys()
        and uses.caches <= agent.fillers.keys()
        and set(uses.tools) <= agent.tools.keys()
    )


def _unfilled_caches(agent: Agent) -> Iterator[Finding]:
    for producer in agent.producers:
        for cache in sorted(agent.uses(producer).caches & agent.caches.keys() - agent.fillers.keys()):
            advice = f"give a tool `reuse: {{cache: {cache}}}`, or a JWT `cache: {cache}`"
            yield Finding(_place_of_use(agent, producer, cache), f"nothing fills the cache {cache}; {advice}")


def _place_of_use(agent: Agent, producer: str, cache: str) -> Place:
    inside = next((inside for inside, used in _caches_in_templates(agent, producer) if used == cache), None)
    return (*place_of(producer), *(inside or ("accepts_caches",)))


def _caches_in_templates(agent: Agent, producer: str) -> Iterator[tuple[Place, str]]:
    for inside, parts in agent.parsed_templates(producer):
        for part in parts:
            if isinstance(part, Reference) and part.kind == "cache":
                yield inside, agent.cache_name(part.name)


def _needs(agent: Agent, producer: str) -> list[str]:
    """The tools that it calls, and the fillers of the caches that it uses."""
    uses = agent.uses(producer)
    caches = uses.caches
    if (own := agent.cache_filled_by(producer)) in caches:
        # A tool may accept its own cache, so that a caller can pass the cursor of the page before.
        caches = caches - {own} | {cache for _, cache in _caches_in_templates(agent, producer)}
    fillers = (agent.fillers[cache] for cache in sorted(caches) if cache in agent.fillers)
    return [*(tool for tool in uses.tools if tool in agent.tools), *fillers]


def _cycles(needs: dict[str, list[str]]) -> Iterator[Finding]:
    remaining = dict(needs)
    while True:
        try:
            TopologicalSorter(remaining).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            path = " → ".join(map(title_of, cycle))
            yield Finding(place_of(cycle[0]), f"needs itself, in a cycle of calls or caches: {path}")
            remaining.update((producer, []) for producer in cycle)
        else:
            return


def _too_deep(agent: Agent, needs: dict[str, list[str]]) -> Iterator[Finding]:
    chains: dict[str, list[str]] = {}
    for producer in TopologicalSorter(needs).static_order():
        called = agent.uses(producer).tools
        run = [each for each in needs[producer] if each in called or _fills_on_the_spot(agent, each)]
        chains[producer] = [producer, *max((chains[each] for each in run), key=len, default=[])]
        if len(chains[producer]) - 1 == limits.NESTED_DEPTH + 1:
            path = " → ".join(map(title_of, chains[producer]))
            yield Finding(place_of(producer), f"nests calls more than {limits.NESTED_DEPTH} deep: {path}")


def _fills_on_the_spot(agent: Agent, filler: str) -> bool:
    return bool(agent.jwt(filler)) or not agent.tools[filler].schema_of_arguments.get("required")


def _share_faults(agent: Agent, tool: str, share: Level) -> Iterator[str]:
    for producer in agent.shaped_by(tool):
        who = "it" if producer == tool else f"it relies on {title_of(producer)}, which"
        for thing, level in _scoped_things(agent, producer):
            if narrowest(level, share) != share:
                yield f"can't be {share}: {who} uses {thing}, and that differs by {level}"
    if share == "environment" and agent.definition.accounts == "separate":
        for name in agent.may_call(tool):
            if agent.tools[name].records_read != [] and not agent.makes_credential(name):
                who = "this tool" if name == tool else f"{name}, which it may call"
                why = "under `accounts: separate`, environment is for data that no write changes"
                yield f"{why}, and needs `reads: []` on {who}"


def _scoped_things(agent: Agent, producer: str) -> Iterator[tuple[str, Level]]:
    uses = agent.uses(producer)
    for secret in sorted(uses.secrets):
        what = "the connection to" if secret.startswith(CONNECTION) else "the secret"
        yield f"{what} {secret.removeprefix(CONNECTION)}", agent.secrets[secret].per
    for level in LEVELS:
        if Reference("scope", level) in uses.references:
            yield f"${{scope:{level}}}", level
    for cache in sorted(uses.caches):
        filler = agent.fillers[cache]
        # A JWT has no `share` of its own: what narrows it is reported by itself.
        if not agent.jwt(filler):
            yield f"the cache {cache} (see the `share` of {filler})", agent.share(filler)
