"""How far a write reaches: every account by default, or its own where they are separate."""

import pytest

from tests.support.tools import Held, invalidate, kept, read, served, write
from tests.support.upstream import Reply


@pytest.fixture
def tools(upstream):
    return {"read": read(upstream, reads=["issue:{id}"]), "write": write(upstream, writes=["issue:{id}"])}


def test_one_accounts_write_reaches_anothers_result_and_keeps_its_name_to_itself(stack, tools):
    stack.apply(environments={"production": {}, "staging": {}}, tools=tools)
    callers = [{"account": "a"}, {"account": "b"}, {"account": "b", "environment": "staging"}]
    assert [served(stack.call("read", {"id": 2}, **caller)) for caller in callers] == ["cold"] * 3

    stack.call("write", {"id": 2}, account="a")
    after = [stack.call("read", {"id": 2}, **caller) for caller in callers]

    assert [call["cache"]["invalidated_by"] for call in after] == ["write", "/another-account", None]
    assert served(after[2]) == "hit"
    assert stack.admin("GET", "/stats").json["total"]["invalidated_by"] == {"write": 1, "/another-account": 1}


def test_a_result_that_the_environment_shares_feels_every_accounts_write(stack, tools):
    tools["read"]["reuse"]["share"] = "environment"
    stack.apply(tools=tools)
    stack.call("read", {"id": 2}, account="a")
    assert served(stack.call("read", {"id": 2}, account="b")) == "hit"

    stack.call("write", {"id": 2}, account="c")

    assert served(stack.call("read", {"id": 2}, account="b")) == "invalidated"


@pytest.mark.parametrize(("before", "after"), [("shared", "separate"), ("separate", "shared")])
def test_changing_the_setting_drops_results_and_still_sees_a_write_in_flight(
    stack, upstream, tools, before, after
):
    stack.apply(accounts=before, tools=tools)
    stack.call("read", {"id": 1})
    writing = Held(stack, upstream, "write", {"id": 2})

    stack.apply(keep_results=True, accounts=after, tools=tools)

    assert served(stack.call("read", {"id": 1})) == "edited"
    assert kept(stack.call("read", {"id": 2})) == "write_in_flight"
    writing.finish()


@pytest.mark.parametrize("how", ["admin", "admin with *", "key with *"])
def test_an_invalidation_of_no_one_account_reaches_all_or_is_refused(stack, tools, how):
    for accounts, status, outcome in [("shared", 200, "invalidated"), ("separate", 400, "hit")]:
        stack.apply(accounts=accounts, tools=tools)
        options = {"admin": {}, "admin with *": {"account": "*"}}.get(how)
        options = {"key": stack.new_key(account="*", can=["invalidate"])} if options is None else options
        stack.call("read", {"id": 2}, account="a")

        assert stack.gateway("POST", "/invalidate", {}, **options).status == status
        assert served(stack.call("read", {"id": 2}, account="a")) == outcome
    invalidate(stack, **options | {"account": "a"})
    assert served(stack.call("read", {"id": 2}, account="a")) == "invalidated"


@pytest.mark.parametrize("status", [500, 503, 524])
def test_a_write_that_got_a_5xx_may_still_land(stack, upstream, tools, status):
    stack.apply(tools=tools)
    upstream.on("/write", Reply(status=status))
    stack.call("write", {"id": 2})

    assert kept(stack.call("read", {"id": 2})) == "write_in_flight"
    stack.advance(60)
    assert kept(stack.call("read", {"id": 2})) == "stored"
