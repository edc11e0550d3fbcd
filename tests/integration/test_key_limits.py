"""Keys that are limited to some tools or to a time, and the last admin key."""

import time

import pytest

from tests.support.tools import before_first, calling, read, served, write
from toolstash.rules.times import iso
from toolstash.services.runtime import current_runtime
from toolstash.store.keys import ADMIN


@pytest.fixture(autouse=True)
def definition(stack, upstream):
    stack.apply(
        tools={
            "get_order": read(upstream),
            "get_summary": calling("payroll"),
            "payroll": read(upstream),
            "raise_pay": write(upstream),
            "get_refund": write(upstream, approval=True),
            "fire": write(upstream, approval=True),
        }
    )


def names(page, member="name"):
    return [item[member] for item in page.json["items"]]


def mcp(stack, key, method, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return stack.gateway("POST", "/mcp", message, key=key).json


def test_another_tool_is_unlisted_and_as_unknown_as_one_that_does_not_exist(stack, upstream):
    key = stack.new_key(tools=["get_o*", "fire"])

    assert names(stack.gateway("GET", "/tools", key=key)) == ["get_order", "fire"]
    assert len(mcp(stack, key, "tools/list")["result"]["tools"]) == 3
    for tool in ("payroll", "nothing"):
        for headers in ({}, {"Idempotency-Key": "once"}):
            refused = stack.gateway("POST", f"/tools/{tool}/calls", key=key, headers=headers)
            assert (refused.status, refused.json["detail"]) == (404, f"The agent has no tool '{tool}'.")
        assert mcp(stack, key, "tools/call", name=tool)["error"]["code"] == -32602
    assert upstream.requests == []


def test_no_tools_means_none(stack):
    assert names(stack.gateway("GET", "/tools", key=stack.new_key(tools=[]))) == []


def test_an_allowed_tool_may_call_any_other(stack):
    assert stack.call("get_summary", key=stack.new_key(tools=["get_*"]))["result"] == [{"run": 1}]


def test_another_tools_calls_are_out_of_sight_even_in_the_keys_own_scope(stack):
    key, once = stack.new_key(tools=["get_*"]), {"Idempotency-Key": "once"}
    hidden = stack.call("payroll", conversation="chat", headers=once)
    stack.call("get_order", conversation="chat")

    context = stack.gateway("GET", "/context", key=key, conversation="chat")
    assert ([entry["tool"] for entry in context.json["entries"]], context.json["dropped"]) == (
        ["get_order"],
        0,
    )
    assert "payroll" not in context.text
    assert stack.gateway("GET", f"/calls/{hidden['id']}", key=key).status == 404
    assert stack.gateway("POST", "/tools/payroll/calls", key=key, headers=once).status == 404
    collected = mcp(stack, key, "tools/call", name="get_call_result", arguments={"id": hidden["id"]})
    assert collected["result"]["isError"]


def test_a_key_stops_working_when_it_expires(stack):
    expires_at = iso(time.time() + 100)
    key = stack.new_key(expires_at=expires_at)
    admin = stack.request("POST", "/admin/v1/keys", {"expires_at": expires_at}).json["key"]
    assert [served(stack.call("get_order", key=each)) for each in (key, admin)] == ["cold", "hit"]
    assert names(stack.admin("GET", "/keys"), "expires_at") == [expires_at]

    stack.advance(101)
    for each in (key, admin):
        refused = stack.gateway("POST", "/tools/get_order/calls", key=each)
        assert (refused.status, refused.json["detail"]) == (401, f"This key expired at {expires_at}.")
    assert stack.request("GET", "/admin/v1/agents", key=admin).status == 401


@pytest.mark.parametrize(
    "grant",
    [
        *({"expires_at": each} for each in ("2001-01-01T00:00:00Z", "2999-01-01T00:00", "soon", 4e9)),
        *({"expires_at": each} for each in ("9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00+23:00")),
        *({"tools": each} for each in ("get_*", [""], ["a, b"])),
    ],
    ids=str,
)
def test_a_key_with_a_bad_limit_is_not_made(stack, grant):
    response = stack.admin("POST", "/keys", grant)
    assert (response.status, response.json["errors"][0]["path"][0]) == (422, next(iter(grant)))
    assert names(stack.admin("GET", "/keys")) == []


def test_a_limited_key_has_a_format_that_a_release_without_limits_refuses(stack):
    made = stack.admin("POST", "/keys", {"tools": ["get_*"]}).json
    [item] = [item for item in stack.raw_items() if item["sk"]["S"] == made["id"]]
    assert {"S": "key/2"} in item.values()


def test_a_key_with_a_limit_from_a_newer_release_is_refused(stack):
    _, key = current_runtime().store.keys.create(ADMIN, {"name": "", "created_at": "", "networks": []})
    assert "`networks`" in stack.request("GET", "/admin/v1/agents", key=key).json["detail"]


@pytest.fixture
def two_admins(stack):
    """The only admin keys that never expire. The stack's own is then one that does."""
    stack.admin_key = stack.request("POST", "/admin/v1/keys", {"expires_at": "2999-01-01T00:00Z"}).json["key"]
    earlier = [key for key in stack.request("GET", "/admin/v1/keys").json["items"] if "expires_at" not in key]
    made = [stack.request("POST", "/admin/v1/keys").json for _ in range(2)]
    assert {revoke(stack, key) for key in earlier} == {204}
    return made


def revoke(stack, key):
    return stack.request("DELETE", f"/admin/v1/keys/{key['id']}").status


def works(stack, key):
    return stack.request("GET", "/admin/v1/keys", key=key["key"]).status == 200


def test_the_last_admin_key_cannot_be_revoked_until_there_is_another(stack, two_admins):
    assert [revoke(stack, key) for key in two_admins] == [204, 409]
    assert works(stack, two_admins[1])
    stack.request("POST", "/admin/v1/keys")
    assert revoke(stack, two_admins[1]) == 204


@pytest.mark.parametrize("step", range(5))
def test_two_revocations_leave_one_admin_key_wherever_one_overtakes_the_other(stack, two_admins, step):
    statuses, steps = [], iter(range(-1, 100))

    def overtake():
        statuses.append(revoke(stack, two_admins[1]))

    with before_first(stack, lambda _: next(steps) == step, overtake):
        statuses.append(revoke(stack, two_admins[0]))

    assert sorted(statuses) == [204, 409]
    assert sorted(works(stack, key) for key in two_admins) == [False, True]


def test_a_turn_refuses_only_the_calls_to_other_tools(stack, upstream):
    calls = [{"tool": tool} for tool in ("get_order", "payroll", "raise_pay")]
    items = stack.gateway("POST", "/calls", {"calls": calls}, key=stack.new_key(tools=["get_*"])).json[
        "items"
    ]

    assert [item.get("problem", item)["status"] for item in items] == ["succeeded", 404, 404]
    assert len(upstream.requests) == 1


def test_a_miss_does_not_name_a_write_that_the_key_may_not_see(stack):
    def told(key):
        stack.call("get_order", key=key)
        stack.call("raise_pay")
        call = stack.call("get_order", key=key)
        later = stack.gateway("GET", f"/calls/{call['id']}", key=key).json
        return served(call), {each["cache"]["invalidated_by"] for each in (call, later)}

    assert told(stack.new_key(tools=["get_*"])) == ("invalidated", {None})
    assert told(stack.new_key(tools=["get_*", "raise_*"])) == ("invalidated", {"raise_pay"})


def test_an_approver_lists_and_decides_only_the_waiting_calls_of_its_scope_and_tools(stack):
    key = stack.new_key(account="acme", person="*", can=["approve"], tools=["get_*"])
    mine = [stack.call("get_refund", account="acme", person=person)["id"] for person in ("ann", "bob")]
    others = [stack.call("get_refund", account="other")["id"], stack.call("fire", account="acme")["id"]]
    stack.call("get_order", account="acme")

    def listed(query="", **options):
        return names(stack.admin("GET", f"/calls?status=awaiting_approval{query}", key=key, **options), "id")

    assert listed() == mine[::-1]
    assert listed("&person=ann") == listed(headers={"Toolstash-Person": "ann"}) == mine[:1]
    assert listed("&account=other") == []
    assert stack.admin("GET", "/calls?status=succeeded", key=key).status == 403
    assert stack.admin("GET", "/calls?status=awaiting_approval", key=stack.new_key()).status == 403
    for other in others:
        assert stack.admin("GET", f"/calls/{other}", key=key).status == 403
        assert {
            stack.admin("POST", f"/calls/{other}/{verb}", key=key).status for verb in ("approve", "deny")
        } == {404}
    assert stack.admin("POST", f"/calls/{mine[0]}/deny", key=key).status == 200
    assert listed() == mine[1:]
