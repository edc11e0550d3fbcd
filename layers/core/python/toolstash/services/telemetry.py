"""Logs and metrics. Neither ever holds an argument, a result or an unknown error's message."""

import threading
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from toolstash.store.errors import StoreUnavailable

_counts: Counter[str] = Counter()
_lock = threading.Lock()


@cache
def logger() -> Logger:
    return Logger()


def count(metric: str) -> None:
    with _lock:
        _counts[metric] += 1


def report_store_trouble(error: StoreUnavailable, doing: str) -> None:
    count("StoreErrors")
    logger().warning("store unavailable", doing=doing, cause=str(error))


def report_fault(error: Exception) -> None:
    count("InternalErrors")
    logger().error("internal error", kind=type(error).__name__, at=traceback.format_tb(error.__traceback__))


@contextmanager
def tolerating_store_trouble(doing: str) -> Iterator[None]:
    try:
        yield
    except StoreUnavailable as error:
        report_store_trouble(error, doing)


@contextmanager
def publishing_metrics() -> Iterator[None]:
    try:
        yield
    finally:
        with _lock:
            for name, value in _counts.items():
                _metrics().add_metric(name, MetricUnit.Count, value)
            if _counts:
                _counts.clear()
                _metrics().flush_metrics()


@cache
def _metrics() -> EphemeralMetrics:
    return EphemeralMetrics(namespace="toolstash")
