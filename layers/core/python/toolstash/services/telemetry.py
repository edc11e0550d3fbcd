"""Logs and metrics. Neither ever holds an argument, a result or an unknown error's message."""

import threading
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit
from aws_lambda_powertools.utilities.typing import LambdaContext

from toolstash.definitions.jsontext import JsonObject
from toolstash.store.errors import StoreRefused, StoreUnavailable

_counts: Counter[str] = Counter()
_lock = threading.Lock()
_request_id: ContextVar[str] = ContextVar("request_id")
# A new thread inherits no context. An instance serves one event at a time, so the latest is the thread's own.
_latest_request_id = ""


def request_id() -> str:
    """What joins log lines and problem documents to the API's access log."""
    return _request_id.get(_latest_request_id)


@contextmanager
def invocation(event: Mapping[str, Any], context: LambdaContext) -> Iterator[None]:
    """Set the request's ID for a handler's work, and publish its metrics at the end.

    The ID is the API's, or the one that came with a worker's event, or else Lambda's own.
    """
    global _latest_request_id
    from_api = event.get("requestContext", {}).get("requestId")
    _latest_request_id = from_api or event.get("request_id") or context.aws_request_id
    token = _request_id.set(_latest_request_id)
    # Under the access log's name for it, not as a `correlation_id`, so that one query finds both.
    logger().append_keys(request_id=_latest_request_id)
    try:
        yield
    finally:
        _publish_metrics()
        _request_id.reset(token)


@cache
def logger() -> Logger:
    return Logger(utc=True, location=None)


def log_calls(calls: Iterable[JsonObject]) -> None:
    for call in calls:
        logger().info("call", extra=call)


def count(metric: str) -> None:
    with _lock:
        _counts[metric] += 1


def report_store_trouble(error: StoreUnavailable, doing: str) -> None:
    if isinstance(error, StoreRefused):
        count("StoreRefusals")
        logger().error("store refused", doing=doing, cause=str(error), aws_message=error.aws_message)
    else:
        count("StoreErrors")
        logger().warning("store unavailable", doing=doing, cause=str(error), aws_message=error.aws_message)


def report_fault(error: Exception) -> None:
    count("InternalErrors")
    logger().error("internal error", kind=type(error).__name__, at=traceback.format_tb(error.__traceback__))


@contextmanager
def tolerating_store_trouble(doing: str) -> Iterator[None]:
    try:
        yield
    except StoreUnavailable as error:
        report_store_trouble(error, doing)


def _publish_metrics() -> None:
    with _lock:
        for name, value in _counts.items():
            _metrics().add_metric(name, MetricUnit.Count, value)
        if _counts:
            _counts.clear()
            _metrics().add_metadata("request_id", request_id())
            _metrics().flush_metrics()


@cache
def _metrics() -> EphemeralMetrics:
    return EphemeralMetrics(namespace="toolstash")
