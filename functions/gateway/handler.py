"""Agents' requests, from the HTTP API."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from toolstash.api.gateway import api


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    return api.handle(event, context)
