"""One request to DynamoDB: how it is sent, and when it is sent again."""

import random
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

import msgspec
from botocore.awsrequest import AWSResponse
from pynamodb.connection import Connection
from pynamodb.connection.base import MetaTable
from pynamodb.exceptions import PynamoDBException

from toolstash.connections import time_replies, tune_connections
from toolstash.store import layout
from toolstash.store.errors import StoreRefused, StoreUnavailable, error_code, store_error
from toolstash.store.items import Raw

T = TypeVar("T")

# An attempt that is unanswered after this long has stalled. The next gets all the time that is left,
# so that a table that is only slow can still answer.
ATTEMPT_SECONDS = 0.7
# All the pauses between attempts.
RETRY_SECONDS = 0.6
# With one slow connection on top, a silent table still gives its 503 within 3 s.
_REQUEST_SECONDS = 2.3
_CONNECT_SECONDS = 0.5

_read_timeout: ContextVar[float] = ContextVar("read_timeout", default=ATTEMPT_SECONDS)


def connect(table: str) -> Connection:
    """PynamoDB's connection to the table. botocore's own retries are off, since they know no deadline."""
    connection = Connection(
        connect_timeout_seconds=_CONNECT_SECONDS,
        read_timeout_seconds=ATTEMPT_SECONDS,
        max_retry_attempts=0,
        max_pool_connections=32,
    )
    keys = {layout.PARTITION_KEY: "HASH", layout.SORT_KEY: "RANGE"}
    description = {
        "TableName": table,
        "KeySchema": [{"AttributeName": key, "KeyType": role} for key, role in keys.items()],
        "AttributeDefinitions": [{"AttributeName": key, "AttributeType": "S"} for key in keys],
    }
    connection.add_meta_table(MetaTable(description))
    tune_connections(connection.client)
    time_replies(connection.client, lambda attempt: _read_timeout.get())
    connection.client.meta.events.register("after-call", _refuse_damaged_reply)
    return connection


def _refuse_damaged_reply(http_response: AWSResponse, **_: object) -> None:
    """botocore reads a body that isn't JSON as an empty reply, which would say that a batch is done."""
    if http_response.status_code == 200:
        try:
            msgspec.json.decode(http_response.content, type=msgspec.Raw)
        except msgspec.DecodeError:
            raise StoreUnavailable("DynamoDB: a damaged reply") from None


def _attempts() -> Iterator[float]:
    """Yields each attempt's read timeout, with a growing pause before all but the first."""
    began = time.monotonic()
    pause, paused = 0.02, 0.0
    yield ATTEMPT_SECONDS
    while paused + pause < RETRY_SECONDS:
        if time.monotonic() + pause + ATTEMPT_SECONDS > began + _REQUEST_SECONDS:
            return
        time.sleep(random.uniform(pause / 2, pause))
        pause, paused = pause * 2, paused + pause
        elapsed = time.monotonic() - began
        yield (
            ATTEMPT_SECONDS if elapsed < ATTEMPT_SECONDS else max(_REQUEST_SECONDS - elapsed, ATTEMPT_SECONDS)
        )


def _with_retries(request: Callable[[], T]) -> T:
    for timeout in _attempts():
        token = _read_timeout.set(timeout)
        try:
            return request()
        except PynamoDBException as error:
            failure = store_error("DynamoDB", error)
        except StoreUnavailable as unprocessed:
            failure = unprocessed
        finally:
            _read_timeout.reset(token)
        if isinstance(failure, StoreRefused):
            break
    raise failure


def send(request: Callable[[], Raw]) -> Raw | None:
    """The reply, or None if the request's condition didn't hold."""

    def attempt() -> Raw | None:
        try:
            return request()
        except PynamoDBException as error:
            if error_code(error) == "ConditionalCheckFailedException":
                return None
            raise

    return _with_retries(attempt)


def in_batches(requests: list[Raw], size: int, send_batch: Callable[[list[Raw]], list[Raw]]) -> None:
    """`send_batch` returns what DynamoDB left unprocessed."""

    def send_some() -> list[Raw]:
        if len(rest := send_batch(batch)) == len(batch):
            raise StoreUnavailable("DynamoDB: throttled")
        return rest

    for start in range(0, len(requests), size):
        batch = requests[start : start + size]
        while batch:
            batch = _with_retries(send_some)
