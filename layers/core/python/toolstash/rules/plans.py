"""All that the pipeline needs to know about one tool, worked out once for each definition."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, structs

from toolstash.definitions.agent import Agent
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.models import Tool
from toolstash.definitions.read_rules import ReadRule
from toolstash.definitions.schemas import ArgumentSchema
from toolstash.definitions.scope import Scope
from toolstash.definitions.templates import Expander, Part, Reference, Templates
from toolstash.rules.call_kinds import kind_of_call
from toolstash.rules.records import name_parsed, stamps_read, stamps_written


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
    # It is a write, or may call one.
    may_write: bool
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
    # The length past which a model gets a preview of its result. None if it gets all of any.
    result_chars: int | None
    # What every result depends on, whatever its arguments.
    dependencies: tuple[str, ...]
    # The stamps that a result depends on, or None if they vary with the arguments.
    stamps_read: tuple[str, ...] | None
    # Its `writes` if it is a write, and otherwise its `reads`, parsed. None if it declares none.
    records: tuple[list[Part], ...] | None
    # Whose stamps its records have: the environment's or the account's.
    stamp_prefix_written: str
    stamp_prefixes_read: tuple[str, ...]
    # In one call of a `caller` tool: the version of the function that would run it.
    code: str | None = None
    # In one such call: reuse is off, since its results are per person and nobody has named one.
    lacks_person: bool = False
    # A tool that does both has the plan of its writes, with the rule that tells its reads and their plan.
    both: "tuple[ReadRule, ToolPlan] | None" = None
    # In one call of such a tool: a read that isn't reused, since its value changes by itself.
    is_volatile: bool = False

    @property
    def for_reads(self) -> "ToolPlan":
        return self.both[1] if self.both else self


def plan_of_call(plan: ToolPlan, arguments: JsonObject) -> ToolPlan:
    """The plan for one call with these accepted arguments. All else learns a call's kind from this."""
    if plan.both is None:
        return plan
    rule, for_reads = plan.both
    kind = kind_of_call(rule, arguments, plan.accepted_cache_ids)
    if kind == "volatile":
        return structs.replace(for_reads, ttl=None, is_volatile=True)
    return for_reads if kind == "read" else plan


def stamps_of_call(
    agent: Agent, plan: ToolPlan, scope: Scope, arguments: JsonObject, cached: Mapping[Reference, Json]
) -> Sequence[str]:
    """The stamps that a write's call moves, or that a read's result depends on."""
    values = {
        each: cached.get(each) if each.kind == "cache" else agent.plain_value(each, scope)
        for each in plan.open_references
    }
    expander = Expander(plan.templates, arguments, values)
    records = None if plan.records is None else name_parsed(plan.records, expander)
    if plan.is_write:
        return stamps_written(records, plan.stamp_prefix_written)
    return stamps_read(records, plan.stamp_prefixes_read)
