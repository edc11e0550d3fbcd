"""Adds the latest history to the hourly totals, every minute, and keeps erasures going."""

import time
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from toolstash.services.admin.sweeping import wake_if_stalled
from toolstash.services.history.statistics import roll_up
from toolstash.services.runtime import current_runtime
from toolstash.services.schedules import record_run
from toolstash.services.telemetry import invocation


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    # No step begins in the last third of the time. The next run goes on from where this one stops.
    deadline = time.time() + context.get_remaining_time_in_millis() / 1000 * 2 / 3
    with invocation(event, context):
        wake_if_stalled(current_runtime())
        roll_up(current_runtime(), deadline)
        record_run(current_runtime().store, "rollup")
