"""What the history keeps of a run for a backtest: digests by which calls and results can be compared."""

import hmac

from toolstash.definitions.effects import only_acknowledges
from toolstash.definitions.jsontext import Json, JsonObject, digest
from toolstash.protocol.mcp_content import whole_output
from toolstash.protocol.replies import REPORTED_CHANGE
from toolstash.rules.basis import STAMP, Basis, only, without
from toolstash.rules.differences import compared_part, comparison_tag
from toolstash.rules.plans import ToolPlan
from toolstash.services.answers import Answer
from toolstash.services.call import Call, Inputs
from toolstash.store.stamps import Stamp


def trace_of_run(call: Call, inputs: Inputs, basis: Basis, answer: Answer, flags: JsonObject) -> JsonObject:
    """`input` and `result` are digests. `compared` is one of the part that `reuse.compare` picks.

    After an edit, a clear or a new secret the input is another, since no result outlives those.
    """
    plan = call.plan
    called_tools = answer.side_effects.called_tools and answer.ok
    trace = flags | {
        "input": keyed_digest(plan, [inputs.identity, without(basis, STAMP)]),
        # A backtest may take a write for a read, and then passes over `wrote`.
        "uncacheable": "called_tools" if called_tools else answer.validity.uncacheable,
        "wrote": answer.side_effects.wrote,
        "refresh": call.cache_control.refresh,
        "reported": _reported_changes(call, basis),
        # Its ID says when it was asked for, which may be a day before it was approved.
        "began": plan.is_deferred and round(answer.started, 6),
    }
    # Until it says otherwise, a tool may be a read that only counts as a write.
    if answer.ok and plan.tool.writes is None and not answer.withheld:
        output = whole_output(answer.result, answer.content)
        trace["result"] = keyed_digest(plan, output)
        trace["acknowledged"] = only_acknowledges(output)
        if tag := comparison_tag(plan.tool):
            compared = compared_part(plan.tool, answer.result, answer.content)
            trace["compared"] = tag + keyed_digest(plan, compared)
    return {name: member for name, member in trace.items() if member}


def _reported_changes(call: Call, basis: Basis) -> str | None:
    """The history has no line for /invalidate or a webhook, but a read can tell that one came last."""
    reported = [
        [name, state]
        for name, state in only(basis, STAMP).items()
        if isinstance(stamp := call.state.reads.peek(call.state.at.stamp(name)), Stamp)
        and stamp.by == REPORTED_CHANGE
    ]
    return digest(reported)[:8] if reported else None


def keyed_digest(plan: ToolPlan, value: Json) -> str:
    """Keyed by the tool's random ID, which no route shows: so nobody can test a guess at a hidden value."""
    return hmac.digest(plan.id.encode(), digest(value).encode(), "sha256")[:12].hex()
