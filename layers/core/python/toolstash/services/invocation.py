"""What every handler does around its work."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from toolstash.services.request_clock import arrived_at
from toolstash.services.telemetry import correlating, publishing_metrics


@contextmanager
def invocation(event: Mapping[str, Any], context: LambdaContext) -> Iterator[None]:
    """Set the request's ID and clock, and publish metrics at the end.

    The ID is the API's, or the one that came with a worker's event, or else Lambda's own.
    """
    from_api = event.get("requestContext", {})
    request_id = from_api.get("requestId") or event.get("request_id") or context.aws_request_id
    with correlating(request_id), arrived_at(from_api.get("timeEpoch")), publishing_metrics():
        yield
