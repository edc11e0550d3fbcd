"""All that the pipeline needs to know about one tool, worked out once for each definition."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.models import Tool
from toolstash.definitions.schemas import ArgumentSchema
from toolstash.definitions.scope import LEVELS, Scope
from toolstash.definitions.templates import Expander, Part, Reference, Templates
from toolstash.rules.records import name_parsed, stamps_read, stamps_written

if TYPE_CHECKING:
    from toolstash.rules.snapshots import Snapshot


class ToolPlan(Struct, frozen=True):
    name: str
    tool: Tool
    id: str
    schema: ArgumentSchema
    templates: Templates
    # None where results are never reused.
    ttl: int | None
    # How many levels of a scope tell its results apart: 1 if the environment shares them, 3 for a person.
    share_depth: int
    timeout: float
    is_write: bool
    is_hidden: bool
    is_for_model: bool
    # It runs in the worker, since it may take long or must wait for approval.
    is_deferred: bool
    # The named cache that it fills, and whether that holds a credential or is substituted by some tool.
    fills: str | None
    makes_credential: bool
    is_substituted: bool
    # Its templates' references, less secrets, credentials and the call's ID, which only a run needs.
    open_references: tuple[Reference, ...]
    # Whether a cache's value may be part of its input.
    reads_caches: bool
    accepted_cache_ids: tuple[str, ...]
    # The credentials that it may use whose fillers take arguments. Those arguments are part of its input.
    credentials_with_arguments: tuple[str, ...]
    # It changes what later calls see: a record, or a cache's value. So a turn runs it by itself.
    has_effects: bool
    # Whether some of its would-be hits run instead, to be compared.
    is_checked: bool
    in_shadow: bool
    # The history keeps neither its arguments nor its results.
    is_summarized: bool
    # What every result depends on, whatever its arguments.
    dependencies: tuple[str, ...]
    # The stamps that a result depends on, or None if they vary with the arguments.
    stamps_read: tuple[str, ...] | None
    # Its `writes` if it is a write, and otherwise its `reads`, parsed. None if it declares none.
    records: tuple[list[Part], ...] | None
    # In one call of a `caller` tool: the version of the function that would run it.
    code: str | None = None


def stamps_of_call(
    snapshot: "Snapshot",
    plan: ToolPlan,
    scope: Scope,
    arguments: JsonObject,
    cached: Mapping[Reference, Json],
) -> Sequence[str]:
    """The stamps that a write's call moves, or that a read's result depends on."""
    values = {
        each: cached.get(each) if each.kind == "cache" else snapshot.plain_value(each, scope)
        for each in plan.open_references
    }
    expander = Expander(plan.templates, arguments, values)
    records = None if plan.records is None else name_parsed(plan.records, expander)
    if plan.is_write:
        return stamps_written(records, snapshot.stamps_written)
    return stamps_read(records, snapshot.stamps_read)


class ToolPlans(dict[str, ToolPlan]):
    """Each tool's plan, made on first use."""

    def __init__(self, snapshot: "Snapshot") -> None:
        super().__init__()
        self._snapshot = snapshot

    def __missing__(self, name: str) -> ToolPlan:
        return self.setdefault(name, _plan(self._snapshot, name))


def _plan(snapshot: "Snapshot", name: str) -> ToolPlan:
    tool, uses, fills = snapshot.tools[name], snapshot.uses(name), snapshot.cache_filled_by(name)
    records = [] if tool.is_write or snapshot.makes_credential(name) else tool.records_read
    declared = tool.writes if tool.is_write else records
    in_shadow = tool.reuse is not None and tool.reuse.mode == "shadow"
    return ToolPlan(
        name=name,
        tool=tool,
        id=snapshot.applied["identities"][f"tool:{name}"][1],
        schema=ArgumentSchema(tool.schema_of_arguments),
        templates=snapshot.templates(name),
        ttl=None if tool.approval else snapshot.ttl(name),
        share_depth=LEVELS.index(snapshot.share(name)) + 1,
        timeout=tool.seconds_allowed,
        is_write=tool.is_write,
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
        has_effects=snapshot.may_write(name)
        or any(
            snapshot.cache_filled_by(each) in snapshot.substituted_caches for each in snapshot.may_call(name)
        ),
        is_checked=in_shadow or bool(tool.reuse and tool.reuse.verify),
        in_shadow=in_shadow,
        is_summarized=(tool.history or snapshot.definition.history) == "summary",
        dependencies=tuple(snapshot.standing_dependencies(name)),
        stamps_read=None if records else tuple(stamps_read(records, snapshot.stamps_read)),
        records=None if declared is None else tuple(map(snapshot.templates(name).parse, declared)),
    )
