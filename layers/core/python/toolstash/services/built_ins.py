"""Calling a built-in tool. MCP, a turn over REST and the model of an `ai` tool all come here.

A handler is `(Asker, arguments) -> result`, and raises CallFailed for what the model should be told.
"""

import time
from pkgutil import resolve_name

from msgspec import Struct

from toolstash.definitions.built_ins import BUILT_INS
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.schemas import ArgumentSchema
from toolstash.protocol.replies import CacheReport, CallReply
from toolstash.rules.outcome import CallFailed
from toolstash.services.auth.session import Session
from toolstash.services.call import Call
from toolstash.store.addresses import ScopeAddresses, new_call_id


class Asker(Struct, frozen=True):
    """Whose model calls a built-in tool: an agent's, with its session, or a running `ai` tool's."""

    at: ScopeAddresses
    by: Session | Call


def accept(name: str, given: Json) -> JsonObject:
    """The arguments, repaired as any tool's are. Raises Invalid."""
    if not isinstance(given, dict):
        raise Invalid([Finding(("arguments",), "must be an object")])
    schema = ArgumentSchema(BUILT_INS[name].tool.schema_of_arguments)
    arguments = schema.prepared(given)
    if findings := schema.findings(arguments):
        raise Invalid(findings)
    return arguments


def answer(asker: Asker, name: str, arguments: JsonObject) -> CallReply:
    """It runs none of the agent's tools, so it leaves no call in the history."""
    began, result, error = time.time(), None, None
    try:
        result = resolve_name(str(BUILT_INS[name].handler))(asker, arguments)
    except CallFailed as failed:
        error = failed.failure
    return CallReply(
        id=new_call_id(began, False),
        tool=name,
        status="failed" if error else "succeeded",
        result=result,
        error=error,
        cache=CacheReport("bypass", "reuse_off"),
        duration_ms=round((time.time() - began) * 1000),
    )
