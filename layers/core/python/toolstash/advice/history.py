"""The history as a backtest sees it: who called what and when, and digests in place of results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from operator import attrgetter

from toolstash.admin_models import Coverage
from toolstash.definitions.jsontext import Json, JsonObject, decode
from toolstash.definitions.models import Tool
from toolstash.definitions.scope import Scope
from toolstash.rules.plans import ToolPlan
from toolstash.rules.records import IN_FLIGHT_SECONDS
from toolstash.rules.times import iso


@dataclass(slots=True, eq=False)
class PastCall:
    id: str
    tool: str
    scope: Scope
    began: float
    # What its run took and cost. For a hit, the run that it reused.
    duration_ms: int = 0
    cost: float = 0
    # Only what records can be named from. None where the history doesn't have them.
    arguments: JsonObject | None = None
    refresh: bool = False
    max_age: float | None = None
    # Digests: of all that makes two calls the same, of the result, and of the part that `compare` picked.
    input: str | None = None
    result: str | None = None
    compared: str | None = None
    # Its result said only that the call had worked.
    acknowledged: bool = False
    # Tells apart the changes that /invalidate and webhooks had reported by then.
    reported: str | None = None
    # The run that answered it, if it was a hit.
    reused: str | None = None
    # The tool was never started.
    unstarted: bool = False
    # It counted as a write, or called one.
    wrote: bool = False
    unsettled: bool = False
    failed: bool = False
    # It failed in a way that says nothing of the right result; or the upstream said that there is none.
    inconclusive: bool = False
    denied: bool = False
    uncacheable: bool = False
    nested: Sequence["PastCall"] = ()
    # The rest is for `prefetch` rules, and only top-level calls have it.
    conversation: str | None = None
    whole_arguments: JsonObject | None = None
    # The result, or the skeleton of a long one. As text it takes a tenth of the memory.
    result_json: str | None = None
    is_prefetch: bool = False
    # For a prefetch that ran, and for the first hit on its result: the tool whose rule asked for it.
    prefetched_after: str | None = None

    @property
    def asker(self) -> tuple[Scope, str | None]:
        """The same for all calls of one person in one conversation."""
        return self.scope, self.conversation

    def known_result(self) -> Json:
        return decode(self.result_json) if self.result_json else None

    @property
    def ended(self) -> float:
        return self.began + (0 if self.reused else self.duration_ms / 1000)

    def is_write(self, tools: Mapping[str, Tool]) -> bool:
        """Whether it started, as a write: by these tools, or by the history where they can't tell."""
        tool = tools.get(self.tool)
        return not self.unstarted and (tool.is_write if tool and not tool.does_both else self.wrote)

    def own_plan(self, plan: ToolPlan) -> ToolPlan:
        """A call of a tool that does both keeps the kind that it had, since its text isn't at hand."""
        return plan if self.wrote or self.unstarted else plan.for_reads

    def cache_key(self, plan: ToolPlan) -> tuple[object, ...]:
        """The same for all calls that could share a result."""
        return self.tool, self.scope[: plan.share_depth], self.input

    def settled(self, plan: ToolPlan | None) -> float:
        """Until when a write may have taken effect."""
        if not self.unsettled:
            return self.ended
        return max(self.ended, self.began + (plan.timeout if plan else 0)) + IN_FLIGHT_SECONDS

    def as_json(self) -> JsonObject:
        """Less the defaults, which are most of it."""
        members = {name: value for name, default in _DEFAULTS if (value := getattr(self, name)) != default}
        return members | ({"nested": [call.as_json() for call in self.nested]} if self.nested else {})

    @classmethod
    def from_json(cls, members: JsonObject) -> "PastCall":
        """Members that a newer release has added are passed over."""
        call = cls(
            **(members if members.keys() <= _NAMES else {n: members[n] for n in _NAMES & members.keys()})
        )
        call.scope = _one_scope(*call.scope)
        call.nested = tuple(map(cls.from_json, members.get("nested", ())))
        return call


_DEFAULTS = [(each.name, each.default) for each in fields(PastCall) if each.name != "nested"]
_NAMES = frozenset(each.name for each in fields(PastCall))
_one_scope = lru_cache(maxsize=4096)(Scope)


class History:
    """Top-level calls in the order in which they began, and the same with their nested calls."""

    def __init__(self, calls: Iterable[PastCall], is_complete: bool = True) -> None:
        recorded = sorted(calls, key=attrgetter("began"))
        # Nobody asked for a prefetch, so it isn't replayed. Its run is evidence like any other.
        self.calls = [call for call in recorded if not call.is_prefetch]
        self.all_calls = sorted(with_nested(recorded), key=attrgetter("began"))
        self.is_complete = is_complete
        self.calls_of: dict[str, list[PastCall]] = defaultdict(list)
        for call in self.all_calls:
            self.calls_of[call.tool].append(call)
        hits = [call for call in self.all_calls if call.reused]
        reused = {hit.reused for hit in hits}
        self.reused_runs = {call.id: call for call in self.all_calls if call.id in reused}
        for hit in hits:
            # A hit works out no digest. It had the input of its run, which may be from before this history.
            run = self.reused_runs.get(hit.reused or "")
            hit.input, hit.reported = (run.input, run.reported) if run else (hit.reused, None)
            hit.result_json = run.result_json if run else None

    def coverage(self) -> Coverage:
        return {
            "calls": len(self.calls),
            "since": iso(self.calls[0].began) if self.calls else None,
            "until": iso(self.calls[-1].began) if self.calls else None,
            "complete": self.is_complete,
            "without_arguments": sum(call.arguments is None for call in self.all_calls),
        }


def with_nested(calls: Iterable[PastCall]) -> Iterator[PastCall]:
    for call in calls:
        yield call
        if call.nested:
            yield from with_nested(call.nested)


def agree(earlier: PastCall, later: PastCall, comparison_tag: str | None) -> bool | None:
    """Whether the earlier result would have been right for the later call; None if the history can't tell."""
    if later.reused or later.inconclusive or earlier.result is None:
        return None
    if later.failed:
        return False
    if earlier.result == later.result:
        return True
    if comparison_tag is None:
        return None if later.result is None else False
    if all((call.compared or "").startswith(comparison_tag) for call in (earlier, later)):
        return earlier.compared == later.compared
    return None
