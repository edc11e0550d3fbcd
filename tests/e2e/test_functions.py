"""Decorated functions against a real local gateway: in this process, and in many."""

import asyncio
import inspect
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from uuid import uuid4

import httpx
import pydantic
import pytest

from tests.support.local import eventually
from tests.support.upstream import HANG_UP, Gate, Reply, Upstream
from toolstash.client import Client, ToolstashError, transport
from toolstash.testing import local_gateway

BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOLS = {
    "get": {"caller": {}, "reuse": {"ttl": 300, "stale_if_error": 300}, "timeout": 60},
    "put": {"caller": {}, "read_only": False, "timeout": 2},
    "refund": {"caller": {}, "read_only": False, "approval": True},
    "brief": {"caller": {}, "reuse": {"ttl": 1, "stale_if_error": 300}},
    "order": {"caller": {}, "reuse": {}, "parameters": BY_ID, "reads": ["order:{id}"]},
    "cancel": {"caller": {}, "parameters": BY_ID, "writes": ["order:{id}"]},
    "summary": {"caller": {}, "reuse": {}, "reads": ["customer"], "select": "state"},
    "unreused": {"caller": {}, "read_only": True},
    "typed": {
        "caller": {},
        "reuse": {},
        "parameters": {
            "type": "object",
            "properties": {"n": {"type": "integer"}, "added_since": {"default": 1}},
        },
    },
}


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as gateway:
        yield gateway


@pytest.fixture
def shop(gateway):
    gateway.apply({"agent": f"a{uuid4().hex}", "tools": TOOLS})
    return gateway.client()


def awaited(value):
    return asyncio.run(value) if inspect.iscoroutine(value) else value


@pytest.fixture(params=["sync", "async"])
def tool(request, shop):
    """Decorates a function, as it is or made async. Either way the test calls it plainly."""

    def decorate(original, client=shop, **options):
        async def made_async(*positional, **named):
            return original(*positional, **named)

        if request.param == "async":
            made_async.__dict__.update(__wrapped__=original)
            made_async.__name__, made_async.__annotations__ = original.__name__, original.__annotations__
        decorated = client.function(**options)(made_async if request.param == "async" else original)
        assert inspect.iscoroutinefunction(decorated) == (request.param == "async")
        return lambda *positional, **named: awaited(decorated(*positional, **named))

    return decorate


def history(gateway, shop, **params):
    return gateway.admin.request("GET", f"/agents/{shop.agent}/calls", params=params).json()["items"]


def chat(name, **arguments):
    return {"id": "t1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def test_a_result_is_reused_in_its_scope_until_a_write(shop, tool):
    runs = []

    @tool
    def get(id: str, verbose: bool = False) -> dict:
        runs.append(id)
        return {"run": len(runs)}

    @tool
    def put(id: str) -> None:
        pass

    with shop.acting_for(person="one", conversation="talk"):
        assert get("A") == get(id="A", verbose=False) == {"run": 1}
        with shop.acting_for(person="two"):
            assert get("A") == {"run": 2}
        assert put("A") is None
        assert get("A") == {"run": 3}
        assert '{"run":3}' in shop.context().text
    assert get("A") == {"run": 4}


@dataclass
class User:
    name: str


class Member(pydantic.BaseModel):
    name: str


@pytest.mark.parametrize(
    "user_named", [str, lambda name: (1, frozenset([name])), User, lambda name: Member(name=name)]
)
def test_functions_that_are_made_for_different_users_share_no_results(tool, user_named):
    runs = []

    def made_for(user):
        def whose():
            return repr(user)

        @tool
        def get() -> str:
            runs.append(user)
            return whose()

        return get

    users = [user_named(name) for name in ("ann", "bob", "ann")]
    assert [made_for(user)() for user in users] == list(map(repr, users))
    assert runs == users[:2]


def test_a_function_that_the_agent_lacks_says_how_to_add_it(tool):
    with pytest.raises(ToolstashError, match="toolstash import python"):
        tool(lambda: 1, name="unheard_of")()


class Size(Enum):
    SMALL = "s"


@dataclass
class Line:
    price: Decimal
    size: Size


class Order(pydantic.BaseModel):
    placed: date = pydantic.Field(alias="placedOn")
    lines: tuple[Line, ...]


ORDER = Order(placedOn=date(2027, 1, 1), lines=[Line(Decimal("1.10"), Size.SMALL)])


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Order, ORDER),
        (list[Line] | None, list(ORDER.lines)),
        (dict[int, set[str]], {1: {"a"}}),
        (bytes, b"\xff\x00"),
        (dict, {"whole": 2.0, "large": 2**70, "text": "é"}),
    ],
)
def test_a_hit_and_a_run_give_the_same_typed_value(shop, annotation, value):
    runs = []

    @shop.function
    def get(given: annotation) -> annotation:
        runs.append(given)
        return given

    assert [repr(each) for each in (get(value), get(value), *runs)] == [repr(value)] * 3


def test_a_result_need_not_be_what_its_annotation_says(shop):
    @shop.function
    def get(found: bool) -> Order:
        return ORDER.model_dump(by_alias=True) if found else None

    assert [get(True), get(True), get(False), get(False)] == [ORDER, ORDER, None, None]


@pytest.mark.parametrize("name", ["get", "put"])
def test_a_result_that_json_would_change_is_returned_as_it_is_and_never_reused(gateway, shop, name, caplog):
    values = [{1: "one"}, date(2027, 1, 1), "x" * 5_000_000, float("nan")]

    @shop.function(name=name)
    def unfit(index: int):
        return values[index]

    assert all(unfit(index) is values[index] for index in (0, 0, 1, 2, 3))
    assert caplog.text.count("can't be sent") == 5
    assert {call["status"] for call in history(gateway, shop)} == {"failed" if name == "get" else "succeeded"}


def test_arguments_that_json_cannot_tell_apart_are_refused(gateway, shop):
    @shop.function
    def get(token: pydantic.SecretStr = None, other=None):
        return 1

    for arguments in ({"token": pydantic.SecretStr("a")}, {"other": {1: 2}}, {"other": date.today()}):
        with pytest.raises(TypeError, match=f"`{next(iter(arguments))}`"):
            get(**arguments)
    assert not history(gateway, shop)
    assert get(other=(1, 2)) == 1


def test_it_runs_on_the_arguments_as_the_gateway_repaired_them(shop):
    @shop.function
    def typed(n: int):
        return repr(n)

    assert [typed("5"), typed(5)] == ["5", "5"]


def test_what_cannot_be_a_tool_is_refused_at_once(shop):
    def method(self): ...
    def starred(*ids): ...
    def yields():
        yield

    for function, why in [(method, "method"), (starred, "by name"), (yields, "yields"), (lambda: 1, "name=")]:
        with pytest.raises(TypeError, match=why):
            shop.function(function)


@pytest.mark.parametrize("error", [KeyError("A1"), KeyboardInterrupt()])
def test_its_own_exception_reaches_its_caller_and_the_history(gateway, shop, tool, error):
    @tool
    def get():
        raise error

    with pytest.raises(type(error)) as raised:
        get()

    assert raised.value is error
    assert history(gateway, shop)[0]["error"]["message"].startswith(type(error).__name__)


def test_each_waiter_gets_an_exception_of_its_own(shop):
    gate = Gate()

    @shop.function
    def get():
        gate.hold()
        raise KeyError("A1")

    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(get) for _ in range(3)]
        gate.await_arrivals()
        shop.tools()
        gate.open()

    assert [type(call.exception()) for call in calls] == [KeyError] * 3


def test_a_stale_result_answers_for_a_function_whose_upstream_is_down(shop, upstream):
    @shop.function
    def brief():
        return httpx.get(upstream.url, trust_env=False).raise_for_status().json()

    assert brief() == {"run": 1}
    upstream.on("/", Reply(status=503))

    assert eventually(lambda: brief() == {"run": 1} and len(upstream.requests) > 1)
    upstream.on("/", Reply(status=404))
    with pytest.raises(httpx.HTTPStatusError):
        brief()


def test_without_the_gateway_only_a_known_read_runs(gateway, shop, tool, monkeypatch):
    monkeypatch.setattr(transport, "FIRST_PAUSE", 0)
    runs = []

    def forward(request):
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        reply = httpx.post(
            gateway.url + request.target, headers=headers, content=request.body, trust_env=False
        )
        return Reply(reply.content, reply.status_code)

    def function() -> date:
        runs.append(1)
        return "2027-01-01"

    with Upstream() as proxy, Client(proxy.url, gateway.admin_key, agent=shop.agent, person="one") as client:
        proxy.on("/", forward)
        get, put, unknown = (tool(function, client, name=name) for name in ("get", "put", "brief"))
        claimed = tool(function, client, name="typed", read_only=True)
        wrongly_claimed = tool(function, client, name="put", read_only=True)
        for each in (put, wrongly_claimed, get):
            each()
        before = len(proxy.requests)
        assert (get(), len(proxy.requests) - before, len(runs)) == (date(2027, 1, 1), 1, 3)
        proxy.on("/", lambda request: HANG_UP if request.path.endswith("/result") else forward(request))
        assert (put(), len(runs)) == (date(2027, 1, 1), 4)

        proxy.on("/", HANG_UP)

        assert get() == claimed() == date(2027, 1, 1)
        for each in (put, unknown, wrongly_claimed):
            with pytest.raises(ToolstashError, match="No reply"):
                each()
    assert len(runs) == 6


def test_it_waits_for_its_approval_or_is_run_by_whoever_comes_back_for_it(gateway, shop):
    runs = []

    def refund(id: str) -> str:
        runs.append(id)
        return id

    def decide(verdict):
        [asked] = eventually(lambda: history(gateway, shop, status="awaiting_approval"))
        gateway.admin.request("POST", f"/agents/{shop.agent}/calls/{asked['id']}/{verdict}")

    with ThreadPoolExecutor() as threads:
        approved = threads.submit(shop.function(refund), "A")
        decide("approve")
        assert approved.result() == "A"
        denied = threads.submit(shop.function(refund), "B")
        decide("deny")
    with pytest.raises(ToolstashError, match="awaiting approval") as raised:
        shop.function(wait=0)(refund)("C")
    decide("approve")

    assert denied.exception().call.status == "denied"
    assert [shop.get_call(raised.value.call.id).result for _ in range(2)] == ["C", "C"]
    assert runs == ["A", "C"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_models_turn_runs_functions_side_by_side_and_in_order(gateway, shop, is_async):
    client, both, state = (
        gateway.async_client() if is_async else shop,
        threading.Barrier(2, timeout=20),
        ["old"],
    )

    @client.function
    def get(id: int):
        if state == ["old"]:
            both.wait()
        return state[-1]

    @client.function
    async def put():
        state.append("new")

    turn = [
        chat("get", id=1),
        chat("get", id=2),
        chat("put"),
        chat("get", id=1),
        chat("get", di=1),
        chat("brief"),
    ]
    *told, misspelt, absent = [message["content"] for message in awaited(client.run_tool_calls(turn))]

    assert told == ["old", "old", "null", "new"]
    assert "unexpected keyword argument 'di'" in misspelt
    assert "doesn't have it" in absent
    assert awaited(client.call("get", {"id": 1})).hit


def test_turns_that_want_the_same_results_cause_one_run_each(shop):
    runs = []

    @shop.function
    def get(id: int):
        runs.append(id)
        return id

    with ThreadPoolExecutor() as threads:
        orders = [(1, 2, 3), (3, 2, 1), (2, 3, 1)]
        turns = list(threads.map(lambda ids: shop.call_many([("get", {"id": id}) for id in ids]), orders))

    assert [tuple(call.result for call in turn) for turn in turns] == orders
    assert sorted(runs) == [1, 2, 3]


def test_tasks_and_nested_functions_keep_their_own_scopes(gateway, shop):
    @shop.function
    async def typed():
        return 1

    @shop.function
    async def get():
        return await typed()

    async def as_person(person):
        with shop.acting_for(person=person):
            await asyncio.sleep(0)
            return await get()

    async def both():
        return await asyncio.gather(as_person("one"), as_person("two"))

    asyncio.run(both())
    with shop.acting_for(person="four"):
        shop.bind(person="three").call("get")

    made = sorted((call["scope"]["person"], call["tool"]) for call in history(gateway, shop))
    assert made == [(person, tool) for person in ("one", "three", "two") for tool in ("get", "typed")]
    with pytest.raises(TypeError, match="bound"), shop.bind(person="one").acting_for(person="two"):
        pass


@pytest.mark.parametrize("way", ["directly", "by call", "in a turn"])
def test_a_write_reaches_a_function_through_one_that_it_calls(gateway, shop, tool, way):
    states, runs = ["open"], []

    @tool
    def order(id: str):
        runs.append("order")
        return states[-1]

    @tool
    def cancel(id: str):
        states.append("cancelled")

    @shop.function
    def summary():
        runs.append("summary")
        return {"state": order("A")}

    ask = {
        "directly": summary,
        "by call": lambda: shop.call("summary").result,
        "in a turn": lambda: shop.call_many([("summary", {})])[0].result,
    }[way]

    assert [ask(), ask()] == ["open", "open"]
    cancel("A")
    assert ask() == "cancelled"
    assert runs == ["summary", "order", "summary", "summary", "order"]
    reasons = [call["cache"]["not_stored"] for call in history(gateway, shop, tool="summary")]
    assert reasons == ["called_tools"] * 3


def test_a_function_does_not_outlive_the_result_of_one_that_it_calls(shop):
    runs = []

    @shop.function
    async def brief():
        runs.append(1)
        return len(runs)

    @shop.function
    async def get():
        return await brief()

    assert asyncio.run(get()) == 1
    eventually(lambda: asyncio.run(brief()) > 1)
    assert asyncio.run(get()) > 1


def test_a_write_that_a_function_calls_is_never_skipped(shop):
    writes = []
    cancel = shop.function(lambda id: writes.append(id), name="cancel")

    for _ in range(2):
        shop.function(lambda id: cancel("B"), name="order")("A")

    assert writes == ["B", "B"]


@pytest.mark.parametrize("options", [{"refresh": True}, {"max_age": 0}, {"arguments": {"_refresh": True}}])
@pytest.mark.parametrize("name", ["get", "unreused"])
def test_a_demand_for_fresh_data_reaches_the_calls_that_a_function_makes(shop, name, options):
    runs = []
    typed = shop.function(lambda: runs.append(1) or len(runs), name="typed")
    outer = shop.function(lambda: typed(), name=name)

    assert [outer(), shop.call(name, **options).result, outer()] == [1, 2, 2]


def test_a_demand_for_fresh_data_passes_through_a_function_that_runs_uncached(shop, monkeypatch):
    runs, send = [], httpx.Client.send
    typed = shop.function(lambda: runs.append(1) or len(runs), name="typed")
    brief = shop.function(lambda: typed(), name="brief", read_only=True)
    shop.function(lambda: brief(), name="get")

    def lose_brief(client, request, **options):
        if "/tools/brief/" in request.url.path:
            raise httpx.ConnectError("lost")
        return send(client, request, **options)

    monkeypatch.setattr(httpx.Client, "send", lose_brief)

    assert [typed(), shop.call("get", refresh=True).result] == [1, 2]


def test_the_failure_of_a_function_that_called_a_tool_says_so(shop, monkeypatch):
    reports, send = [], httpx.Client.send
    typed = shop.function(lambda: 0, name="typed")
    get = shop.function(lambda: 1 / typed(), name="get")

    def watch(client, request, **options):
        if request.url.path.endswith("/result"):
            reports.append(json.loads(request.content))
        return send(client, request, **options)

    monkeypatch.setattr(httpx.Client, "send", watch)
    with pytest.raises(ZeroDivisionError):
        get()

    assert [report["called_tools"] for report in reports] == [False, True]


def test_a_program_without_the_function_is_told_to_run_it(shop):
    call = shop.call("get", {"id": 1})

    assert (call.status, call.run.arguments) == ("run", {"id": 1})
    assert shop.finish_call(call.id, "mine").cache.stored
    assert shop.call("get", {"id": 1}).result == "mine"


PROGRAM = """
import asyncio, os, sys, urllib.request
from toolstash.client import Client

shop = Client(agent=os.environ["AGENT"])

def fetch(path):
    assert path in {"/read", "/write", "/other"}
    return urllib.request.urlopen(os.environ["UPSTREAM"] + path).read().decode()

@shop.function
ASYNC def get(id: str) -> str:
    return fetch("/read")

@shop.function
def put():
    fetch("/write")

def show(value):
    os.write(1, f"{asyncio.run(value) if asyncio.iscoroutine(value) else value}\\n".encode())
"""


@pytest.fixture
def start(gateway, shop, upstream):
    key = gateway.admin.create_key(shop.agent, person="one", can=["call", "run"]).key
    variables = {
        "TOOLSTASH_URL": gateway.url,
        "TOOLSTASH_KEY": key,
        "AGENT": shop.agent,
        "UPSTREAM": upstream.url,
    }

    def start(main="show(get('A'))", program=PROGRAM, kind=""):
        command = [sys.executable, "-c", program.replace("ASYNC ", kind) + main]
        return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)

    return start


def runs_seen(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return [json.loads(line)["run"] for line in output.splitlines()]


@pytest.mark.parametrize("kind", ["", "async "])
def test_another_process_hits_unless_its_code_has_changed(start, kind):
    moved = "# A comment.\n\n" + PROGRAM
    changed = PROGRAM.replace('fetch("/read")', 'fetch("/other")')
    changed_helper = PROGRAM.replace(".decode()", ".decode().strip()")

    programs = (PROGRAM, moved, changed, changed_helper)

    assert [runs_seen(start(program=each, kind=kind)) for each in programs] == [[1], [1], [2], [3]]


def test_twenty_processes_cause_one_run(gateway, start, upstream):
    # Forked after the client has a connection, which none of them may use.
    main = """
shop.tools()
for _ in range(20):
    if os.fork() == 0:
        show(get("A"))
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(20)]))
"""
    gate = Gate()
    upstream.on("/read", lambda _: gate.hold() or {"run": len(upstream.requests)})
    crowd = start(main)
    gate.await_arrivals()
    gate.open()

    assert runs_seen(crowd) == [1] * 20
    assert len(upstream.requests) == 1


def test_a_process_killed_in_a_write_leaves_nothing_stale(gateway, shop, start, upstream):
    gate, state = Gate(), {"run": "old"}
    upstream.on("/read", lambda _: state)
    upstream.on("/write", lambda _: gate.hold() or state.update(run="new"))
    assert runs_seen(start()) == ["old"]

    with start("put()") as writer:
        gate.await_arrivals()
        os.kill(writer.pid, signal.SIGKILL)
    assert runs_seen(start()) == ["old"]
    gate.open()
    eventually(lambda: state == {"run": "new"})

    assert runs_seen(start()) == ["new"]
    assert history(gateway, shop)[0]["cache"]["not_stored"] == "write_in_flight"


def test_a_model_is_told_that_a_function_which_its_key_cant_run_is_no_tool(gateway, shop):
    asked = {"id": "1", "type": "function", "function": {"name": "get", "arguments": "{}"}}

    with Client(gateway.url, gateway.admin.create_key(shop.agent).key, agent=shop.agent) as client:
        [message] = client.run_tool_calls([asked])

    assert "There is no tool named 'get'" in message["content"]
