"""A long result reaches a model as a preview, and `read_result` reads on in it, with every promise kept."""

import json
import os
import re
from unittest.mock import patch

import pytest

from tests.integration.test_mcp import MODERN, Endpoint
from tests.support.mcp_scripted import ScriptedServer
from tests.support.models import OpenAi, calls
from tests.support.tools import TTL, calling, read, served, write
from tests.support.upstream import Reply
from toolstash.definitions.limits import DAY, HOUR
from toolstash.services.pipeline import large_results

LIMIT = 2_000
ORDERS = [{"id": n, "note": f"note {n} " + "x" * 40} for n in range(300)]
FOR_MODEL = {"Toolstash-For-Model": "true"}


@pytest.fixture
def apply(stack, upstream):
    def apply(tools=None, limit=LIMIT, **settings):
        tools = tools or {"read": read(upstream), "write": write(upstream)}
        stack.apply(for_models={"result_chars": limit}, tools=tools, **settings)

    upstream.on("/read", ORDERS)
    return apply


@pytest.fixture
def mcp(stack, apply):
    apply()
    return Endpoint(stack, MODERN)


def id_in(text):
    return re.search(r'read_result with id \\?"([0-9a-f-]+)', text)[1]


def reading(stack, call, asked=None, **options):
    return stack.gateway("POST", f"/calls/{call['id']}/read", asked or {"select": "[299].id"}, **options)


def last_id(stack, call, **options):
    response = reading(stack, call, **options)
    return response.json["result"] if response.status == 200 else response.status


def kept_copies(requests):
    return [each for each in requests if "whole/1" in repr(each.parameters) or each.operation == "PutObject"]


def test_a_model_gets_a_preview_and_reads_on_and_a_program_gets_all(stack, upstream, mcp):
    assert [tool["name"] for tool in mcp.result("tools/list")["tools"]][2] == "read_result"
    for status in ("miss", "hit"):
        shown = mcp.call("read")
        text = "".join(block["text"] for block in shown["content"])
        assert shown["_meta"]["toolstash/cache"]["status"] == status
        assert max(len(text), len(json.dumps(shown["structuredContent"]))) < LIMIT
        assert shown["structuredContent"]["result"][0] == ORDERS[0]
        assert "a list of 300 items" in shown["structuredContent"]["notice"]
        part = mcp.call("read_result", {"id": id_in(text), "select": "[?id == `250`] | [0]"})
        assert part["structuredContent"] == {"result": ORDERS[250], "next_offset": None}
    assert stack.call("read")["result"] == ORDERS
    assert len(upstream.requests) == 1


def test_a_preview_is_drawn_once_for_a_run_and_a_limit(stack, upstream, apply):
    def shown(**options):
        call = stack.call("read", headers=FOR_MODEL, **options)
        assert id_in(call["preview"]["notice"]) == call["id"]
        return call["result"]

    apply()
    with patch.object(large_results, "preview_of", wraps=large_results.preview_of) as drawing:
        first = shown()
        assert (shown(), drawing.call_count) == (first, 1)
    apply(limit=1_000)
    assert len(shown()) < len(first)
    upstream.on("/read", ORDERS[1:])
    assert shown(refresh=True)[0] == shown()[0] == ORDERS[1]


def test_pages_over_mcp_join_to_the_whole_and_each_is_within_the_size(mcp):
    asked, text = {"id": id_in(str(mcp.call("read"))), "offset": 0}, ""
    while asked["offset"] is not None:
        part = mcp.call("read_result", asked)
        assert len(part["content"][0]["text"]) <= LIMIT
        text += part["structuredContent"]["result"]
        asked["offset"] = part["structuredContent"]["next_offset"]
    assert json.loads(text) == ORDERS


def test_a_models_mistakes_are_told_to_it(stack, mcp):
    call = stack.call("read")
    for asked, told in [
        ({"id": "nope"}, "no such call"),
        ({}, "id"),
        ({"id": call["id"], "select": "a b"}, "not JMESPath"),
        ({"id": call["id"], "select": "[@,@]|" * 50 + "@"}, "too large"),
    ]:
        result = mcp.call("read_result", asked)
        assert result["isError"]
        assert told in result["content"][0]["text"]
    assert reading(stack, call, {"select": "a b"}).status == 422
    unset = {"id": call["id"], "select": "length(@)", "find": None, "offset": None}
    assert mcp.call("read_result", unset)["structuredContent"]["result"] == 300


def test_a_tools_own_setting_wins_and_the_name_is_reserved_only_while_it_is_on(stack, upstream, apply):
    apply({"whole": read(upstream, result_chars=None), "roomy": read(upstream, result_chars=100_000)})
    assert [stack.call(tool, headers=FOR_MODEL)["result"] for tool in ("whole", "roomy")] == [ORDERS] * 2
    stack.apply(tools={"own": read(upstream, result_chars=LIMIT), "other": read(upstream)})
    assert ["preview" in stack.call(tool, headers=FOR_MODEL) for tool in ("own", "other")] == [True, False]
    clash = {"tools": {"read_result": read(upstream)}}
    assert stack.admin("PUT", "", clash | {"for_models": {"result_chars": LIMIT}}).status == 422
    stack.apply(**clash)
    assert stack.call("read_result")["result"] == ORDERS


def test_a_turn_of_hits_takes_2_requests_and_stores_no_result(stack, apply):
    apply()
    turn = {"calls": [{"tool": "read", "arguments": {"id": n}} for n in range(5)]}
    stack.gateway("POST", "/calls", turn)
    stack.restart()
    stack.call("read", {"id": 0})
    with stack.counting() as requests:
        hits = stack.gateway("POST", "/calls", turn, headers=FOR_MODEL).json["items"]
    assert [request.operation for request in requests] == ["BatchGetItem", "BatchWriteItem"]
    assert not kept_copies(requests)
    assert [(served(hit), "preview" in hit, last_id(stack, hit)) for hit in hits] == [("hit", True, 299)] * 5


def test_a_result_in_s3_is_uploaded_once_and_a_turn_of_them_needs_no_collecting(stack, upstream, apply):
    apply()
    upstream.on("/read", {"text": os.urandom(900_000).hex(), "end": 7})
    turn = {"calls": [{"tool": "read", "arguments": {"id": n}} for n in range(4)]}
    with stack.counting("s3") as requests:
        for _ in range(2):
            items = stack.gateway("POST", "/calls", turn, headers=FOR_MODEL).json["items"]
            assert [item["result"]["end"] for item in items] == [7] * 4
    assert len(kept_copies(requests)) == 4
    assert reading(stack, items[3], {"select": "end"}).json["result"] == 7


def test_a_result_from_before_the_setting_still_hits_and_is_kept_once(stack, upstream, apply):
    apply(limit=None)
    stack.call("read")
    apply()
    with stack.counting() as requests:
        hits = [stack.call("read", headers=FOR_MODEL) for _ in range(3)]
    assert len(kept_copies(requests)) == 1
    assert [(served(hit), last_id(stack, hit)) for hit in hits] == [("hit", 299)] * 3


def test_it_stays_the_same_result_and_says_when_a_write_has_overtaken_it(stack, upstream, apply):
    apply({"read": read(upstream, reads=["orders"]), "write": write(upstream, writes=["{id}"])})
    stack.call("read")
    stack.advance(TTL - 20)
    hit = stack.call("read")
    stack.call("write", {"id": "other"})
    assert reading(stack, hit).json == {"result": 299, "next_offset": None}
    stack.call("write", {"id": "orders"})
    upstream.on("/read", ORDERS[::-1])
    assert last_id(stack, stack.call("read")) == 0
    stack.advance(HOUR)
    assert last_id(stack, hit) == 299
    assert "A write has overtaken" in reading(stack, hit).json["notice"]
    stack.advance(DAY)
    assert last_id(stack, hit) == 404


@pytest.mark.parametrize("orders", [3, 40], ids=["never kept", "kept no longer"])
def test_a_read_that_comes_from_the_history_does_not_pass_for_current(stack, upstream, apply, orders):
    for path in ("/read", "/write"):
        upstream.on(path, ORDERS[:orders])
    apply()
    made = [stack.call(tool) for tool in ("read", "read", "write")]
    stack.advance(2 * DAY)
    parts = [reading(stack, call, {"select": "[2].id"}).json for call in made]
    assert [(part["result"], "may have overtaken" in part.get("notice", "")) for part in parts] == [
        (2, True),
        (2, True),
        (2, False),
    ]


def test_a_read_without_reuse_and_a_write_can_be_read_and_only_the_read_is_overtaken(stack, upstream, apply):
    upstream.on("/write", ORDERS)
    apply({"read": read(upstream, reuse=None, read_only=True), "write": write(upstream)})
    made = [stack.call("read"), stack.call("write")]
    assert "notice" not in reading(stack, stack.call("read")).json
    stack.call("write")
    parts = [reading(stack, call).json for call in made]
    assert [(part["result"], "notice" in part) for part in parts] == [(299, True), (299, False)]


def test_only_the_calls_scope_and_a_key_with_its_tool_can_read(stack, apply):
    apply()
    call = stack.call("read", person="ann")
    assert last_id(stack, call, key=stack.new_key(person="ann", tools=["read"])) == 299
    assert last_id(stack, call, person="bob") == 404
    assert last_id(stack, call, person="ann", account="other") == 404
    assert last_id(stack, call, key=stack.new_key(person="ann", tools=["write"])) == 404
    assert last_id(stack, call, key=stack.new_key(person="ann", can=["invalidate"])) == 403
    assert last_id(stack, call, key="") == 401


def test_hidden_output_is_not_read_and_nor_is_what_was_hidden_since(stack, upstream, apply):
    apply()
    before = stack.call("read")
    apply({"read": read(upstream, hide_output=True)})
    with stack.counting() as requests:
        hidden = stack.call("read", refresh=True, headers=FOR_MODEL)
    assert (hidden["result"], "preview" in hidden, kept_copies(requests)) == (None, False, [])
    assert [last_id(stack, call) for call in (before, hidden)] == [404, 404]


def test_what_is_read_has_been_redacted(stack, upstream, apply):
    apply(secrets={"token": {}})
    stack.set_secret("token", "s3cret-value-1")
    upstream.on("/read", [*ORDERS, "s3cret-value-1"])
    call = stack.call("read")
    assert reading(stack, call, {"select": "[-1]"}).json["result"] == "[redacted:token]"
    assert reading(stack, call, {"find": "s3cret"}).json["result"]["matches"] == 0


def test_an_erasure_takes_a_persons_reading_and_leaves_a_shared_result_to_others(stack, upstream, apply):
    apply({"read": read(upstream), "shared": read(upstream, reuse={"ttl": TTL, "share": "environment"})})
    anns = [stack.call(tool, person="ann") for tool in ("read", "shared")]
    bobs = stack.call("shared", person="bob")
    scope = {"environment": "production", "account": "default", "person": "ann"}
    assert stack.admin("POST", "/erase", scope).status == 202
    assert [last_id(stack, call, person="ann") for call in anns] == [404, 404]
    assert (served(bobs), last_id(stack, bobs, person="bob")) == ("hit", 299)
    copies = [item for item in stack.raw_items() if item["pk"]["S"].endswith(anns[0]["id"])]
    assert [item["whose"]["S"].count("/") for item in copies] == [2]


def test_with_a_summary_the_history_has_nothing_and_reading_lasts_an_hour(stack, upstream, apply):
    apply({"read": read(upstream, reuse=None, read_only=True)}, history="summary")
    call = stack.call("read", headers=FOR_MODEL)
    assert "note 0" not in stack.admin("GET", f"/calls/{call['id']}").text
    stack.advance(HOUR)
    assert last_id(stack, call) == 299
    stack.advance(120)
    assert last_id(stack, call) == 404


def test_a_result_that_cannot_be_kept_is_given_whole(stack, upstream, apply):
    apply()
    upstream.on("/write", ORDERS)
    with stack.failing(lambda request: request.touches("reply#")):
        call = stack.call("write", headers=FOR_MODEL)
    assert (call["result"], "preview" in call) == (ORDERS, False)


def test_a_stale_result_and_a_first_page_keep_their_notices(stack, upstream, apply):
    apply({"read": read(upstream, reuse={"ttl": 60, "stale_if_error": 600})})
    upstream.on("/read", Reply(ORDERS, headers={"Link": "</read?page=2>; rel=next"}))
    stack.call("read")
    stack.advance(61)
    upstream.on("/read", Reply({}, 503))
    mcp = Endpoint(stack, MODERN)
    notice = mcp.call("read")["structuredContent"]["notice"]
    part = mcp.call("read_result", {"id": id_in(notice), "select": "length(@)"})["structuredContent"]
    assert part["result"] == 300
    for told in (notice, part["notice"]):
        assert "more pages" in told
        assert "may be out of date" in told


def test_a_long_call_an_approved_one_and_a_repeat_are_previewed(stack, upstream, apply):
    upstream.on("/write", ORDERS)
    apply({"slow": read(upstream, timeout=60), "refund": write(upstream, approval=True)})
    mcp = Endpoint(stack, MODERN)
    waiting = mcp.call("refund")["structuredContent"]
    assert stack.admin("POST", f"/calls/{waiting['id']}/approve").json["result"] == ORDERS
    once = {"meta": {"toolstash/idempotency_key": "k"}}
    collected = mcp.call("get_call_result", {"id": waiting["id"]})
    for shown in (collected, mcp.call("slow"), mcp.call("slow", **once), mcp.call("slow", **once)):
        assert last_id(stack, {"id": id_in(shown["structuredContent"]["notice"])}) == 299
    assert stack.admin("GET", "/stats").json["tools"]["refund"]["previews"] == 1


def test_a_prefetch_rule_sees_the_whole_result_and_what_it_fetched_can_be_read(stack, upstream, apply):
    rule = {"tool": "get", "arguments": "result[-1].{id: id}"}
    apply({"read": read(upstream, prefetch=[rule]), "get": read(upstream)})
    stack.runs_worker = False
    assert "preview" in stack.call("read", headers=FOR_MODEL)
    stack.run_worker(stack.worker_events.pop())
    hit = stack.call("get", {"id": 299}, headers=FOR_MODEL)
    assert (served(hit), "preview" in hit, last_id(stack, hit)) == ("hit", True, 299)


def test_a_tool_that_was_found_by_a_search_is_previewed(stack, upstream, apply):
    stack.apply(for_models={"result_chars": LIMIT, "tools": "search"}, tools={"read": read(upstream)})
    mcp = Endpoint(stack, MODERN)
    assert "read_result" in [tool["name"] for tool in mcp.result("tools/list")["tools"]]
    notice = mcp.call("call_read_tool", {"tool": "read"})["structuredContent"]["notice"]
    assert last_id(stack, {"id": id_in(notice)}) == 299


def test_an_mcp_results_blocks_count_and_its_image_still_goes_on(stack, upstream, apply):
    server = ScriptedServer(upstream, "modern")
    image = {"type": "image", "data": "iQAA" * 9_000, "mimeType": "image/png"}
    apply({"minutes": server.tool()})
    mcp = Endpoint(stack, MODERN)
    server.on["tools/call"] = {"content": [{"type": "text", "text": "Short."}, image]}
    assert "read_result" not in str(mcp.call("minutes"))
    blocks = [{"type": "text", "text": "Talk. " * 3_000 + "We meet on Friday."}, image]
    for more in ({"structuredContent": {"pages": 2}}, {}):
        server.on["tools/call"] = {"content": blocks, **more}
        shown = mcp.call("minutes")
        texts = "".join(block.get("text", "") for block in shown["content"])
        assert (len(texts) < LIMIT, image in shown["content"]) == (True, True)
        assert "We meet on Friday" in str(mcp.call("read_result", {"id": id_in(texts), "find": "friday"}))


def test_an_ai_tools_model_reads_on_in_its_own_calls_and_code_gets_all(stack, upstream, apply):
    with OpenAi() as model:
        ai = {"instruction": "Help.", "model": model.settings, "tools": ["read"]}
        code = calling("read", result_chars=None)
        apply({"read": read(upstream, reuse=None, read_only=True), "assist": {"ai": ai}, "code": code})
        others = stack.call("read")["id"]

        def read_on(request):
            shown = request.json["messages"][-1]["content"]
            return calls(
                *(("read_result", {"id": each, "select": "[299].id"}) for each in (id_in(shown), others))
            )

        model.script(calls(("read", {})), read_on, "Done.")
        assert stack.call("assist")["result"] == "Done."
        preview, own, other = model.tool_answers().values()
        assert [tool["function"]["name"] for tool in model.requests[0].json["tools"]] == [
            "read",
            "read_result",
        ]
    assert len(preview) < LIMIT
    assert (json.loads(own)["result"], json.loads(other)["error"]["code"]) == (299, "not_found")
    assert stack.call("code", headers=FOR_MODEL)["result"] == [ORDERS]
    assert stack.admin("GET", "/stats").json["tools"]["read"]["previews"] == 1


@pytest.mark.parametrize(("limit", "tokens"), [(LIMIT, 200_000), (100_000, 3_000)], ids=["preview", "budget"])
def test_a_conversations_entry_that_is_cut_points_to_the_whole(stack, apply, limit, tokens):
    apply(limit=limit)
    stack.call("read")
    hit = stack.call("read", conversation="c")
    context = stack.gateway("GET", f"/context?tokens={tokens}", conversation="c").json
    assert (len(context["text"]) < LIMIT, context["entries"][0]["truncated"]) == (True, True)
    assert id_in(context["text"]) == hit["id"]
    stack.advance(DAY - HOUR)
    assert last_id(stack, hit) == 299


def test_without_the_setting_a_conversation_points_to_no_tool(stack, apply):
    apply(limit=None)
    stack.call("read", conversation="c")
    assert "read_result" not in stack.gateway("GET", "/context?tokens=3000", conversation="c").text


def test_statistics_count_what_was_held_back_less_what_was_read(stack, apply):
    apply()
    stack.call("read")
    shown = stack.call("read", headers=FOR_MODEL)
    compact = {"separators": (",", ":"), "ensure_ascii": False}
    held = len(json.dumps(ORDERS, **compact)) - len(json.dumps(shown["result"], **compact))
    held -= len(shown["preview"]["notice"])
    taken = len(reading(stack, shown, {"offset": 500}).text)
    for _ in ("as counted now", "as rolled up"):
        total = stack.admin("GET", "/stats").json["total"]
        figures = [total[name] for name in ("calls", "previews", "held_chars", "read_chars", "saved_chars")]
        assert figures == [2, 1, held, taken, held - taken]
        stack.advance(200)
        stack.roll_up()
    assert len(stack.admin("GET", "/calls").json["items"]) == 2
