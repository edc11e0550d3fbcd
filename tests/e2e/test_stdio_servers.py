"""Popular stdio servers, from a desktop client's config to a hit, by `uvx` and `npx` themselves."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.local import TOOLSTASH, alive, descendants, eventually, serving
from tests.support.mcp_servers import ALCHEMY, FILESYSTEM, GIT
from tests.support.prerequisites import require
from toolstash.client import Client

pytestmark = pytest.mark.timeout(600)

# A server gets none of our environment, and its installer may need these to reach a registry.
FOR_INSTALLERS = {
    name: value
    for name, value in os.environ.items()
    if name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
}
OVERLAY = """
tools:
  execute_query: {read_only: {sql: query, dialect: sqlite}, reuse: {ttl: 600}}
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    subprocess.run([require("git"), "init", "--quiet", data], check=True)
    (data / "notes.txt").write_text("before")
    with closing(sqlite3.connect(data / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id INTEGER)")
    return data


@pytest.fixture(scope="module")
def client(tmp_path_factory, data):
    uvx = str(Path(find_uv_bin()).with_name("uvx"))
    servers = {
        "git": {"command": uvx, "args": [GIT, "--repository", str(data)]},
        "files": {"command": require("npx"), "args": ["-y", FILESYSTEM, str(data)]},
        "db": {"command": uvx, "args": [ALCHEMY], "env": {"DB_URL": f"sqlite:///{data}/shop.db"}},
    }
    for entry in servers.values():
        entry["env"] = entry.get("env", {}) | FOR_INSTALLERS
    config = tmp_path_factory.mktemp("desktop") / "claude_desktop_config.json"
    config.write_text(json.dumps({"mcpServers": servers}))
    folder = tmp_path_factory.mktemp("empty")
    for name in servers:
        command = [*TOOLSTASH, "import", "mcp", "--config", config, "--as", name, "--reuse", "600"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    with (folder / "agent.yaml").open("a") as file:
        file.write(OVERLAY)
    with serving(folder, "dev", "agent.yaml", "--json") as dev:
        with Client(dev.url, dev.key, agent="git") as client:
            yield client
        started = descendants(dev.process.pid)
    eventually(lambda: not alive(started))


def around_a_write(client, read, write):
    """What the read gives before the write, and after it."""
    calls = [client.call(*each) for each in (read, read, write, read)]
    assert [call.cache.status for call in calls] == ["miss", "hit", "bypass", "miss"]
    return json.dumps(calls[1].result), json.dumps(calls[3].result)


def test_git(client, data):
    repository = {"repo_path": str(data)}

    before, after = around_a_write(
        client, ("git_status", repository), ("git_add", repository | {"files": ["notes.txt"]})
    )

    assert ("new file" in before, "new file" in after) == (False, True)


def test_the_file_system(client, data):
    file = {"path": str(data / "notes.txt")}

    before, after = around_a_write(
        client, ("read_text_file", file), ("write_file", file | {"content": "after"})
    )

    assert ("before" in before, "after" in after) == (True, True)


def test_a_database(client):
    select, insert = {"query": "SELECT id FROM orders"}, {"query": "INSERT INTO orders VALUES (1042)"}

    before, after = around_a_write(client, ("execute_query", select), ("execute_query", insert))

    assert ("1042" in before, "1042" in after) == (False, True)
