"""Operators' requests, from the HTTP API; and `toolstash login`, which invokes it directly."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from toolstash.api.admin import api
from toolstash.services.auth.api_keys import create_admin_key
from toolstash.services.runtime import current_runtime


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    # No HTTP request can put a field at the top of an event, so this takes lambda:InvokeFunction.
    if event.get("action") == "create_admin_key":
        return dict(create_admin_key(current_runtime().store, str(event.get("name", ""))[:200]))
    return api.handle(event, context)
