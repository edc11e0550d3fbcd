"""How often a search finds the right tool, beside FastMCP's, and what it costs."""

import json
import os
import subprocess
from itertools import islice
from pathlib import Path
from statistics import median

from tests.benchmarks.contenders import Toolstash
from tests.benchmarks.rows import Row, compared
from tests.support.environments import environment_of
from tests.support.tool_queries import load_queries
from toolstash.definitions import limits

LEAST_FOUND, MOST_MILLISECONDS = 0.96, 10


def tool_search(bench, folder):
    tools, queries = load_queries(folder)
    tools = dict(islice(tools.items(), limits.TOOLS))
    queries = [(text, right) for text, right in queries if right in tools]
    texts = [text for text, _ in queries]
    ours = [[tool["name"] for tool in each.json["result"]["tools"]] for each in _search(bench, tools, texts)]
    shares = [_share_found(found, queries) for found in (ours, _fastmcp_search(tools, texts))]
    yield Row(
        f"The right one of {len(tools)} tools is among five, in {len(queries)} queries",
        [f"{shares[0]:.1%}", "", f"{shares[1]:.1%}"],
        f"at least {LEAST_FOUND:.0%}",
        shares[0] >= LEAST_FOUND,
    )
    copies = {f"copy_{name}"[:64]: tool for name, tool in tools.items()}
    most_tools = dict(islice((tools | copies).items(), limits.TOOLS))
    first, *later = (each.cpu_ms for each in _search(bench, most_tools, texts[:100]))
    yield compared(
        f"CPU of a search of {len(most_tools)} tools", [median(later)], "{:.1f} ms", MOST_MILLISECONDS
    )
    yield compared("  an instance's first request", [first], "{:.0f} ms")


def _search(bench, tools, texts):
    callable_tools = {name: tool | {"lambda": {"function": "unused"}} for name, tool in tools.items()}
    gateway = Toolstash(bench, callable_tools, for_models={"tools": "search"})
    with gateway.start() as instance:
        return [instance.invoke(gateway.call("find_tools", {"query": text})) for text in texts]


def _fastmcp_search(tools, texts):
    command = [
        environment_of("peers") / "bin/python",
        Path(__file__).with_name("lambdas") / "fastmcp_search.py",
    ]
    environment = os.environ | {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    given = json.dumps({"tools": tools, "queries": texts})
    return json.loads(subprocess.check_output(command, input=given, text=True, env=environment))


def _share_found(found, queries):
    return sum(right in names for names, (_, right) in zip(found, queries, strict=True)) / len(queries)
