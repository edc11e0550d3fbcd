"""Getting calls ready before anything is read: their checks, their addresses, and their order."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from msgspec import Struct, field, structs

from toolstash.definitions import limits
from toolstash.definitions.built_ins import BUILT_INS, BuiltIn, built_ins_of
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, JsonObject, encode, size_of
from toolstash.definitions.scope import DEFAULT, LEVELS
from toolstash.definitions.tool_formats import listed_for_model
from toolstash.protocol.model_text import GET_CALL_RESULT, REFRESH
from toolstash.protocol.replies import CallReply
from toolstash.rules.freshness import CacheControl
from toolstash.rules.plans import ToolPlan, plan_of_call
from toolstash.rules.trace_context import TraceContext
from toolstash.services import built_ins
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Access, Session
from toolstash.services.call import Call, draw_check
from toolstash.services.calls import turns
from toolstash.services.errors import Conflict, Refused, UnknownTool
from toolstash.services.pipeline.answer import answer_or_fail
from toolstash.services.pipeline.inputs import (
    OpeningRead,
    accept_arguments,
    dropped_from_write,
    plan_opening_read,
    refuse_markers,
)
from toolstash.services.request_context import ErasureWatch, RequestContext, Requester
from toolstash.services.scope_state import ScopeState
from toolstash.store.addresses import Address, ScopeAddresses, call_id_in, new_call_id, new_step_id

# So that a turn of refusals fits its reply.
_TOLD_SCHEMA_BYTES = 20_000


class CallRequest(Struct, frozen=True):
    tool: str
    arguments: Json = field(default_factory=dict)
    refresh: bool = False
    max_age: float | None = None
    source: str = "live"
    idempotency_key: str | None = None
    trace_context: TraceContext | None = None
    # For `caller` tools: the function's version, and a name for whoever would run it, which may be empty.
    # Without a runner, as over MCP, there are no such tools.
    code: str | None = None
    runner: str | None = None
    # The built-in tool through which a model has called this one.
    via: str | None = None
    # Its reply goes to a model, which gets a preview of a long result.
    for_model: bool = False


class Prepared(Struct, frozen=True):
    """A call that has passed every check that needs no store."""

    request: CallRequest
    at: ScopeAddresses
    plan: ToolPlan
    arguments: JsonObject
    cache_control: CacheControl
    opening: OpeningRead
    checks_hit: bool
    shares_step: bool = False
    # Other calls have used some of its request's time.
    follows_others: bool = False
    # Given when its step begins.
    call_id: str | None = None


class Rejected(Struct, frozen=True):
    request: CallRequest
    error: Exception


class ForBuiltIn(Struct, frozen=True):
    """A call of a built-in tool that gives its own answer."""

    request: CallRequest
    at: ScopeAddresses
    arguments: JsonObject


TurnCall: TypeAlias = Prepared | ForBuiltIn | Rejected
Step: TypeAlias = Sequence[TurnCall]
# A call's reply, or why it was refused. A refused call has not run.
ReplyOrRefusal: TypeAlias = CallReply | Exception


def prepare(access: Access, requested: RequestedScope, requests: Sequence[CallRequest]) -> list[Step]:
    """The calls, in steps. Those of one step can't affect one another."""
    calls: list[TurnCall] = []
    at = None
    for request in requests:
        try:
            at = at or calling_at(access, requested)
            request = _forwarded(access, request)
            calls.append(_prepare_any(access, at, request, names_person=requested.person is not None))
        except (Refused, Invalid) as error:
            calls.append(Rejected(request, error))
    if len(calls) == 1:
        return [calls]
    steps = turns.in_steps(calls, _footprint)
    return [_as_step(step, follows_others=step is not steps[0]) for step in steps] or [[]]


def _forwarded(access: Access, request: CallRequest) -> CallRequest:
    """A call of `call_tool` or `call_read_tool` is that of the tool which it names. Any other is itself."""
    built_in = _built_in_named(access, request.tool)
    if built_in is None or built_in.handler:
        return request
    named = built_ins.accept(request.tool, request.arguments)
    # Only the program that has a `caller` tool's function can run it, and that program calls it directly.
    return structs.replace(
        request,
        tool=named["tool"],
        arguments=named.get("arguments", {}),
        refresh=request.refresh or named.get(REFRESH, False),
        via=request.tool,
        runner=None,
    )


def _built_in_named(access: Access, name: str) -> BuiltIn | None:
    return built_ins_of(access.snapshot).get(name) if name in BUILT_INS else None


def _prepare_any(access: Access, at: ScopeAddresses, request: CallRequest, names_person: bool) -> TurnCall:
    """A call of one of the agent's tools, or of a built-in one."""
    if request.via:
        return _prepare_found(access, at, request, request.via)
    if _built_in_named(access, request.tool):
        return ForBuiltIn(request, at, built_ins.accept(request.tool, request.arguments))
    return prepare_one(access, at, request, names_person)


def _prepare_found(access: Access, at: ScopeAddresses, request: CallRequest, via: str) -> Prepared:
    """The model may never have seen this tool's definition, so a refusal tells it what it needs."""
    built_in = _built_in_named(access, request.tool)
    if request.tool == GET_CALL_RESULT or (built_in and built_in.handler):
        raise Invalid([Finding(("tool",), f"{request.tool} is built in; call it directly, without {via}")])
    try:
        prepared = prepare_one(access, at, request)
    except UnknownTool:
        message = f"there is no tool {request.tool[:80]!r}; search for it with find_tools"
        raise Invalid([Finding(("tool",), message)]) from None
    except Invalid as error:
        schema = listed_for_model(request.tool, at.snapshot.tools[request.tool], "mcp")["inputSchema"]
        told = encode(schema) if size_of(schema) <= _TOLD_SCHEMA_BYTES else "long; get it from find_tools"
        raise Invalid([*error.findings[:5], Finding((), f"the tool's inputSchema is {told}")]) from None
    if BUILT_INS[via].tool.read_only and prepared.plan.may_write:
        raise Invalid([Finding(("tool",), "this call may change something; call it with call_tool")])
    return prepared


def _as_step(calls: Step, follows_others: bool) -> Step:
    place = {"shares_step": len(calls) > 1, "follows_others": follows_others}
    return [structs.replace(each, **place) if isinstance(each, Prepared) else each for each in calls]


def calling_at(access: Access, requested: RequestedScope) -> ScopeAddresses:
    """Refuses a principal that may not call, or not in that scope."""
    access.principal.require("call")
    return ScopeAddresses(access.snapshot, access.scope(requested), requested.conversation)


def prepare_one(
    access: Access, at: ScopeAddresses, request: CallRequest, names_person: bool = False
) -> Prepared:
    plan = access.plan(request.tool)
    if plan.tool.caller or request.code:
        plan = _plan_for_caller(access, plan, request, names_person or at.scope.person != DEFAULT)
    arguments, refresh = accept_arguments(plan, request.arguments)
    plan = plan_of_call(plan, arguments)
    refuse_markers(at.snapshot, plan, arguments)
    opening = plan_opening_read(at, plan, arguments)
    if request.idempotency_key is not None:
        opening.addresses.append(at.idempotency_key(request.idempotency_key))
    control = CacheControl(request.refresh or refresh, request.max_age)
    return Prepared(request, at, plan, arguments, control, opening, draw_check(plan))


def _plan_for_caller(access: Access, plan: ToolPlan, request: CallRequest, has_person: bool) -> ToolPlan:
    """A result that a caller supplies is for its own code, and for no scope that its key doesn't reach."""
    if not plan.tool.caller:
        raise Conflict(f"`{plan.name}` is not a `caller` tool, so a function can't stand for it.")
    if request.source != "live" and not request.code:
        raise Conflict(f"`{plan.name}` runs in its caller's own process, so only that program can call it.")
    if request.runner is None:
        raise UnknownTool(f"The agent has no tool {plan.name!r}.")
    access.principal.require("run")
    if request.code and plan.ttl and plan.share_depth == len(LEVELS) and not has_person:
        # The function may take its user from a global or a context variable, which nothing can see.
        plan = structs.replace(plan, ttl=None, lacks_person=True)
    return structs.replace(
        plan, code=request.code, share_depth=max(plan.share_depth, access.principal.share_depth)
    )


def _footprint(call: TurnCall) -> turns.Footprint:
    if isinstance(call, ForBuiltIn):
        return turns.Footprint(is_exclusive=not BUILT_INS[call.request.tool].tool.read_only)
    if isinstance(call, Rejected):
        return turns.Footprint()
    return turns.footprint(call.plan, call.arguments, call.cache_control, call.request.idempotency_key)


def opening_addresses(step: Step) -> Iterator[Address]:
    return (address for each in step if isinstance(each, Prepared) for address in each.opening.addresses)


def with_call_ids(step: Step) -> Step:
    """IDs that begin alike, by which the history keeps a step's calls together."""
    step_id, calls = new_step_id(time.time()), list(step)
    for place, each in enumerate(step):
        if isinstance(each, Prepared):
            calls[place] = structs.replace(each, call_id=call_id_in(step_id, place, each.plan.is_deferred))
    return calls


def new_call(session: Session, prepared: Prepared, is_trial: bool = False) -> Call:
    request, plan, now = prepared.request, prepared.plan, time.time()
    context = RequestContext(
        runtime=session.runtime,
        id=prepared.call_id or new_call_id(now, plan.is_deferred),
        deadline=session.deadline,
        requester=Requester(
            session.principal.id, request.source, is_model=request.for_model, origin=session.origin
        ),
        trace_context=request.trace_context,
        is_trial=is_trial,
        head_read_at=session.confirmed_at,
        erasures=ErasureWatch(session.confirmed_at),
    )
    return Call(
        context=context,
        pipeline=answer_or_fail,
        id=context.id,
        plan=plan,
        arguments=prepared.arguments,
        state=ScopeState(session.runtime.store, prepared.at, session.reads),
        deadline=context.deadline,
        cache_control=prepared.cache_control,
        checks_hit=prepared.checks_hit,
        dropped=dropped_from_write(plan, request.arguments, prepared.arguments),
        # Those that were prepared have a cache key, which a trial must not use.
        inputs=None if is_trial else prepared.opening.inputs,
        waits_until=_waits_until(session, prepared, now),
        starts_by=turns.latest_start(session, plan) if prepared.follows_others else math.inf,
        started=now,
    )


def _waits_until(session: Session, prepared: Prepared, now: float) -> float:
    if not prepared.plan.tool.caller:
        return math.inf
    if prepared.shares_step:
        # Two turns that each held a `caller` tool's lease, and waited for the other's, would never end.
        return now
    return session.began + limits.WAIT_SECONDS
