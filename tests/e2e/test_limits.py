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
from tests.support.upstream import Reply
from toolstash.local.server import LocalServer

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")

MB = 1024 * 1024
# What infra/functions.py gives the gateway, admin and worker.
LAMBDA_MEMORY = 1024 * MB
ANY_ARGUMENTS = {"type": "object"}
# Text that grows least and most when it is escaped, once as JSON and again in Lambda's envelope.
FILLINGS = {"plain": "a", "quotes": '"\\', "controls": "\x01", "non-ascii": "é漢😀"}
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

    def put(self, tools):
        return self.http.put(self.admin, json={"tools": tools})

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
    result, count = "😀" + "a" * (4 * MB - 10), int(os.environ.get("TURN_CALLS", 3))
    upstream.on("/", Reply(compact(result)))
    agent.define(fetch=reading(upstream.url, parameters=ANY_ARGUMENTS, timeout=25, reuse={"ttl": 600}))
    calls = [{"tool": "fetch", "arguments": {"id": number}} for number in range(count)]

    for served in ("miss", "hit"):
        items = turn(agent, *calls).raise_for_status().json()["items"]
        # On a busy machine, some of 25 run out of time.
        ended = [item for item in items if not item.get("problem", {}).get("resend")]
        assert {item["status"] for item in ended} == {"succeeded"}
        assert served in {item["cache"]["status"] for item in ended}
        left = [item["id"] for item in ended if item.get("collect")]
        assert len(left) == len(ended) - 1
        assert [agent.get(f"{agent.calling}/calls/{left[-1]}")["result"] == result] == [True]
