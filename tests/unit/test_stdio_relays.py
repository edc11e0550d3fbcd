"""The two handlers that keep a server's process on Lambda must behave alike. Each is run as a process."""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from tests.support import stdio_scripted
from tests.support.local import alive, eventually
from tests.support.mutations import cases, spoilt
from tests.support.prerequisites import require
from toolstash.local.functions import PACKAGE
from toolstash.protocol.replies import CallError
from toolstash.runners.mcp.failures import RequestFailed
from toolstash.runners.mcp.stdio import StdioChannel, StdioClient
from toolstash.stdio import relay as relay_in_python
from toolstash.stdio.servers import Servers

IN_PYTHON = """
import json, sys, relay
for line in sys.stdin:
    print(json.dumps(relay.handler(json.loads(line), None)), flush=True)
"""
IN_NODE = """
const { handler } = await import("./relay.mjs");
for await (const line of (await import("node:readline")).createInterface(process.stdin)) {
  console.log(JSON.stringify(await handler(JSON.parse(line))));
}
process.exit();
"""
# The scripted server, which doesn't begin while there is a file `hold` beside it.
SERVER = f"""
import os, pathlib, runpy, time
hold = pathlib.Path(__file__).with_name("hold")
if hold.exists():
    hold.write_text(hold.read_text() + f" {{os.getpid()}}")
while hold.exists():
    time.sleep(0.02)
runpy.run_path({stdio_scripted.__file__!r}, run_name="__main__")
"""
# As many an npm package does, it only starts the real program.
WRAPPER = f"""
const words = ["-I", "-S", `${{__dirname}}/server.py`, ...process.argv.slice(2)];
require("node:child_process").spawn({json.dumps(sys.executable)}, words, {{ stdio: "inherit" }})
  .on("exit", (code) => process.exit(code));
"""


@pytest.fixture
def era():
    return "legacy"


@pytest.fixture(params=["relay.py", "relay.mjs"])
def call(request, tmp_path, era):
    shutil.copy(PACKAGE / "stdio" / request.param, tmp_path)
    (tmp_path / "server.py").write_text(SERVER)
    if request.param == "relay.py":
        script, command = "server.py", [sys.executable, "-S", "-c", IN_PYTHON]
    else:
        script, command = "wrapper.cjs", [require("node"), "--input-type=module", "--eval", IN_NODE]
        (tmp_path / script).write_text(WRAPPER)
    launch = {
        "command": [script, era],
        "env": {"A": "1"},
        "settable": ["TOKEN"],
        "required": ["TOKEN"],
    }
    (tmp_path / "launch.json").write_text(json.dumps(launch))
    variables = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path), "AWS_SECRET_ACCESS_KEY": "the role's"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=variables, **pipes) as function:

        def relay(event):
            print(json.dumps(event), file=function.stdin, flush=True)
            return json.loads(function.stdout.readline())

        def call(env=None, seconds=30, **arguments):
            env = {"TOKEN": "ann's"} if env is None else env
            client = StdioClient(StdioChannel("main", env, time.time() + seconds, relay), None)
            try:
                result = client.call_tool({"name": "it", "arguments": arguments}, {}, repeatable=False)
            except RequestFailed as failed:
                return failed
            return result.get("structuredContent")

        yield call


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_process_stays_warm_and_is_gone_with_its_files_before_another_env_is_served(call):
    first, second = call(), call()
    other = call({"TOKEN": "bob's"})

    assert [each["run"] for each in (first, second, other)] == [1, 2, 1]
    assert not alive([first["pid"]])
    assert first["cwd"] == first["env"]["HOME"] == first["env"]["TMPDIR"]
    assert not Path(first["cwd"]).exists()
    assert other["env"].keys() - {"LC_CTYPE"} == {"A", "TOKEN", "PATH", "HOME", "TMPDIR"}


def test_a_probe_that_never_reached_a_modern_server_is_not_taken_for_its_refusal():
    server = relay_in_python.Relay(
        relay_in_python.Launch([*stdio_scripted.COMMAND, "modern"], None, {}, [], [])
    )

    def relay(event):
        if "server/discover" in event["request"]:
            raise RequestFailed(CallError("invoke_failed", "Lambda answered 429.", 429))
        return server.answer(event)

    client = StdioClient(StdioChannel("main", {}, time.time() + 30, relay), None)
    with pytest.raises(RequestFailed) as failed:
        client.call_tool({"name": "it", "arguments": {}}, {}, repeatable=False)
    server.stop()

    assert (failed.value.error.code, client.has_asked) == ("invoke_failed", False)


def test_an_event_sets_only_and_all_the_variables_that_it_should(call):
    assert "can't be given NODE_OPTIONS" in call({"TOKEN": "", "NODE_OPTIONS": ""}).error.message
    assert "needs TOKEN" in call({}).error.message


def test_noise_does_not_hide_the_answer_and_values_pass_unchanged(call):
    arguments = {"how": "junk loud ask", "text": "é\u2028\n" * 100_000, "number": 10**30 + 1}

    assert call(**arguments)["arguments"] == arguments


@pytest.mark.parametrize(
    ("how", "code"),
    [("hang", "timeout"), ("flood", "timeout"), ("babble", "timeout"), ("exit", "connection_failed")],
)
def test_a_bad_server_is_explained_and_replaced_and_leaves_no_process(call, tmp_path, how, code):
    call(how="junk")

    failed = call(seconds=2, how=f"complain fork {how}", pids=str(tmp_path / "pids"))

    assert (failed.error.code, failed.unsettled) == (code, True)
    assert "No access with ann's\n" in failed.error.body
    assert "Starting up" not in failed.error.body
    eventually(lambda: not alive(json.loads((tmp_path / "pids").read_text())))
    assert call()["run"] == 1


@pytest.mark.parametrize("era", ["legacy", "modern", "broken"])
def test_a_server_that_is_slow_to_start_goes_on_starting_between_calls(call, tmp_path, era):
    (tmp_path / "hold").touch()
    for _ in range(2):
        failed = call(seconds=0.5)
        assert (failed.error.code, failed.unsettled) == ("timeout", False)
        assert "is still starting" in failed.error.message
    [pid] = map(int, eventually(lambda: (tmp_path / "hold").read_text().split()))

    (tmp_path / "hold").unlink()

    if era == "broken":
        eventually(lambda: not alive([pid]))
        assert call().error.body == "No access with ann's\n"
    else:
        state = call()
        assert (state["pid"], state["run"]) == (pid, 1)


def test_a_server_that_never_starts_is_ended_at_last(tmp_path, monkeypatch):
    monkeypatch.setattr(relay_in_python, "STARTING_SECONDS", 0.45)
    relay = relay_in_python.Relay(relay_in_python.Launch(["sleep", "300"], str(tmp_path), {}, [], []))
    event = {"env": {}, "handshake": ['{"id": 1}', "{}"], "request": '{"id": 2}'}

    failures = [relay.answer(event | {"deadline": time.time() + wait})["failure"] for wait in (0.05, 0.5)]

    assert failures == ["starting", "timeout"]


def test_an_idle_process_that_holds_a_credential_is_ended(tmp_path, monkeypatch):
    entry = {"command": sys.executable, "args": [*stdio_scripted.COMMAND[1:], "legacy"], "env": {"TOKEN": ""}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"main": entry}}))
    clock = time.time

    def pid_for(**env):
        client = StdioClient(
            StdioChannel("main", env, time.time() + 30, partial(servers.answer, "main")), None
        )
        return client.call_tool({"name": "it", "arguments": {}}, {}, repeatable=False)["structuredContent"][
            "pid"
        ]

    with Servers() as servers:
        servers.use(tmp_path / "mcp.json")
        erased, nobodys, _ = pid_for(TOKEN="ann's"), pid_for(), pid_for(TOKEN="bob's")
        monkeypatch.setattr(time, "time", lambda: clock() + 601)
        in_use = pid_for(TOKEN="bob's")

        servers.retire_idle()

        assert [bool(alive([pid])) for pid in (erased, nobodys, in_use)] == [False, True, True]


def test_a_line_without_end_is_given_up(call):
    assert call(how="endless").error.code == "result_too_large"
    assert call()["run"] == 1


@pytest.mark.parametrize("era", ["broken"])
def test_a_call_to_a_server_that_cannot_start_was_not_sent(call):
    failed = call()

    assert (failed.error.body, failed.unsettled) == ("No access with ann's\n", False)
    assert "exited with the status 3" in failed.error.message


def test_no_spoilt_message_costs_the_process(call):
    first = call()

    for random in cases(100):
        call(say=spoilt(random, random.choice(stdio_scripted.MESSAGES)).hex())

    assert call()["pid"] == first["pid"]
