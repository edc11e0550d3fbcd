"""Spoilt input from the programs around the gateway: a model, a stdio server, and an earlier import."""

import json
from pathlib import Path

import pytest

from tests.support.mutations import cases, damaged, odd_text, spoilt
from tests.support.stdio_scripted import COMMAND, MESSAGES
from tests.support.terminal import Terminal
from toolstash.testing import local_gateway

ANY_ARGUMENTS = {"type": "object"}
OAUTH = {"authorize_url": "https://id.example/a", "token_url": "https://id.example/t", "client_id": "a"}
AGENT = {
    "agent": "shop",
    "for_models": {"result_chars": 500, "tools": "search"},
    "upstreams": {"tracker": {"url": "https://tracker.example", "oauth": OAUTH}},
    "tools": {
        "echo": {"parameters": ANY_ARGUMENTS, "code": {"source": "return args;"}, "reuse": {}},
        "program": {"parameters": ANY_ARGUMENTS, "mcp": {"server": "main", "tool": "it"}, "read_only": True},
    },
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    file = tmp_path_factory.mktemp("stdio") / "mcp.json"
    file.write_text(
        json.dumps({"servers": {"main": {"command": COMMAND[0], "args": [*COMMAND[1:], "legacy"]}}})
    )
    with local_gateway(AGENT, mcp_servers=file) as gateway:
        yield gateway.client()


def told(client, name, arguments):
    tool_call = {"type": "function", "id": "1", "function": {"name": name, "arguments": arguments}}
    [message] = client.run_tool_calls([tool_call])
    assert "internal" not in message["content"].lower(), arguments
    return message["content"]


def test_a_model_is_told_what_is_wrong_with_its_call_of_a_built_in_tool(client):
    built_in = {
        "read_result": {
            "id": client.call("echo", {"a": [1] * 500}).id,
            "select": "a",
            "find": "1",
            "offset": 1,
        },
        "find_tools": {"query": "echo"},
        "call_tool": {"tool": "echo", "arguments": {"a": [1]}},
        "call_read_tool": {"tool": "echo", "arguments": {"a": [1]}},
        "confirm_connection": {"upstream": "tracker", "code": "BCDF-GHJK"},
    }

    def fails(random):
        name = random.choice(list(built_in))
        return told(client, name, spoilt(random, built_in[name]).decode(errors="replace")).startswith("Error")

    assert set(map(fails, cases(60))) == {True, False}


def test_a_stdio_servers_message_is_a_result_or_an_error(client):
    def fails(random):
        line = spoilt(random, random.choice(MESSAGES))
        return told(client, "program", json.dumps({"say": line.hex()})).startswith("Error")

    assert set(map(fails, cases(60))) == {True, False}


def test_a_sync_repeats_a_spoilt_source_or_changes_nothing(tmp_path, monkeypatch, capsys):
    run, generated = Terminal(tmp_path, monkeypatch, capsys), Path("shop.tools.yaml")
    paths = {"/orders": {"get": {"operationId": "getOrder"}}}
    run.write({"openapi": "3.1.0", "servers": [{"url": "https://shop.example"}], "paths": paths}, "shop.json")
    run("import openapi shop.json --as shop")
    head, _, rest = generated.read_bytes().partition(b"# Source: openapi shop.json\n")
    # No change to these names a host or a program.
    good = {
        "Source": ["openapi", "shop.json"],
        "Options": ["--only", "get*", "--reuse", "60"],
        "Run in": ["."],
    }
    codes = set()

    for random in cases(30):
        lines = {label: list(words) for label, words in good.items()}
        words = random.choice(list(lines.values()))
        words[random.randrange(len(words))] = random.choice(
            [odd_text(random), "--tag", "--prefix", "a" * 5_000]
        )
        top = "".join(f"# {label}: {' '.join(words)}\n" for label, words in lines.items()).encode(
            errors="replace"
        )
        generated.write_bytes(before := head + random.choice([top, damaged(random, top) + b"\n"]) + rest)

        ran = run("sync", code=None)

        codes.add(ran.code)
        assert ran.code == 0 or (ran.err and generated.read_bytes() == before), ran
    assert codes == {0, 1}
