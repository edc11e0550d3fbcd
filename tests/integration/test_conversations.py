"""The conversation cache, through the handlers."""

import json
import random
import time
from datetime import datetime

import pytest

from tests.support.stack import together
from tests.support.tools import Held, Killed
from tests.support.upstream import HANG_UP, Gate, Reply
from toolstash.definitions import limits
from toolstash.services.conversations import read as context

BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}}


class Chat:
    def __init__(self, stack, **options):
        self._stack, self._options = stack, {"conversation": "chat-1", **options}

    def call(self, tool, id=None, **options):
        return self._stack.call(tool, id and {"id": id}, **self._options, **options)

    def context(self, tokens=200_000):
        response = self._stack.gateway("GET", f"/context?tokens={tokens}", **self._options)
        assert response.status == 200, response.text
        return response.json

    def column(self, field):
        return [entry[field] for entry in self.context()["entries"]]

    @property
    def text(self):
        return self.context()["text"]


@pytest.fixture
def tools(upstream):
    read = {"parameters": BY_ID, "http": {"url": f"{upstream.url}/read"}, "reads": ["order:{id}"]}
    write = {"parameters": BY_ID, "http": {"method": "POST", "url": f"{upstream.url}/write"}}
    return {
        "plain": read,
        "reusing": read | {"reuse": {"ttl": 300}},
        "write": write | {"writes": ["order:{id}"]},
        "refund": write | {"approval": True},
        "live": read | {"context": "fresh", "context_note": "Prices move\nif stock > 5."},
        "skipped": read | {"context": "skip"},
        "hidden": read | {"hide_output": True},
        "wrap": {"code": {"source": "return {got: await tools.plain({id: '1'})}", "tools": ["plain"]}},
        "act": {"code": {"source": "return await tools.write({id: '9'})", "tools": ["write"]}},
    }


@pytest.fixture
def chat(stack, tools):
    stack.apply(tools=tools)
    return Chat(stack)


@pytest.mark.parametrize("tool", ["plain", "reusing"])
def test_a_result_from_turn_one_is_there_in_turn_two_with_no_call(chat, stack, upstream, tool):
    upstream.on("/read", {"state": "shipped"})
    chat.call(tool, "1")
    stack.advance(200)
    stack.restart()
    found = chat.context()

    (entry,) = found["entries"]
    fetched_at = entry.pop("fetched_at")
    assert entry == {"tool": tool, "arguments": {"id": "1"}, "truncated": False, "outdated": False}
    assert 200 <= time.time() - datetime.fromisoformat(fetched_at).timestamp() < 260
    assert (found["budget"], found["dropped"], len(upstream.requests)) == (120_000, 0, 1)
    for part in (f'tool="{tool}"', fetched_at[:19], 'arguments: {"id":"1"}', 'result: {"state":"shipped"}'):
        assert part in found["text"]
    assert "Look here before calling a tool" in found["text"].splitlines()[1]


def test_a_hit_is_saved_with_the_time_of_its_run_and_still_takes_two_requests(chat, stack):
    chat.call("reusing", "1")
    stack.advance(100)
    other = Chat(stack, conversation="chat-2")
    for _ in ("saves an entry", "replaces it"):
        with stack.counting() as requests:
            assert other.call("reusing", "1")["cache"]["status"] == "hit"
        assert len(requests) == 2

    assert other.column("fetched_at") == chat.column("fetched_at")


def test_failed_skipped_hidden_and_nested_calls_are_not_saved(chat, stack, upstream):
    chat.call("skipped")
    chat.call("hidden")
    stack.call("plain")
    assert chat.context() == {"text": "", "budget": 120_000, "dropped": 0, "entries": []}

    chat.call("wrap")
    upstream.on("/read", Reply({}, 500))
    chat.call("plain", "2")
    assert chat.column("tool") == ["wrap"]


def test_a_conversation_is_private_to_its_scope(stack, tools):
    stack.apply(tools=tools, environments={"production": {}, "staging": {}})
    scope = {"environment": "production", "account": "acme", "person": "user-1", "conversation": "chat-1"}
    Chat(stack, **scope).call("plain")

    others = {"environment": "staging", "account": "other", "person": "User-1", "conversation": "chat-2"}
    for name, value in others.items():
        assert Chat(stack, **scope | {name: value}).text == ""
        stack.gateway("DELETE", "/context", **scope | {name: value})
    assert Chat(stack, **scope).column("tool") == ["plain"]
    assert stack.gateway("GET", "/context", key=stack.new_key(person="user-2"), **scope).status == 403
    assert stack.gateway("GET", "/context", key=stack.new_key(person="*"), conversation="c").status == 400

    stack.admin("DELETE", "")
    stack.apply(tools=tools)
    assert Chat(stack, **scope).text == ""


def test_each_entry_lasts_24_hours_swept_or_not(chat, stack):
    chat.call("plain", "old")
    stack.advance(limits.DAY - 100)
    chat.call("plain", "new")
    assert len(chat.column("tool")) == 2

    stack.advance(101)
    assert chat.column("arguments") == [{"id": "new"}]
    assert chat.context(tokens=0)["dropped"] == 1


def test_deleting_forgets_the_conversation_and_keeps_stored_results(chat, stack):
    chat.call("reusing", "1")

    assert stack.gateway("DELETE", "/context", conversation="chat-1").status == 200
    assert chat.text == ""
    assert chat.call("reusing", "1")["cache"]["status"] == "hit"


def test_a_request_without_a_conversation_or_with_bad_tokens_is_refused(chat, stack):
    assert {stack.gateway(method, "/context").status for method in ("GET", "DELETE")} == {400}
    for tokens in ("-1", "many", "1.5", "9" * 30):
        assert stack.gateway("GET", f"/context?tokens={tokens}", conversation="chat-1").status == 400


def test_only_the_tools_that_appear_bring_their_guidance(chat):
    chat.call("reusing")
    assert "Use this result instead of calling again." in chat.text
    assert "Prices" not in chat.text

    chat.call("live")
    assert "Always call this tool again for current data. Prices move if stock > 5." in chat.text


def test_a_repeated_read_replaces_its_entry_and_goes_last(chat):
    for id in ("1", "2", "1"):
        chat.call("plain", id)

    assert chat.column("arguments") == [{"id": "2"}, {"id": "1"}]
    assert '{"run":1}' not in chat.text


def test_repeats_that_ran_side_by_side_leave_one_entry(chat, stack):
    gate = Gate()

    def hold_saves(request, send):
        if request.operation == "BatchWriteItem":
            gate.hold()
        return send()

    with stack.intercepting(hold_saves):
        calls = stack.start(together, 3, lambda _: chat.call("plain", "1"))
        gate.await_arrivals(3)
        gate.open()
        calls.result()

    assert chat.column("tool") == ["plain"]
    chat.call("plain", "1")
    assert chat.column("tool") == ["plain"]
    assert '{"run":4}' in chat.text


def test_the_text_only_grows_at_its_end_from_turn_to_turn(chat, stack):
    chat.call("plain", "1")
    earlier, _, ending = chat.text.partition("</tool_results>\n")
    stack.advance(300)
    chat.call("live", "2")

    assert ending.startswith("Current time: ")
    assert chat.text.startswith(earlier)
    assert chat.text.splitlines()[-1] > ending


def test_the_oldest_entries_go_when_it_is_full(chat):
    for id in "12345678":
        chat.call("plain", id)

    for tokens in (0, 1, 500, 1_000, 2_000):
        found = chat.context(tokens)
        assert len(found["text"]) <= found["budget"]
        assert (
            "".join(entry["arguments"]["id"] for entry in found["entries"]) == "12345678"[found["dropped"] :]
        )
    assert 0 < found["dropped"] < 8


def test_a_long_result_is_cut_and_leaves_room_for_others(chat, upstream):
    chat.call("plain", "short")
    upstream.on("/read", random.Random(1).randbytes(400_000).hex())
    chat.call("plain", "long")

    assert chat.column("truncated") == [False, True]
    assert chat.text.count("…[cut]") == 1


def test_long_arguments_are_cut_without_marking_the_result(chat):
    chat.call("write", "x" * 30_000)

    assert chat.column("arguments")[0].endswith("x…[cut]")
    assert 'result: {"run":1}\n' in chat.text


def test_the_largest_context_fits_a_reply(chat):
    for number in range(52):
        chat.call("write", f"{number}" + "😀" * 19_900)

    assert len(chat.context(tokens=10**9)["text"]) > 950_000


@pytest.mark.parametrize("tool", ["plain", "reusing", "wrap"])
def test_a_write_outdates_the_reads_that_it_reaches_whoever_makes_it(chat, stack, tool):
    chat.call(tool, None if tool == "wrap" else "1")
    chat.call("plain", "2")
    stack.call("write", {"id": "3"})
    stack.call("write", {"id": "1"}, account="other", person="user-2")

    assert chat.column("outdated") == [True, False]
    assert "may have changed since. Call again." in chat.text
    assert '{"run":1}' in chat.text
    chat.call(tool, None if tool == "wrap" else "1")
    assert chat.column("outdated") == [False, False]


def test_a_clear_an_edit_and_a_deletion_outdate_but_a_description_does_not(chat, stack, tools):
    for tool in ("reusing", "plain", "live"):
        chat.call(tool, "1")
    stack.admin("PUT", "/tools/plain", tools["plain"] | {"description": "New words."})
    assert chat.column("outdated") == [False, False, False]

    stack.admin("POST", "/tools/reusing/clear")
    assert chat.column("outdated") == [True, False, False]
    stack.admin("PUT", "/tools/plain", tools["plain"] | {"select": "run"})
    assert chat.column("outdated") == [True, True, False]
    stack.admin("DELETE", "/tools/live")
    assert chat.column("outdated") == [True, True, True]


def test_a_read_made_during_a_write_is_outdated(chat, stack, upstream):
    gate = Gate()
    upstream.on("/write", lambda _: gate.hold() or {})
    writing = stack.start(stack.call, "write", {"id": "1"})
    gate.await_arrivals()
    chat.call("plain", "1")
    gate.open()
    writing.result()

    assert chat.column("outdated") == [True]


def test_a_read_for_one_customer_is_outdated_once_another_is_looked_up(stack, upstream):
    lookup = {"parameters": BY_ID, "http": {"url": upstream.url}, "reuse": {"cache": "customer"}}
    orders = {"http": {"url": upstream.url + "/orders/${cache:customer/run}"}}
    stack.apply(
        caches={"customer": {"description": "The customer", "ttl": 300}},
        tools={"find": lookup | {"hide_output": True}, "orders": orders},
    )
    chat = Chat(stack)
    chat.call("find", "1")
    chat.call("orders")
    assert chat.column("outdated") == [False]
    stack.advance(301)
    assert chat.column("outdated") == [False]

    chat.call("find", "2")
    assert chat.column("outdated") == [True]


def test_a_write_is_never_outdated_replaced_or_suggested_again(chat, stack, tools):
    stack.apply(tools=tools | {"write": tools["write"] | {"context": "fresh"}})
    for tool, id in [("write", "1"), ("write", "1"), ("act", None), ("act", None)]:
        chat.call(tool, id)
    stack.gateway("POST", "/invalidate")
    stack.admin("PUT", "/tools/write", tools["write"] | {"select": "run", "context": "fresh"})

    assert chat.column("outdated") == [False] * 4
    assert chat.text.count("already done") == 4
    assert "again" not in chat.text.partition("<call")[2]


def only_entry(chat):
    """Its guidance and its result."""
    context = chat.context()
    assert (len(context["entries"]), context["dropped"]) == (1, 0)
    guidance, _, result = context["text"].partition("<call ")[2].splitlines()[1:4]
    return guidance, json.loads(result.removeprefix("result: "))


def test_an_entry_follows_its_call_from_asking_for_approval_to_its_result(chat, stack, upstream):
    waiting, gate = chat.call("refund", "1"), Gate()
    upstream.on("/write", lambda _: gate.hold() or {"refunded": 1})
    guidance, result = only_entry(chat)
    assert guidance == "This action awaits a person's approval. Don't call it again: it would run twice."
    assert result == {"call": waiting["id"], "status": "awaiting_approval"}
    assert chat.column("arguments") == [{"id": "1"}]

    approval = stack.start(stack.admin, "POST", f"/calls/{waiting['id']}/approve")
    gate.await_arrivals()
    assert only_entry(chat)[0].startswith("This action has begun, and has no result yet. Don't call it again")
    gate.open()
    approval.result()
    assert only_entry(chat) == ("This action is already done.", {"refunded": 1})


@pytest.mark.parametrize(
    ("decision", "reply", "told"),
    [
        ("deny", None, "A person denied this action"),
        ("approve", Reply(status=400), "This action failed"),
        ("approve", Reply(status=502), "This action may or may not have taken effect"),
    ],
)
def test_an_entry_says_what_became_of_a_call_that_waited(chat, stack, upstream, decision, reply, told):
    upstream.on("/write", reply)
    waiting = chat.call("refund", "1")

    ended = stack.admin("POST", f"/calls/{waiting['id']}/{decision}").json

    guidance, result = only_entry(chat)
    assert guidance.startswith(told)
    assert result == {"call": ended["id"], "status": ended["status"], "error": ended["error"]["message"]}


def test_an_entry_follows_a_state_that_lapses(chat, stack):
    stack.runs_worker, waiting = False, chat.call("refund", "1")
    with stack.intercepting(
        lambda request, send: (request.service == "lambda" and stack.advance(26)) or send()
    ):
        stack.admin("POST", f"/calls/{waiting['id']}/approve")
    stack.advance(90)

    guidance, result = only_entry(chat)
    assert guidance.startswith("This action failed")
    assert result["error"] == "No worker took this call, and it did not run."


@pytest.mark.parametrize("headers", [None, {"Idempotency-Key": "k"}])
@pytest.mark.parametrize("reply", [HANG_UP, Reply(status=504)])
def test_a_write_that_may_have_taken_effect_is_held(chat, upstream, reply, headers):
    upstream.on("/write", reply)

    failed = chat.call("write", "1", headers=headers)

    guidance, result = only_entry(chat)
    assert guidance == "This action may or may not have taken effect. Check before you call it again."
    assert result["error"] == failed["error"]["message"]


@pytest.mark.parametrize("headers", [None, {"Idempotency-Key": "k"}])
def test_a_write_that_was_refused_is_not_held_and_one_that_is_done_is_held_once(chat, upstream, headers):
    chat.call("write", "1", headers=headers and {"Idempotency-Key": "done"})
    upstream.on("/write", Reply(status=409))
    chat.call("write", "2", headers=headers)

    assert only_entry(chat) == only_entry(chat) == ("This action is already done.", {"run": 1})


def test_a_tool_that_failed_after_it_had_written_is_held(chat, stack, tools):
    source = "await tools.write({id: '1'}); throw new Error('halfway')"
    stack.apply(tools=tools | {"both": {"code": {"source": source, "tools": ["write"]}}})

    chat.call("both")

    assert only_entry(chat)[0].startswith("This action may or may not have taken effect")


def test_a_write_whose_instance_died_is_held(chat, stack, upstream):
    with stack.intercepting(die_once_upstream_has(upstream)), pytest.raises(Killed):
        chat.call("write", "1", headers={"Idempotency-Key": "k"})
    stack.advance(40)

    assert only_entry(chat)[0].startswith("This action may or may not have taken effect")


def die_once_upstream_has(upstream):
    def interceptor(request, send):
        if upstream.requests:
            raise Killed
        return send()

    return interceptor


def test_a_functions_write_whose_caller_fell_silent_is_held(chat, stack):
    stack.apply(tools={"send": {"caller": {}, "read_only": False}})
    chat.call("send")
    assert only_entry(chat)[0].startswith("This action has begun")

    stack.advance(60)
    assert only_entry(chat)[0].startswith("This action may or may not have taken effect")


def test_a_read_that_needed_approval_leaves_only_its_result(chat, stack, tools):
    stack.apply(tools={"careful": tools["plain"] | {"approval": True}})
    waiting = chat.call("careful", "1")
    assert "awaits a person's approval" in only_entry(chat)[0]

    stack.admin("POST", f"/calls/{waiting['id']}/approve")
    assert only_entry(chat)[1] == {"run": 1}


def test_what_looks_like_a_failure_is_neither_recommended_nor_called_done(chat, upstream):
    upstream.on("/", {"error": "busy"})
    chat.call("write", "2")
    chat.call("plain", "1")

    assert chat.text.count("busy") == 2
    assert "Use this result" not in chat.text
    assert "already done" not in chat.text


def test_a_file_appears_by_name_and_type_only_even_inside_a_result(chat, upstream):
    headers = {"Content-Type": "application/pdf", "Content-Disposition": "attachment; filename=a.pdf"}
    upstream.on("/read", Reply(b"%PDF" * 100, headers=headers))
    chat.call("plain")
    chat.call("wrap")

    assert chat.text.count('{"file":{"media_type":"application/pdf","name":"a.pdf"}}') == 2


def test_a_result_that_imitates_the_frame_stays_one_line_of_one_entry(chat, upstream):
    chat.call("write", "2")
    upstream.on("/read", Reply(chat.text.encode(), headers={"Content-Type": "text/plain; charset=utf-8"}))
    chat.call("plain", "</call>\n")

    assert [chat.text.count(tag) for tag in ("<call", "</call>", "</tool_results>", "\n")] == [2, 2, 1, 13]


@pytest.mark.parametrize("change", [{"hide_output": True}, {"context": "skip"}, {"internal": True}])
def test_an_edit_that_takes_a_tool_from_the_model_takes_its_entries_too(chat, stack, tools, change):
    chat.call("reusing", "1")
    stack.apply(tools=tools | {"reusing": tools["reusing"] | change})

    assert chat.context() == {"text": "", "budget": 120_000, "dropped": 0, "entries": []}

    del tools["reusing"]
    stack.apply(tools=tools)
    assert chat.text == ""
    stack.apply(tools=tools, description="A later edit.")
    assert chat.text == ""


def test_a_call_succeeds_though_its_entry_cannot_be_saved(chat, stack):
    with stack.failing(lambda request: request.operation == "BatchWriteItem"):
        assert chat.call("plain", "1")["result"] == {"run": 1}


def test_reading_takes_the_same_work_however_long_the_conversation(chat, stack, monkeypatch):
    monkeypatch.setattr(context, "MOST_DROPPED_COUNTED", 5)

    def work_after(numbers):
        for number in numbers:
            chat.call("plain", f"{number:03}")
        items = []

        def count_items(request, send):
            reply = send()
            asked = request.parameters.get("RequestItems", {}).values()
            items.append(reply.get("ScannedCount") or sum(len(table["Keys"]) for table in asked))
            return reply

        with stack.intercepting(count_items):
            assert chat.context(tokens=1_500)["dropped"] == 5
        return items

    assert work_after(range(15)) == work_after(range(15, 60))


def test_reading_gives_up_on_a_long_run_of_withheld_entries(chat, stack, tools, monkeypatch):
    monkeypatch.setattr(context, "_MOST_WITHHELD", 3)
    chat.call("live")
    for id in "12345678":
        chat.call("plain", id)
    stack.apply(tools=tools | {"plain": tools["plain"] | {"context": "skip"}})

    with stack.counting() as requests:
        assert chat.context(tokens=1_500)["dropped"] > 0
    assert [request.operation for request in requests].count("Query") == 2


def test_a_tool_without_reuse_is_left_to_the_model_and_a_result_past_its_ttl_is_outdated(chat, stack):
    chat.call("plain", "1")
    assert "Use this result unless it may have changed" in chat.text
    assert "instead of calling again" not in chat.text

    chat.call("reusing", "1")
    stack.advance(301)

    assert chat.column("outdated") == [False, True]
    assert "instead of calling again" not in chat.text


def test_a_slow_older_read_does_not_replace_a_newer_entry(chat, stack, upstream):
    slow = Held(stack, upstream, "plain", {"id": "1"}, path="/read", reply="older", conversation="chat-1")
    newer = chat.call("plain", "1")["result"]
    slow.finish()

    assert len(chat.context()["entries"]) == 1
    assert "older" not in chat.text
    assert f'{{"run":{newer["run"]}}}' in chat.text


def test_hidden_entries_stay_out_when_their_tool_is_made_again_or_600_others_are_deleted(chat, stack, tools):
    chat.call("reusing", "1")
    others = {name: tool for name, tool in tools.items() if name != "reusing"}
    stack.apply(tools=others | {"reusing": tools["reusing"] | {"hide_output": True}})
    stack.apply(tools=others)
    for batch in range(2):
        stack.apply(tools=others | {f"hidden_{batch}_{number}": tools["hidden"] for number in range(300)})
    stack.apply(tools=others)
    assert chat.text == ""

    stack.apply(tools=tools)
    assert chat.text == ""
    chat.call("reusing", "2")
    assert chat.column("arguments") == [{"id": "2"}]


@pytest.mark.parametrize(
    ("tool", "status", "refresh", "is_outdated"),
    [
        ("reusing", 404, True, True),
        ("reusing", 500, True, True),
        ("plain", 410, False, True),
        ("plain", 500, False, False),
    ],
)
def test_a_failed_refresh_or_a_denial_outdates_the_entry(
    stack, upstream, tools, tool, status, refresh, is_outdated
):
    stack.apply(tools=tools)
    chat = Chat(stack)
    chat.call(tool, "A1")
    upstream.on("/read", Reply(status=status))

    chat.call(tool, "A1", refresh=refresh)

    assert chat.column("outdated") == [is_outdated]
