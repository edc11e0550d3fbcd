"""The client against a real local gateway."""

import asyncio
import copy
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from uuid import uuid4

import httpx
import pytest

from tests.support.local import eventually
from tests.support.upstream import HANG_UP, Reply, Upstream
from toolstash.client import Client, ToolstashError
from toolstash.testing import local_gateway

BY_ID = {"type": "object", "properties": {"id": {"type": "string"}, "extra": {}}, "required": ["id"]}


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as gateway:
        yield gateway


@pytest.fixture
def client(gateway, upstream):
    write = {"parameters": BY_ID, "http": {"method": "POST", "url": f"{upstream.url}/write"}}
    read = {"parameters": BY_ID, "http": {"url": f"{upstream.url}/read"}}
    tools = {
        "read": read | {"reuse": {}, "reads": ["order:{id}"]},
        "write": write | {"writes": ["order:{id}"]},
        "refund": write | {"approval": True},
        "script": {"code": {"source": "return tools.write({id: '1'})", "tools": ["write"]}},
    }
    gateway.apply({"agent": f"a{uuid4().hex}", "tools": tools})
    return gateway.client(person="user-1")


def chat(name, arguments):
    return {"id": "t1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def test_scope_freshness_and_invalidation_reach_the_gateway(client):
    def outcome(caller=client, **options):
        cache = caller.call("read", {"id": "1"}, **options).cache
        return cache.reason or cache.status

    assert [outcome(), outcome(), outcome(client.bind(person="user-2"))] == ["cold", "hit", "cold"]
    assert [outcome(refresh=True), outcome(max_age=0)] == ["refresh", "too_old"]
    client.invalidate(["order:2"])
    assert outcome() == "hit"
    client.invalidate("order:1")
    assert outcome() == "invalidated"


def test_a_long_number_is_a_float_that_keeps_its_digits(client, upstream):
    digits = "12.123456789012345678"
    upstream.on("/write", lambda request: Reply(request.body))
    amount = client.call("write", {"id": "1", "extra": Decimal(digits)}).result["extra"]
    assert (amount + 1, str(amount), copy.deepcopy(amount).decimal) == (
        float(digits) + 1,
        digits,
        Decimal(digits),
    )
    assert json.dumps(amount) == str(float(digits))

    client.call("write", {"id": "1", "extra": amount})
    asked = {"id": "t1", "function": {"name": "write", "arguments": f'{{"id":"1","extra":{digits}}}'}}
    assert digits in client.run_tool_call(asked)["content"]
    assert [digits.encode() in request.body for request in upstream.requests] == [True] * 3


def test_a_later_turn_reads_the_result_from_the_context(client, upstream):
    upstream.on("/read", {"state": "shipped"})
    talk = client.bind(conversation="talk-1")
    talk.call("read", {"id": "1"})

    context = talk.context(1000_000)
    talk.clear_context()

    assert "shipped" in context.text
    assert context.budget == 600_000
    assert [(entry.tool, entry.arguments) for entry in context.entries] == [("read", {"id": "1"})]
    assert talk.context().entries == []


def test_a_model_can_correct_itself_from_the_messages(client, upstream):
    upstream.on("/write", Reply({"reason": "already shipped"}, 409))

    def told(name, arguments):
        return client.run_tool_call(chat(name, arguments))["content"]

    assert "read, " in told("reed", {})
    assert "arguments.id" in told("read", {"id": 1})
    assert "64 levels" in told("read", {"id": "1", "extra": json.loads("[" * 64 + "]" * 64)})
    assert "already shipped" in told("write", {"id": "1", "extra": json.loads("[" * 63 + "]" * 63)})
    assert told("read", {"id": "x" * 2_000_000}).startswith("Error:")
    assert "Reused" not in told("read", {"id": "1"})
    assert "Reused" in told("read", {"id": "1"})
    assert "Reused" not in told("read", {"id": "1", "_refresh": True})


def test_a_forgotten_person_raises_instead_of_reaching_the_model(client):
    with pytest.raises(ToolstashError, match="Toolstash-Person"):
        client.bind(person=None).run_tool_call(chat("read", {"id": "1"}))


def test_a_turns_misses_run_side_by_side(client, upstream):
    all_there = threading.Barrier(8, timeout=8)

    def once_all_have_come(request):
        all_there.wait()
        return request.query["id"]

    upstream.on("/read", once_all_have_come)

    messages = client.run_tool_calls([chat("read", {"id": str(n)}) for n in range(8)])

    assert [message["content"] for message in messages] == list("01234567")


def test_a_turn_keeps_its_order_around_an_approval(gateway, client, upstream):
    calls = f"/agents/{client.agent}/calls"
    turn = [("read", {"id": "1"}), ("read", {}), ("refund", {"id": "1"}), ("read", {"id": "1"})]

    with ThreadPoolExecutor() as threads:
        answers = threads.submit(client.call_many, turn, wait=60)
        waiting = {"status": "awaiting_approval"}
        [asked] = eventually(lambda: gateway.admin.request("GET", calls, params=waiting).json()["items"])
        gateway.admin.request("POST", f"{calls}/{asked['id']}/approve")

    before, bad, refund, after = answers.result()
    assert [call.result["run"] for call in (before, refund, after)] == [1, 2, 3]
    assert bad.status == 422


@pytest.mark.parametrize("reads_between", [0, 1, 30])
def test_no_write_overtakes_a_call_that_still_waits_when_the_time_is_up(client, upstream, reads_between):
    order = {"id": "1"}
    turn = [("refund", order), *[("read", order)] * reads_between, ("write", order), ("read", order)]

    refund, *reads, write, last = client.call_many(turn, wait=0)

    assert refund.status == "awaiting_approval"
    assert [call.ok for call in reads] == [True] * reads_between
    assert [(each.status, each.resend) for each in (write, last)] == [(503, True)] * 2
    assert "/write" not in [request.path for request in upstream.requests]


def test_a_model_is_told_of_a_write_that_was_held_back(client, upstream):
    asked = [chat("refund", {"id": "1"}), chat("script", {})]

    _, held = client.run_tool_calls(asked, wait=0)

    assert held["content"].startswith("Error: This call did not run, because one before it hasn't ended.")
    assert not upstream.requests


@pytest.mark.parametrize("in_a_turn", [False, True])
@pytest.mark.parametrize(("tool", "arguments"), [("write", {"id": "1"}), ("script", {})])
def test_a_write_whose_reply_is_lost_happens_once(gateway, client, upstream, tool, arguments, in_a_turn):
    def lose_the_first_reply(request):
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        reply = httpx.request(
            request.method,
            gateway.url + request.target,
            headers=headers,
            content=request.body,
            trust_env=False,
        )
        return (
            HANG_UP
            if len(proxy.seen(request.path)) == 1 and request.body
            else Reply(reply.content, reply.status_code)
        )

    with Upstream() as proxy, Client(proxy.url, gateway.admin_key, agent=client.agent) as unlucky:
        proxy.on("/", lose_the_first_reply)
        [call] = unlucky.call_many([(tool, arguments)]) if in_a_turn else [unlucky.call(tool, arguments)]

    assert sum(request.method == "POST" for request in proxy.requests) == 2
    assert (call.result, len(upstream.requests)) == ({"run": 1}, 1)


@pytest.mark.parametrize(("verdict", "status", "runs"), [("approve", "succeeded", 1), ("deny", "denied", 0)])
def test_a_call_waits_for_its_approval(gateway, client, upstream, verdict, status, runs):
    calls = f"/agents/{client.agent}/calls"

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(client.call, "refund", {"id": "1"}, wait=60)
        [asked] = eventually(lambda: gateway.admin.request("GET", calls).json()["items"])
        gateway.admin.request("POST", f"{calls}/{asked['id']}/{verdict}")

    assert (waiting.result().status, len(upstream.requests)) == (status, runs)


def test_a_turn_in_the_shapes_of_the_responses_api(client):
    listed = client.tools("responses")[0]
    asked = {"type": "function_call", "call_id": "t1", "name": listed["name"], "arguments": '{"id": "1"}'}

    answers = client.run_tool_calls([{"type": "reasoning", "summary": []}, asked])

    assert (listed["type"], listed["strict"], listed["parameters"]["required"]) == ("function", False, ["id"])
    assert answers == [{"type": "function_call_output", "call_id": "t1", "output": '{"run":1}'}]


def test_the_async_client_runs_calls_side_by_side(gateway, client, upstream):
    async def converse():
        async with gateway.async_client(conversation="talk-1") as agent:
            calls = await asyncio.gather(*(agent.call("read", {"id": "1"}) for _ in range(5)))
            return calls, await agent.context(), await agent.tools("anthropic")

    calls, context, tools = asyncio.run(converse())

    assert [call.result for call in calls] == [{"run": 1}] * 5
    assert len(context.entries) == 1
    assert "input_schema" in tools[0]


def test_a_secret_needs_its_environment_only_where_there_are_several(gateway):
    agent = {"agent": f"a{uuid4().hex}", "secrets": {"token": {}}}
    gateway.apply(agent)
    gateway.admin.set_secret(agent["agent"], "token", "a-long-enough-value")

    [secret] = gateway.admin.request("GET", f"/agents/{agent['agent']}/secrets").json()["items"]
    assert [each["environment"] for each in secret["set"]] == ["production"]

    gateway.apply(agent | {"environments": {"production": {}, "staging": {}}})
    with pytest.raises(ToolstashError, match="environment: is required: the agent has more than one"):
        gateway.admin.set_secret(agent["agent"], "token", "a-long-enough-value")
