"""The order of keys inside an argument counts wherever two calls are compared, as a `sort` needs."""

from tests.support.tools import calling, read, served, write
from toolstash.cli.changes import changes
from toolstash.definitions.jsontext import as_input
from toolstash.services.pipeline import inputs

BY_PRIORITY, BY_AGE = {"priority": -1, "age": -1}, {"age": -1, "priority": -1}
ONE, OTHER = {"id": 1, "sort": BY_PRIORITY}, {"id": 1, "sort": BY_AGE}
ONE_AGAIN = {"sort": BY_PRIORITY, "id": 1}


def first_key(request):
    return next(iter(request.json["sort"]))


def test_each_order_has_its_own_result_directly_nested_and_in_a_turn(stack, upstream):
    upstream.on("/read", first_key)
    stack.apply(tools={"read": read(upstream), "parent": calling("read")})
    calls = [stack.call("read", arguments) for arguments in (ONE, OTHER, ONE_AGAIN)]
    nested = [stack.call("parent", arguments, person="user-2")["result"] for arguments in (ONE, OTHER)]
    turn = {"calls": [{"tool": "read", "arguments": arguments} for arguments in (OTHER, ONE)]}
    in_turn = stack.gateway("POST", "/calls", turn, person="user-3").json["items"]

    assert [(served(call), call["result"]) for call in calls] == [
        ("cold", "priority"),
        ("cold", "age"),
        ("hit", "priority"),
    ]
    assert nested == [["priority"], ["age"]]
    assert [call["result"] for call in in_turn] == ["age", "priority"]


def test_the_order_counts_at_any_depth(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    calls = [stack.call("read", {"pipeline": [{"$sort": sort}]}) for sort in (BY_AGE, BY_PRIORITY, BY_AGE)]

    assert list(map(served, calls)) == ["cold", "cold", "hit"]


def test_what_was_stored_under_the_old_key_answers_only_where_no_order_is_in_doubt(
    stack, upstream, monkeypatch
):
    stack.apply(tools={"read": read(upstream)})
    plain = {"id": [1, 2], "filter": {"state": "open"}}
    # 0.2.0 digested the arguments as they are, with all keys sorted.
    monkeypatch.setattr(inputs, "as_input", lambda arguments: arguments)
    assert [served(stack.call("read", arguments)) for arguments in (plain, ONE, OTHER)] == [
        "cold",
        "cold",
        "hit",
    ]
    monkeypatch.setattr(inputs, "as_input", as_input)

    assert [served(stack.call("read", arguments)) for arguments in (plain, ONE, OTHER)] == [
        "hit",
        "cold",
        "cold",
    ]


def test_an_idempotency_key_is_for_one_order(stack, upstream):
    stack.apply(tools={"write": write(upstream)})

    def status(arguments):
        body, once = {"arguments": arguments}, {"Idempotency-Key": "once"}
        return stack.gateway("POST", "/tools/write/calls", body, headers=once).status

    assert list(map(status, (ONE, ONE_AGAIN, OTHER))) == [200, 200, 409]
    assert len(upstream.requests) == 1


def test_a_conversation_and_a_backtest_tell_the_orders_apart(stack, upstream):
    stack.apply(tools={"read": read(upstream, reuse=None, read_only=True)})
    for arguments in (ONE, OTHER, ONE_AGAIN):
        stack.call("read", arguments, conversation="c")
    entries = stack.gateway("GET", "/context", conversation="c").json["entries"]
    one, other, one_again = (each["input"] for each in stack.admin("GET", "/traces").json["items"])

    assert [list(entry["arguments"]["sort"]) for entry in entries] == [list(BY_AGE), list(BY_PRIORITY)]
    assert one == one_again != other


def test_a_login_with_another_order_is_another_login(stack, upstream):
    upstream.on("/login", lambda request: f"{first_key(request)}.token-0123456789")
    upstream.on("/read", lambda request: request.headers["Authorization"].partition(".")[0])
    me = read(upstream)
    me["http"]["headers"] = {"Authorization": "${cache:token}"}
    login = read(upstream, "/login", reuse={"cache": "token"})
    stack.apply(
        caches={"token": {"description": "A token", "credential": True}}, tools={"login": login, "me": me}
    )

    for arguments, expected in ((ONE, "priority"), (OTHER, "age")):
        stack.call("login", arguments)
        assert stack.call("me")["result"] == expected


def test_the_order_counts_in_a_value_from_a_cache(stack, upstream):
    upstream.on("/choose", lambda request: request.json["sort"])
    upstream.on("/read", first_key)
    rows = read(upstream)
    rows["http"]["body"] = {"sort": "${cache:sort}"}
    choose = read(upstream, "/choose", reuse={"cache": "sort"})
    stack.apply(
        caches={"sort": {"description": "An order"}},
        tools={"choose": choose, "rows": rows, "parent": calling("rows")},
    )

    for arguments, expected in ((ONE, "priority"), (OTHER, "age")):
        stack.call("choose", arguments)
        assert (stack.call("rows")["result"], stack.call("parent")["result"]) == (expected, [expected])


def test_an_edit_of_the_order_inside_a_body_is_shown_and_drops_results(stack, upstream):
    def agent(body):
        return {
            "tools": {
                "read": {"http": {"method": "POST", "url": f"{upstream.url}/read", "body": body}, "reuse": {}}
            }
        }

    fates = []
    for body in (ONE, ONE_AGAIN, OTHER):
        stack.apply(**agent(body))
        fates.append(served(stack.call("read")))

    assert fates == ["cold", "hit", "edited"]
    assert changes(agent(ONE), agent(ONE_AGAIN)) == []
    assert [change.path[-2:] for change in changes(agent(ONE), agent(OTHER))] == [("body", "sort")]
