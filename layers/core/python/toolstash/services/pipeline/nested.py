"""Calls that a code or AI tool makes, and what their parent inherits from them."""

from dataclasses import replace
from typing import NoReturn

from msgspec import structs

from toolstash.definitions import limits
from toolstash.definitions.built_ins import offered_to
from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import Json, JsonError, encode, parse_strictly
from toolstash.definitions.models import Tool
from toolstash.protocol.model_text import notices
from toolstash.protocol.replies import CallError
from toolstash.rules.basis import ARGUMENTS, STAMP, VALUE, only
from toolstash.rules.outcome import CallFailed
from toolstash.rules.plans import plan_of_call
from toolstash.runners.job import NestedReply
from toolstash.services import built_ins
from toolstash.services.answers import Answer, CacheUse
from toolstash.services.call import Call, draw_check
from toolstash.services.errors import Refused
from toolstash.services.history.details import content_preview, enough_for_preview
from toolstash.services.pipeline.inputs import accept_arguments, dropped_from_write, refuse_markers
from toolstash.services.scope_state import arguments_state


def tools_for(parent: Call) -> dict[str, Tool]:
    """Those that its run may call."""
    snapshot, tool = parent.snapshot, parent.plan.tool
    built_in = {name: each.tool for name, each in offered_to(snapshot, tool).items()}
    return {name: snapshot.tools[name] for name in tool.nested_tools} | built_in


def call_nested(parent: Call, deadline: float, name: str, given: Json) -> NestedReply:
    if name in offered_to(parent.snapshot, parent.plan.tool):
        return _call_built_in(parent, name, given)
    if name not in parent.plan.tool.nested_tools:
        return NestedReply(error=CallError("unknown_tool", f"`{parent.name}` may not call `{name[:80]}`."))
    if fatal := _forbidden(parent, name):
        _end_run(parent, fatal)
    answer = _answer(parent, deadline, name, given)
    _absorb(parent, answer)
    if answer.hidden:
        return NestedReply(error=answer.error, hidden=True)
    shown = answer.for_model()
    return NestedReply(
        shown.result,
        shown.error,
        next_page=shown.next_page,
        content=shown.content,
        notices=notices(shown),
    )


def _call_built_in(parent: Call, name: str, given: Json) -> NestedReply:
    try:
        arguments = built_ins.accept(name, given)
    except Invalid as error:
        return NestedReply(error=CallError("invalid_arguments", f"The arguments are invalid: {error}"))
    reply = built_ins.answer(built_ins.Asker(parent.state.at, parent), name, arguments)
    return NestedReply(reply.result, reply.error)


def invalid_arguments(call: Call, why: Exception) -> Answer:
    return call.refusal(CallError("invalid_arguments", f"The arguments for `{call.name}` are invalid: {why}"))


def _answer(parent: Call, deadline: float, name: str, given: Json) -> Answer:
    plan = parent.snapshot.plans[name]
    is_for_credential = parent.handles_credential and not parent.plan.tool.kind.has_model
    child = parent.child(
        name,
        {},
        deadline,
        depth=parent.depth + 1,
        concealed=parent.conceals_children,
        is_by_parents_model=parent.plan.tool.kind.has_model,
        confidential=is_for_credential and not plan.makes_credential,
    )
    try:
        sent = parse_strictly(encode(given), limits.ARGUMENT_DEPTH)
        arguments, refresh = accept_arguments(plan, sent, quote_values=not child.concealed)
        plan = plan_of_call(plan, arguments)
        refuse_markers(parent.snapshot, plan, arguments)
    except (Invalid, Refused, JsonError, ValueError) as error:
        return invalid_arguments(child, error)
    if plan.tool.approval:
        _end_run(parent, _needs_approval(name))
    # In shadow, nested calls must be served as they would be with reuse off.
    parent_ttl = None if parent.plan.in_shadow else parent.ttl
    control = parent.cache_control.for_nested(parent_ttl, refresh)
    if plan.fills and parent.snapshot.takes_arguments(plan.fills):
        # The rest of this run sends that credential, whoever else logs in meanwhile.
        chosen = parent.state.unless_default(plan.fills, arguments)
        parent.effects.choose_arguments(plan.fills, chosen)
        parent.effects.inherit({ARGUMENTS + plan.fills: arguments_state(chosen)})
    dropped = dropped_from_write(plan, sent, arguments)
    child = structs.replace(
        child,
        plan=plan,
        arguments=arguments,
        cache_control=control,
        checks_hit=draw_check(plan),
        dropped=dropped,
    )
    answer = parent.answer_child(child)
    if child.confidential:
        parent.context.sensitive.mark_hidden(name, answer.result)
    return answer


def _end_run(parent: Call, fatal: CallError) -> NoReturn:
    parent.effects.fail(fatal)
    raise CallFailed(fatal.code, fatal.message)


def _needs_approval(name: str) -> CallError:
    return CallError("nested_approval", f"`{name}` needs a person's approval, so no other tool can call it.")


def _forbidden(parent: Call, name: str) -> CallError | None:
    if parent.snapshot.plans[name].for_reads.tool.approval:
        return _needs_approval(name)
    if parent.depth >= limits.NESTED_DEPTH:
        return CallError("nested_limit", f"Calls are nested more than {limits.NESTED_DEPTH} deep.")
    if not parent.context.descendants.admit_nested():
        return CallError("nested_limit", f"The call made more than {limits.NESTED_CALLS} nested calls.")
    return None


def _absorb(parent: Call, answer: Answer) -> None:
    credentials = parent.snapshot.credentials
    for cache, chosen in answer.named_caches.filler_arguments.items():
        parent.effects.choose_arguments(cache, chosen)
    # Whole, 200 calls' arguments and results would not fit in memory.
    arguments, result = enough_for_preview(answer.arguments), enough_for_preview(answer.result)
    content = answer.content and content_preview(answer.content)
    parent.effects.add_nested(
        replace(
            answer, arguments=arguments, result=result, content=content, payload=None, named_caches=CacheUse()
        ),
        depends_on=only(answer.validity.basis, STAMP, VALUE) | answer.named_caches.substituted_basis,
        filled={
            cache: value for cache, value in answer.named_caches.filled.items() if cache not in credentials
        },
    )
