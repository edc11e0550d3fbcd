"""Requests and retries, written once for blocking and async callers.

A flow is a generator. It yields a request to have it sent, a number of seconds to sleep, or one of the
steps below. `drivers` carries it out.
"""

import os
import random
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import httpx

from toolstash.client.errors import ToolstashError
from toolstash.protocol.header_text import to_header
from toolstash.protocol.numbers import dumps, read_float, with_decimals

T = TypeVar("T")


@dataclass(frozen=True)
class SideBySide:
    """Gives each flow's result, or the exception that it raised."""

    flows: Sequence["Flow[Any]"]


@dataclass(frozen=True)
class Invoke:
    """Runs a user's function, and gives a `Ran`."""

    work: Callable[[], Any]
    is_async: bool
    scope: Callable[[], AbstractContextManager[None]]
    # To send meanwhile, every so many seconds.
    heartbeat: tuple[httpx.Request, float] | None = None


@dataclass(frozen=True)
class Ran:
    """An exception is carried, since raising it through a generator would change a StopIteration."""

    value: Any = None
    error: BaseException | None = None


Step: TypeAlias = httpx.Request | float | SideBySide | Invoke
Flow: TypeAlias = Generator[Step, Any, T]

ATTEMPTS = 4
FIRST_PAUSE = 0.25
# A 500 is a fault or a permanent refusal, which the next attempt would meet too.
_PASSING_STATUSES = (None, 429, 502, 503, 504)
# API Gateway ends every request at 30 s.
_TIMEOUT = httpx.Timeout(35, connect=5, pool=None)
_LABEL = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,256}")


class Gateway:
    """Where a gateway is, and the key to it."""

    def __init__(self, url: str | None, key: str | None) -> None:
        self.url = _setting(url, "TOOLSTASH_URL", "URL").rstrip("/")
        self._key = _setting(key, "TOOLSTASH_KEY", "key")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise ToolstashError(None, f"The gateway's URL is not valid: {error}") from None
        if address.scheme not in ("http", "https") or not address.host:
            raise ToolstashError(None, "The gateway's URL must start with https:// or http://, then a host.")
        if header_value("The key", self._key) != self._key:
            raise ToolstashError(None, "The key must be printable ASCII characters.")
        # A proxy can't reach this machine's loopback, and has no business seeing the key.
        self.may_use_proxy = address.host not in ("127.0.0.1", "localhost", "::1")

    def is_same_as(self, other: "Gateway") -> bool:
        return (self.url, self._key) == (other.url, other._key)

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        params: Any = None,
        headers: dict[str, str] | None = None,
    ) -> httpx.Request:
        """`body` is a JSON value, or as bytes its text."""
        own = {"Authorization": f"Bearer {self._key}", "User-Agent": "toolstash-python"}
        if body is not None:
            own["Content-Type"] = "application/json"
        return httpx.Request(
            method,
            self.url + path,
            content=body if isinstance(body, bytes | None) else encode(body),
            params={name: value for name, value in (params or {}).items() if value is not None} or None,
            headers=own | (headers or {}),
            extensions={"timeout": _TIMEOUT.as_dict()},
        )


def _setting(given: str | None, variable: str, noun: str) -> str:
    # An empty argument is a mistake, and must not fall back on a key that may have more rights.
    if value := (os.environ.get(variable, "") if given is None else given).strip():
        return value
    raise ToolstashError(None, f"No gateway {noun}: pass one, or set {variable}.")


def header_value(subject: str, value: str) -> str:
    if not (isinstance(value, str) and _LABEL.fullmatch(value)):
        message = f"{subject} must be text of 1 to 256 characters, with no control characters."
        raise ToolstashError(None, message)
    return to_header(value)


def encode(body: Any) -> bytes:
    try:
        return dumps(with_decimals(body), ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ToolstashError(422, f"This can't be sent as JSON: {error}") from None


def send(request: httpx.Request) -> Flow[httpx.Response]:
    try:
        response: httpx.Response = yield request
    except httpx.RequestError as error:
        origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
        raise ToolstashError(None, f"No reply from {origin}: {str(error) or type(error).__name__}") from error
    if not response.is_success:
        raise ToolstashError.from_response(response)
    return response


def send_with_retries(request: httpx.Request) -> Flow[httpx.Response]:
    """For requests that do no harm if they arrive twice."""
    for attempt in range(ATTEMPTS - 1):
        try:
            return (yield from send(request))
        except ToolstashError as error:
            if not may_pass(error):
                raise
        yield pause(attempt)
    return (yield from send(request))


def may_pass(error: ToolstashError) -> bool:
    return error.status in _PASSING_STATUSES


def pause(attempt: int) -> float:
    return FIRST_PAUSE * 2.0**attempt * random.uniform(0.75, 1.25)


def json_of(response: httpx.Response) -> Any:
    try:
        return response.json(parse_float=read_float)
    except ValueError:
        detail = f"{response.url} didn't answer with JSON. Is that a toolstash gateway?"
        raise ToolstashError(response.status_code, detail) from None
