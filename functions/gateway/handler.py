"""Agents' requests, from the HTTP API."""

import gc
from typing import Any

# Imports leave next to no garbage, and looking for it would add 30 ms to a cold start.
gc.disable()
try:
    from aws_lambda_powertools.utilities.typing import LambdaContext

    from toolstash.api.gateway import api
finally:
    gc.freeze()
    gc.enable()


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    return api.handle(event, context)
