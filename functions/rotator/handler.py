"""Renews JWTs, every minute."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from toolstash.services.rotation import rotate
from toolstash.services.runtime import current_runtime
from toolstash.services.telemetry import publishing_metrics


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    with publishing_metrics():
        rotate(current_runtime().store)
