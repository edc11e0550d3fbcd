"""Replays a history against a definition, without running a tool.

It keeps stamps and stored results as the table would, and leaves each decision to `rules`. Reuse in shadow
counts as on, and no hit is drawn for verifying: the question is what the hits would have been.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, field, replace
from typing import NamedTuple, cast

from toolstash.admin_models import BacktestFigures, Replay
from toolstash.advice.history import History, PastCall, agree, with_nested
from toolstash.definitions.agent import Agent
from toolstash.definitions.jsontext import Json, JsonObject, as_input, digest
from toolstash.definitions.models import AgentDefinition
from toolstash.definitions.scope import Scope
from toolstash.rules.basis import Basis, changes
from toolstash.rules.differences import comparison_tag
from toolstash.rules.expressions import ExpressionError
from toolstash.rules.freshness import CacheControl, Provenance, why_unusable
from toolstash.rules.plans import ToolPlan, plan_of_call, stamps_of_call
from toolstash.rules.prefetch import arguments_to_fetch
from toolstash.rules.records import stamp_owner, stamps_written
from toolstash.rules.snapshots import Snapshot
from toolstash.rules.succession import succeed

_MOST_LISTED = 20
_ANY_RESULT = CacheControl()


@dataclass
class Figures:
    reads: int = 0
    # The wrong ones and the unknown ones are among them.
    hits: int = 0
    wrong: int = 0
    unknown: int = 0
    saved_ms: int = 0
    saved_cost: float = 0
    prefetched: int = 0
    prefetches_used: int = 0

    def as_json(self) -> BacktestFigures:
        return cast(BacktestFigures, asdict(self) | {"saved_cost": round(self.saved_cost, 9)})


@dataclass(slots=True, eq=False)
class PastFetch:
    """A prefetch that a rule would have made."""

    # Among the calls that the rule asked for at once.
    place: int
    began: float
    basis: Basis
    used_by: PastCall | None = None


@dataclass
class Backtest:
    tools: dict[str, Figures] = field(default_factory=lambda: defaultdict(Figures))
    # Each call that would have got a wrong answer, with the call whose result that is.
    wrong_calls: list[tuple[PastCall, PastCall]] = field(default_factory=list)
    # By the tool that has the rule, and the tool that it fetches.
    fetches: dict[tuple[str, str], list[PastFetch]] = field(default_factory=lambda: defaultdict(list))

    @property
    def total(self) -> Figures:
        return Figures(*map(sum, zip(*map(astuple, self.tools.values()), strict=True)))

    def as_json(self) -> Replay:
        return {
            "total": self.total.as_json(),
            "tools": {name: self.tools[name].as_json() for name in sorted(self.tools)},
            "wrong_calls": [
                {"id": call.id, "tool": call.tool, "stored_by": stored.id}
                for call, stored in reversed(self.wrong_calls[-_MOST_LISTED:])
            ],
        }


def snapshot_of(document: Json) -> Snapshot:
    """A definition as if it had been applied all along.

    It has passed a check, but perhaps that of an earlier release, so it isn't checked again.
    """
    agent = Agent(AgentDefinition.read(document))
    return Snapshot(succeed(None, agent, document, keep_results=False, new_id=str))


def backtest(snapshot: Snapshot, history: History) -> Backtest:
    replay = _Replay(snapshot, history)
    for call in history.calls:
        replay.judge_differences(call.began)
        if call.scope.environment in snapshot.environments:
            is_plain = not call.refresh and call.max_age is None
            replay.answer(call, _ANY_RESULT if is_plain else CacheControl(call.refresh, call.max_age))
            replay.fetch_ahead(call)
    replay.judge_differences(math.inf)
    return replay.found


class _Result(NamedTuple):
    call: PastCall
    provenance: Provenance
    basis: Basis
    is_storable: bool
    wrote: bool
    # Whether the nested hits that it was made from were right; None if that can't be told.
    is_sound: bool | None


class _Replay:
    def __init__(self, snapshot: Snapshot, history: History) -> None:
        self.found = Backtest()
        self._snapshot, self._runs = snapshot, history.reused_runs
        self._tags = {name: comparison_tag(tool) for name, tool in snapshot.tools.items()}
        self._stored: dict[tuple[object, ...], _Result] = {}
        self._targets = {rule.tool for tool in snapshot.tools.values() for rule in tool.prefetch}
        # A prefetch was never recorded, so it has no digest of its input. These two go by `_arguments_key`.
        self._unused: dict[tuple[object, ...], PastFetch] = {}
        self._cache_keys: dict[tuple[object, ...], tuple[object, ...]] = {}
        # By owner and name: how often each stamp has moved, and until when it is marked.
        self._stamps: dict[tuple[object, str], int] = {}
        self._marks: dict[tuple[object, str], float] = {}
        # Hits that differed from the recorded run, by when that run ended.
        self._differences: list[tuple[float, str, PastCall, _Result]] = []

    def answer(self, call: PastCall, control: CacheControl) -> _Result | None:
        snapshot = self._snapshot
        if call.tool not in snapshot.tools:
            self._move_stamps_of_lost_tool(call)
            return None
        plan = call.own_plan(snapshot.plans[call.tool])
        stamps = stamps_of_call(snapshot, plan, call.scope, call.arguments or {}, {})
        if plan.is_write:
            if not call.unstarted:
                self._move(stamps, call, plan)
            return self._run(call, plan, control, {})
        if plan.makes_credential:
            # A token differs each time that it is renewed, which says nothing about reuse.
            self._replay_nested_writes(call)
            return None
        basis = self._observe(stamps, call.scope)
        key = call.cache_key(plan)
        stored = self._stored.get(key)
        if plan.ttl and stored and self._may_reuse(stored, call, plan.ttl, control, basis):
            return self._hit(call, stored)
        if call.tool in self._targets and (prefetched := self._use_prefetch(call, plan, control)):
            return prefetched
        result = self._run(call, plan, control, basis)
        self.found.tools[call.tool].reads += plan.ttl is not None or not result.wrote
        if plan.ttl and call.input and result.is_storable:
            self._stored[key] = result
        elif control.refresh or call.denied:
            self._stored.pop(key, None)
        return result

    def fetch_ahead(self, call: PastCall) -> None:
        tool = self._snapshot.tools.get(call.tool)
        if not (tool and tool.prefetch) or call.failed or call.unstarted:
            return
        result = call.known_result()
        for rule in tool.prefetch:
            with suppress(ExpressionError):
                for place, arguments in enumerate(arguments_to_fetch(rule, call.whole_arguments, result)):
                    self._fetch(call, self._snapshot.plans[rule.tool], arguments, place)

    def _fetch(self, after: PastCall, plan: ToolPlan, given: JsonObject, place: int) -> None:
        snapshot, scope, now = self._snapshot, after.scope, after.ended
        arguments = plan.schema.prepared(given)
        plan = plan_of_call(plan, arguments)
        if not plan.ttl or plan.may_write or plan.schema.findings(arguments):
            return
        key = _arguments_key(plan, scope, arguments)
        stored, unused = self._stored.get(self._cache_keys.get(key, ())), self._unused.get(key)
        if stored and self._holds(stored.provenance.began, stored.basis, plan, scope, now):
            return
        if unused and self._holds(unused.began, unused.basis, plan, scope, now):
            return
        stamps = list(stamps_of_call(snapshot, plan, scope, arguments, {}))
        for nested in snapshot.may_call(plan.name)[1:]:
            # What it would have passed on isn't known, so those calls name no records.
            stamps += stamps_of_call(snapshot, snapshot.plans[nested], scope, {}, {})
        basis = self._observe(stamps, scope)
        if not self._is_marked(basis, scope, now):
            self._unused[key] = PastFetch(place, now, basis)
            self.found.fetches[after.tool, plan.name].append(self._unused[key])
            self.found.tools[plan.name].prefetched += 1

    def _use_prefetch(self, call: PastCall, plan: ToolPlan, control: CacheControl) -> _Result | None:
        if call.whole_arguments is None or not plan.ttl:
            return None
        key = _arguments_key(plan, call.scope, call.whole_arguments)
        self._cache_keys[key] = call.cache_key(plan)
        fetch = self._unused.pop(key, None)
        if not fetch or call.uncacheable or call.began < fetch.began:
            return None
        provenance = Provenance(call.id, fetch.began, fetch.began + plan.ttl, call.duration_ms, call.cost)
        fetched = _Result(call, provenance, fetch.basis, is_storable=True, wrote=False, is_sound=True)
        if not self._may_reuse(fetched, call, plan.ttl, control, {}):
            return None
        fetch.used_by, figures = call, self.found.tools[call.tool]
        figures.reads += 1
        figures.hits += 1
        figures.prefetches_used += 1
        figures.saved_ms += call.duration_ms
        # Nobody saw what the prefetch would have got. It is known only if runs before and after it agree.
        before = self._stored.get(call.cache_key(plan))
        figures.unknown += not (before and agree(before.call, call, self._tags[call.tool]))
        self._stored[call.cache_key(plan)] = fetched
        return fetched

    def _holds(self, began: float, basis: Basis, plan: ToolPlan, scope: Scope, now: float) -> bool:
        return now < began + (plan.ttl or 0) and not changes(basis, self._observe(basis, scope))

    def judge_differences(self, now: float) -> None:
        """A write during the recorded run explains a difference, and the hit would have come before it."""
        while self._differences and self._differences[0][0] <= now:
            _, _, call, stored = heapq.heappop(self._differences)
            if changes(stored.basis, self._observe(stored.basis, call.scope)):
                self.found.tools[call.tool].unknown += 1
            else:
                self._count_wrong(call, stored)

    def _may_reuse(
        self, stored: _Result, call: PastCall, ttl: int, control: CacheControl, basis: Basis
    ) -> bool:
        if control.refresh or call.reported not in (None, stored.call.reported):
            return False
        if stored.basis.keys() != basis.keys():
            basis = basis | self._observe(stored.basis, call.scope)
        return why_unusable(stored.provenance, stored.basis, basis, ttl, control, call.began) is None

    def _hit(self, call: PastCall, stored: _Result) -> _Result:
        figures = self.found.tools[call.tool]
        figures.reads += 1
        figures.hits += 1
        figures.saved_ms += stored.provenance.duration_ms
        figures.saved_cost += stored.provenance.cost
        is_right = stored.is_sound and agree(stored.call, call, self._tags[call.tool])
        if self._replay_nested_writes(call):
            # The hit would have left out a write. The later calls in the history did see it.
            self._count_wrong(call, stored)
            return stored._replace(is_sound=False)
        if is_right is None:
            figures.unknown += 1
        elif not is_right:
            heapq.heappush(self._differences, (call.ended, call.id, call, stored))
        return stored if is_right else stored._replace(is_sound=is_right)

    def _replay_nested_writes(self, call: PastCall) -> bool:
        """False if it made none."""
        writes = [each for each in with_nested(call.nested) if each.is_write(self._snapshot.tools)]
        for write in writes:
            self.answer(replace(write, nested=()), _ANY_RESULT)
        return bool(writes)

    def _run(self, call: PastCall, plan: ToolPlan, control: CacheControl, basis: Basis) -> _Result:
        began, wrote = call.began, plan.is_write
        is_sound: bool | None = True
        is_storable = not (call.uncacheable or wrote or self._is_marked(basis, call.scope, call.began))
        for child in self._nested_calls(call) if plan.tool.kind.is_composite or call.nested else ():
            # The rest filled caches, and pass nothing on.
            is_asked = child.tool in plan.tool.nested_tools
            result = self.answer(
                child, control.for_nested(plan.ttl, child.refresh) if is_asked else _ANY_RESULT
            )
            if result and is_asked:
                began, basis = min(began, result.provenance.began), result.basis | basis
                is_storable, wrote = is_storable and result.is_storable, wrote or result.wrote
                is_sound = False if result.is_sound is False else is_sound and result.is_sound
        provenance = Provenance(call.id, began, began + (plan.ttl or 0), call.duration_ms, call.cost)
        return _Result(call, provenance, basis, is_storable, wrote, is_sound)

    def _nested_calls(self, call: PastCall) -> list[PastCall]:
        """A recorded hit made none. Those of its run stand in, with their results unknown."""
        if not call.reused:
            return list(call.nested)
        run = self._runs.get(call.reused)
        unknown: JsonObject = {"result": None, "refresh": False, "scope": call.scope, "began": call.began}
        return [
            replace(child, id=f"{call.id}-{number}", reused=child.reused or child.id, nested=(), **unknown)
            for number, child in enumerate(run.nested if run else ())
        ]

    def _count_wrong(self, call: PastCall, stored: _Result) -> None:
        self.found.tools[call.tool].wrong += 1
        self.found.wrong_calls.append((call, stored.call))

    def _move_stamps_of_lost_tool(self, call: PastCall) -> None:
        """The definition has no such tool, but what it changed shows in the results that follow."""
        if call.wrote:
            self._move(stamps_written(None, self._snapshot.stamps_written), call, None)

    def _move(self, stamps: Iterable[str], call: PastCall, plan: ToolPlan | None) -> None:
        settled = call.settled(plan)
        for name in stamps:
            key = (stamp_owner(name, call.scope), name)
            self._stamps[key] = self._stamps.get(key, 0) + 1
            self._marks[key] = max(self._marks.get(key, 0), settled)

    def _observe(self, stamps: Iterable[str], scope: Scope) -> Basis:
        return {name: self._stamps.get((stamp_owner(name, scope), name)) for name in stamps}

    def _is_marked(self, basis: Basis, scope: Scope, now: float) -> bool:
        return any(self._marks.get((stamp_owner(name, scope), name), 0) > now for name in basis)


def _arguments_key(plan: ToolPlan, scope: Scope, arguments: JsonObject) -> tuple[object, ...]:
    return plan.name, scope[: plan.share_depth], digest(as_input(arguments))
