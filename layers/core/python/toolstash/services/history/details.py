"""What the history keeps of a run: the start of its result, its logs and its nested calls."""

from toolstash.definitions.jsontext import Json, JsonObject, as_text, encode
from toolstash.rules.snapshots import Snapshot
from toolstash.services.call import Answer

PREVIEW_CHARACTERS = 4_000


def detail_of_run(answer: Answer, snapshot: Snapshot) -> JsonObject:
    detail = _detail(answer, concealed=False)
    if snapshot.tools[answer.tool].approval:
        # For whoever approves: the caches' values that the run will use, less the hidden ones.
        detail["substituted"] = {
            cache: _preview(value.content)["result"]
            for cache, value in answer.substituted.items()
            if not snapshot.is_hidden(snapshot.fillers[cache])
        }
    return detail


def enough_for_preview(value: Json) -> Json:
    """A small value of which the history shows just what it would of this one."""
    return value if len(encode(value)) <= PREVIEW_CHARACTERS else as_text(value)[: PREVIEW_CHARACTERS + 1]


def _detail(answer: Answer, concealed: bool) -> JsonObject:
    """All below a hidden tool is concealed, as it may hold the output."""
    if answer.hit:
        return {}
    concealed = concealed or answer.hidden
    children = sorted(answer.children, key=lambda child: child.started)
    shown = {} if concealed else {**_preview(answer.result), "logs": answer.logs}
    return shown | {"children": [_child(child, concealed) for child in children]}


def _child(answer: Answer, concealed: bool) -> JsonObject:
    child = answer.history_fields() | _detail(answer, concealed) | {"started": answer.started}
    if concealed:
        message = "The error is hidden with its parent's output."
        error = answer.error and {"code": answer.error.code, "message": message}
        return child | {"hidden": True, "arguments": None, "error": error}
    return child | {"arguments": _preview(answer.arguments)["result"]}


def _preview(value: Json) -> JsonObject:
    text = encode(value)
    if len(text) <= PREVIEW_CHARACTERS:
        return {"result": value}
    return {"result": (value if isinstance(value, str) else text)[:PREVIEW_CHARACTERS], "truncated": True}
