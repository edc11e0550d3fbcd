"""How many AWS requests each kind of call takes on a warm instance."""

import threading

import pytest

from tests.support.tools import (
    before_first,
    calling,
    clear,
    is_finish,
    is_history,
    is_unmark,
    read,
    served,
    write,
)

READ, UPDATE, HISTORY = "BatchGetItem", "UpdateItem", "BatchWriteItem"


def operations(stack, action, *arguments, **options):
    """Of every AWS service, not only DynamoDB."""
    start = len(stack.aws_requests)
    action(*arguments, **options)
    return [request.operation for request in stack.aws_requests[start:]]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"reads": ["order:{id}", "orders"]},
        {"reuse": {"cache": "orders"}},
        {"path": "/?key=${secret:key}"},
    ],
    ids=["plain", "records", "named cache", "secret"],
)
def test_a_cold_miss_takes_4_requests_and_a_hit_2(stack, upstream, settings):
    stack.apply(
        secrets={"key": {}} if "path" in settings else {},
        caches={"orders": {"description": "Orders"}},
        tools={"read": read(upstream, **settings)},
    )
    if "path" in settings:
        stack.set_secret("key", "first-value")
    key = stack.new_key()
    stack.call("read", {"id": "warms the instance"}, key=key)

    assert sorted(operations(stack, stack.call, "read", {"id": 1}, key=key)) == [
        READ,
        HISTORY,
        UPDATE,
        UPDATE,
    ]
    assert operations(stack, stack.call, "read", {"id": 1}, key=key) == [READ, HISTORY]


def test_a_hit_on_a_parent_reads_what_its_nested_calls_depended_on_in_one_more_request(stack, upstream):
    stack.apply(
        tools={"one": read(upstream), "two": read(upstream, reads=["a"]), "top": calling("one", "two")}
    )
    stack.call("top")

    assert operations(stack, stack.call, "top") == [READ, READ, HISTORY]


@pytest.mark.parametrize(("writes", "stamps"), [([], 0), (None, 2), (["a", "b"], 3)])
def test_a_write_takes_2_requests_and_2_for_each_stamp(stack, upstream, writes, stamps):
    # The read declares no records, so the "any write" stamp is among them.
    stack.apply(tools={"read": read(upstream), "write": write(upstream, writes=writes)})
    stack.call("write")

    assert sorted(operations(stack, stack.call, "write")) == [READ, HISTORY, *[UPDATE] * 2 * stamps]


@pytest.mark.parametrize(("tool", "is_last"), [("read", is_finish), ("write", is_unmark)])
def test_a_runs_last_write_goes_beside_its_history(stack, upstream, tool, is_last):
    stack.apply(tools={"read": read(upstream), "write": write(upstream)})
    both = threading.Barrier(2, timeout=20)

    with before_first(stack, is_last, both.wait), before_first(stack, is_history, both.wait):
        assert stack.call(tool)["status"] == "succeeded"

    assert not both.broken


def test_a_clear_takes_the_same_few_requests_whatever_is_stored(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    with_one = operations(stack, clear, stack, "read")
    for number in range(10):
        stack.call("read", {"id": number}, person=f"user-{number}")

    assert operations(stack, clear, stack, "read") == with_one
    assert len(with_one) <= 6
    assert served(stack.call("read", {"id": 9}, person="user-9")) == "cleared"


def test_every_read_is_strongly_consistent(stack, upstream):
    """moto always is, so only the requests can show it."""
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    reads = [request.parameters for request in stack.aws_requests if request.operation == READ]

    assert {asked.get("ConsistentRead") for each in reads for asked in each["RequestItems"].values()} == {
        True
    }


def test_nested_calls_read_each_secret_once_and_a_cold_instance_asks_kms_once(stack, upstream):
    names = [f"key_{number}" for number in range(12)]
    tools = {
        name: read(upstream, f"/read?key=${{secret:{name}}}", reuse=None, writes=[]) for name in names[:5]
    }
    stack.apply(secrets={name: {} for name in names}, tools=tools | {"top": calling(*tools)})
    for name in names:
        stack.restart()
        stack.set_secret(name, f"value-of-{name}")
    stack.restart()

    with stack.counting() as requests, stack.counting("kms") as unwrapped:
        assert stack.call("top")["status"] == "succeeded"

    keys = [
        key
        for each in requests
        if each.operation == READ
        for asked in each.parameters["RequestItems"].values()
        for key in asked["Keys"]
    ]
    assert sum(key["pk"]["S"].startswith("secret#") for key in keys) == len(names)
    assert len(unwrapped) == 1
