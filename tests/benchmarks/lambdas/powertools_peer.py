"""Powertools idempotency as a cache, behind the gateway's own route. Writes go past it."""

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from aws_lambda_powertools.utilities.idempotency import (
    DynamoDBPersistenceLayer,
    IdempotencyConfig,
    idempotent_function,
)
from aws_lambda_powertools.utilities.idempotency.exceptions import IdempotencyAlreadyInProgressError
from peer_tools import READS, TABLE, TTL_SECONDS, run_tool

app = APIGatewayHttpResolver()
config = IdempotencyConfig(expires_after_seconds=TTL_SECONDS)
store = DynamoDBPersistenceLayer(TABLE, key_attr="pk", sort_key_attr="sk")


@idempotent_function(data_keyword_argument="call", persistence_store=store, config=config)
def run_once(call):
    return run_tool(**call)


@app.post("/v1/agents/<agent>/tools/<tool>/calls")
def call_tool(agent, tool):
    try:
        return answer(tool, app.current_event.json_body["arguments"])
    except IdempotencyAlreadyInProgressError:
        return {"error": "in progress"}, 409


@app.post("/v1/agents/<agent>/calls")
def call_tools(agent):
    return {"items": [answer(**call) for call in app.current_event.json_body["calls"]]}


def answer(tool, arguments):
    headers = app.current_event.headers
    call = {
        "tool": tool,
        "account": headers["toolstash-account"],
        "person": headers["toolstash-person"],
        "arguments": arguments,
    }
    return {"result": run_once(call=call) if tool in READS else run_tool(**call)}


def handler(event, context):
    config.register_lambda_context(context)
    return app.resolve(event, context)
