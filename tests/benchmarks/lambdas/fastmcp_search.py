"""FastMCP's BM25 search. Reads tools and queries on stdin, and prints the names that each query finds."""

import asyncio
import json
import sys

from fastmcp import Client, FastMCP
from fastmcp.server.transforms.search import BM25SearchTransform
from fastmcp.tools import Tool


async def main(tools, queries):
    server = FastMCP("search", transforms=[BM25SearchTransform()])
    for name, tool in tools.items():
        server.add_tool(Tool(name=name, **tool))
    async with Client(server) as client:
        results = [await client.call_tool("search_tools", {"query": query}) for query in queries]
    return [[tool["name"] for tool in each.structured_content["result"]] for each in results]


print(json.dumps(asyncio.run(main(**json.load(sys.stdin)))))
