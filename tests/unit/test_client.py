"""The client against a scripted gateway, for what a real one does only on a bad day."""

import asyncio
import inspect
import pickle
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.support.upstream import HANG_UP, Gate, Reply
from toolstash.client import AdminClient, AsyncClient, Client, ToolstashError, transport

AGENT = "/v1/agents/shop"
READ, WRITE = f"{AGENT}/tools/read/calls", f"{AGENT}/tools/write/calls"
TURN = f"{AGENT}/calls"
CACHE = {"status": "miss", "reason": "cold", "stored": True, "not_stored": None, "age": 0}


def call(**members):
    basics = {"id": "c1", "tool": "read", "status": "succeeded", "result": {"n": 1}, "error": None}
    return basics | {"cache": CACHE, "duration_ms": 5, "cost": 0} | members


def tool_list(read_is_read_only=True):
    hints = {"read": read_is_read_only, "write": False}
    return {"items": [{"name": name, "annotations": {"readOnlyHint": hint}} for name, hint in hints.items()]}


def problem(status, detail="No.", **members):
    return Reply({"status": status, "detail": detail, **members}, status)


def in_turn(*answers):
    remaining = list(answers)
    return lambda _: remaining.pop(0)


def each_with(answer):
    """A turn's reply, with `answer(call)` for each of its calls."""
    return lambda request: {"items": [answer(each) for each in request.json["calls"]]}


def refused(status):
    return {"problem": {"status": status, "detail": "No."}}


def turns_sent(upstream):
    return [request.json["calls"] for request in upstream.seen(TURN) if request.method == "POST"]


def keys_sent(upstream, path):
    return [request.headers["Idempotency-Key"] for request in upstream.seen(path)]


class Blocking:
    """Lets one test drive the async client too."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        def method(*arguments, **options):
            result = getattr(self._client, name)(*arguments, **options)
            return self._runner.run(result) if inspect.iscoroutine(result) else Blocking(result, self._runner)

        return method


@pytest.fixture(params=["sync", "async"])
def client(request, upstream, monkeypatch):
    monkeypatch.setattr(transport, "FIRST_PAUSE", 0)
    upstream.on(f"{AGENT}/tools", tool_list())
    upstream.on(f"{AGENT}/tools/", problem(404))
    upstream.on(READ, call())
    upstream.on(WRITE, call())
    upstream.on(TURN, each_with(lambda each: call() if each["tool"] in ("read", "write") else refused(404)))
    if request.param == "sync":
        with Client(upstream.url, "k", agent="shop") as client:
            yield client
    else:
        with asyncio.Runner() as runner:
            client = Blocking(AsyncClient(upstream.url, "k", agent="shop"), runner)
            yield client
            client.aclose()


def test_a_call_is_typed_and_keeps_members_it_does_not_know(client, upstream):
    raw = call(result=2**70, cache=CACHE | {"status": "hit", "age": 3.5, "novel": 1}, novel=2)
    upstream.on(READ, raw)

    reply = client.call("read", {"q": "é"}, refresh=True, max_age=9, source="try")

    assert (reply.ok, reply.hit, reply.pending, reply.result, reply.cache.age) == (
        True,
        True,
        False,
        2**70,
        3.5,
    )
    assert reply.raw == raw
    [sent] = upstream.seen(READ)
    assert sent.json == {"arguments": {"q": "é"}, "refresh": True, "max_age": 9, "source": "try"}
    assert sent.headers["Authorization"] == "Bearer k"


def test_binding_leaves_the_original_alone_and_none_unsets(client, upstream):
    one = client.bind(account="acme", person="user-1", conversation="t")
    for each in (one.bind(person="user-2"), one.bind(person=None), one, client):
        each.call("read")

    scopes = [(r.headers["Toolstash-Account"], r.headers["Toolstash-Person"]) for r in upstream.seen(READ)]
    assert scopes == [("acme", "user-2"), ("acme", None), ("acme", "user-1"), (None, None)]


@pytest.mark.parametrize("person", ["", "\ud800", "a\r\nX: y", "\x85", "x" * 257, 7])
def test_a_person_that_a_header_cannot_carry_is_refused(client, person):
    with pytest.raises(ToolstashError, match="The person must be"):
        client.bind(person=person)


def test_a_misspelt_part_of_the_scope_is_refused(client):
    with pytest.raises(TypeError, match="persn"):
        client.bind(persn="user-1")


def test_only_tools_known_to_be_read_only_go_without_an_idempotency_key(client, upstream):
    upstream.on(f"{AGENT}/tools/unlisted/calls", call())
    for tool in ("read", "write", "write", "unlisted"):
        client.bind(person="user-1").call(tool)

    read, *others = keys_sent(upstream, f"{AGENT}/tools/")
    assert read is None
    assert len(set(others) - {None}) == 3
    assert sum(request.method == "GET" for request in upstream.requests) == 1


def test_a_read_gets_a_key_while_the_tool_list_is_out_of_reach(client, upstream):
    upstream.on(f"{AGENT}/tools", problem(503))

    assert client.call("read").ok
    assert keys_sent(upstream, READ) != [None]


def test_a_write_is_retried_under_one_key(client, upstream):
    upstream.on(WRITE, in_turn(HANG_UP, problem(503), Reply({"message": "Too Many Requests"}, 429), call()))

    assert client.call("write").ok
    first, *rest = keys_sent(upstream, WRITE)
    assert first
    assert rest == [first] * 3


def test_giving_up_hands_over_the_key_for_a_safe_retry(client, upstream):
    upstream.on(WRITE, HANG_UP)

    with pytest.raises(ToolstashError, match="No reply from") as raised:
        client.call("write")

    assert raised.value.status is None
    assert keys_sent(upstream, WRITE) == [raised.value.idempotency_key] * transport.ATTEMPTS


def test_a_read_is_retried_without_a_key(client, upstream):
    upstream.on(READ, in_turn(HANG_UP, call()))

    assert client.call("read").ok
    assert keys_sent(upstream, READ) == [None, None]


def test_a_read_that_was_edited_into_a_write_is_not_sent_again(client, upstream):
    client.call("read")
    upstream.on(f"{AGENT}/tools", tool_list(read_is_read_only=False))
    upstream.on(READ, HANG_UP)

    with pytest.raises(ToolstashError):
        client.call("read")

    assert len(upstream.seen(READ)) == 2


def test_refusals_and_failed_calls_are_not_retried(client, upstream):
    errors = [{"place": "arguments.id", "path": ["arguments", "id"], "message": "is required"}]
    upstream.on(READ, problem(422, "The arguments are invalid.", errors=errors))
    upstream.on(WRITE, call(status="failed", error={"code": "upstream", "message": "Down.", "status": 503}))

    with pytest.raises(ToolstashError, match=r"arguments\.id: is required") as raised:
        client.call("read")

    assert (raised.value.status, raised.value.errors) == (422, errors)
    assert pickle.loads(pickle.dumps(raised.value)).errors == errors
    assert client.call("write").error.status == 503
    assert len(upstream.seen(f"{AGENT}/tools/")) == 2


def test_it_waits_through_202s(client, upstream):
    upstream.on(WRITE, Reply(call(status="awaiting_approval"), 202))
    upstream.on(f"{AGENT}/calls/c1", in_turn(Reply(call(status="running"), 202), HANG_UP, call(result=7)))

    assert client.call("write").result == 7
    assert [request.query["wait"] for request in upstream.seen(f"{AGENT}/calls")] == ["25"] * 3


def test_a_call_that_outlasts_the_wait_comes_back_pending(client, upstream):
    upstream.on(WRITE, Reply(call(status="awaiting_approval"), 202))

    assert client.call("write", wait=0).pending
    assert not upstream.seen(f"{AGENT}/calls")


def test_a_500_is_not_retried(client, upstream):
    upstream.on(WRITE, problem(500))
    upstream.on(TURN, {"items": [refused(500)]})

    with pytest.raises(ToolstashError):
        client.call("write")

    assert client.call_many([("write", {})])[0].status == 500
    assert len(upstream.seen(WRITE)) == len(turns_sent(upstream)) == 1


@pytest.mark.parametrize(("count", "padding", "sizes"), [(60, 0, [25, 25, 10]), (5, 900_000, [2, 2, 1])])
def test_a_long_turn_goes_in_several_requests_in_order(client, upstream, count, padding, sizes):
    upstream.on(TURN, each_with(lambda each: call(result=each["arguments"]["n"])))

    answers = client.call_many(("read", {"n": n, "text": "x" * padding}) for n in range(count))

    assert [answer.result for answer in answers] == list(range(count))
    assert list(map(len, turns_sent(upstream))) == sizes


def test_a_call_that_cannot_be_sent_costs_only_itself(client, upstream):
    deep = {}
    for _ in range(90):
        deep = {"a": deep}
    bad = [("read", {"n": float("nan")}), ("read", deep), ("read", {"n": "x" * 3_000_000}), (None, {})]

    answers = client.call_many([*bad, {"tool": "nope"}, {"tool": "read", "refresh": True}])

    assert [answer.status for answer in answers] == [422, 422, 413, 404, 404, "succeeded"]
    assert [answer.ok for answer in answers] == [False] * 5 + [True]
    assert [each["tool"] for each in turns_sent(upstream)[0]] == ["nope", "read"]
    assert client.call_many([]) == []
    with pytest.raises(TypeError, match="max_age"):
        client.call_many([{"tool": "read", "maxage": 1}])


def test_a_turn_is_resent_under_the_same_keys_and_hands_them_over_at_last(client, upstream):
    upstream.on(TURN, HANG_UP)

    with pytest.raises(ToolstashError) as raised:
        client.call_many([("read", {}), ("write", {}), ("write", {})])

    first, *others = turns_sent(upstream)
    read, *writes = [each.get("idempotency_key") for each in first]
    assert (read, len(set(writes) - {None})) == (None, 2)
    assert others == [first] * 3
    upstream.on(TURN, each_with(lambda _: call()))
    client.call_many(raised.value.calls)
    assert turns_sent(upstream)[-1] == first


def test_a_turn_with_a_read_that_was_edited_into_a_write_is_not_sent_again(client, upstream):
    client.call("read")
    upstream.on(f"{AGENT}/tools", tool_list(read_is_read_only=False))
    upstream.on(TURN, HANG_UP)

    with pytest.raises(ToolstashError):
        client.call_many([("write", {}), ("read", {})])

    assert len(turns_sent(upstream)) == 1


def test_calls_that_did_not_run_are_sent_again_once_those_before_them_have_ended(client, upstream):
    first = [call(id="big", result=None, collect=True), call(status="running"), refused(503)]
    upstream.on(TURN, in_turn({"items": first}, {"items": [refused(503)]}, {"items": [call(result=3)]}))
    upstream.on(f"{TURN}/big", call(result=1))
    upstream.on(f"{TURN}/c1", call(result=2))

    answers = client.call_many([("read", {}), ("write", {}), ("write", {"n": 3})])

    assert [answer.result for answer in answers] == [1, 2, 3]
    assert [request.method for request in upstream.seen(TURN)] == ["POST", "GET", "GET", "POST", "POST"]
    assert turns_sent(upstream)[1:] == [turns_sent(upstream)[0][2:]] * 2


def test_a_turn_that_gets_no_further_raises(client, upstream):
    upstream.on(TURN, each_with(lambda _: refused(503)))

    with pytest.raises(ToolstashError) as raised:
        client.call_many([("write", {}), ("read", {})])

    assert raised.value.status == 503
    assert len(turns_sent(upstream)) == transport.ATTEMPTS


def chat(name="read", arguments="{}"):
    return {"id": "t1", "type": "function", "function": {"name": name, "arguments": arguments}}


TEXT = '{"n":1}'
ANTHROPIC = {"type": "tool_use", "id": "t1", "name": "read", "input": {"q": 1}}
BEDROCK = {"toolUse": {"toolUseId": "t1", "name": "read", "input": {"q": 1}}}
FOR_CHAT = {"role": "tool", "tool_call_id": "t1", "content": TEXT}
FOR_ANTHROPIC = {"type": "tool_result", "tool_use_id": "t1", "content": TEXT, "is_error": False}
FOR_BEDROCK = {"toolResult": {"toolUseId": "t1", "content": [{"text": TEXT}]}}


@pytest.mark.parametrize(
    ("tool_call", "message"),
    [
        (chat(arguments='{"q": 1}'), FOR_CHAT),
        (SimpleNamespace(id="t1", function=SimpleNamespace(name="read", arguments='{"q": 1}')), FOR_CHAT),
        (
            {"type": "function_call", "id": "fc", "call_id": "t1", "name": "read", "arguments": '{"q": 1}'},
            {"type": "function_call_output", "call_id": "t1", "output": TEXT},
        ),
        (ANTHROPIC, {"role": "user", "content": [FOR_ANTHROPIC]}),
        (SimpleNamespace(**ANTHROPIC), {"role": "user", "content": [FOR_ANTHROPIC]}),
        (BEDROCK, {"role": "user", "content": [FOR_BEDROCK]}),
        (BEDROCK["toolUse"], {"role": "user", "content": [FOR_BEDROCK]}),
    ],
)
def test_a_tool_call_is_answered_in_its_vendors_shape(client, upstream, tool_call, message):
    assert client.run_tool_call(tool_call) == message
    assert turns_sent(upstream) == [[{"tool": "read", "arguments": {"q": 1}}]]


def test_a_turns_results_are_grouped_as_each_vendor_wants(client):
    text = {"type": "text", "text": "Let me look."}

    assert client.run_tool_calls([chat(), chat()]) == [FOR_CHAT] * 2
    assert client.run_tool_calls([text, BEDROCK, BEDROCK]) == [{"role": "user", "content": [FOR_BEDROCK] * 2}]
    assert client.run_tool_calls([text]) == client.run_tool_calls(None) == []
    with pytest.raises(TypeError):
        client.run_tool_call(text)


@pytest.mark.parametrize(
    "arguments", ['{"q": ', "[1]", '{"q": NaN}', '{"q": 1, "q": 2}', '{"q": "\\ud800"}', "[" * 100_000]
)
def test_arguments_that_are_not_a_json_object_go_back_to_the_model(client, upstream, arguments):
    content = client.run_tool_call(chat(arguments=arguments))["content"]

    assert content.startswith("Error:")
    assert "JSON" in content
    assert not upstream.seen(TURN)


@pytest.mark.parametrize("name", ["nope", "../../../admin/v1/keys", "read?x=", ""])
def test_an_unknown_tool_gets_the_model_a_list_of_the_real_ones(client, upstream, name):
    assert client.run_tool_call(chat(name))["content"].endswith("The tools are: read, write.")
    assert {request.path for request in upstream.requests} <= {f"{AGENT}/tools", TURN}


@pytest.mark.parametrize("status", [400, 401, 403, 503])
def test_what_the_model_cannot_correct_raises(client, upstream, status):
    upstream.on(TURN, problem(status))

    with pytest.raises(ToolstashError) as raised:
        client.run_tool_call(chat("write"))

    assert raised.value.status == status
    assert raised.value.idempotency_key == turns_sent(upstream)[0][0]["idempotency_key"]


@pytest.mark.parametrize(
    ("members", "told", "is_error"),
    [
        ({"cache": CACHE | {"status": "hit", "age": 12.3}}, "fetched 12 s ago", False),
        ({"result": ""}, '""', False),
        ({"result": None, "hidden": True}, "hidden", False),
        ({"truncated": True}, "has been cut", False),
        (
            {"result": {"file": {"media_type": "image/png", "name": "a.png", "base64": "AAAA"}}},
            '{"file":{"name":"a.png","media_type":"image/png"}}',
            False,
        ),
        ({"status": "awaiting_approval"}, "Don't make it again", False),
        ({"status": "denied"}, "denied", True),
        (
            {"status": "failed", "error": {"code": "upstream", "message": "No.", "body": "Bad ID"}},
            "Bad ID",
            True,
        ),
    ],
)
def test_the_model_is_told_how_the_call_went(client, upstream, members, told, is_error):
    upstream.on(TURN, {"items": [call(**members)]})

    [block] = client.run_tool_call(ANTHROPIC, wait=0)["content"]

    assert told in block["content"]
    assert block["is_error"] is is_error


def test_one_record_is_not_taken_for_its_letters(client, upstream):
    for records in ("order:1", ("a", "b"), None):
        client.invalidate(records)

    assert [sent.json for sent in upstream.requests] == [
        {"records": ["order:1"]},
        {"records": ["a", "b"]},
        {},
    ]


def test_the_url_and_key_come_from_the_environment_and_loopback_skips_proxies(upstream, monkeypatch):
    monkeypatch.setenv("TOOLSTASH_URL", f"{upstream.url}/")
    monkeypatch.setenv("TOOLSTASH_KEY", "from-env\n")
    monkeypatch.setenv("HTTP_PROXY", upstream.url)
    upstream.on(AGENT, tool_list())

    with Client(agent="shop") as client:
        with client.bind(person="user-1") as bound:
            bound.tools()
        client.tools("openai")

    assert upstream.requests[-1].target == f"{AGENT}/tools?format=openai"
    assert upstream.requests[-1].headers["Authorization"] == "Bearer from-env"
    with pytest.raises(ToolstashError, match="No gateway key"):
        Client(key="", agent="shop")
    with pytest.raises(ToolstashError, match="must start with"):
        Client("gateway.example", agent="shop")


def test_the_admin_client_retries_only_gets(upstream, monkeypatch):
    monkeypatch.setattr(transport, "FIRST_PAUSE", 0)
    upstream.on("/admin/v1/keys", in_turn(Reply(b"<h1>Busy</h1>", 503), HANG_UP, {"items": []}))

    with AdminClient(upstream.url, "k") as admin:
        with pytest.raises(ToolstashError, match="503 Service Unavailable"):
            admin.request("POST", "/keys", json={})
        assert admin.request("GET", "/keys", params={"limit": 1, "cursor": None}).json() == {"items": []}

    assert [(r.method, r.query) for r in upstream.requests] == [("POST", {}), *[("GET", {"limit": "1"})] * 2]


def test_importing_the_client_loads_nothing_of_the_server():
    script = "import sys, toolstash.client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    ours = {name.split(".")[1] for name in loaded.stdout.split() if name.startswith("toolstash.")}
    assert ours == {"client", "protocol"}
    assert "botocore" not in loaded.stdout.split()


def test_a_running_function_sends_heartbeats_and_a_waiting_one_asks_until_its_turn(upstream):
    beats = Gate()
    order = {"arguments": {}, "read_only": False, "heartbeat_seconds": 0.01}
    upstream.on(WRITE, in_turn(*[problem(503, resend=True)] * 6, Reply(call(status="run", run=order), 202)))
    upstream.on(f"{TURN}/c1/heartbeat", lambda _: beats.hold())
    upstream.on(f"{TURN}/c1/result", lambda request: call(**request.json))
    beats.open()

    with Client(upstream.url, "k", agent="shop") as client:

        @client.function
        def write():
            beats.await_arrivals(2)
            return "done"

        assert write() == "done"
