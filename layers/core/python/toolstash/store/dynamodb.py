"""One request to DynamoDB: how it is sent, and when it is sent again."""

import math
import random
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

import msgspec
from botocore.awsrequest import AWSResponse
from pynamodb.connection import Connection
from pynamodb.connection.base import MetaTable
from pynamodb.exceptions import PynamoDBException

from toolstash.connections import time_replies, tune_connections
from toolstash.store import layout
from toolstash.store.errors import StoreRefused, StoreUnavailable, Throttled, error_code, store_error
from toolstash.store.items import Raw

T = TypeVar("T")

# An attempt that is unanswered after this long has stalled. The next gets all the time that is left,
# so that a table that is only slow can still answer.
ATTEMPT_SECONDS = 0.7
# No request is sent again later than this. With a last attempt and one slow connection on top, a silent
# table still gives its 503 within 3 s.
PATIENCE_SECONDS = 1.6
# All the pauses between attempts that get nowhere.
RETRY_SECONDS = 0.6
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.2
_CONNECT_SECONDS = 0.5
_THROTTLED = "DynamoDB: throttled"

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


def _pause(seconds: float) -> None:
    time.sleep(random.uniform(seconds / 2, seconds))


def _attempts(retry_until: float) -> Iterator[float]:
    """Yields each attempt's read timeout, with a growing pause before all but the first."""
    began = time.monotonic()
    pause, paused = _FIRST_PAUSE, 0.0
    yield ATTEMPT_SECONDS
    while paused + pause < RETRY_SECONDS and time.monotonic() + pause <= retry_until:
        _pause(pause)
        pause, paused = pause * 2, paused + pause
        now = time.monotonic()
        if now - began < ATTEMPT_SECONDS:
            yield ATTEMPT_SECONDS
        else:
            yield ATTEMPT_SECONDS + max(retry_until - now, 0)


def _with_retries(request: Callable[[], T], retry_until: float, throttled_until: float = math.inf) -> T:
    for timeout in _attempts(retry_until):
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
        if isinstance(failure, Throttled) and time.monotonic() > throttled_until:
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

    return _with_retries(attempt, time.monotonic() + PATIENCE_SECONDS)


def in_batches(
    requests: list[Raw],
    size: int,
    send_batch: Callable[[list[Raw]], list[Raw]],
    patience: float = PATIENCE_SECONDS,
) -> None:
    """`send_batch` returns what DynamoDB left unprocessed, which is sent again after a growing pause.

    The batches that are throttled share the seconds of `patience`. A request that stalls or fails is sent
    again however short that is.
    """

    def send_some(batch: list[Raw]) -> list[Raw]:
        if len(rest := send_batch(batch)) == len(batch):
            raise Throttled(_THROTTLED)
        return rest

    for start in range(0, len(requests), size):
        pause, began = _FIRST_PAUSE, time.monotonic()
        retry_until, throttled_until = began + PATIENCE_SECONDS, began + patience
        rest = _with_retries(partial(send_some, requests[start : start + size]), retry_until, throttled_until)
        while rest:
            if time.monotonic() + pause > throttled_until:
                raise Throttled(_THROTTLED)
            _pause(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
            rest = _with_retries(partial(send_some, rest), retry_until, throttled_until)
            patience = throttled_until - time.monotonic()
