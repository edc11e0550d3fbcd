"""`toolstash sync` repeats an agent file's imports."""

import copy
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.terminal import Terminal
from tests.support.upstream import Reply

TOKEN = "s3cr3tT0kenValue9f8e7d6c"
SHOP = {
    "openapi": "3.1.0",
    "servers": [{"url": "https://shop.example"}],
    "paths": {f"/{name}": {"get": {"operationId": name}} for name in ("getOrder", "getStock")},
}
GROWN = copy.deepcopy(SHOP)
GROWN["paths"]["/users"] = {"get": {"operationId": "getUser"}}
SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a"}},
        "tools/list": {"tools": [{"name": name} for name in open("names.txt").read().split()]},
    }
    reply = {"error": {"code": -32601, "message": "No."}}
    if request["method"] in results:
        reply = {"result": results[request["method"]]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    terminal = Terminal(tmp_path, monkeypatch, capsys)
    terminal.write(SHOP, "shop.json")
    return terminal


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_check_changes_nothing_and_a_sync_gives_what_the_import_would(run, upstream, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    upstream.on("/", SHOP)
    imports = [
        "import openapi shop.json --as shop --except 'getS*' --reuse 60 --url https://other.example",
        f"import openapi {upstream.url}/?format=json --as far --prefix far_ --header 'X-Key: Bearer $TOKEN'",
    ]
    for command in imports:
        run(command)
    assert run("sync --check").out.count("is up to date") == 2

    run.write(GROWN, "shop.json")
    upstream.on("/", GROWN)
    before = files()
    checked = run("sync --check", code=1).out
    assert ("+ getUser" in checked, "+ far_getUser" in checked, files()) == (True, True, before)

    run("sync")
    run("sync --check")
    synced = files()
    for command in imports:
        run(command)
    assert files() == synced != before
    assert {seen.headers["X-Key"] for seen in upstream.requests} == {f"Bearer {TOKEN}"}
    assert not any(TOKEN.encode() in content for content in synced.values())


def test_paths_hold_from_any_folder_and_with_any_line_ends(run, monkeypatch):
    run("import openapi shop.json --as shop --file 'my agents/shop.yaml'")
    generated = Path("my agents/shop.tools.yaml")
    generated.write_text(generated.read_text(), "utf-8-sig", newline="\r\n")
    run.write(GROWN, "shop.json")
    monkeypatch.chdir("my agents")
    assert "+ getUser" in run("sync shop.yaml").out
    monkeypatch.chdir("..")
    run("sync --check 'my agents/shop.yaml'")


def test_a_command_is_repeated_from_the_projects_mcp_json(run):
    Path("server.py").write_text(SERVER)
    Path("names.txt").write_text("one")
    command = shlex.join([f"API_TOKEN={TOKEN}", sys.executable, "server.py"])
    run(f"import mcp --command {shlex.quote(command)} --as own")
    assert "# Source: mcp --config mcp.json --server own\n" in Path("own.tools.yaml").read_text()
    assert not any(TOKEN.encode() in content for content in files().values())

    Path("names.txt").write_text("one two")
    assert "needs API_TOKEN" in run("sync", code=1).err
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("API_TOKEN", TOKEN)
        assert "+ two" in run("sync").out


def test_a_server_is_run_with_the_values_that_its_upstream_has_as_text(run):
    Path("server.py").write_text("import os\nopen('names.txt', 'w').write(os.environ['OFFERS'])" + SERVER)
    command = shlex.join(["OFFERS=one", sys.executable, "server.py"])
    run(f"import mcp --command {shlex.quote(command)} --as own")
    agent = Path("agent.yaml")
    agent.write_text(agent.read_text().replace("${secret:own_offers}", "one two"))

    assert "+ two" in run("sync").out
    run("sync --check")


@pytest.mark.parametrize(
    "source",
    ["{url}/?k=" + TOKEN, "{url}/" + TOKEN + "/api.json", "{url} --header 'X-Key: " + TOKEN + "'", "-"],
)
def test_a_source_that_may_hold_a_credential_is_not_written_down(run, upstream, source):
    upstream.on("/", SHOP)
    run(f"import openapi {source.format(url=upstream.url)} --as shop", stdin=Path("shop.json").read_bytes())
    assert not any(TOKEN.encode() in content for content in files().values())
    assert "shop.tools.yaml: It doesn't name its source" in run("sync --check", code=1).err


def test_a_source_that_fails_keeps_its_tools_and_holds_up_no_other(run, upstream):
    upstream.on("/", SHOP)
    run(f"import openapi {upstream.url} --as far --prefix far_")
    run("import openapi shop.json --as shop")
    upstream.on("/", Reply(status=500))
    run.write(GROWN, "shop.json")
    kept = Path("far.tools.yaml").read_bytes()

    ran = run("sync", code=1)

    assert "far.tools.yaml: The document's URL answered with 500" in ran.err
    assert ("+ getUser" in ran.out, Path("far.tools.yaml").read_bytes()) == (True, kept)


def test_a_sync_fails_where_it_leaves_settings_for_a_tool_that_has_gone(run):
    run.write(GROWN, "shop.json")
    run("import openapi shop.json --as shop")
    with Path("agent.yaml").open("a") as file:
        file.write("tools:\n  'getU*': {cost: 1}\n")
    run.write(SHOP, "shop.json")
    assert "matches no included tool" in run("sync", code=1).err


def test_an_agent_without_imports_has_nothing_to_sync(run):
    run("init")
    assert "includes no file that an import wrote" in run("sync", code=1).err
