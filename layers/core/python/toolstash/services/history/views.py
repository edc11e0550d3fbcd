"""An answer as its caller sees it, and as the history keeps it."""

from dataclasses import dataclass

from toolstash.definitions.jsontext import Json, JsonObject, as_text, encode
from toolstash.services.call import Answer, Call

PREVIEW_CHARACTERS = 4_000


@dataclass(frozen=True)
class Origin:
    """Who asked."""

    key_id: str
    source: str = "live"


def reply_for(answer: Answer) -> JsonObject:
    return with_result(_common(answer), answer.result)


def with_result(call: JsonObject, result: Json) -> JsonObject:
    """A reply, from the fields that it shares with the history."""
    reply = {name: call[name] for name in ("id", "tool", "status")}
    reply["result"] = None if call.get("hidden") else result
    return reply | {name: call[name] for name in _AFTER_RESULT if name in call}


def summary_for(answer: Answer, origin: Origin) -> JsonObject:
    facts = answer.call.facts
    return {
        **_described(answer),
        "scope": facts.scope._asdict(),
        "conversation": facts.conversation,
        "source": origin.source,
        "key_id": origin.key_id,
    }


def detail_for(answer: Answer) -> JsonObject:
    detail = _detail(answer, concealed=False) | {"arguments": answer.call.arguments}
    return detail | {"substituted": _substituted(answer.call)} if answer.call.tool.approval else detail


def enough_for_preview(value: Json) -> Json:
    """A small value of which the history shows just what it would of this one."""
    return value if len(encode(value)) <= PREVIEW_CHARACTERS else as_text(value)[: PREVIEW_CHARACTERS + 1]


_AFTER_RESULT = ("hidden", "truncated", "error", "cache", "duration_ms", "cost")


def _substituted(call: Call) -> JsonObject:
    """For whoever approves: the caches' values that the run will use, less the hidden ones."""
    snapshot = call.snapshot
    return {
        cache: _preview(value.content)["result"]
        for cache, value in call.substituted_values.items()
        if not snapshot.is_hidden(snapshot.fillers[cache])
    }


def _common(answer: Answer) -> JsonObject:
    call = answer.call
    return {
        "id": call.id,
        "tool": call.name,
        "status": answer.status,
        **({"hidden": True} if call.snapshot.is_hidden(call.name) else {}),
        **({"truncated": True} if answer.truncated else {}),
        "error": answer.error and answer.error.as_json(),
        "cache": dict(vars(answer.cache)),
        "duration_ms": answer.duration_ms,
        "cost": answer.cost,
    }


def _described(answer: Answer) -> JsonObject:
    reused = answer.made if answer.is_hit else None
    return {
        **_common(answer),
        "reused": reused and reused.run,
        "saved_ms": reused.duration_ms if reused else 0,
        "saved_cost": reused.cost if reused else 0,
    }


def _detail(answer: Answer, concealed: bool) -> JsonObject:
    """A hit points at its run instead. All below a hidden tool is concealed, as it may hold the output."""
    if answer.is_hit:
        return {}
    concealed = concealed or answer.call.snapshot.is_hidden(answer.call.name)
    children = sorted(answer.call.children, key=lambda child: child.call.started)
    shown = {} if concealed else {**_preview(answer.result), "logs": answer.logs}
    return shown | {"children": [_child(child, concealed) for child in children]}


def _child(answer: Answer, concealed: bool) -> JsonObject:
    child = _described(answer) | _detail(answer, concealed) | {"started": answer.call.started}
    if concealed:
        error = answer.error and {
            "code": answer.error.code,
            "message": "The error is hidden with its parent's output.",
        }
        return child | {"hidden": True, "arguments": None, "error": error}
    return child | {"arguments": _preview(answer.call.arguments)["result"]}


def _preview(value: Json) -> JsonObject:
    text = encode(value)
    if len(text) <= PREVIEW_CHARACTERS:
        return {"result": value}
    return {"result": (value if isinstance(value, str) else text)[:PREVIEW_CHARACTERS], "truncated": True}
