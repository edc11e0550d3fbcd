"""Each limit just under and far over, through the local server, within a Lambda's memory and time.

The local server answers 502 or 504 where Lambda would: for a reply over 6 MB, a dead process, or 30 s.
"""

import base64
import gzip
import itertools
import json
import os
import re
import resource
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

from tests.support.local import parent_of
from tests.support.stdio_scripted import COMMAND
from tests.support.upstream import Reply
from toolstash.local.server import LocalServer

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")

MB = 1024 * 1024
# What infra/functions.py gives the gateway, admin and worker.
LAMBDA_MEMORY = 1024 * MB
ANY_ARGUMENTS = {"type": "object"}
# Text that grows least and most when it is escaped, once as JSON and again in Lambda's envelope.
FILLINGS = {"plain": "a", "quotes": '"\\', "controls": "\x01", "non-ascii": "é漢😀"}
# Of the turns whose calls are costly. Set it to 25 for a whole one.
TURN_CALLS = int(os.environ.get("TURN_CALLS", 3))
_names = (f"agent-{number}" for number in itertools.count())


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def text_of(size, filling="a"):
    """A string that takes just under that many bytes as JSON."""
    return filling * ((size - 2) // (len(compact(filling)) - 2))


def nested(levels):
    return b'{"a":' * levels + b"1" + b"}" * levels


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


@pytest.fixture(scope="module")
def server():
    with LocalServer() as running:
        [first] = running.worker_pids()
        # Every later process is forked from the first one's parent, and inherits the cap.
        for pid in (first, parent_of(first)):
            resource.prlimit(pid, resource.RLIMIT_DATA, (LAMBDA_MEMORY, LAMBDA_MEMORY))
        yield running


class Agent:
    def __init__(self, http):
        self.http = http
        name = next(_names)
        self.calling, self.admin = f"/v1/agents/{name}", f"/admin/v1/agents/{name}"

    def put(self, tools, **sections):
        return self.http.put(self.admin, json={"tools": tools, **sections})

    def define(self, **tools):
        self.put(tools).raise_for_status()

    def send(self, tool, arguments=b"{}", headers=None):
        body = b'{"arguments":' + arguments + b"}"
        return self.http.post(f"{self.calling}/tools/{tool}/calls", content=body, headers=headers)

    def call(self, tool, arguments=None, headers=None):
        call = self.send(tool, compact(arguments or {}), headers).raise_for_status().json()
        while call["status"] == "running":
            call = self.get(f"{self.calling}/calls/{call['id']}?wait=25")
        return call

    def get(self, path, headers=None):
        return self.http.get(path, headers=headers).raise_for_status().json()


@pytest.fixture
def agent(server, record_property):
    headers = {"Authorization": f"Bearer {server.admin_key}", "Content-Type": "application/json"}
    with httpx.Client(base_url=server.url, headers=headers, timeout=35, trust_env=False) as http:
        yield Agent(http)
    peak = max(map(peak_memory, server.worker_pids()))
    record_property("peak_mb", peak // MB)
    assert peak < LAMBDA_MEMORY


def reading(url, **settings):
    return {"http": {"url": url}, "reuse": {}, **settings}


def writing(url, **settings):
    return {"parameters": ANY_ARGUMENTS, "http": {"method": "POST", "url": url}, **settings}


def code(source, *tools, **settings):
    return {
        "parameters": ANY_ARGUMENTS,
        "code": {"source": source, "tools": tools},
        "timeout": 25,
        **settings,
    }


@pytest.mark.parametrize("filling", FILLINGS.values(), ids=FILLINGS)
def test_arguments_just_under_1_mb_arrive_whole(agent, upstream, filling):
    agent.define(save=writing(upstream.url))
    arguments = {"text": text_of(MB - len('{"text":}'), filling)}

    call = agent.call("save", arguments, {"Toolstash-Conversation": "talk"})

    assert call["status"] == "succeeded"
    assert [request.json == arguments for request in upstream.requests] == [True]
    assert agent.get(f"{agent.admin}/calls/{call['id']}")["status"] == "succeeded"


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: compact({"text": "a" * MB}),
        lambda: compact({"text": "a" * 5 * MB}),
        lambda: compact({"text": "a" * 50 * MB}),
        lambda: b'{"a":[' + b"{}," * 1_900_000 + b"0]}",
    ],
    ids=["just over", "5 MB", "50 MB", "two million objects"],
)
def test_arguments_over_1_mb_are_refused(agent, upstream, arguments):
    agent.define(save=writing(upstream.url))

    reply = agent.send("save", arguments())

    assert reply.status_code == 413, reply.text
    assert "large" in reply.json()["detail"]
    assert not upstream.requests


@pytest.mark.parametrize(("count", "status"), [(3_000, 200), (950_000, 413)])
def test_short_numbers_that_stand_for_many_digits_fill_no_memory(agent, upstream, count, status):
    agent.define(save=writing(upstream.url))

    reply = agent.send("save", b'{"a":[' + b"1e308," * count + b"0]}")

    assert reply.status_code == status
    assert len(upstream.requests) == (status == 200)


def test_arguments_of_64_levels_arrive_whole(agent, upstream):
    agent.define(save=writing(upstream.url), relay=code("return await tools.save(args);", "save"))

    assert [agent.send(tool, nested(64)).json()["status"] for tool in ("save", "relay")] == ["succeeded"] * 2
    assert [request.body for request in upstream.requests] == [nested(64)] * 2


@pytest.mark.parametrize("levels", [65, 900, 500_000])
def test_deeper_arguments_are_refused(agent, upstream, levels):
    agent.define(save=writing(upstream.url))

    reply = agent.send("save", nested(levels))

    assert reply.status_code == 400
    assert "nested" in reply.json()["detail"]
    assert not upstream.requests


@pytest.mark.parametrize("filling", FILLINGS.values(), ids=FILLINGS)
def test_a_result_just_under_4_mb_fits_every_reply_that_carries_it(agent, upstream, filling):
    result = text_of(4 * MB, filling)
    upstream.on("/", Reply(compact(result)))
    agent.define(fetch=reading(upstream.url))
    talk = {"Toolstash-Conversation": "talk"}
    mcp = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "fetch"}}

    miss, hit = agent.call("fetch", headers={"Idempotency-Key": "once"}), agent.call("fetch", headers=talk)
    kept = agent.get(f"{agent.calling}/calls/{miss['id']}")
    through_mcp = agent.http.post(f"{agent.calling}/mcp", json=mcp).raise_for_status().json()["result"]
    context = agent.get(f"{agent.calling}/context?tokens=1000000000", talk)

    assert [call["result"] == result for call in (miss, hit, kept)] == [True] * 3
    assert hit["cache"]["status"] == "hit"
    assert [through_mcp["content"][0]["text"] == result] == [True]
    assert [entry["tool"] for entry in context["entries"]] == ["fetch"]
    assert agent.get(f"{agent.admin}/calls/{hit['id']}")["truncated"]


def test_4_mb_of_tiny_members_pass_through_the_worker(agent, upstream):
    result = [{}] * (4 * MB // 3 - 1)
    upstream.on("/", Reply(compact(result)))
    agent.define(fetch=reading(upstream.url, timeout=60))

    assert [agent.call("fetch")["result"] == result] == [True]


def test_a_file_whose_base64_is_just_under_4_mb_arrives_whole(agent, upstream):
    content = bytes(range(256)) * (3 * MB // 256 - 1)
    upstream.on("/", Reply(content, headers={"Content-Type": "application/pdf"}))
    agent.define(fetch=reading(upstream.url))

    assert [base64.b64decode(agent.call("fetch")["result"]["file"]["base64"]) == content] == [True]


_TEXT = {"Content-Type": "text/plain"}
TOO_LARGE = {
    "just over": lambda: Reply(compact("a" * (4 * MB - 1))),
    "50 MB": lambda: Reply(compact("a" * 50 * MB)),
    "sixfold once escaped": lambda: Reply(b"\x01" * (4 * MB - 1), headers=_TEXT),
    "4 GB in 4 MB of gzip": lambda: Reply(
        gzip.compress(b"a" * 16 * MB) * 256, headers=_TEXT | {"Content-Encoding": "gzip"}
    ),
    "endless": lambda: Reply(itertools.repeat(b"a" * 65_536), headers=_TEXT),
}


@pytest.fixture(params=TOO_LARGE.values(), ids=TOO_LARGE)
def too_large(request):
    """The URL of a server that sends the reply until its caller hangs up."""
    reply = request.param()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            for name, value in ({"Content-Type": "application/json"} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):
                for block in [reply.body] if isinstance(reply.body, bytes) else reply.body:
                    self.wfile.write(block)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as sender:
        threading.Thread(target=sender.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{sender.server_port}"
        sender.shutdown()


def test_a_result_over_4_mb_fails_a_read_and_is_cut_for_a_write(agent, too_large):
    agent.define(fetch=reading(too_large), save=writing(too_large))

    read, write = agent.call("fetch"), agent.call("save")

    assert (read["status"], read["error"]["code"]) == ("failed", "result_too_large")
    assert not read["cache"]["stored"]
    assert (write["status"], write["truncated"]) == ("succeeded", True)
    assert 0 < len(compact(write["result"])) <= 4 * MB


@pytest.mark.parametrize(("size", "status"), [(4 * MB - 2, "succeeded"), (40 * MB, "failed")])
def test_codes_result_has_the_same_limit(agent, size, status):
    agent.define(make=code("return 'a'.repeat(args.size);"))

    call = agent.call("make", {"size": size})

    assert call["status"] == status
    assert len(call["result"] or "") == (size if status == "succeeded" else 0)


def many_tools(count, url, description="Looks something up."):
    return {f"tool_{number}": reading(url, description=description) for number in range(count)}


def test_500_tools_are_listed_and_called(agent, upstream):
    agent.define(**many_tools(500, upstream.url, "é" * 1_000))

    for path in (f"{agent.admin}/tools", f"{agent.calling}/tools", f"{agent.calling}/tools?format=bedrock"):
        assert len(agent.get(path)["items"]) == 500
    assert [agent.call("tool_499")["cache"]["status"] for _ in range(2)] == ["miss", "hit"]
    assert agent.http.put(f"{agent.admin}/tools/one_more", json=reading(upstream.url)).status_code == 422


@pytest.mark.parametrize("count", [501, 40_000])
def test_more_tools_are_refused(agent, upstream, count):
    reply = agent.put(many_tools(count, upstream.url))

    assert reply.status_code == 422
    assert "500" in reply.json()["detail"]
    assert agent.http.get(agent.admin).status_code == 404


def test_a_definition_too_large_to_be_read_back_is_refused_and_not_stored(agent, upstream):
    reply = agent.put(many_tools(500, upstream.url, "a" * 10_000))

    assert reply.status_code == 413
    assert agent.http.get(agent.admin).status_code == 404


def chain(depth):
    links = {
        f"link_{n}": code(f"return await tools.link_{n + 1}({{}});", f"link_{n + 1}") for n in range(depth)
    }
    return links | {f"link_{depth}": code("return 'bottom';")}


def test_calls_nest_8_deep(agent):
    agent.define(**chain(8))

    assert agent.call("link_0")["result"] == "bottom"


@pytest.mark.parametrize("depth", [9, 499])
def test_deeper_nesting_is_refused(agent, depth):
    reply = agent.put(chain(depth))

    assert reply.status_code == 422
    assert "8" in reply.json()["detail"]


_REPEAT = "for (let n = 0; n < args.times; n++) await tools.fetch({}); return 'done';"


def test_a_call_makes_200_nested_calls(agent, upstream):
    agent.define(fetch=reading(upstream.url), repeat=code(_REPEAT, "fetch", timeout=120))

    call = agent.call("repeat", {"times": 200})

    assert call["result"] == "done"
    assert len(agent.get(f"{agent.admin}/calls/{call['id']}")["children"]) == 200


@pytest.mark.parametrize(
    "source",
    [
        "for (;;) await tools.fetch({}).catch(() => {});",
        "await Promise.all(Array.from({length: 100000}, () => tools.fetch({})));",
        "await Promise.all(Array.from({length: 100}, () => tools.repeat({times: 100})));",
    ],
    ids=["endless", "all at once", "spread over a tree"],
)
def test_more_nested_calls_fail_the_call(agent, upstream, source):
    agent.define(
        fetch={"http": {"url": upstream.url}},
        repeat=code(_REPEAT, "fetch", timeout=120),
        flood=code(source, "fetch", "repeat", timeout=120),
    )

    error = agent.call("flood")["error"]
    assert (error["code"], "200 nested calls" in error["message"]) == ("nested_limit", True)
    assert len(upstream.requests) <= 200


def test_nested_results_are_not_all_held_in_memory(agent, upstream):
    # One wide character makes Python take four bytes for each: 16 MB a result.
    upstream.on("/", Reply(compact("😀" + "a" * (4 * MB - 10))))
    # Hidden only so that the test spends no time on handing results to the code.
    agent.define(fetch=reading(upstream.url, hide_output=True), repeat=code(_REPEAT, "fetch", timeout=120))

    call = agent.call("repeat", {"times": 70})

    assert (call["error"], call["result"]) == (None, "done")


def test_sixteen_large_nested_results_at_once_take_under_half_of_the_memory(upstream):
    upstream.on("/", Reply(compact("😀" + "a" * (4 * MB - 10))))
    at_once = (
        "return (await Promise.all(Array.from({length: 16}, () => tools.fetch({}).then(() => 1)))).length"
    )
    tools = {"fetch": {"http": {"url": upstream.url}, "timeout": 120}}
    # A server of its own, since a process keeps the peak of all its earlier tests.
    with LocalServer() as server:
        headers = {"Authorization": f"Bearer {server.admin_key}", "Content-Type": "application/json"}
        with httpx.Client(base_url=server.url, headers=headers, timeout=35, trust_env=False) as http:
            agent = Agent(http)
            agent.define(**tools, at_once=code(at_once, "fetch", timeout=120))

            assert agent.call("at_once")["result"] == 16
        assert max(map(peak_memory, server.worker_pids())) < LAMBDA_MEMORY / 2


def test_the_history_of_200_large_nested_calls_fits_a_reply(agent, upstream):
    upstream.on("/", Reply(compact(text_of(60_000, "😀"))))
    source = "for (let n = 0; n < 200; n++) await tools.save(args); return 'done';"
    agent.define(save=writing(upstream.url, writes=[]), repeat=code(source, "save", timeout=120))

    call = agent.call("repeat", {"text": text_of(60_000, "😀")})

    children = agent.get(f"{agent.admin}/calls/{call['id']}")["children"]
    assert len(children) == 200
    last = agent.get(f"{agent.admin}/calls/{children[-1]['id']}")
    assert (last["result"], last["truncated"]) == ("😀" * 4_000, True)
    assert last["arguments"] == '{"text":"' + "😀" * 3_991


def turn(agent, *calls):
    return agent.http.post(f"{agent.calling}/calls", json={"calls": calls})


@pytest.mark.parametrize(("count", "status"), [(25, 200), (26, 422), (100_000, 422)])
def test_a_turn_has_25_calls_at_most(agent, upstream, count, status):
    agent.define(fetch=reading(upstream.url))

    reply = turn(agent, *[{"tool": "fetch"}] * count)

    assert reply.status_code == status
    assert len(reply.json()["items"]) == 25 if status == 200 else "25" in reply.json()["detail"]
    assert len(upstream.requests) == (status == 200)


def test_a_turn_of_4_mb_results_fits_in_memory_as_misses_and_as_hits(agent, upstream):
    result = "😀" + "a" * (4 * MB - 10)
    upstream.on("/", Reply(compact(result)))
    agent.define(fetch=reading(upstream.url, parameters=ANY_ARGUMENTS, timeout=25, reuse={"ttl": 600}))
    calls = [{"tool": "fetch", "arguments": {"id": number}} for number in range(TURN_CALLS)]

    for served in ("miss", "hit"):
        items = turn(agent, *calls).raise_for_status().json()["items"]
        # On a busy machine, some of 25 run out of time.
        ended = [item for item in items if not item.get("problem", {}).get("resend")]
        assert {item["status"] for item in ended} == {"succeeded"}
        assert served in {item["cache"]["status"] for item in ended}
        left = [item["id"] for item in ended if item.get("collect")]
        assert len(left) == len(ended) - 1
        assert [agent.get(f"{agent.calling}/calls/{left[-1]}")["result"] == result] == [True]


LARGEST_PART = 1_000_000
SHAPES = {
    "wide": lambda: [{}] * (4 * MB // 3 - 1),
    "many keys": lambda: dict.fromkeys(map(str, range(350_000)), 0),
    "one long key": lambda: {"a" * (4 * MB - 10): 1},
    "deep": lambda: json.loads(b'{"a":' * 199 + compact(["a"] * 500_000) + b"}" * 199),
    "deep, as text": lambda: "[" * 5_000 + "1," * 600_000 + "1" + "]" * 5_000,
    "deeper, as text": lambda: "[" * 2 * (MB - 1) + "]" * 2 * (MB - 1),
    "digits": lambda: ("1" * 999_000 + "a") * 4,
}


def shown(agent, tool, /, **arguments):
    """What a model gets over MCP."""
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    message["params"] = {"name": tool, "arguments": arguments}
    return agent.http.post(f"{agent.calling}/mcp", json=message).raise_for_status().json()["result"]


def previewed(agent, upstream, result, result_chars=20_000):
    """The ID of a call whose result a model saw only a preview of."""
    upstream.on("/", Reply(compact(result)))
    agent.define(fetch=reading(upstream.url, result_chars=result_chars, timeout=25))
    preview = shown(agent, "fetch")
    assert "Preview only" in preview["structuredContent"]["notice"]
    assert len(compact(preview["structuredContent"])) < 5_000
    return preview["_meta"]["toolstash/call"]["id"]


def read(agent, call_id, **asked):
    return agent.http.post(f"{agent.calling}/calls/{call_id}/read", json=asked)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_result_of_any_shape_is_previewed_and_read(agent, upstream, shape):
    call_id = previewed(agent, upstream, shape(), LARGEST_PART)

    assert LARGEST_PART / 2 < read(agent, call_id).json()["next_offset"] <= LARGEST_PART
    assert read(agent, call_id, select="length(@)").json()["result"] > 0
    found = read(agent, call_id, find="a")
    assert found.status_code == 200 or "takes too long" in found.json()["detail"]


def test_a_reading_at_its_limits_works_and_one_past_them_is_refused(agent, upstream):
    call_id = previewed(agent, upstream, {"ids": list(range(200_000)), "note": "a" * 200})
    refused = {
        "too large": {"select": "|".join(["[@,@]"] * 160)},
        "too large a": {"select": f'ids[].{{"{"😀" * 980}": @}}'},
        "nested too deeply": {"select": "[" * 499 + "@" + "]" * 499},
        "1,000": {"select": "a" * 5 * MB},
        "200": {"find": "a" * 5 * MB},
        "past the end": {"offset": 10**4_000},
    }

    assert read(agent, call_id, select="ids[-1]".ljust(1_000)).json()["result"] == 199_999
    assert read(agent, call_id, find="a" * 200).json()["result"]["matches"] == 1
    for cause, asked in refused.items():
        reply = read(agent, call_id, **asked)
        assert (reply.status_code, cause in reply.text, len(reply.text) < 1_000) == (422, True, True), cause


def test_a_turn_of_readings_fits_in_memory_and_in_its_reply(agent, upstream):
    call_id = previewed(agent, upstream, SHAPES["wide"](), LARGEST_PART)
    calls = [{"tool": "read_result", "arguments": {"id": call_id, "offset": n}} for n in range(TURN_CALLS)]

    items = turn(agent, *calls).raise_for_status().json()["items"]

    assert all(item.get("result") or item["problem"]["resend"] for item in items)
    assert any(item.get("result") for item in items)


def test_a_search_and_a_found_call_at_their_limits(agent, upstream):
    tools = many_tools(499, upstream.url) | {"save": writing(upstream.url)}
    agent.put(tools, for_models={"tools": "search"}).raise_for_status()
    query = " ".join(["looks", *(f"w{number}" for number in range(2_000))])[:10_000]

    assert len(shown(agent, "find_tools", query=query)["structuredContent"]["tools"]) == 5
    assert not shown(agent, "call_tool", tool="save", arguments={"text": "a" * (MB - 20)}).get("isError")
    assert not shown(agent, "call_tool", tool="save", arguments=json.loads(nested(64))).get("isError")
    for tool, arguments, cause in [
        ("find_tools", {"query": "a " * 2 * MB}, "10000"),
        ("call_tool", {"tool": "a" * 5 * MB}, "no tool"),
        ("call_tool", {"tool": "save", "arguments": {"text": "a" * 5 * MB}}, "large"),
        ("call_tool", {"tool": "save", "arguments": json.loads(nested(65))}, "nested"),
    ]:
        reply = turn(agent, {"tool": tool, "arguments": arguments})
        assert (cause in reply.text, len(reply.text) < 1_000) == (True, True), reply.text[:500]
    assert len(upstream.requests) == 2


@pytest.mark.parametrize("tool", ["find_tools", "call_tool"])
def test_a_turn_that_is_told_of_a_huge_schema_25_times_fits_its_reply(agent, upstream, tool):
    schema = {"type": "object", "properties": {"id": {"description": "a " * MB}}, "required": ["id"]}
    agent.put({"huge": reading(upstream.url, parameters=schema)}, for_models={"tools": "search"})
    arguments = {"query": "huge"} if tool == "find_tools" else {"tool": "huge"}

    items = turn(agent, *[{"tool": tool, "arguments": arguments}] * 25).raise_for_status().json()["items"]

    assert all(item.get("result") or item["problem"]["detail"] for item in items)


EXPLODING = "|".join(["[@,@]"] * 60)
RULES = {
    "doubles 60 times": {"arguments": f"result|{EXPLODING}"},
    "gives each item too much": {"arguments": "result.ids[].{id: @}", "with": "{note: result.note}"},
    "is 400 steps long": {"arguments": "result" + "|@" * 400},
}


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_ten_costly_prefetch_rules_cost_the_caller_no_answer(agent, upstream, rule):
    upstream.on("/list", Reply(compact({"ids": list(range(100_000)), "note": "a" * MB})))
    get = reading(upstream.url, parameters=ANY_ARGUMENTS)
    agent.define(get=get, list=reading(f"{upstream.url}/list", prefetch=[{"tool": "get", **rule}] * 10))

    assert agent.call("list")["status"] == "succeeded"
    assert len(upstream.requests) == 1


@pytest.mark.parametrize(
    ("settings", "limit", "far_past"),
    [
        (lambda count: ({"prefetch": [{"tool": "get", "arguments": "@"}] * count}, {}), 10, 50_000),
        (lambda count: ({"prefetch": [{"tool": "get", "arguments": "@", "max": count}]}, {}), 25, 10**100),
        (
            lambda count: ({"read_only": {"when": f"[{'a,' * (count // 2 - 2)}a]".ljust(count)}}, {}),
            100_000,
            3 * MB,
        ),
        (lambda count: ({}, {"tools": "search", "always": [f"*{n}?" for n in range(count)]}), 500, 100_000),
    ],
    ids=["prefetch rules", "a rule's max", "an expression's characters", "globs in always"],
)
def test_a_setting_at_its_limit_is_taken_and_one_past_it_is_refused(
    agent, upstream, settings, limit, far_past
):
    def put(count):
        own, for_models = settings(count)
        tools = {"get": reading(upstream.url), "save": writing(upstream.url, **own)}
        return agent.put(tools, for_models=for_models)

    put(limit).raise_for_status()
    assert agent.call("save")["status"] == "succeeded"
    for reply in (put(limit + 1), put(far_past)):
        assert (reply.status_code, f"{limit:,}" in reply.json()["detail"]) == (422, True), reply.text[:500]


def padded(opening, filling, closing=""):
    return (opening + filling * ((20_000 - len(opening + closing)) // len(filling)) + closing).ljust(20_000)


STATEMENTS = {
    "SQL of 20,000 characters": ({"sql": "q"}, padded("select 1", ",1"), True),
    "SQL of 20,001": ({"sql": "q"}, padded("select 1", ",1") + " ", False),
    "SQL of 1 MB": ({"sql": "q"}, "select 1" + ",1" * 500_000, False),
    "SQL 9,000 deep": ({"sql": "q"}, "select " + "(" * 9_000 + "1" + ")" * 9_000, False),
    "SQL with 9,000 sums": ({"sql": "q"}, padded("select 1", "+1"), True),
    "GraphQL of 20,000": ({"graphql": "q"}, padded("{", "a ", "}"), True),
    "GraphQL 6,000 deep": ({"graphql": "q"}, "{a" * 6_000 + "}" * 6_000, False),
    "when on 1 MB": ({"when": "starts_with(q, 'a')"}, "a" * (MB - 10), True),
    "when that doubles 60 times": ({"when": EXPLODING}, "a", False),
    "when of 600 steps": ({"when": "q" + "|@" * 600}, "a", False),
}


@pytest.mark.parametrize(("rule", "text", "is_read"), STATEMENTS.values(), ids=STATEMENTS)
def test_a_call_that_is_too_costly_to_judge_is_a_write(agent, upstream, rule, text, is_read):
    parameters = {"type": "object", "properties": {"q": {}}}
    agent.define(query=writing(upstream.url, parameters=parameters, read_only=rule, reuse={}))

    call = agent.call("query", {"q": text})

    assert (call["status"], call["cache"]["stored"]) == ("succeeded", is_read)


def test_a_turn_of_long_statements_is_judged_in_time(agent, upstream):
    parameters = {"type": "object", "properties": {"q": {}}}
    agent.define(query=writing(upstream.url, parameters=parameters, read_only={"sql": "q"}, reuse={}))
    calls = [{"tool": "query", "arguments": {"q": padded(f"select {n}", ",1")}} for n in range(TURN_CALLS)]

    assert len(turn(agent, *calls).raise_for_status().json()["items"]) == TURN_CALLS


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"padding": 4 * MB - 10_000}, None),
        ({"padding": 5 * MB}, "result_too_large"),
        ({"padding": 3_000_000, "filling": [{}]}, "result_too_large"),
        ({"how": "endless"}, "result_too_large"),
        ({"how": "babble"}, "timeout"),
    ],
    ids=["4 MB", "5 MB", "three million objects", "an endless line", "endless lines"],
)
def test_a_stdio_servers_result_has_the_same_limit(server, agent, tmp_path, arguments, code):
    entry = {"command": COMMAND[0], "args": [*COMMAND[1:], "legacy"]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"main": entry}}))
    server.mcp_servers.use(tmp_path / "mcp.json")
    tool = {"parameters": ANY_ARGUMENTS, "mcp": {"server": "main", "tool": "it"}, "read_only": True}
    agent.define(fetch=tool | {"timeout": 1 if code == "timeout" else 25})

    call = agent.call("fetch", arguments)

    assert (call["error"] and call["error"]["code"]) == code
    assert code or len(call["result"]["padding"]) == arguments["padding"]
