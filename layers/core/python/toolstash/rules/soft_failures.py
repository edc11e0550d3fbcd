"""Recognizes a failure that came as a good reply, such as `{"ok": false}` with HTTP 200."""

import json
import re
from contextlib import suppress

from toolstash.definitions.jsontext import Json, JsonObject

_FAILED_STATUS = re.compile(
    r"err(or)?|fail(ed|ure)?|fatal|not_?ok|[45]\d\d"
    # Google's APIs.
    r"|over_(query|daily)_limit|request_denied|invalid_request|unknown_error",
    re.IGNORECASE,
)
_ERROR_TEXT = re.compile(
    r"""
    \W*  # Such as a cross, a bracket or Markdown's stars.
    (?: error (?![\w-])  # The word itself: "Errors: 0" and "Error-free" are good news.
      # "Database error:", "sqlite3.OperationalError:", "MCP error -32602:", "Query failed:"
      | (?!no\ ) (?:[\w.-]+\ ){0,3} (?:[\w.]*(?:error|exception)|failed|fatal) (?:\ [(\[]?-?\d+[)\]]?)? \** :
        (?!\s*(?:0|none|null|false)\b)
      | (?:failed|unable)\ to\b
      | an\ (?:\w+\ )?error\ (?:has\ )?occurred
      | traceback\ \(most\ recent\ call\ last\)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_OPENING_CHARACTERS = 200
_DEEPEST_WRAPPING = 5
# An object with one of these is a thing, such as an issue or a message, whose texts may be about anything.
_OF_A_RECORD = frozenset({"id", "_id", "key", "number", "sha", "ts", "title"})
_HOLD_AN_ANSWER = ("result", "output")


def looks_failed(result: Json) -> bool:
    return _says_so(result) or _holds_error_text(result, _DEEPEST_WRAPPING)


def _says_so(value: Json) -> bool:
    """Whether it is an object with the members by which APIs report a failure."""
    return isinstance(value, dict) and (
        value.get("ok") is False
        or value.get("success") is False
        or value.get("isError") is True
        or value.get("errcode") not in (None, 0, "0", "")
        or any(value.get(name) for name in ("error", "errors", "error_message", "errorMessage"))
        or any(_is_failed_status(value.get(name)) for name in ("status", "statusCode", "status_code"))
    )


def _is_failed_status(status: Json) -> bool:
    return isinstance(status, str | int) and _FAILED_STATUS.fullmatch(str(status)) is not None


def _holds_error_text(value: Json, levels: int) -> bool:
    """Whether it is an error's text, bare or wrapped in objects, at the head of a list, or in JSON text."""
    if isinstance(value, str):
        if value.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                inner = json.loads(value)
                return _says_so(inner) or _holds_error_text(inner, levels - 1)
        return _ERROR_TEXT.match(value.lstrip()[:_OPENING_CHARACTERS]) is not None
    if levels <= 0 or not isinstance(value, dict | list):
        return False
    wrapped = value[:1] if isinstance(value, list) else _wrapped_in(value)
    return any(_holds_error_text(each, levels - 1) for each in wrapped)


def _wrapped_in(value: JsonObject) -> list[Json]:
    if _OF_A_RECORD.isdisjoint(value):
        return list(value.values())
    return [value.get(name) for name in _HOLD_AN_ANSWER]
