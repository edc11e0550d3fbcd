"""A result never crosses agent, environment, account or person unless `share` says so."""

import pytest

from tests.support.tools import Held, calling, clear, read, served

ENVIRONMENTS = {"production": {}, "staging": {}}
HOME = {"environment": "production", "account": "account-1", "person": "user-1"}
ELSEWHERE = {"person": "user-2", "account": "account-2", "environment": "staging"}


@pytest.mark.parametrize(
    ("share", "shared_across"),
    [(None, []), ("person", []), ("account", ["person"]), ("environment", ["person", "account"])],
)
def test_a_result_reaches_as_far_as_share_says(stack, upstream, share, shared_across):
    tool = read(upstream, reuse={"share": share} if share else {}, reads=[])
    stack.apply(environments=ENVIRONMENTS, tools={"read": tool})
    first = stack.call("read", **HOME)

    for level, other in ELSEWHERE.items():
        call = stack.call("read", **HOME | {level: other})
        assert served(call) == ("hit" if level in shared_across else "cold"), level
        assert (call["result"] == first["result"]) == (level in shared_across), level
    assert stack.call("read", **HOME)["result"] == first["result"]


def test_agents_with_one_definition_share_nothing(stack, upstream):
    tools = {"read": read(upstream, reuse={"share": "environment"}, reads=[])}
    stack.apply(tools=tools)
    stack.call("read")
    stack.agent += "_twin"
    stack.apply(tools=tools)

    assert served(stack.call("read")) == "cold"


def test_tools_with_one_definition_share_nothing(stack, upstream):
    stack.apply(tools={"one": read(upstream), "other": read(upstream)})
    stack.call("one")

    assert served(stack.call("other")) == "cold"
    clear(stack, "other")
    assert served(stack.call("one")) == "hit"


def test_no_choice_of_names_makes_two_scopes_meet(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    scopes = [("a", "b"), ("b", "a"), ("A", "b"), ("a", "B"), ("ab", "c"), ("a", "bc")]
    for mark in ("#", ":", "/", '","'):
        scopes += [(f"a{mark}b", "c"), ("a", f"b{mark}c")]

    calls = [stack.call("read", account=account, person=person) for account, person in scopes]

    assert {served(call) for call in calls} == {"cold"}


def test_the_scope_decides_and_not_the_key_source_or_conversation(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    fixed, open_to_all = stack.new_key(person="user-1"), stack.new_key(person="*")
    stack.call("read", key=fixed)

    assert served(stack.call("read", key=open_to_all, person="user-1", conversation="chat-1")) == "hit"
    for source in ("try", "test"):
        tried = stack.gateway("POST", "/tools/read/calls", {"source": source}, person="user-1")
        assert served(tried.json) == "hit"
    assert served(stack.call("read", key=open_to_all, person="user-2")) == "cold"


def test_a_forgotten_or_contradicting_header_gets_no_result(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    fixed, open_to_all = stack.new_key(person="user-1"), stack.new_key(person="*")
    stack.call("read")

    assert stack.gateway("POST", "/tools/read/calls", {}, key=open_to_all).status == 400
    assert stack.gateway("POST", "/tools/read/calls", {}, key=fixed, person="default").status == 403
    assert len(upstream.requests) == 1


def test_nobody_waits_for_another_persons_run(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    held = Held(stack, upstream, "read", person="user-1")

    assert stack.call("read", person="user-2")["result"] == {"run": 2}
    assert held.finish()["result"] == "held"


@pytest.mark.parametrize(("before", "after"), [("person", "account"), ("account", "person")])
def test_changing_share_hands_no_result_to_anyone_new(stack, upstream, before, after):
    stack.apply(tools={"read": read(upstream, reuse={"share": before})})
    stack.call("read")
    stack.apply(keep_results=True, tools={"read": read(upstream, reuse={"share": after})})

    assert served(stack.call("read", person="user-2")) == "cold"


def test_nested_calls_stay_in_their_callers_scope(stack, upstream):
    stack.apply(tools={"read": read(upstream), "parent": calling("read")})
    mine = stack.call("read", person="user-1")["result"]

    assert stack.call("parent", person="user-1")["result"] == [mine]
    assert stack.call("parent", person="user-2")["result"] != [mine]


@pytest.mark.parametrize(
    "settings",
    [
        {"reuse": {"share": "account"}, "reads": ["inbox:${scope:person}"]},
        {"reuse": {"share": "environment"}},
        {"reuse": {"share": "environment"}, "reads": ["order:{id}"]},
    ],
)
def test_sharing_what_is_narrower_is_refused(stack, upstream, settings):
    response = stack.admin("PUT", "", {"accounts": "separate", "tools": {"read": read(upstream, **settings)}})

    assert response.status == 422
    assert response.json["errors"][0]["place"] == "tools.read.reuse.share"
