"""Long and approved calls, a turn's prefetches, the sweep of erased data, and tokens still to be saved."""

import time
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from toolstash.services.admin.sweeping import sweep
from toolstash.services.calls import prefetching
from toolstash.services.calls.worker import work
from toolstash.services.connections import saving
from toolstash.services.runtime import current_runtime
from toolstash.services.telemetry import invocation


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    with invocation(event, context):
        seconds_left = context.get_remaining_time_in_millis() / 1000
        if event.get("action") == "sweep":
            sweep(current_runtime(), time.time() + seconds_left * 0.8)
        elif event.get("action") == "prefetch":
            prefetching.receive(current_runtime(), event)
        elif event.get("action") == "save_renewal":
            saving.receive(current_runtime().store, event, time.time() + seconds_left * 0.95)
        else:
            work(current_runtime(), event["agent"], event["call"], seconds_left, event.get("origin", ""))
