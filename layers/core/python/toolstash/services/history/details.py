"""What the history keeps of a run: the start of its result, its logs and its nested calls."""

from toolstash.definitions.jsontext import Json, JsonObject, to_bytes
from toolstash.protocol.mcp_content import shown_blocks, without_file_contents
from toolstash.protocol.model_text import content_texts
from toolstash.rules.context import cut
from toolstash.rules.large_results.readable import as_data
from toolstash.rules.skeletons import skeleton_of
from toolstash.rules.snapshots import Snapshot
from toolstash.rules.statistics import Totals, count_call
from toolstash.services.answers import Answer

PREVIEW_CHARACTERS = 4_000


def detail_of_run(answer: Answer, snapshot: Snapshot, is_brief: bool) -> JsonObject:
    """With `is_brief`, it has no argument, result or log line of any call."""
    detail = _detail(answer, snapshot, concealed=False, is_brief=is_brief)
    if detail.get("truncated") and not is_brief and (skeleton := skeleton_of(as_data(answer.result))):
        # For learning and trying `prefetch` rules, to which the start of its text is of no use.
        detail["skeleton"] = skeleton
    if snapshot.tools[answer.tool].approval and not is_brief:
        # For whoever approves: the caches' values that the run will use, less the hidden ones.
        detail["substituted"] = {
            cache: _preview(value.content)["result"]
            for cache, value in answer.named_caches.substituted.items()
            if not snapshot.is_hidden(snapshot.fillers[cache])
        }
    return detail


def result_for_rules(detail: JsonObject) -> Json:
    """What a `prefetch` rule can be tried on: the result, or the skeleton of a long one."""
    return detail.get("skeleton") if detail.get("truncated") else as_data(detail.get("result"))


def nested_totals(answer: Answer) -> Totals:
    """The figures of all calls below this one, each with its own cost alone."""
    totals: Totals = {}
    for child in answer.children:
        count_call(totals, child.history_fields(), nested_totals(child), is_nested=True)
    return totals


def enough_for_preview(value: Json) -> Json:
    """A small value of which the history shows just what it would of this one."""
    start = _start_if_long(value)
    return value if start is None else start


def content_preview(content: list[Json]) -> list[Json]:
    """The blocks without their files' bytes. If they are long, one block has the start of their text."""
    blocks: list[Json] = without_file_contents(content)
    if _start_if_long(blocks) is None:
        return blocks
    return [{"type": "text", "text": cut("\n".join(content_texts(content)), PREVIEW_CHARACTERS)}]


def _detail(answer: Answer, snapshot: Snapshot, concealed: bool, is_brief: bool) -> JsonObject:
    """Nothing is shown of a call below a hidden tool, or below one that was handed a hidden value."""
    if answer.hit:
        return {}
    concealed = concealed or answer.hidden
    is_shown = not (concealed or is_brief)
    detail: JsonObject = {"truncated": True} if is_brief else {}
    if is_shown:
        detail = {**_preview(answer.result), "logs": answer.notes.logs}
        if blocks := shown_blocks(answer.content):
            detail["content"] = content_preview(blocks)
    if answer.notes.difference:
        detail["difference"] = dict(answer.notes.difference)
        if not is_shown:
            detail["difference"]["places"] = []
    if outage := answer.notes.outage:
        detail["outage"] = outage.as_json() if is_shown else {"code": outage.code, "message": ""}
    children = sorted(answer.children, key=lambda child: child.started)
    concealed = concealed or answer.notes.conceals_children
    return detail | {"children": [_child(child, snapshot, concealed, is_brief) for child in children]}


def _child(answer: Answer, snapshot: Snapshot, concealed: bool, is_brief: bool) -> JsonObject:
    is_brief = is_brief or snapshot.plans[answer.tool].is_summarized
    child = answer.history_fields(is_brief) | _detail(answer, snapshot, concealed, is_brief)
    child |= {"started": answer.started, "trace": answer.notes.trace}
    if concealed:
        child.pop("next_page", None)
        error = answer.error and {"code": answer.error.code, "message": "The error may hold hidden output."}
        return child | {"hidden": True, "arguments": None, "error": error}
    return child | {"arguments": None if is_brief else _preview(answer.arguments)["result"]}


def _preview(value: Json) -> JsonObject:
    start = _start_if_long(value)
    if start is None:
        return {"result": value}
    return {"result": start[:PREVIEW_CHARACTERS], "truncated": True}


def _start_if_long(value: Json) -> str | None:
    """One character more than a preview shows, so that the start is itself too long for one."""
    text = to_bytes(value).decode()
    if len(text) <= PREVIEW_CHARACTERS:
        return None
    if isinstance(value, str):
        text = value
    return text[: PREVIEW_CHARACTERS + 1]
