"""Previews as their users meet them: in the Python client, at the terminal and in the console."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.manual import blocks, page
from tests.support.terminal import Terminal
from toolstash.client import Client, Part, ToolstashError
from toolstash.definitions.yamltext import YamlDocument

pytest_plugins = ["tests.support.browser"]

PAGE = page("large-results.md")
EXAMPLE = YamlDocument(blocks(PAGE, "yaml")[0]).value
LATE = "[?state=='late'].id"


@pytest.fixture
def client(console_server, console_admin, request):
    agent = request.node.name[:60]
    console_admin.apply(EXAMPLE | {"agent": agent, "tools": EXAMPLE["tools"] | {"own": {"caller": {}}}})
    key = console_admin.create_key(agent, can=["call", "run"]).key
    with Client(console_server.url, key, agent=agent) as client:
        yield client


def told(client, name, **arguments):
    [message] = client.run_tool_calls([{"type": "tool_use", "id": "1", "name": name, "input": arguments}])
    return message["content"][0]["content"]


def id_in(text):
    return re.search(r'read_result with id "(\w+)"', text)[1]


def test_run_tool_calls_previews_and_reads_on_while_call_gives_all(client):
    assert "read_result" in [tool["name"] for tool in client.tools("anthropic")]
    preview = told(client, "list_orders")
    assert len(preview) < 3_000
    part = told(client, "read_result", id=id_in(preview), select=LATE)
    assert json.loads(part) == {"result": [0, 400, 800], "next_offset": None}
    assert told(client, "read_result", id="none").startswith("Error")
    call = client.call("list_orders")
    assert (len(call.result), call.preview) == (900, None)
    assert client.read_result(call.id, select=LATE) == Part([0, 400, 800], None)
    with pytest.raises(ToolstashError, match="no such call"):
        client.read_result("none")


def test_a_functions_result_is_previewed_for_a_model_and_whole_for_its_program(client):
    @client.function
    def own() -> list[int]:
        return list(range(9_000))

    assert client.read_result(id_in(told(client, "own")), select="[-1]").result == 8_999
    assert len(own()) == 9_000


def test_the_pages_example_goes_as_shown(console_server, tmp_path, monkeypatch, capsys):
    run = Terminal(tmp_path, monkeypatch, capsys)
    run.use(console_server.url, console_server.admin_key)
    run("init first.yaml")
    assert YamlDocument(Path("first.yaml").read_text()).value["for_models"] == {"result_chars": 20_000}
    run.write(EXAMPLE)
    run("apply")
    monkeypatch.setenv("TOOLSTASH_AGENT", "shop")
    shown = run("call list_orders --for-model")
    assert shown.json[-1] in PAGE
    notice = re.search(r"\[Preview only.*\]", shown.err)[0]
    assert notice.replace(id_in(notice), "6594…") in " ".join(PAGE.split())
    assert run(f'call read_result id={id_in(notice)} "select={LATE}"').json["result"] == [0, 400, 800]
    assert "held back by 1 preview, less 41 read afterwards" in run("stats").out


def test_try_it_shows_what_a_model_would_see_and_the_overview_counts_it(console):
    console.apply(for_models=EXAMPLE["for_models"], tools=EXAMPLE["tools"])
    console.open("tools/list_orders")
    console.box("Show what a model would see").check()
    console.press("Run")
    expect(console.region("Try It")).to_contain_text("Preview only: the result is a list of 900 items")
    console.go("Overview")
    expect(console.region("Characters saved")).to_contain_text("held back from models by 1 preview")
