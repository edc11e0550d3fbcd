"""How the store fails."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError
from pynamodb.exceptions import PynamoDBException, VerboseClientError

_THROTTLED_CODES = re.compile("Throttl|ThroughputExceeded|RequestLimitExceeded")
# AWS gives these a 4xx status, although the same request may work a moment later.
_TRANSIENT_CODES = re.compile(
    "Throttl|ThroughputExceeded|LimitExceeded|TooManyRequests|Timeout|Conflict|InProgress|OperationAborted"
    # An upload that was damaged on its way, and an object that was replaced since its item was read.
    "|BadDigest|IncompleteBody|NoSuchKey"
)
# Where a message begins to repeat the request: an item's values, or the headers that were signed.
_QUOTATION = re.compile(r"((?<!\w)'|[\[{]).*", re.DOTALL)


class StoreUnavailable(Exception):
    """DynamoDB, S3 or KMS didn't do what was asked. A write may have landed all the same.

    Its text may be shown to a caller. `aws_message` names roles and resources, and is for the log alone.
    """

    aws_message: str | None = None


class Throttled(StoreUnavailable):
    """The store has more requests than it can serve just now."""


class StoreRefused(StoreUnavailable):
    """A permanent error, such as access denied or a missing table. Trying again won't help."""


class Unreadable(StoreUnavailable):
    """Stored data that will never open: it is damaged, or in a newer format, or sealed for another item."""


def error_code(error: Exception) -> str:
    cause = _aws_error(error)
    return cause.response["Error"].get("Code", "") if isinstance(cause, ClientError) else type(cause).__name__


def store_error(service: str, error: Exception) -> StoreUnavailable:
    """What to raise for an error of botocore's or PynamoDB's."""
    cause = _aws_error(error)
    kind = StoreUnavailable
    if _is_permanent(cause):
        kind = StoreRefused
    elif _THROTTLED_CODES.search(error_code(cause)):
        kind = Throttled
    failure = kind(f"{service}: {error_code(cause)}")
    if isinstance(cause, ClientError):
        failure.aws_message = _QUOTATION.sub("…", cause.response["Error"].get("Message") or "") or None
    return failure


@contextmanager
def reaching(service: str) -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise store_error(service, error) from error


def _aws_error(error: Exception) -> Exception:
    """botocore's own error. PynamoDB wraps it twice, and its copy has no HTTP status."""
    if isinstance(error, PynamoDBException) and error.cause:
        error = error.cause
    if isinstance(error, VerboseClientError) and isinstance(error.__cause__, ClientError):
        return error.__cause__
    return error


def _is_permanent(error: Exception) -> bool:
    if not isinstance(error, ClientError):
        return isinstance(error, NoCredentialsError | ParamValidationError)
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    return 400 <= status < 500 and status not in (408, 429) and not _TRANSIENT_CODES.search(error_code(error))
