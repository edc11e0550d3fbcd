"""FastMCP's caching middleware on DynamoDB. The scope is among the arguments, and so in the key.

The server is called directly, which spares it the cost of MCP's transport.
"""

import asyncio
import json

from fastmcp import FastMCP
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from key_value.aio.stores.dynamodb import DynamoDBStore
from peer_tools import READS, TABLE, TTL_SECONDS, WRITES, run_tool

_WRAPPED = "$value"

caching = ResponseCachingMiddleware(
    DynamoDBStore(table_name=TABLE), call_tool_settings={"ttl": TTL_SECONDS, "included_tools": READS}
)
server = FastMCP("peer", middleware=[caching])
# Makes its loop on first use, so that forked instances don't share one.
runner = asyncio.Runner()


def add_tool(name):
    @server.tool(name=name)
    def tool(account: str, person: str, arguments: dict) -> dict:
        result = run_tool(name, account, person, arguments)
        # Structured content is an object.
        return result if isinstance(result, dict) else {_WRAPPED: result}


for name in (*READS, *WRITES):
    add_tool(name)


def handler(event, context):
    call = {
        "account": event["headers"]["toolstash-account"],
        "person": event["headers"]["toolstash-person"],
        "arguments": json.loads(event["body"])["arguments"],
    }
    result = runner.run(server.call_tool(event["rawPath"].split("/")[-2], call)).structured_content
    return {"statusCode": 200, "body": json.dumps({"result": result.get(_WRAPPED, result)})}
