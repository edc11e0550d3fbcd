"""The tools that both peers wrap."""

import json
import os

from routes import send

_TOOLS = json.loads(os.environ["PEER_TOOLS"])
READS = [name for name, tool in _TOOLS.items() if "reuse" in tool]
WRITES = [name for name in _TOOLS if name not in READS]
TABLE = os.environ["PEER_TABLE"]
TTL_SECONDS = 3600


def run_tool(tool, account, person, arguments):
    http = _TOOLS[tool]["http"]
    return send(
        http["method"], http["url"], http["headers"] | {"Account": account, "Person": person}, arguments
    )
