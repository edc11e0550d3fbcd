"""Calls that a code or AI tool makes, and what their parent inherits from them."""

from dataclasses import replace

from toolstash.definitions import limits
from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import Json, JsonError, encode, parse_strictly
from toolstash.rules.basis import STAMP, VALUE, only
from toolstash.rules.freshness import CacheControl
from toolstash.rules.outcome import CallFailed, Failure
from toolstash.runners.job import NestedReply
from toolstash.services.call import Answer, Call
from toolstash.services.endings import invalid_arguments
from toolstash.services.errors import Refused
from toolstash.services.history.views import enough_for_preview
from toolstash.services.pipeline.arguments import accept_arguments


def call_nested(parent: Call, stop: float, name: str, arguments: Json) -> NestedReply:
    if name not in parent.tool.nested_tools:
        return NestedReply(error=Failure("unknown_tool", f"`{parent.name}` may not call `{name[:80]}`."))
    if fatal := _forbidden(parent, name):
        # Kept on the parent too, so that its code can't catch this and carry on.
        parent.fatal = fatal
        raise CallFailed(fatal.code, fatal.message)
    ages = [age for age in (parent.demand.max_age, parent.ttl) if age is not None]
    child = parent.child(name, stop, CacheControl(), parent.depth + 1)
    is_for_credential = not parent.tool.kind.has_model and parent.handles_credential
    child.confidential = is_for_credential and not parent.snapshot.makes_credential(name)
    try:
        normal = parse_strictly(encode(arguments), limits.ARGUMENT_DEPTH)
        child.arguments, refresh = accept_arguments(parent.snapshot, name, normal)
    except (Invalid, Refused, JsonError, ValueError) as error:
        answer = invalid_arguments(child, error)
    else:
        child.demand = CacheControl(parent.demand.refresh or refresh, min(ages, default=None))
        answer = parent.tree.answer(child)
    _absorb(parent, answer)
    hidden = parent.snapshot.is_hidden(name)
    return NestedReply(None if hidden else answer.result, answer.error, hidden)


def _forbidden(parent: Call, name: str) -> Failure | None:
    if parent.snapshot.tools[name].approval:
        return Failure(
            "nested_approval", f"`{name}` needs a person's approval, so no other tool can call it."
        )
    if parent.depth >= limits.NESTED_DEPTH:
        return Failure("nested_limit", f"Calls are nested more than {limits.NESTED_DEPTH} deep.")
    if next(parent.tree.nested_calls) > limits.NESTED_CALLS:
        return Failure("nested_limit", f"The call made more than {limits.NESTED_CALLS} nested calls.")
    return None


def _absorb(parent: Call, answer: Answer) -> None:
    child = answer.call
    # A value that this run put in a cache itself comes from its own inputs, and is no dependency.
    own = {VALUE + cache: value.fingerprint for cache, value in list(parent.filled.items()) if value}
    depends = only(answer.basis, STAMP, VALUE) | child.substituted
    parent.inherit({name: state for name, state in depends.items() if name not in own or own[name] != state})
    plain = {
        cache: value for cache, value in child.filled.items() if cache not in parent.snapshot.credentials
    }
    parent.filled.update(plain)
    # Whole, 200 calls' arguments and results would not fit in memory.
    child.arguments = enough_for_preview(child.arguments)
    kept = replace(answer, result=enough_for_preview(answer.result), payload=None)
    parent.children.append(kept)
    parent.nested.append(kept)
