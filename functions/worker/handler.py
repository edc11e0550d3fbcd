"""Long and approved calls, one an event."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from toolstash.services.calls.worker import work
from toolstash.services.runtime import current_runtime
from toolstash.services.telemetry import invocation


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    with invocation(event, context):
        work(current_runtime(), event["agent"], event["call"], context.get_remaining_time_in_millis() / 1000)
