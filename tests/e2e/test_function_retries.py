"""A function's write whose replies are lost runs once on the retry, and a call for nobody is never reused."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from uuid import uuid4

import httpx
import pytest

from tests.support.upstream import Gate
from toolstash.client import Client, ToolstashError, transport
from toolstash.testing import local_gateway

TOOLS = {
    "pay": {"caller": {}, "read_only": False},
    "inbox": {"caller": {}, "reuse": {}},
    "rates": {"caller": {}, "reuse": {"share": "environment"}},
}
USER = ContextVar("user")


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as gateway:
        yield gateway


@pytest.fixture
def agent(gateway):
    name = f"a{uuid4().hex}"
    gateway.apply({"agent": name, "tools": TOOLS})
    return name


@pytest.fixture
def paid():
    return []


@pytest.fixture
def program(gateway, agent, paid):
    """Makes a client that shares nothing with the others, as another process's would."""

    def make():
        client = gateway.client(agent)
        client.function(name="pay")(lambda: paid.append(1) or len(paid))
        return client

    return make


@pytest.fixture
def lose_replies(monkeypatch):
    """Gives the error of a call whose requests all arrive, and whose replies don't."""
    send = httpx.Client.send

    def lose(client, request, **options):
        response = send(client, request, **options)
        if request.url.path.endswith("/calls"):
            raise httpx.ReadError("lost")
        return response

    def error_of(call, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(transport, "FIRST_PAUSE", 0)
            patch.setattr(httpx.Client, "send", lose)
            with pytest.raises(ToolstashError) as raised:
                call(*arguments)
        return raised.value

    return error_of


@pytest.mark.parametrize("is_same_program", [True, False])
def test_a_write_whose_replies_were_all_lost_runs_once_on_the_retry(
    program, paid, lose_replies, is_same_program
):
    first = program()
    key = lose_replies(first.call, "pay").idempotency_key
    assert not paid

    second = first if is_same_program else program()

    assert [second.call("pay", idempotency_key=key, wait=5).result for _ in range(2)] == [1, 1]
    assert paid == [1]


def test_a_turn_whose_replies_were_all_lost_runs_each_write_once(program, lose_replies):
    error = lose_replies(program().call_many, [("pay", {}), ("pay", {})])

    assert [call.result for call in program().call_many(error.calls, wait=5)] == [1, 2]


def test_of_two_retries_that_are_both_offered_a_write_one_runs_it(program, paid, lose_replies, monkeypatch):
    key, send, offered = lose_replies(program().call, "pay").idempotency_key, httpx.Client.send, Gate()

    def hold_claims(client, request, **options):
        if request.url.path.endswith("/heartbeat"):
            offered.hold()
        return send(client, request, **options)

    monkeypatch.setattr(httpx.Client, "send", hold_claims)
    with ThreadPoolExecutor() as threads:
        retries = [threads.submit(program().call, "pay", idempotency_key=key) for _ in range(2)]
        offered.await_arrivals(2)
        offered.open()

    assert ([retry.result().result for retry in retries], paid) == ([1, 1], [1])


def as_user(user, function):
    USER.set(user)
    return function()


@pytest.mark.parametrize("is_admin", [False, True])
def test_a_function_always_runs_where_nobody_named_the_person(gateway, agent, caplog, is_admin):
    key = gateway.admin_key if is_admin else gateway.admin.create_key(agent, can=["call", "run"]).key
    with Client(gateway.url, key, agent=agent) as shop:
        inbox = shop.function(name="inbox")(lambda: USER.get())
        shop.function(name="rates")(lambda: 19)

        assert [as_user(user, inbox) for user in ("user-1", "user-2")] == ["user-1", "user-2"]
        cache = shop.call("inbox").cache
        assert (cache.status, cache.reason, cache.stored) == ("bypass", "no_person", False)
        assert [shop.call("rates").hit for _ in range(2)] == [False, True]

    [warning] = [each.message for each in caplog.records if each.name == "toolstash"]
    assert "acting_for" in warning


@pytest.mark.parametrize(("granted", "named"), [("user-1", None), ("*", "user-1"), ("*", "default")])
def test_the_key_or_the_client_may_name_the_person(gateway, agent, granted, named):
    key = gateway.admin.create_key(agent, person=granted, can=["call", "run"]).key
    with Client(gateway.url, key, agent=agent, person=named) as shop:
        shop.function(name="inbox")(lambda: "mail")

        assert [shop.call("inbox").hit for _ in range(2)] == [False, True]
