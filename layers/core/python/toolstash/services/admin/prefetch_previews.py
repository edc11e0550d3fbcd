"""Trying a `prefetch` rule on a tool's latest recorded call. Nothing runs."""

from toolstash.admin_models import PlannedFetch, PrefetchPreview
from toolstash.definitions.checks.languages import check_expression
from toolstash.definitions.checks.names import undeclared
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.models import Prefetch
from toolstash.rules.expressions import ExpressionError
from toolstash.rules.plans import ToolPlan, plan_of_call
from toolstash.rules.prefetch import arguments_to_fetch
from toolstash.services.auth.session import Session
from toolstash.services.errors import NotFound
from toolstash.services.history.details import result_for_rules
from toolstash.services.history.listing import CallFilter, list_calls

_CALLS_TRIED = 10


def preview_rule(session: Session, tool: str, rule: Prefetch) -> PrefetchPreview:
    plan, tools = session.plan(tool), session.snapshot.tools
    findings = [*check_expression(rule.arguments, ("arguments",)), *check_expression(rule.with_, ("with",))]
    if rule.tool not in tools:
        findings.append(Finding(("tool",), undeclared("tool", rule.tool, tools)))
    if findings:
        raise Invalid(findings)
    call_id, call = _latest_call(session, plan)
    try:
        wanted = arguments_to_fetch(rule, call["arguments"], call["result"])
    except ExpressionError as error:
        raise Invalid([Finding(("arguments",), str(error))]) from None
    return {
        "call": call_id,
        "arguments": call["arguments"],
        "result": call["result"],
        "truncated": call["truncated"],
        "items": [_planned(session.snapshot.plans[rule.tool], arguments) for arguments in wanted],
    }


def _latest_call(session: Session, plan: ToolPlan) -> tuple[str, JsonObject]:
    """Its ID, and what a rule is given of it."""
    wanted = CallFilter(tool=plan.name, status="succeeded")
    for summary in list_calls(session, wanted, _CALLS_TRIED, None)["items"]:
        own = _detail(session, summary["id"])
        run = _detail(session, summary["reused"]) if summary["reused"] else own
        if run and own.get("arguments") is not None:
            result = None if plan.is_hidden else result_for_rules(run)
            call = {"arguments": own["arguments"], "result": result, "truncated": "truncated" in run}
            return summary["id"], call
    raise NotFound(f"The history has no recent call of `{plan.name}` with its result. Call it first.")


def _detail(session: Session, call_id: str) -> JsonObject:
    history = session.runtime.store.history
    record = history.find(session.snapshot.uid, call_id)
    return history.detail(record) if record else {}


def _planned(target: ToolPlan, given: JsonObject) -> PlannedFetch:
    arguments = target.schema.prepared(given)
    problem = "; ".join(map(str, target.schema.findings(arguments)))
    if not problem and plan_of_call(target, arguments).may_write:
        problem = "this call is a write"
    return {"arguments": arguments, "problem": problem or None}
