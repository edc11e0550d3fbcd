"""What the history keeps of a run for a backtest: digests by which calls and results can be compared."""

import hmac

from toolstash.definitions.jsontext import Json, JsonObject, digest
from toolstash.rules.differences import compared_part
from toolstash.rules.plans import ToolPlan
from toolstash.services.call import Answer, Inputs


def trace_of_run(plan: ToolPlan, inputs: Inputs, answer: Answer, unsettled: bool) -> JsonObject:
    """`input` and `result` are digests. `compared` is one of the part that `reuse.compare` picks."""
    flags = {
        "uncacheable": answer.uncacheable,
        "wrote": answer.wrote,
        "unsettled": plan.is_write and unsettled,
    }
    trace: JsonObject = {name: flag for name, flag in flags.items() if flag}
    if not plan.is_write:
        trace["input"] = keyed_digest(plan, inputs.identity)
    if answer.ok and not answer.wrote:
        trace["result"] = keyed_digest(plan, answer.result)
        if plan.tool.reuse and plan.tool.reuse.compare:
            trace["compared"] = keyed_digest(plan, compared_part(plan.tool, answer.result))
    return trace


def keyed_digest(plan: ToolPlan, value: Json) -> str:
    """Keyed by the tool's random ID, which no route shows: so nobody can test a guess at a hidden value."""
    return hmac.digest(plan.id.encode(), digest(value).encode(), "sha256")[:12].hex()
