"""The tool that most rows call: it reads one declared record."""

import base64
import json
import random
import time

from tests.benchmarks.contenders import TTL_SECONDS

KB = 1024
ARGUMENTS = {"order_id": {"type": "string"}, "bytes": {"type": "integer"}, "wait_ms": {"type": "integer"}}


def order_tool(bench, name="get_order", **settings):
    bench.backend.on(f"/{name}", _answer)
    return bench.tool(
        name, ARGUMENTS, **{"reuse": {"ttl": TTL_SECONDS}, "reads": ["order:{order_id}"]} | settings
    )


def order(order_id, size=KB):
    return {"order_id": order_id, "bytes": size}


def result_for(arguments):
    """JSON of just that many bytes. Random base64 compresses poorly: to about three quarters."""
    empty = {"order_id": arguments["order_id"], "data": ""}
    room = arguments["bytes"] - len(json.dumps(empty, separators=(",", ":")))
    noise = random.Random(arguments["order_id"]).randbytes(room)
    return empty | {"data": base64.b64encode(noise).decode()[:room]}


def _answer(request):
    time.sleep(request.json.get("wait_ms", 0) / 1000)
    return result_for(request.json)
