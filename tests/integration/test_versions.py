"""An agent's last definitions, and going back to one."""

import pytest

from tests.support.tools import before_first, read, served


def versions(stack):
    return stack.admin("GET", "/versions").json["items"]


def roll_back(stack, status=200, headers=None, **body):
    response = stack.admin("POST", "/rollback", body, headers=headers)
    assert response.status == status, response.text
    return response.json


def test_each_change_is_a_version_and_so_is_a_rollback(stack, upstream):
    first = stack.apply(tools={"read": read(upstream)})
    stack.apply(tools={"read": read(upstream)})
    assert "no earlier version" in roll_back(stack, 409)["detail"]
    stack.admin("PUT", "/tools/more", read(upstream))

    assert roll_back(stack) == {"restored": 1, "definition": first}
    assert stack.admin("GET", "").json == stack.admin("GET", "/versions/1").json == first
    assert [
        (each["version"], each["current"], each["changed"], each["restores"]) for each in versions(stack)
    ] == [
        (3, True, ["tools.more"], 1),
        (2, False, ["tools.more"], None),
        (1, False, ["tools.read"], None),
    ]


def test_twenty_are_kept_and_they_go_with_their_agent(stack):
    def snapshots():
        return sum({"S": "snapshot/1"} in item.values() for item in stack.raw_items())

    before = snapshots()
    for number in range(1, 23):
        stack.apply(description=f"Edit {number}")

    assert [each["version"] for each in versions(stack)] == list(range(22, 2, -1))
    assert snapshots() == before + 20
    assert "from 3 to 22" in roll_back(stack, 404, version=2)["detail"]
    assert roll_back(stack, version=3)["definition"]["description"] == "Edit 3"
    stack.admin("DELETE", "")
    assert snapshots() == before
    stack.apply()
    assert len(versions(stack)) == 1


@pytest.mark.parametrize("keep_results", [False, True])
@pytest.mark.parametrize(
    "edit",
    [{"path": "/other"}, {"reuse": None}, {"reuse": {"ttl": 1}}, {"reuse": None, "approval": True}, None],
    ids=str,
)
def test_a_rollback_revives_no_result_and_spares_other_tools(stack, upstream, edit, keep_results):
    stack.apply(tools={"read": read(upstream), "same": read(upstream)})
    old = [stack.call(tool)["result"] for tool in ("read", "same")]
    stack.apply(
        keep_results, tools={"same": read(upstream), **({"read": read(upstream, **edit)} if edit else {})}
    )
    stack.advance(5)
    roll_back(stack)

    assert stack.call("read")["result"] not in old
    assert [served(stack.call(tool)) for tool in ("read", "same")] == ["hit", "hit"]


def test_a_rollback_revives_no_value_of_a_cache_whose_ttl_was_cut(stack, upstream):
    tools = {"read": read(upstream, reuse={"cache": "orders"})}
    stack.apply(caches={"orders": {"description": "Orders", "ttl": 300}}, tools=tools)
    stack.call("read")
    stack.apply(caches={"orders": {"description": "Orders", "ttl": 1}}, tools=tools)
    stack.advance(5)
    roll_back(stack)

    assert stack.admin("GET", "/caches/orders/value").json["empty"]
    assert served(stack.call("read")) != "hit"


def test_a_rollback_that_would_delete_keys_or_secrets_needs_force(stack):
    stack.apply()
    stack.apply(environments={"production": {}, "staging": {}}, secrets={"token": {}})
    stack.set_secret("token", "a-made-up-value")
    key = stack.new_key(environment="staging")

    detail = roll_back(stack, 409)["detail"]
    assert ("token" in detail, "staging" in detail, len(versions(stack))) == (True, True, 2)
    assert stack.gateway("GET", "/tools", key=key).status == 200
    roll_back(stack, force=True)
    roll_back(stack)
    assert stack.gateway("GET", "/tools", key=key).status == 401


def test_a_rollback_loses_no_edit_that_it_has_not_seen(stack):
    stack.apply(description="one")
    stack.apply(description="two")
    roll_back(stack, 412, {"If-Match": '"old"'})
    with before_first(
        stack, lambda each: each.operation == "UpdateItem", lambda: stack.apply(description="new")
    ):
        roll_back(stack, 409)

    assert stack.admin("GET", "").json["description"] == "new"
    assert [each["version"] for each in versions(stack)] == [3, 2, 1]
