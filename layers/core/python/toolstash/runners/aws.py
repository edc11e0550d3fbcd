"""AWS clients for tools, which send each request once, and what their refusals mean."""

import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

from toolstash.connections import tune_connections
from toolstash.protocol.replies import CallError
from toolstash.runners.results import well_formed

_CONNECT_SECONDS = 3
_creating = threading.Lock()


def client_for(service: str, resource: str, timeout: float) -> Any:
    """A client in the resource's region if it is given by ARN, and otherwise in ours."""
    fields = resource.split(":")
    region = fields[3] if fields[0] == "arn" and len(fields) > 3 else None
    with _creating:  # A session is not safe across threads; its clients are.
        return _client(service, region or None, timeout)


def refusal(error: ClientError, code: str, service: str, advice: Mapping[str, str]) -> CallError:
    """`advice` has plainer messages, by the start of AWS's own code for the error."""
    status, details = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response.get("Error", {})
    kind, body = details.get("Code", ""), well_formed(details.get("Message") or "") or None
    messages = (message for start, message in advice.items() if kind.startswith(start))
    return CallError(code, next(messages, f"{service} answered {status} {kind}."), status, body=body)


@lru_cache(maxsize=16)
def _client(service: Any, region: str | None, timeout: float) -> Any:
    config = Config(
        connect_timeout=min(_CONNECT_SECONDS, timeout / 2),
        read_timeout=timeout,
        retries={"total_max_attempts": 1},
    )
    client = _session().client(service, region_name=region, config=config)
    client.meta.events.register("before-send", _close_afterwards)
    tune_connections(client)
    return client


@lru_cache(maxsize=1)
def _session() -> boto3.Session:
    return boto3.Session()


def _close_afterwards(request: Any, **_: object) -> None:
    # A kept connection can die unnoticed while Lambda is frozen, and no retry would save the next call.
    request.headers["Connection"] = "close"
