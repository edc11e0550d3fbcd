"""A miss and a hit through each interface, by the clock, on the local server. None has a target."""

import io
import itertools
import json
import os
import random
import subprocess
import sys
import time
from contextlib import redirect_stderr
from functools import partial
from statistics import median

import httpx
from rich import box
from rich.table import Table

from toolstash.testing import local_gateway

ROUNDS = 7
# The rows of a result that is about that large.
SIZES = {"1 KB": 6, "1 MB": 6_000}
_ARGUMENTS = {"page": {"type": "integer"}, "rows": {"type": "integer"}}
_WORDS = (
    "open",
    "paid",
    "shipped",
    "Zürich",
    "東京",
    "refund",
    "window",
    "seat",
    "https://shop.example/a?b=1",
)


def interfaces(bench):
    results = {rows: _orders(rows) for rows in SIZES.values()}
    replies = {rows: json.dumps(result).encode() for rows, result in results.items()}
    runs = []

    def run(rows, forms):
        runs.append(rows)
        return forms[rows]

    bench.backend.on("/orders", lambda request: run(request.json["rows"], replies))
    orders = bench.tool("orders", _ARGUMENTS, reuse={})
    orders["http"]["response"] = "json"
    tools = {"orders": orders, "own": {"caller": {}, "parameters": orders["parameters"], "reuse": {}}}
    table = Table(
        "Interface", *(f"{size} {what}" for size in SIZES for what in ("miss", "hit")), box=box.SIMPLE
    )
    pages = itertools.count()
    with redirect_stderr(io.StringIO()), local_gateway({"agent": "bench", "tools": tools}) as gateway:
        client, key = gateway.client(), gateway.admin.create_key("bench").key
        url, headers = f"{gateway.url}/v1/agents/bench", {"Authorization": f"Bearer {key}"}
        with httpx.Client(base_url=url, headers=headers, trust_env=False) as http:
            for name, call in {
                "REST": partial(_by_rest, http),
                "MCP": partial(_by_mcp, http),
                "Python client": lambda **arguments: client.call("orders", arguments).result,
                "Decorated function": client.function(name="own")(lambda page, rows: run(rows, results)),
                "Command line": partial(_by_command, gateway.url, key),
            }.items():
                figures = (_miss_and_hit(call, pages, result, runs) for result in results.values())
                table.add_row(name, *(f"{ms:.0f} ms" for pair in figures for ms in pair))
    return table


def _orders(rows):
    chance = random.Random(rows)
    return [
        {
            "id": chance.getrandbits(48),
            "total": round(chance.uniform(1, 900), 2),
            "paid": chance.random() < 0.5,
            "note": " ".join(chance.choices(_WORDS, k=7)),
            "lines": [{"sku": f"{chance.getrandbits(24):x}", "count": chance.randint(1, 9)}],
        }
        for _ in range(rows)
    ]


def _miss_and_hit(call, pages, expected, runs):
    def milliseconds(page, runs_expected):
        before, began = len(runs), time.perf_counter()
        result = call(page=page, rows=len(expected))
        taken = (time.perf_counter() - began) * 1000
        if (result, len(runs) - before) != (expected, runs_expected):
            raise RuntimeError("A call gave another result, or wasn't the miss or hit that it was taken for.")
        return taken

    samples = [(milliseconds(page, 1), milliseconds(page, 0)) for page in itertools.islice(pages, ROUNDS)]
    return [median(column) for column in zip(*samples, strict=True)]


def _by_rest(http, **arguments):
    return http.post("/tools/orders/calls", json={"arguments": arguments}).json()["result"]


def _by_mcp(http, **arguments):
    params = {"name": "orders", "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    reply = http.post("/mcp", json=message, headers={"MCP-Protocol-Version": "2025-11-25"})
    return json.loads(reply.json()["result"]["content"][0]["text"])


def _by_command(url, key, **arguments):
    command = [sys.executable, "-m", "toolstash.cli", "call", "orders", json.dumps(arguments)]
    environment = os.environ | {"TOOLSTASH_URL": url, "TOOLSTASH_KEY": key, "TOOLSTASH_AGENT": "bench"}
    return json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
