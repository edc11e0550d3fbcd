"""Turns an HTTP reply into an outcome."""

import base64
import json
import re
import time
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from http.client import responses

from toolstash.definitions.jsontext import JsonError, JsonObject
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import Outcome
from toolstash.runners.net.transport import ERROR_BODY_BYTES, Reply
from toolstash.runners.results import parse_result, well_formed

_JSON = re.compile(r"(application|text)/(x-)?json|.*\+json|application/x-amz-json-.*")
_TEXT = re.compile(
    r"text/.*|application/(.*\+)?(x-)?(xml|yaml|toml|javascript|ndjson|jsonl|www-form-urlencoded|graphql|jwt)"
)


def outcome_of(reply: Reply, *, wants_text: bool, is_write: bool) -> Outcome:
    outcome = _success(reply, wants_text, is_write) if reply.ok else Outcome(error=status_failure(reply))
    return replace(
        outcome,
        incomplete=outcome.incomplete or reply.status in (202, 206),
        unsettled=reply.status in (202, 502, 504),
    )


def status_failure(reply: Reply) -> CallError:
    message = f"The service answered {reply.status} {responses.get(reply.status, '')}".rstrip() + "."
    if 300 <= reply.status < 400 and "Location" in reply.headers:
        message += " The redirect was not followed: it leaves the origin, loops, or would drop the request."
    return CallError("http_status", message, reply.status, _retry_after(reply), text_of(reply) or None)


def text_of(reply: Reply) -> str:
    charset = reply.headers.get_content_charset()
    if not charset and _JSON.fullmatch(_media_type(reply)):
        charset = json.detect_encoding(reply.body)
    try:
        text = reply.body.decode(charset or "utf-8", "replace")
    except (LookupError, ValueError):  # The server named a charset that doesn't exist.
        text = reply.body.decode("utf-8", "replace")
    return well_formed(text.removeprefix("\ufeff"))


def _success(reply: Reply, wants_text: bool, is_write: bool) -> Outcome:
    if reply.oversized:
        return Outcome(text_of(reply), oversized=True)
    if reply.broken:
        return _unreadable(reply, "The reply broke off, or could not be decompressed.", is_write)
    if not reply.body:
        return Outcome(None)
    media_type = _media_type(reply)
    is_json = _JSON.fullmatch(media_type)
    is_attachment = reply.headers.get_content_disposition() == "attachment"
    if not wants_text and (is_attachment or not (is_json or _TEXT.fullmatch(media_type))):
        return Outcome({"file": _file(reply)}, is_file=True)
    text = text_of(reply)
    if wants_text or not is_json:
        return Outcome(text)
    try:
        return Outcome(parse_result(text) if text.strip() else None)
    except JsonError as error:
        return _unreadable(reply, f"The reply is not usable JSON: {error}.", is_write)


def _unreadable(reply: Reply, message: str, is_write: bool) -> Outcome:
    # The write was done. To call it a failure would invite a second one.
    if is_write:
        return Outcome(text_of(reply), incomplete=reply.broken or reply.status == 206)
    return Outcome(
        error=CallError("bad_reply", message, reply.status, body=text_of(reply)[:ERROR_BODY_BYTES])
    )


def _media_type(reply: Reply) -> str:
    declared = reply.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    return declared or "application/octet-stream"


def _file(reply: Reply) -> JsonObject:
    name = reply.headers.get_filename()
    return {
        "media_type": _media_type(reply),
        # The name is the server's suggestion; a folder in it could mislead whoever saves the file.
        "name": well_formed(re.split(r"[/\\]", name)[-1]) if name else None,
        "base64": base64.b64encode(reply.body).decode(),
    }


def _retry_after(reply: Reply) -> float | None:
    value = reply.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", value):
        return float(value) if "." in value else int(value)
    try:
        date = parsedate_tz(value)
        return max(0, round(mktime_tz(date) - time.time())) if date else None
    except (ValueError, OverflowError):
        return None
