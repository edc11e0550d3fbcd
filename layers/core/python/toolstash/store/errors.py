"""How the store fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError
from pynamodb.exceptions import PynamoDBException


class StoreUnavailable(Exception):
    """DynamoDB, S3 or KMS didn't do what was asked. A write may have landed all the same."""


def error_code(error: Exception) -> str:
    cause = error.cause if isinstance(error, PynamoDBException) and error.cause else error
    return cause.response["Error"].get("Code", "") if isinstance(cause, ClientError) else type(cause).__name__


@contextmanager
def reaching(service: str) -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise StoreUnavailable(f"{service}: {error_code(error)}") from error
