"""An agent with the OpenTelemetry SDK. A process can set that up only once, so this is one of its own.

It does each scene in a trace of its own, and prints the spans by scene as JSON.
"""

import asyncio
import json
import sys
from contextlib import suppress

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from toolstash.client import AsyncClient, Client, ToolstashError

URL, KEY = sys.argv[1:]
PRIVATE = "private-words"
client = Client(URL, KEY, agent="traced", person="ann")


@client.function(read_only=True)
def own(id: str) -> str:
    if id == "wrong":
        raise ValueError(PRIVATE)
    return PRIVATE


def rest():
    for _ in range(2):
        client.call("look", {"id": PRIVATE})


def turn():
    client.call_many([("look", {"id": "turn"}), ("broken", {}), ("missing", {})])


def tool_call():
    client.run_tool_call({"type": "tool_use", "id": "t1", "name": "look", "input": {"id": "model"}})


def function():
    own("right"), own("right")
    with suppress(ValueError):
        own("wrong")


def refused():
    with suppress(ToolstashError):
        client.call("missing")


async def cancelled():
    async with AsyncClient(URL, KEY, agent="traced") as waiting:
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await waiting.call("held")
        await waiting.call("look", {"id": "async"})


async def over_mcp():
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {KEY}"}, timeout=30, trust_env=False) as http,
        mcp.Client(streamable_http_client(f"{URL}/v1/agents/traced/mcp", http_client=http)) as connected,
    ):
        await connected.call_tool("look", {"id": "mcp"})


def main():
    provider, exporter, scenes = TracerProvider(), InMemorySpanExporter(), {}
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    for scene in (rest, turn, tool_call, function, refused, cancelled, over_mcp):
        with trace.get_tracer("agent").start_as_current_span("agent"):
            if coroutine := scene():
                asyncio.run(coroutine)
        scenes[scene.__name__] = [json.loads(span.to_json()) for span in exporter.get_finished_spans()]
        exporter.clear()
    print(json.dumps(scenes))


main()
