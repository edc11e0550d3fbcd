"""Servers that speak stdio, run by the local gateway: whose process it is, and what becomes of a bad one."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.local import alive, eventually, parent_of, serving
from tests.support.stdio_scripted import COMMAND
from toolstash.definitions import checks
from toolstash.definitions.findings import Invalid
from toolstash.testing import local_gateway

TOKEN = "the-token-of-the-default-person"


def entry(era, **more):
    return {"command": COMMAND[0], "args": [*COMMAND[1:], era], **more}


SERVERS = {
    "main": entry("legacy", env={"TOKEN": "${TOKEN}", "REGION": "north", "SIZE": 7}),
    "A modern one": entry("modern"),
    "neither": entry("other"),
    "broken": entry("broken", env={"TOKEN": ""}),
    "absent": {"command": "no-such-program"},
}


def on(server, **settings):
    return {"parameters": {"type": "object"}, "mcp": {"server": server, "tool": "it", **settings}}


STATE = {"parameters": {"type": "object"}, "mcp": {"upstream": "main", "tool": "it"}}
WITH_TOKEN = {"TOKEN": "${secret:token}"}
AGENT = {
    "agent": "programs",
    "secrets": {"token": {"per": "person"}},
    "upstreams": {"main": {"server": "main", "env": WITH_TOKEN, "timeout": 25}},
    "tools": {
        "read": STATE | {"reuse": {}},
        "write": STATE,
        "hurried": STATE | {"timeout": 5},
        "approved": STATE | {"approval": True, "timeout": 60},
        "parent": {"code": {"source": "return (await tools.read({n: 1})).env.TOKEN;", "tools": ["read"]}},
        "modern": on("A modern one"),
        "neither": on("neither"),
        "broken": on("broken", env=WITH_TOKEN),
        "absent": on("absent"),
        "unlisted": on("main", env=WITH_TOKEN | {"OTHER": "1"}),
        "unset": on("main"),
    },
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    file = tmp_path_factory.mktemp("stdio") / "mcp.json"
    file.write_text(json.dumps({"mcpServers": SERVERS}))
    with local_gateway(AGENT, {"token": TOKEN}, mcp_servers=file) as gateway:
        yield gateway


def call(gateway, tool, person="default", **arguments):
    headers = {"Authorization": f"Bearer {gateway.admin_key}", "Toolstash-Person": person}
    url = f"{gateway.url}/v1/agents/programs/tools/{tool}/calls"
    return httpx.post(url, json={"arguments": arguments}, headers=headers, timeout=40).json()


def test_one_warm_process_serves_misses_and_writes_and_a_hit_spares_it(gateway):
    calls = [call(gateway, tool) for tool in ("read", "read", "write", "read")]

    first = calls[0]["result"]["run"]
    assert [each["result"]["run"] - first for each in calls] == [0, 0, 1, 2]
    assert len({each["result"]["pid"] for each in calls}) == 1


def test_a_server_gets_its_own_variables_and_none_of_the_gateways(gateway):
    env = call(gateway, "write")["result"]["env"]

    needed_to_start = {"HOME", "LANG", "LC_CTYPE", "LD_LIBRARY_PATH", "PATH", "TMPDIR", "USER"}
    own = {name: value for name, value in env.items() if name not in needed_to_start}
    assert own == {"TOKEN": "[redacted:token]", "REGION": "north", "SIZE": "7"}


def test_people_with_their_own_credentials_never_share_a_process_even_at_once(gateway):
    people = ["ann", "bob"] * 4
    for person in people[:2]:
        gateway.admin.set_secret(
            "programs",
            "token",
            f"{person}'s own token",
            environment="production",
            account="default",
            person=person,
        )

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: call(gateway, "write", people[n], n=n)["result"], range(8)))

    assert [result["arguments"]["n"] for result in results] == list(range(8))
    pids = [result["pid"] for result in results]
    assert pids == pids[:2] * 4
    assert pids[0] != pids[1]


def test_a_nested_call_and_one_that_the_worker_runs_reach_the_same_process(gateway):
    assert call(gateway, "parent")["result"] == "[redacted:token]"
    asked = call(gateway, "approved")
    before = call(gateway, "write")["result"]
    path = f"/agents/programs/calls/{asked['id']}"

    gateway.admin.request("POST", f"{path}/approve")

    result = eventually(lambda: gateway.admin.request("GET", path).json().get("result"))
    assert (result["pid"], result["run"]) == (before["pid"], before["run"] + 1)


@pytest.mark.parametrize("how", ["junk", "loud", "ask"])
def test_noise_does_not_hide_the_answer(gateway, how):
    assert call(gateway, "write", how=how)["result"]["arguments"] == {"how": how}


def test_large_values_and_long_numbers_pass_unchanged(gateway):
    arguments = {"text": "é\u2028\n" * 100_000, "number": 10**30 + 1}

    assert call(gateway, "write", **arguments)["result"]["arguments"] == arguments


@pytest.mark.parametrize(
    ("how", "code", "said"),
    [
        ("complain fork hang", "timeout", "gave no answer"),
        ("complain fork daemon exit", "connection_failed", "exited with the status 3"),
        ("complain flood", "timeout", "gave no answer"),
    ],
)
def test_a_bad_server_is_explained_and_replaced_and_leaves_no_process(gateway, tmp_path, how, code, said):
    call(gateway, "write")

    error = call(gateway, "hurried", how=how, pids=str(tmp_path / "pids"))["error"]

    assert error["code"] == code
    assert f"The server `main` {said}" in error["message"]
    assert "may have taken effect" in error["message"]
    assert error["body"].startswith("No access with [redacted:token]\n")
    assert not alive(json.loads((tmp_path / "pids").read_text()))
    assert call(gateway, "write")["result"]["run"] == 1


def test_a_server_that_died_between_calls_is_replaced_unnoticed(gateway, tmp_path):
    pid = call(gateway, "write", how="fork daemon", pids=str(tmp_path / "pids"))["result"]["pid"]
    processes = [parent_of(pid), *json.loads((tmp_path / "pids").read_text())]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not alive(processes))

    assert call(gateway, "write")["result"]["run"] == 1


def test_a_server_that_speaks_only_the_modern_revision_is_called_once(gateway):
    assert [call(gateway, "modern")["result"]["run"] for _ in range(2)] == [1, 2]


@pytest.mark.parametrize(
    ("tool", "said"),
    [
        ("neither", "Not in the other era."),
        ("broken", "No access with [redacted:token]"),
        ("absent", "no-such-program can't be run"),
        ("unlisted", "can't be given OTHER"),
        ("unset", "needs TOKEN"),
    ],
)
def test_a_server_that_cannot_begin_says_why_and_the_write_was_not_sent(gateway, tool, said):
    error = call(gateway, tool)["error"]

    assert said in error["message"] + error.get("body", "")
    assert "may have taken effect" not in error["message"]


@pytest.mark.parametrize(
    ("upstream", "tool", "fault"),
    [
        ({"command": "sh"}, STATE, "upstreams.main.command"),
        ({"env": {"NODE_OPTIONS": "--require x"}}, STATE, "upstreams.main.env.NODE_OPTIONS: may decide what"),
        ({}, on("main", env={"npm_config_registry": "x"}), "may decide what code runs"),
        ({"env": {"A": "${secret:other}"}}, STATE, "upstreams.main.env.A: there is no secret"),
        ({"url": "https://example.com"}, STATE, "upstreams.main.url: is not for a `server`"),
        ({"server": None}, STATE, "upstreams.main.url: is required"),
        ({"server": None, "url": "https://example.com", "env": {"A": 1}}, STATE, "only for a `server`"),
        ({}, {"http": {"upstream": "main", "url": "https://example.com"}}, "only for `mcp` tools"),
        ({}, on("other", upstream="main"), "can't stand beside `upstream`"),
        (
            {"env": {"A": "{id}"}},
            STATE | {"parameters": {"type": "object", "properties": {"id": {}}}},
            "can't choose this",
        ),
    ],
)
def test_a_definition_can_name_a_server_and_never_what_it_runs(upstream, tool, fault):
    with pytest.raises(Invalid) as refused:
        checks.check(
            {"agent": "a", "upstreams": {"main": {"server": "main"} | upstream}, "tools": {"t": tool}}
        )

    [finding] = refused.value.findings
    assert fault in str(finding)


def test_dev_runs_no_command_that_was_written_later_and_leaves_no_server_even_if_killed(tmp_path):
    def write(word):
        server = {"command": COMMAND[0], "args": [*COMMAND[1:], "legacy", word], "env": {"TOKEN": TOKEN}}
        (tmp_path / "mcp.json").write_text(json.dumps({"servers": {"main": server}}))

    write("before")
    (tmp_path / "agent.json").write_text(json.dumps(AGENT | {"tools": {"read": AGENT["tools"]["read"]}}))
    with serving(tmp_path, "dev", "agent.json", "--json") as dev:
        dev.admin_key = dev.key
        first = call(dev, "read")["result"]
        assert (first["argv"][-1], first["cwd"]) == ("before", str(tmp_path))
        # The secret has no value but the one in mcp.json.
        assert first["env"]["TOKEN"] == "[redacted:token]"
        write("after")
        eventually(lambda: "mcp.json has changed. Start the gateway again" in dev.stderr())
        assert call(dev, "read", how="exit")["status"] == "failed"
        second = call(dev, "read", how="fork daemon", pids=str(tmp_path / "pids"))["result"]
        assert (second["run"], second["argv"][-1]) == (1, "before")

        dev.process.kill()

        eventually(lambda: not alive(json.loads((tmp_path / "pids").read_text())))
