"""Backtests and advice, on the history that the real handlers keep."""

import json
import random
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.tools import calling, invalidate, read, write
from tests.support.upstream import Reply
from toolstash.services.admin import advising

OFF = {"reuse": None, "read_only": True}


def backtest(stack, **body):
    response = stack.admin("POST", "/backtest", body)
    assert response.status == 200, response.text
    return response.json


def figures(found):
    return tuple(found["total"][name] for name in ("reads", "hits", "wrong", "unknown"))


class Shop:
    """Orders that all accounts share. `list` shows them all, and an order that was edited twice is gone."""

    def __init__(self, upstream):
        self.versions = Counter()
        upstream.on("/", lambda request: self.answer(request.path[1:], request.json.get("id")))

    def answer(self, tool, order):
        if tool == "edit":
            self.versions.update(order if isinstance(order, list) else [order])
        if tool == "get" and self.versions[order] == 2:
            return Reply({}, 404)
        return {"get": self.versions[order], "list": self.versions.total()}.get(tool, "done")


def random_definition(chance, upstream):
    """Its records are often wrong."""

    def reuse():
        return {"ttl": chance.choice([150, 3000]), "share": chance.choice(["person", "account", "account"])}

    tools = {
        "get": read(upstream, "/get", reuse=reuse(), reads=chance.choice([None, [], ["o:{id}"], ["o:{id}"]])),
        "list": read(upstream, "/list", reuse=reuse(), reads=chance.choice([None, ["all"], ["all"]])),
        "both": calling("get", "list", reuse=chance.choice([None, reuse(), reuse()])),
        "edit": write(
            upstream, "/edit", writes=chance.choice([None, [], ["o:{id}"], ["o:{id}", "all"], ["all"]])
        ),
        "mail": write(upstream, "/mail", writes=chance.choice([None, ["mail"]])),
    }
    return {"tools": tools, "accounts": chance.choice(["shared", "separate"])}


def random_calls(chance):
    for _ in range(36):
        tool = chance.choice(["get"] * 4 + ["list", "list", "both", "both", "edit", "edit", "mail"])
        order = chance.choice(["a", "a", "b", *([["a", "b"], None] if tool == "edit" else [])])
        options = {"account": chance.choice("xxxy"), "person": chance.choice("pppq")}
        options |= chance.choice([{}] * 10 + [{"refresh": True}, {"max_age": 150}])
        # Time passes in steps of 200 s, so that the time that calls really take decides nothing.
        yield tool, {} if tool == "list" else {"id": order}, options, chance.random() < 0.08


def play(stack, upstream, calls):
    """By tool, the hits of these calls and of their nested calls, and those that were wrong."""
    shop, hits, wrong = Shop(upstream), Counter(), Counter()
    for tool, arguments, options, is_later in calls:
        stack.advance(200 * is_later)
        call = stack.call(tool, arguments, **options)
        parts = [call]
        if tool == "both" and call["cache"]["status"] != "hit":
            children = stack.admin("GET", f"/calls/{call['id']}").json["children"]
            parts = [stack.admin("GET", f"/calls/{child['id']}").json for child in children]
        for part in (each for each in parts if each["cache"]["status"] == "hit"):
            right = {name: shop.answer(name, arguments.get("id")) for name in ("get", "list")}
            hits[part["tool"]] += 1
            wrong[part["tool"]] += part["result"] != right.get(part["tool"], list(right.values()))
    return hits, +wrong


@pytest.mark.parametrize("seed", range(5))
def test_a_backtest_gives_the_hits_and_wrong_answers_of_a_real_replay(stack, upstream, seed):
    chance = random.Random(seed)
    definition, calls = random_definition(chance, upstream), list(random_calls(chance))
    unused = {"reuse": None, "reads": None, "writes": None}
    undeclared = {
        name: tool | unused | {"read_only": "reuse" in tool} for name, tool in definition["tools"].items()
    }
    stack.apply(tools=undeclared)
    play(stack, upstream, calls)
    found = backtest(stack, definition=definition)

    stack.admin("DELETE", "")
    stack.apply(**definition)
    hits, wrong = play(stack, upstream, calls)

    foreseen = [
        {tool: each[name] for tool, each in found["tools"].items() if each[name]}
        for name in ("hits", "wrong")
    ]
    assert (foreseen, found["total"]["unknown"]) == ([hits, wrong], 0)
    assert hits


def test_recorded_hits_are_unknown_and_savings_are_those_of_their_runs(stack, upstream):
    stack.apply(tools={"get": read(upstream, cost=0.25), "outer": calling("get")})
    run, *_ = [stack.call("outer") for _ in range(3)]
    found = backtest(stack)
    assert (figures(found), found["total"]["saved_cost"]) == ((4, 2, 0, 2), 0.5)
    assert found["total"]["saved_ms"] == 2 * run["duration_ms"]
    inner_alone = backtest(
        stack, definition={"tools": {"get": read(upstream), "outer": calling("get", **OFF)}}
    )
    assert (inner_alone["tools"]["get"]["hits"], inner_alone["tools"]["get"]["unknown"]) == (2, 2)


@pytest.mark.parametrize("filler", ["http", "code"])
def test_a_renewed_token_is_no_wrong_answer(stack, upstream, filler):
    upstream.on(
        "/login", lambda _: {"access_token": f"long-token-{len(upstream.requests)}", "expires_in": 60}
    )
    code = {"source": "return tools.fetch({});", "tools": ["fetch"]}
    login = read(upstream, "/login") if filler == "http" else {"code": code}
    tools = {
        "fetch": read(upstream, "/login"),
        "login": login | {"reuse": {"cache": "token"}},
        "get": read(upstream, "/read?t=${cache:token/access_token}"),
    }
    stack.apply(caches={"token": {"description": "A token", "ttl": 3600, "credential": True}}, tools=tools)
    for id in (1, 2):
        assert stack.call("get", {"id": id})["status"] == "succeeded"
        stack.advance(90)

    found = backtest(stack)

    assert (figures(found), list(found["tools"])) == ((2, 0, 0, 0), ["get"])


def test_a_tool_that_counted_as_a_write_can_be_tried_as_a_read(stack, upstream):
    stack.apply(tools={"search": write(upstream)})
    first, second = stack.call("search"), stack.call("search")
    found = backtest(stack, definition={"tools": {"search": read(upstream)}})
    assert found["wrong_calls"] == [{"id": second["id"], "tool": "search", "stored_by": first["id"]}]


def test_no_result_outlives_an_edit_or_a_reported_change(stack, upstream):
    shadow = {"reuse": {"mode": "shadow"}, "read_only": True}
    stack.apply(tools={"get": read(upstream, **shadow)})
    stack.call("get")
    invalidate(stack)
    stack.call("get")
    stack.apply(tools={"get": read(upstream, "/other", **shadow)})
    stack.call("get")
    stack.call("get")
    assert figures(backtest(stack)) == (4, 1, 1, 0)


def test_results_are_compared_only_under_the_expression_of_their_time(stack, upstream):
    def comparing(expression):
        reuse = {"mode": "shadow", "compare": expression}
        return {"tools": {"get": read(upstream, read_only=True, reuse=reuse)}}

    upstream.on("/", lambda _: {"data": 1, "request": len(upstream.requests)})
    stack.apply(**comparing("data"))
    stack.call("get"), stack.call("get")
    found = [figures(backtest(stack, definition=comparing(each)))[2:] for each in ("data", None, "request")]
    assert found == [(0, 0), (1, 0), (0, 1)]


def test_a_write_counts_from_its_approval_and_not_if_it_was_denied(stack, upstream):
    upstream.on("/", "same")
    stack.apply(tools={"get": read(upstream, **OFF), "put": write(upstream, approval=True)})
    approved, denied = stack.call("put"), stack.call("put")
    stack.call("get")
    stack.admin("POST", f"/calls/{denied['id']}/deny")
    stack.call("get")
    assert stack.admin("POST", f"/calls/{approved['id']}/approve").json["status"] == "succeeded"
    stack.call("get")
    assert figures(backtest(stack, definition={"tools": {"get": read(upstream), "put": write(upstream)}}))[
        :2
    ] == (3, 1)


def test_pages_hold_each_call_once_and_nothing_that_is_private(stack, upstream):
    upstream.on("/", "a-private-result")
    stack.apply(tools={"get": read(upstream, **OFF), "brief": read(upstream, history="summary")})
    made = [stack.call("get", {"id": "A", "blob": "x" * 5000, "filter": {"a": 1}}) for _ in range(4)]
    made.append(stack.call("brief", {"id": "a-private-argument"}))
    stack.call("get", account="erased")
    assert stack.admin("POST", "/erase", {"environment": "production", "account": "erased"}).status == 202
    items, query = [], "limit=2"
    while query:
        page = stack.admin("GET", f"/traces?{query}").json
        items += page["items"]
        query = page["cursor"] and f"limit=2&cursor={page['cursor']}"
    assert [item["id"] for item in items] == [call["id"] for call in reversed(made)]
    assert "private" not in json.dumps(items)
    assert len(json.dumps(items)) < 2000


def test_a_request_says_how_much_it_covered(stack, upstream, monkeypatch):
    upstream.on("/", "same")
    stack.apply(tools={"get": read(upstream, **OFF)})
    stack.call("get")
    stack.advance(7200)
    for _ in range(5):
        stack.call("get")
    assert backtest(stack, hours=1)["covered"].items() >= {"calls": 5, "complete": True}.items()
    monkeypatch.setattr(advising, "_MOST_CALLS", 4)
    advice = stack.admin("POST", "/advice").json
    assert advice["covered"].items() >= {"calls": 4, "complete": False}.items()
    assert advice["proposals"][0]["changes"] == [
        {"path": ["tools", "get", "reuse"], "value": {"ttl": 60, "verify": 0.02}}
    ]
    assert stack.admin("GET", "").json["tools"]["get"]["reuse"] is None

    def slowly(request, send):
        stack.advance(11 * (request.operation == "Query"))
        return send()

    with stack.intercepting(slowly):
        assert backtest(stack)["covered"]["complete"] is False
        assert len(stack.admin("GET", "/traces").json["items"]) == 1


def test_only_an_admin_may_ask_and_only_about_a_valid_definition(stack, upstream):
    stack.apply(tools={"get": read(upstream)})
    key = stack.new_key()
    asked = [("POST", "/backtest"), ("POST", "/advice"), ("GET", "/traces")]
    assert {stack.admin(method, path, key=key).status for method, path in asked} == {403}
    refused = stack.admin(
        "POST", "/backtest", {"definition": {"tools": {"get": read(upstream, writes=["a"])}}}
    )
    assert (refused.status, refused.json["errors"][0]["place"]) == (422, "tools.get.writes")


def test_no_cold_start_loads_any_of_it():
    script = (
        "import sys, functions.gateway.handler, functions.admin.handler, toolstash.cli; print(*sys.modules)"
    )
    assert b"toolstash.advice" not in subprocess.check_output([sys.executable, "-c", script])
