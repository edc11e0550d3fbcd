"""Which results a write reaches."""

import pytest

from tests.support.tools import TIMEOUT, Held, calling, invalidate, kept, read, served, write
from tests.support.upstream import HANG_UP, Reply

ORDER = ["order:{id}"]
MANY = list(range(100, 126))


def reached(stack, read_arguments, write_arguments):
    stack.call("read", read_arguments, refresh=True)
    stack.call("write", write_arguments)
    return {"invalidated": True, "hit": False}[served(stack.call("read", read_arguments))]


@pytest.mark.parametrize(
    ("reads", "writes", "same_record", "other_record"),
    [
        (None, None, True, True),
        (None, ORDER, True, True),
        (None, [], False, False),
        (ORDER, None, True, True),
        (ORDER, ORDER, True, False),
        (ORDER, [], False, False),
        ([], None, False, False),
        ([], ORDER, False, False),
        ([], [], False, False),
    ],
)
def test_a_write_reaches_the_reads_that_the_table_says(
    stack, upstream, reads, writes, same_record, other_record
):
    stack.apply(tools={"read": read(upstream, reads=reads), "write": write(upstream, writes=writes)})

    assert reached(stack, {"id": 1}, {"id": 1}) == same_record
    assert reached(stack, {"id": 1}, {"id": 2}) == other_record


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        pytest.param({"id": 42}, {"id": "42"}, True, id="number and text"),
        pytest.param({"id": 42.0}, {"id": "42"}, True, id="whole float"),
        pytest.param({"id": "Straße"}, {"id": "STRASSE"}, True, id="case-folded"),
        pytest.param({"id": True}, {"id": "True"}, True, id="boolean"),
        pytest.param({"id": 4}, {"id": 42}, False, id="prefix"),
        pytest.param({"id": [1, 2]}, {"id": "2"}, True, id="element"),
        pytest.param({"id": [1, 2]}, {"id": [3, 4]}, False, id="no element in common"),
        pytest.param({"id": MANY[:25]}, {"id": 1}, False, id="25 records"),
        pytest.param({"id": MANY}, {"id": 1}, True, id="26 records"),
        pytest.param({}, {"id": 1}, True, id="missing"),
        pytest.param({"id": None}, {"id": 1}, True, id="null"),
        pytest.param({"id": []}, {"id": 1}, True, id="empty array"),
        pytest.param({"id": {"a": 1, "b": 2}}, {"id": {"b": 2, "a": 1}}, True, id="objects in any key order"),
        pytest.param({"id": [{"id": 1, "count": 3}]}, {"id": 1}, True, id="array of objects"),
        pytest.param({"id": [[1, 2]]}, {"id": 1}, True, id="array of arrays"),
    ],
)
def test_records_compare_as_text_and_a_call_that_cant_name_them_is_undeclared(
    stack, upstream, one, other, expected
):
    stack.apply(tools={"read": read(upstream, reads=ORDER), "write": write(upstream, writes=ORDER)})

    assert reached(stack, one, other) == expected
    assert reached(stack, other, one) == expected


def test_any_one_of_several_records_is_enough(stack, upstream):
    reader = read(upstream, reads=["orders", "order:{id}"])
    stack.apply(tools={"read": reader, "write": write(upstream, writes=["stock", "Orders"])})

    assert reached(stack, {"id": 1}, {})


def test_a_record_may_name_the_scope(stack, upstream):
    inbox = ["inbox:${scope:person}"]
    stack.apply(tools={"read": read(upstream, reads=inbox), "write": write(upstream, writes=inbox)})
    stack.call("read", person="user-1")
    stack.call("write", person="user-2")
    assert served(stack.call("read", person="user-1")) == "hit"

    stack.call("write", person="user-1")
    assert served(stack.call("read", person="user-1")) == "invalidated"


@pytest.mark.parametrize("cached_id", [42, 42.0, "42"])
def test_a_record_may_come_from_a_cache(stack, upstream, cached_id):
    upstream.on("/cart", {"id": cached_id})
    stack.apply(
        caches={"cart": {"description": "The open cart", "ttl": 300}},
        tools={
            "cart": read(upstream, "/cart", reuse={"cache": "cart"}),
            "read": read(upstream, reads=ORDER),
            "write": write(upstream, writes=["order:${cache:cart/id}"]),
        },
    )

    assert reached(stack, {"id": 42}, {})
    assert not reached(stack, {"id": 43}, {})


def test_with_separate_accounts_a_write_reaches_its_own_whoever_the_person(stack, upstream):
    stack.apply(
        accounts="separate",
        environments={"production": {}, "staging": {}},
        tools={"read": read(upstream), "write": write(upstream)},
    )
    callers = [{}, {"person": "user-2"}, {"account": "account-2"}, {"environment": "staging"}]
    for caller in callers:
        stack.call("read", **caller)

    stack.call("write")
    after = [stack.call("read", **caller) for caller in callers]

    assert [served(call) for call in after] == ["invalidated", "invalidated", "hit", "hit"]
    assert [call["cache"]["invalidated_by"] for call in after] == ["write", "write", None, None]


def test_a_write_reaches_no_other_agent(stack, upstream):
    tools, first = {"read": read(upstream), "write": write(upstream)}, stack.agent
    stack.apply(tools=tools)
    stack.call("read")
    stack.agent += "_twin"
    stack.apply(tools=tools)
    stack.call("write")
    stack.agent = first

    assert served(stack.call("read")) == "hit"


def test_the_write_that_is_blamed_is_one_that_reached_the_result(stack, upstream):
    writers = {name: write(upstream, writes=ORDER) for name in ("cancel", "refund")}
    stack.apply(tools={"read": read(upstream, reads=ORDER), **writers})
    stack.call("read", {"id": 1})
    stack.call("cancel", {"id": 1})
    stack.call("refund", {"id": 2})

    assert stack.call("read", {"id": 1})["cache"]["invalidated_by"] == "cancel"


@pytest.mark.parametrize(
    ("method", "settings", "is_write"),
    [
        ("GET", {}, False),
        ("HEAD", {}, False),
        ("POST", {}, True),
        ("DELETE", {}, True),
        ("POST", {"read_only": True}, False),
        ("POST", {"reuse": {}}, False),
        ("GET", {"read_only": False}, True),
        ("GET", {"writes": ORDER}, True),
    ],
)
def test_a_tool_is_a_write_unless_something_says_that_it_isnt(stack, upstream, method, settings, is_write):
    other = write(upstream, http={"method": method, "url": upstream.url}, **settings)
    stack.apply(tools={"read": read(upstream), "other": other})
    stack.call("read")

    stack.call("other", {"id": 1})

    assert served(stack.call("read")) == ("invalidated" if is_write else "hit")


def test_two_identical_writes_are_two_writes(stack, upstream):
    stack.apply(tools={"write": write(upstream)})

    assert [stack.call("write")["result"] for _ in range(2)] == [{"run": 1}, {"run": 2}]


@pytest.mark.parametrize("status", [200, 400, 429])
def test_a_write_with_a_known_outcome_invalidates_and_storing_resumes_at_once(stack, upstream, status):
    upstream.on("/write", Reply(status=status))
    stack.apply(tools={"read": read(upstream), "write": write(upstream)})
    stack.call("read")
    stack.call("write")
    after = stack.call("read")

    assert (served(after), kept(after)) == ("invalidated", "stored")


@pytest.mark.parametrize("reply", [Reply(status=202), Reply(status=502), Reply(status=504), HANG_UP])
def test_a_write_of_unknown_outcome_is_in_flight_until_30_s_after_its_timeout(stack, upstream, reply):
    upstream.on("/write", reply)
    stack.apply(tools={"read": read(upstream, reads=ORDER), "write": write(upstream, writes=ORDER)})
    stack.call("write", {"id": 1})
    stack.advance(TIMEOUT + 20)
    assert kept(stack.call("read", {"id": 1})) == "write_in_flight"
    assert kept(stack.call("read", {"id": 2})) == "stored"

    stack.advance(13)

    assert kept(stack.call("read", {"id": 1})) == "stored"
    assert len(upstream.seen("/write")) == 1


def test_a_write_in_flight_stops_hits_and_storing_only_where_it_reaches(stack, upstream):
    stack.apply(tools={"read": read(upstream, reads=ORDER), "write": write(upstream, writes=ORDER)})
    stack.call("read", {"id": 1})
    stack.call("read", {"id": 2})
    held = Held(stack, upstream, "write", {"id": 1})

    during = stack.call("read", {"id": 1})
    assert (served(during), kept(during)) == ("invalidated", "write_in_flight")
    assert served(stack.call("read", {"id": 2})) == "hit"
    held.finish()
    assert served(stack.call("read", {"id": 1})) == "invalidated"


def test_a_write_that_is_refused_for_its_arguments_costs_no_hits(stack, upstream):
    stack.apply(tools={"read": read(upstream), "write": write(upstream, parameters=None)})
    stack.call("read")

    assert stack.gateway("POST", "/tools/write/calls", {"arguments": {"id": 1}}).status == 422
    assert served(stack.call("read")) == "hit"


@pytest.mark.parametrize("reuse", [None, {"ttl": 300}])
def test_a_write_reaches_a_result_through_any_depth_of_nested_reads(stack, upstream, reuse):
    stack.apply(
        tools={
            "leaf": read(upstream, reads=ORDER, reuse=reuse, read_only=True),
            "middle": calling("leaf", reuse=reuse),
            "read": calling("middle"),
            "write": write(upstream, writes=ORDER),
        }
    )

    assert reached(stack, {"id": 1}, {"id": 1})
    assert not reached(stack, {"id": 1}, {"id": 2})


def test_a_parent_depends_on_what_a_nested_hit_depended_on(stack, upstream):
    stack.apply(tools={"read": read(upstream), "parent": calling("read")})
    stack.call("read")
    assert stack.call("parent")["result"] == [{"run": 1}]
    invalidate(stack)

    assert stack.call("parent")["result"] == [{"run": 2}]


def test_a_nested_write_invalidates_also_for_its_own_parent(stack, upstream):
    parent = calling("read", "write", "read")
    stack.apply(tools={"read": read(upstream), "write": write(upstream), "parent": parent})

    assert stack.call("parent")["result"] == [{"run": 1}, {"run": 2}, {"run": 3}]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({}, {"undeclared", "order 1", "order 2"}),
        ({"records": ["ORDER:1"]}, {"undeclared", "order 1"}),
        ({"records": []}, set()),
        ({"records": [f"order:{id}" for id in MANY]}, {"undeclared", "order 1", "order 2"}),
    ],
)
def test_invalidate_acts_as_a_finished_write(stack, upstream, body, expected):
    stack.apply(
        tools={
            "undeclared": read(upstream),
            "order": read(upstream, reads=ORDER),
            "fixed": read(upstream, reads=[]),
        }
    )
    reads = {"undeclared": 0, "fixed": 0, "order 1": 1, "order 2": 2}

    def call_all():
        return {name: stack.call(name.split()[0], {"id": id}) for name, id in reads.items()}

    call_all()
    invalidate(stack, body, person="user-2")
    missed = {name: call for name, call in call_all().items() if served(call) != "hit"}

    assert set(missed) == expected
    for call in missed.values():
        assert (served(call), call["cache"]["invalidated_by"], kept(call)) == (
            "invalidated",
            "/invalidate",
            "stored",
        )


def test_invalidate_needs_the_ability_and_keeps_to_its_account(stack, upstream):
    stack.apply(accounts="separate", tools={"read": read(upstream)})
    stack.call("read")

    assert stack.gateway("POST", "/invalidate", {}, key=stack.new_key()).status == 403
    invalidate(stack, key=stack.new_key(account="account-2", can=["invalidate"]))
    assert served(stack.call("read")) == "hit"
    invalidate(stack, key=stack.new_key(can=["invalidate"]))
    assert served(stack.call("read")) == "invalidated"
