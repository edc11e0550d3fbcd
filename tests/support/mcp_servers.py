"""MCP servers that others wrote, each on loopback, and the conformance suite."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.environments import environment_of, install_group
from tests.support.local import eventually
from tests.support.prerequisites import require

PEERS = Path(__file__).with_name("mcp_peers")
PACKAGES = PEERS / "node_modules"
REFERENCE = PACKAGES / "@modelcontextprotocol"
ON_LOOPBACK = ("--require", PEERS / "loopback.cjs")
# What the conformance suite needs, and newer than Debian's.
NODE = "22.22.3"
# Servers that speak stdio, as `uvx` and `npx` take them.
GIT, TIME = "mcp-server-git@2026.10.19", "mcp-server-time@2026.10.19"
ALCHEMY = "mcp-alchemy@2026.10.15.202659"
FILESYSTEM = "@modelcontextprotocol/server-filesystem@2026.8.31"
MEMORY = "@modelcontextprotocol/server-memory@2026.8.31"


def install_node_peers(project=PEERS):
    """Installs a folder's npm packages as locked, and returns a Node that runs them."""
    node = shutil.which("node")
    if not node or int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"])) < 22:
        folder = environment_of("node22")
        node = folder / "bin/node"
        if not node.exists():
            create = [require("micromamba"), "create", "--quiet", "--yes", "--prefix", folder]
            subprocess.run([*create, "--channel", "conda-forge", f"nodejs={NODE}"], check=True)
    locked, installed = project / "package-lock.json", project / "node_modules/.installed-lock.json"
    if not installed.exists() or installed.read_bytes() != locked.read_bytes():
        subprocess.run(
            [require("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=project, check=True
        )
        shutil.copy(locked, installed)
    return node


class Peer:
    """A server that is starting. Asking for its `url` waits for it, so that several can start at once."""

    def __init__(self, process, port, log):
        self._process, self._port, self._log = process, port, log

    @property
    def url(self):
        eventually(self._listens, 120)
        return f"http://127.0.0.1:{self._port}/mcp"

    def _listens(self):
        assert self._process.poll() is None, Path(self._log.name).read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


@contextmanager
def _serving(command, **variables):
    """`{port}` stands for a free port. The server sees none of our environment, which one tool would show."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [str(port) if word == "{port}" else word for word in command]
    with tempfile.NamedTemporaryFile() as log:
        environment = {"PATH": os.environ["PATH"], "PORT": str(port), **variables}
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            yield Peer(process, port, log)
        finally:
            process.terminate()
            process.wait(30)


def memory_server(node, folder):
    """The reference memory server, which speaks stdio, behind the mcp-proxy bridge."""
    bridge = [node, PACKAGES / "mcp-proxy/dist/bin/mcp-proxy.mjs", "--host", "127.0.0.1", "--port", "{port}"]
    server = [node, REFERENCE / "server-memory/dist/index.js"]
    return _serving([*bridge, "--server", "stream", "--", *server], MEMORY_FILE_PATH=folder / "memory.jsonl")


def everything_server(node):
    server = REFERENCE / "server-everything/dist/index.js"
    # Its gzip tool fetches any URL, and by default one on GitHub.
    return _serving([node, *ON_LOOPBACK, server, "streamableHttp"], GZIP_ALLOWED_DOMAINS="localhost")


def notes_server():
    python = install_group("peers", "--compile-bytecode")
    return _serving([python, PEERS / "notes.py", "{port}"], FASTMCP_CHECK_FOR_UPDATES="off")


def guarded_server(*issuer):
    python = install_group("peers", "--compile-bytecode")
    return _serving([python, PEERS / "guarded.py", "{port}", *issuer], FASTMCP_CHECK_FOR_UPDATES="off")


def run_conformance(node, scenario, script="conformance_client.py"):
    """One client scenario of the conformance suite, with our client in it."""
    suite = [node, *ON_LOOPBACK, REFERENCE / "conformance/dist/index.js", "client", "--scenario", scenario]
    client = f"{sys.executable} {PEERS / script}"
    return subprocess.run([*suite, "--command", client], capture_output=True, text=True)
