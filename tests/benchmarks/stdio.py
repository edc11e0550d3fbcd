"""What a warm stdio server adds to a miss, in the CPU time of `toolstash dev` and its functions."""

import json
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks.rows import compared
from tests.support.local import cpu_seconds, descendants, serving
from tests.support.mcp_scripted import ScriptedServer
from tests.support.stdio_scripted import COMMAND
from tests.support.upstream import Upstream
from toolstash.client import Client

ROUNDS, CALLS = 5, 60


def warm_miss(_bench):
    """Neither server's own time counts, nor moto's."""
    with TemporaryDirectory() as scratch, Upstream() as upstream:
        folder = Path(scratch)
        entry = {"command": COMMAND[0], "args": [*COMMAND[1:], "legacy"]}
        (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"main": entry}}))
        http = ScriptedServer(upstream, "modern").tool(reuse={})
        tools = {"http": http, "stdio": http | {"mcp": {"server": "main", "tool": "it"}}}
        (folder / "agent.json").write_text(json.dumps({"agent": "programs", "tools": tools}))
        with (
            serving(folder, "dev", "agent.json", "--json") as dev,
            Client(dev.url, dev.key, agent="programs") as client,
        ):
            ids = count()

            def milliseconds(tool):
                before = _cpu_seconds(dev.process.pid)
                for _ in range(CALLS):
                    assert client.call(tool, {"id": next(ids)}).cache.status == "miss"
                return (_cpu_seconds(dev.process.pid) - before) * 1000 / CALLS

            _warming, *rounds = [list(map(milliseconds, tools)) for _ in range(ROUNDS + 1)]
    added = median(stdio - http for http, stdio in rounds)
    return [
        compared(
            "CPU of a miss on an HTTP MCP server, in dev", [median(each[0] for each in rounds)], "{:.1f} ms"
        ),
        compared("What a warm stdio server adds to that", [added], "{:.1f} ms", at_most=5),
    ]


def _cpu_seconds(dev):
    functions = [
        pid for pid in descendants(dev) if "local.template" in Path(f"/proc/{pid}/cmdline").read_text()
    ]
    return sum(map(cpu_seconds, (dev, *functions)))
