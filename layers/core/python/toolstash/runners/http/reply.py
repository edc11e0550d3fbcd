"""Turns an HTTP reply into an outcome."""

import base64
import re
import time
from contextlib import suppress
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from http.client import responses
from typing import Literal, TypeAlias
from urllib.parse import parse_qsl

from w3lib.encoding import html_to_unicode

from toolstash.definitions.jsontext import JsonError, JsonObject
from toolstash.protocol.replies import CallError
from toolstash.rules.challenges import scopes_lacking
from toolstash.rules.outcome import Outcome
from toolstash.runners.http import media_types
from toolstash.runners.http.fields import as_object
from toolstash.runners.net.transport import ERROR_BODY_BYTES, BrokenReply, Reply
from toolstash.runners.results import parse_result, well_formed

# What a tool wants of a reply: what its `response` says; `data` if something is going to look inside the
# result; or else whatever the reply is labelled as.
Wanted: TypeAlias = Literal["text", "json", "data", "as_labelled"]


def outcome_of(reply: Reply, wanted: Wanted, *, is_write: bool) -> Outcome:
    outcome = _success(reply, wanted, is_write) if reply.ok else Outcome(error=status_failure(reply))
    return replace(
        outcome,
        incomplete=outcome.incomplete or reply.status in (202, 206),
        unsettled=reply.status == 202 or reply.status >= 500,
        scopes_needed=scopes_lacking(reply.status, reply.headers),
    )


def status_failure(reply: Reply) -> CallError:
    message = f"The service answered {reply.status} {responses.get(reply.status, '')}".rstrip() + "."
    if 300 <= reply.status < 400 and "Location" in reply.headers:
        message += " The redirect was not followed: it leaves the origin, loops, or would drop the request."
    return CallError("http_status", message, reply.status, _retry_after(reply), text_of(reply) or None)


def bad_reply(reply: Reply, message: str) -> CallError:
    return CallError("bad_reply", message, reply.status, body=text_of(reply)[:ERROR_BODY_BYTES])


def text_of(reply: Reply) -> str:
    # Only XML and HTML declare a charset inside. JSON or plain text that quotes such a document doesn't.
    default = "" if media_types.may_be_markup(media_type_of(reply)) else "utf-8"
    return html_to_unicode(f"charset={reply.headers.get_content_charset(default)}", reply.body)[1]


def media_type_of(reply: Reply) -> str:
    return media_types.bare(reply.headers.get("Content-Type", "")) or media_types.BYTES


def _success(reply: Reply, wanted: Wanted, is_write: bool) -> Outcome:
    # To call a write that was done a failure would invite a second one, so it gets what there is.
    if reply.oversized or (reply.broken and is_write):
        return Outcome(text_of(reply), oversized=True, incomplete=reply.broken)
    if reply.broken:
        return Outcome(error=bad_reply(reply, BrokenReply().failure.message))
    if not reply.body:
        return Outcome(None)
    try:
        return _read(reply, wanted)
    except JsonError as error:
        message = f"The reply is not usable JSON: {error}."
        return Outcome(text_of(reply)) if is_write else Outcome(error=bad_reply(reply, message))


def _read(reply: Reply, wanted: Wanted) -> Outcome:
    """Raises JsonError for what should be JSON and isn't."""
    media_type = media_type_of(reply)
    is_text = media_types.is_text(media_type)
    if wanted == "text":
        return Outcome(text_of(reply))
    if wanted != "as_labelled" and (is_text or media_type == media_types.BYTES):
        text = text_of(reply)
        if text.lstrip().startswith(("{", "[")):
            with suppress(JsonError):
                return Outcome(parse_result(text))
        elif media_type == media_types.FORM:
            return Outcome(as_object(parse_qsl(text.strip(), keep_blank_values=True)))
    is_json = media_types.is_json(media_type)
    is_attachment = reply.headers.get_content_disposition() == "attachment"
    if wanted == "json" or (is_json and (wanted == "data" or not is_attachment)):
        text = text_of(reply)
        return Outcome(parse_result(text) if text.strip() else None)
    if is_text and not is_attachment:
        return Outcome(text_of(reply))
    return Outcome({"file": _file(reply)}, is_file=True)


def _file(reply: Reply) -> JsonObject:
    name = reply.headers.get_filename()
    return {
        "media_type": media_type_of(reply),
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
