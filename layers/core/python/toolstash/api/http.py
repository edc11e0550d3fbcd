"""Requests and replies, as routes see them."""

import base64
import time
from collections.abc import Mapping
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

from aws_lambda_powertools.event_handler import Response
from msgspec import Struct, ValidationError, convert

from toolstash.definitions import limits
from toolstash.definitions.base import Model, read_own_type
from toolstash.definitions.faults import Fault, faults
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, JsonError, JsonObject, parse_strictly, to_bytes
from toolstash.protocol.header_text import from_header
from toolstash.protocol.replies import CallReply
from toolstash.reply_models import Page
from toolstash.rules.trace_context import TraceContext, read_trace_context
from toolstash.services.auth.principal import LABEL_PATTERN, RequestedScope
from toolstash.services.auth.session import Bearer
from toolstash.services.errors import Malformed, TooLarge
from toolstash.services.runtime import Runtime

ModelT = TypeVar("ModelT", bound=Model)

# Room for an envelope around the deepest arguments, which are judged by themselves.
_BODY_DEPTH = limits.ARGUMENT_DEPTH + 16
# Lambda's 6 MB count after escaping, which can multiply text. Base64 adds a third, whatever the text.
_LARGEST_AS_TEXT = 900_000
LARGEST_REPLY = 4_600_000
# The API waits no longer than this for a function.
_LONGEST_DELAY_SECONDS = 30
_ALWAYS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Request(Struct, dict=True):
    runtime: Runtime
    event: Mapping[str, Any]

    def header(self, name: str) -> str | None:
        value: str | None = (self.event.get("headers") or {}).get(name)
        return value

    def text_header(self, name: str) -> str | None:
        """A header that holds any text, which may be written as `=?base64?…?=`."""
        value = self.header(name)
        if value is None or (value.isascii() and not value.startswith("=?")):
            return value
        try:
            return from_header(value)
        except ValueError:
            form = "=?base64?...?=, around the base64 of its UTF-8"
            raise Malformed(f"In the {name.title()} header, write text that isn't ASCII as {form}.") from None

    @cached_property
    def bearer(self) -> Bearer:
        scheme, _, token = (self.header("authorization") or "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        return Bearer(self.runtime, token, self._began(), self.origin)

    @property
    def origin(self) -> str:
        """The API routes by the host, so a request can name none but the gateway's own."""
        return f"{self.header('x-forwarded-proto') or 'https'}://{self.header('host')}"

    def _began(self) -> float:
        """When the API received the request; or now, if its clock is ahead of ours or far behind."""
        now = time.time()
        arrival: float = self.event.get("requestContext", {}).get("timeEpoch", now * 1000) / 1000
        return arrival if 0 <= now - arrival <= _LONGEST_DELAY_SECONDS else now

    @property
    def trace_context(self) -> TraceContext | None:
        return read_trace_context(self.header("traceparent"), self.header("tracestate"))

    @property
    def runner(self) -> str:
        """The name that a caller has given to one attempt at running `caller` tools, if any."""
        return self.header("toolstash-runner") or ""

    @property
    def is_for_model(self) -> bool:
        """Whether the caller will show the reply to a model, and so wants a preview of a long result."""
        return (self.header("toolstash-for-model") or "").lower() == "true"

    @property
    def scope(self) -> RequestedScope:
        return RequestedScope(*(self.text_header(f"toolstash-{name}") for name in RequestedScope._fields))

    @property
    def content(self) -> bytes | str:
        body: str = self.event.get("body") or ""
        return base64.b64decode(body) if self.event.get("isBase64Encoded") else body.removeprefix("\ufeff")

    @cached_property
    def json(self) -> Json:
        """The body, with 60.0 as 60. An empty one counts as `{}`."""
        return self._parsed(whole_as_integers=True)

    @property
    def exact_json(self) -> Json:
        """For a body that holds a tool's arguments."""
        return self._parsed(whole_as_integers=False)

    def _parsed(self, whole_as_integers: bool) -> Json:
        try:
            return parse_strictly(self.content or "{}", _BODY_DEPTH, whole_as_integers)
        except JsonError as error:
            raise Malformed(f"The body is not valid JSON: {error}.") from None

    @property
    def required_json(self) -> Json:
        """For a definition: a body that was left out by mistake must not empty it."""
        if not self.event.get("body"):
            raise Malformed("The body is empty. Send the definition as JSON.")
        return self.json

    def body(self, model: type[ModelT]) -> ModelT:
        return validated(model, self.json)

    def query(self, model: type[ModelT]) -> ModelT:
        try:
            return validated(model, model.without_ignored(self.event.get("queryStringParameters") or {}))
        except Invalid as error:
            raise Malformed(f"The query is not valid: {error}.") from None


def validated(model: type[ModelT], value: Json) -> ModelT:
    try:
        return convert(value, model, strict=model.is_strict, dec_hook=read_own_type)
    except (ValidationError, UnicodeError):
        raise Invalid([_finding(fault) for fault in islice(faults(model, value), 10)]) from None


def _finding(fault: Fault) -> Finding:
    place = tuple(step[:80] if isinstance(step, str) else step for step in fault.place)
    if fault.rule == "pattern" and fault.wanted == LABEL_PATTERN:
        return Finding(place, "must have 1 to 256 characters, and no control characters")
    return Finding(place, fault.message)


def reply(
    body: Json,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
    media_type: str = "application/json",
) -> Response[Any]:
    data = to_bytes(body)
    if len(data) > LARGEST_REPLY:
        raise TooLarge("The reply would be larger than 4.6 MB. Ask for less.")
    content = data.decode() if len(data) <= _LARGEST_AS_TEXT else data
    return Response(status, media_type, content, {**_ALWAYS, **(headers or {})})


def empty(status: int = 204, headers: Mapping[str, str] | None = None) -> Response[Any]:
    return Response(status, body="", headers={**_ALWAYS, **(headers or {})})


def page(items: list[JsonObject]) -> Page:
    return {"items": items, "cursor": None}


def call_reply(call: CallReply) -> Response[Any]:
    """A call that failed is still 200, so that no proxy retries a write."""
    return reply(call.as_json(), 202 if call.pending else 200)
