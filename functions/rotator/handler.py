"""Renews JWTs, every minute."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from toolstash.services.credentials.rotation import rotate
from toolstash.services.runtime import current_runtime
from toolstash.services.schedules import record_run
from toolstash.services.telemetry import invocation


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    with invocation(event, context):
        rotate(current_runtime().store)
        record_run(current_runtime().store, "rotator")
