"""A named cache: its definition, and what its current value is."""

from datetime import datetime
from uuid import UUID

import pytest

from tests.support.upstream import Gate, Reply

NAMED = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


@pytest.fixture
def agent(stack, upstream):
    upstream.on("/find", lambda request: {"id": request.query["name"]})
    upstream.on("/use", lambda request: request.query["id"])
    definition = {
        "caches": {"customer": {"description": "Who was found last", "ttl": 300}},
        "tools": {
            "find": {
                "parameters": NAMED,
                "http": {"url": f"{upstream.url}/find"},
                "reuse": {"cache": "customer"},
            },
            "use": {"http": {"url": upstream.url + "/use?id=${cache:customer/id}"}},
            "write": {"http": {"method": "POST", "url": f"{upstream.url}/write"}},
        },
    }
    stack.apply(**definition)
    return definition


pytestmark = pytest.mark.usefixtures("agent")


def find(stack, name, **options):
    return stack.call("find", {"name": name}, **options)


def used(stack, **options):
    """The ID that a tool gets from the cache, or the code of its failure."""
    call = stack.call("use", **options)
    return call["error"]["code"] if call["error"] else call["result"]


def view(stack, query=""):
    return stack.admin("GET", f"/caches/customer/value{query}").json


def test_a_cache_keeps_its_id_through_edits_and_clears(stack, agent):
    [before] = stack.admin("GET", "/caches").json["items"]
    agent["caches"]["customer"] = {"description": "Another description", "ttl": 5}
    stack.apply(**agent)
    stack.admin("POST", "/caches/customer/clear")

    [after] = stack.admin("GET", "/caches").json["items"]
    assert UUID(after["id"]) == UUID(before["id"])
    assert (after["name"], after["description"], after["ttl"]) == ("customer", "Another description", 5)


def test_a_second_filler_a_missing_description_and_deleting_a_cache_in_use_are_refused(stack, agent):
    assert stack.admin("PUT", "/tools/other", agent["tools"]["find"]).status == 422
    assert stack.admin("PUT", "/caches/other", {"ttl": 60}).status == 422
    assert stack.admin("DELETE", "/caches/customer").status == 409


def test_a_value_can_be_viewed_but_not_edited_and_viewing_never_fills(stack, upstream):
    assert view(stack)["empty"] is True
    assert upstream.requests == []
    find(stack, "a", person="user-1", conversation="one")

    seen = view(stack, "?person=user-1")
    assert (seen["empty"], seen["value"]) == (False, {"id": "a"})
    life = datetime.fromisoformat(seen["expires_at"]) - datetime.fromisoformat(seen["stored_at"])
    assert life.total_seconds() == pytest.approx(300, abs=1)
    assert view(stack, "?person=user-2")["empty"] is True
    assert stack.admin("PUT", "/caches/customer/value", {"value": 1}).status in (404, 405)


def test_the_value_of_a_cache_that_no_tool_uses_can_be_viewed_too(stack):
    assert stack.admin("DELETE", "/tools/use").status == 204
    for name in ("a", "b", "a"):
        find(stack, name)
        assert view(stack)["value"] == {"id": name}


def test_the_value_is_that_of_the_latest_call_hit_or_miss(stack):
    steps = [(find(stack, name)["cache"]["status"], used(stack)) for name in "aba"]

    assert steps == [("miss", "a"), ("miss", "b"), ("hit", "a")]


def test_of_two_overlapping_calls_the_one_that_began_later_gives_the_value(stack, upstream):
    gate = Gate()
    upstream.on("/find", lambda request: gate.hold() or {"id": "slow"})
    slow = stack.start(find, stack, "slow")
    gate.await_arrivals()
    upstream.on("/find", {"id": "quick"})
    find(stack, "quick")
    gate.open()
    slow.result()

    assert used(stack) == "quick"


def test_each_conversation_has_its_own_value_and_never_falls_back(stack):
    find(stack, "none")
    find(stack, "a", conversation="one")
    find(stack, "b", conversation="two")

    assert [used(stack, conversation=each) for each in ("one", "two", "new")] == ["a", "b", "cache_empty"]
    assert used(stack) == "b"


@pytest.mark.parametrize(
    "other", [{"person": "user-2"}, {"account": "account-2"}, {"environment": "staging"}]
)
def test_a_value_stays_in_its_scope_even_where_results_are_shared(stack, agent, other):
    agent["tools"]["find"]["reuse"]["share"] = "account"
    stack.apply(**agent, environments={"production": {}, "staging": {}})
    find(stack, "a", conversation="one")

    assert used(stack, conversation="one", **other) == used(stack, **other) == "cache_empty"


def test_a_hit_does_not_lengthen_the_values_window(stack):
    find(stack, "a")
    stack.advance(290)
    assert find(stack, "a")["cache"]["status"] == "hit"
    assert used(stack) == "a"
    stack.advance(10)

    assert (used(stack), view(stack)["empty"]) == ("cache_empty", True)


def test_a_shorter_ttl_applies_to_the_value_that_is_there(stack, agent):
    find(stack, "a")
    stack.advance(20)
    agent["caches"]["customer"]["ttl"] = 10
    stack.apply(**agent)

    assert used(stack) == "cache_empty"


@pytest.mark.parametrize("path", ["/caches/customer/clear", "/tools/find/clear"])
def test_a_clear_empties_the_value_in_every_conversation(stack, path):
    find(stack, "a", conversation="one")
    assert stack.admin("POST", path).status == 200

    assert used(stack, conversation="one") == used(stack) == "cache_empty"
    assert find(stack, "a")["cache"]["reason"] == "cleared"


def test_a_run_that_a_clear_overtook_leaves_no_value(stack, upstream):
    gate = Gate()
    upstream.on("/find", lambda request: gate.hold() or {"id": "old"})
    slow = stack.start(find, stack, "a")
    gate.await_arrivals()
    stack.admin("POST", "/caches/customer/clear")
    gate.open()

    assert (slow.result()["result"], used(stack)) == ({"id": "old"}, "cache_empty")


def test_an_edit_empties_the_value_and_a_new_description_or_a_write_does_not(stack, agent):
    find(stack, "a")
    stack.call("write")
    agent["tools"]["find"]["description"] = "Finds."
    stack.apply(**agent)
    assert used(stack) == "a"

    agent["tools"]["find"]["select"] = "{id: id}"
    stack.apply(**agent)
    assert used(stack) == "cache_empty"


@pytest.mark.parametrize(
    "reply",
    [
        Reply({"id": "b"}, 404),
        Reply({"id": "b"}, 202),
        Reply({"id": "b", "ok": False}),
        Reply({"id": "b", "link": "https://files.example/a?X-Amz-Signature=1"}),
        Reply(b"%PDF", headers={"Content-Type": "application/pdf"}),
    ],
    ids=["failed", "incomplete", "looks_failed", "expiring_link", "file"],
)
def test_a_result_that_is_never_stored_empties_the_value(stack, upstream, reply):
    find(stack, "a")
    upstream.on("/find", reply)
    find(stack, "a", refresh=True)

    assert used(stack) == "cache_empty"


def test_a_value_that_could_not_be_stored_never_leaves_the_one_before_in_use(stack, upstream):
    find(stack, "a")

    with stack.failing(lambda request: len(upstream.requests) == 2 and request.touches("value#")):
        assert find(stack, "b")["result"] == {"id": "b"}

    assert used(stack) == "cache_empty"


def test_a_hit_that_can_not_replace_the_value_is_refused(stack):
    find(stack, "a")
    find(stack, "b")

    with stack.failing(lambda request: request.operation == "PutItem" and request.touches("value#")):
        assert stack.gateway("POST", "/tools/find/calls", {"arguments": {"name": "a"}}).status == 503


def test_hidden_output_is_substituted_but_in_no_reply_history_or_conversation(stack, upstream, agent):
    agent["tools"]["find"]["hide_output"] = True
    stack.apply(**agent)
    upstream.on("/find", {"id": "cus_8401"})
    upstream.on("/use", "done")

    calls = [find(stack, "a", conversation="one") for _ in range(2)]
    calls.append(stack.call("use", conversation="one"))

    assert [(call["result"], call.get("hidden")) for call in calls] == [(None, True)] * 2 + [("done", None)]
    assert upstream.requests[-1].query == {"id": "cus_8401"}
    shown = [stack.admin("GET", f"/calls/{call['id']}") for call in calls]
    shown += [stack.gateway("GET", f"/calls/{call['id']}") for call in calls]
    shown.append(stack.gateway("GET", "/context", conversation="one"))
    assert [(each.status, "cus_8401" in each.text) for each in shown] == [(200, False)] * 7
