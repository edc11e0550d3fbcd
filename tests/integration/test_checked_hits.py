"""Shadow mode and `verify`: running in place of a hit, to learn whether it would have been right."""

import pytest

from tests.support.tools import TTL, Held, calling, kept, read, served, write
from tests.support.upstream import Reply


@pytest.fixture
def order(upstream):
    state = {"state": "open", "request": 0}

    def answer(request):
        state["request"] += 1
        return dict(state)

    upstream.on("/read", answer)
    return state


def checking(upstream, **reuse):
    return read(upstream, read_only=True, reads=["order"], reuse={"ttl": TTL, "compare": "state", **reuse})


def check(call):
    return call["cache"].get("check")


def test_in_shadow_the_tool_always_runs_and_says_what_a_hit_would_have_been(stack, upstream, order):
    stack.apply(tools={"read": checking(upstream, mode="shadow"), "write": write(upstream, writes=["order"])})
    calls = [stack.call("read"), stack.call("read")]
    order["state"] = "changed elsewhere"
    calls += [stack.call("read"), stack.call("read")]
    stack.call("write")
    calls += [stack.call("read"), stack.call("read")]

    assert [call["result"]["request"] for call in calls] == [1, 2, 3, 4, 5, 6]
    assert {(call["cache"]["status"], served(call)) for call in calls} == {("bypass", "shadow")}
    assert list(map(check, calls)) == [None, "same", "different", "different", None, "same"]
    figures = stack.admin("GET", "/stats").json["tools"]["read"]
    assert (figures["checked"], figures["wrong"], figures["hits"]) == (4, 2, 0)


@pytest.mark.parametrize("seen_since", [Reply(status=403), Reply(status=404), Reply(status=400), {"new": 1}])
def test_turning_shadow_off_serves_nothing_that_shadow_has_seen_to_be_wrong(stack, upstream, seen_since):
    stack.apply(tools={"read": checking(upstream, mode="shadow", stale_if_error=600)})
    upstream.on("/read", {"old": 1})
    for id in ("wrong", "right", "right"):
        stack.call("read", {"id": id})
    upstream.on("/read", seen_since)
    assert [check(stack.call("read", {"id": "wrong"})) for _ in range(2)] == ["different"] * 2

    stack.apply(tools={"read": checking(upstream, stale_if_error=600)})
    upstream.on("/read", Reply(status=503))

    wrong, right = (stack.call("read", {"id": id}) for id in ("wrong", "right"))
    assert (wrong["status"], wrong["result"]) == ("failed", None)
    assert (served(right), right["result"]) == ("hit", {"old": 1})


def test_in_shadow_nobody_waits_and_nothing_is_served_stale(stack, upstream):
    stack.apply(tools={"read": checking(upstream, mode="shadow", stale_if_error=600)})
    first = Held(stack, upstream, "read")
    assert stack.call("read")["result"] == {"run": 2}
    first.finish()
    upstream.on("/read", Reply(status=503))

    call = stack.call("read")

    assert (call["status"], check(call)) == ("failed", None)


def test_verify_gives_the_new_result_and_shows_where_it_differed_and_which_writes_came(
    stack, upstream, order, capsys
):
    tools = {"read": checking(upstream, verify=1), "write": write(upstream, writes=["other"])}
    stack.apply(tools=tools)
    stack.call("read")
    order["state"] = "closed"
    written = stack.call("write")

    wrong = stack.call("read")

    assert (served(wrong), check(wrong), kept(wrong)) == ("verify", "different", "stored")
    assert '"WrongHits"' in capsys.readouterr().out
    difference = stack.admin("GET", f"/calls/{wrong['id']}").json["difference"]
    assert difference["places"] == [{"path": "", "stored": "open", "fresh": "closed"}]
    assert [each["id"] for each in difference["writes"]] == [written["id"]]
    assert [each["id"] for each in stack.admin("GET", "/calls?check=different").json["items"]] == [
        wrong["id"]
    ]
    tools["read"]["reuse"]["verify"] = 0
    stack.apply(tools=tools)
    hit = stack.call("read")
    assert (served(hit), hit["result"]) == ("hit", wrong["result"])


def test_without_compare_the_whole_result_counts(stack, upstream, order):
    stack.apply(tools={"read": read(upstream, reuse={"ttl": TTL, "verify": 1})})
    stack.call("read")

    detail = stack.admin("GET", f"/calls/{stack.call('read')['id']}").json

    assert detail["difference"]["places"] == [{"path": "/request", "stored": 1, "fresh": 2}]


def test_a_check_that_meets_an_outage_gives_the_hit_and_one_that_finds_it_gone_is_wrong(
    stack, upstream, order
):
    stack.apply(tools={"read": checking(upstream, verify=1)})
    stack.call("read")
    upstream.on("/read", Reply(status=503))
    assert served(stack.call("read")) == "hit"

    upstream.on("/read", Reply(status=404))
    assert check(stack.call("read")) == "different"
    assert served(stack.call("read")) == "cold"


def test_a_write_during_the_check_is_no_wrong_hit(stack, upstream, order):
    stack.apply(tools={"read": checking(upstream, verify=1), "write": write(upstream)})
    stack.call("read")
    checked = Held(stack, upstream, "read", reply={"state": "closed"})
    stack.call("write")

    assert check(checked.finish()) is None


@pytest.mark.parametrize("reuse", [{"verify": 1}, {"mode": "shadow"}], ids=["verify", "shadow"])
def test_code_and_long_tools_are_checked_and_no_write_is_repeated(stack, upstream, reuse):
    upstream.on("/read", "same")
    reuse = {"ttl": TTL, **reuse}
    stack.apply(
        tools={
            "read": read(upstream, reuse=None, read_only=True),
            "write": write(upstream, writes=[]),
            "code": calling("read", reuse=reuse),
            "long": read(upstream, reuse=reuse, read_only=True, timeout=60),
            "writing": calling("write", reuse=reuse),
        }
    )

    for tool, checks in [("code", [None, "same"]), ("long", [None, "same"]), ("writing", [None, None])]:
        assert [check(stack.call(tool)) for _ in range(2)] == checks
    assert len(upstream.seen("/write")) == 2


def test_a_hidden_tools_difference_is_not_shown(stack, upstream):
    stack.apply(tools={"read": read(upstream, reuse={"ttl": TTL, "verify": 1}, hide_output=True)})
    stack.call("read")

    assert stack.admin("GET", f"/calls/{stack.call('read')['id']}").json["difference"]["places"] == []


def test_a_nested_wrong_hit_is_found_by_its_parent(stack, upstream):
    stack.apply(tools={"read": read(upstream, reuse={"verify": 1}), "parent": calling("read", reuse=None)})
    _, wrong = stack.call("parent"), stack.call("parent")

    assert [each["id"] for each in stack.admin("GET", "/calls?check=different").json["items"]] == [
        wrong["id"]
    ]
